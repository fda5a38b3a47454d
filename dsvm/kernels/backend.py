"""What the solver and the cascade ask of a kernel: prepared rows, the product K(A, B) @ W, and a Gram block."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from dsvm.kernels.kernel import Kernel
from dsvm.kernels.preparation import Preparation
from dsvm.kernels.rows import Matrix, Precision, Rows, Weights
from dsvm.kernels.simd import PROCESSOR, padded
from dsvm.kernels.sources import Sources
from dsvm.planner.product import ProductPlan, entry_work
from dsvm.threads import scratch

NO_BOUND = 1e30  # on an error; finite, so that it fits a float32 and can be added up


class ErrorBound:
    """How far a float32 product with certain sources may be from its float64 value. This one promises nothing."""

    def __call__(self, A: Rows, targets: np.ndarray, mass: np.ndarray) -> np.ndarray:
        return np.full(len(targets), NO_BOUND)


@dataclass(frozen=True, eq=False)
class Backend(ABC):
    """One way to compute with one kernel on one data set. It is small, and travels to the workers by pickle.

    Every entry that it computes is counted on the calling thread's team.
    """

    kernel: Kernel
    preparation: Preparation
    plan: ProductPlan

    @property
    def token(self) -> bytes:
        """Back ends with the same token can use each other's prepared rows."""
        return self.preparation.token

    @property
    def centre(self) -> np.ndarray | None:
        """The point that was subtracted from the rows, if that changes the kernel's values: only the linear one's."""
        return None if self.kernel.is_radial else self.preparation.centre

    @property
    def entry_cycles(self) -> float:
        """Roughly the processor cycles that one entry takes, in the cheapest precision."""
        return self.plan.entry_cycles

    @property
    def has_close_bound(self) -> bool:
        """Whether the bound on a product's error also hints at the error itself."""
        return False

    def prepare(self, X: Matrix, where: np.ndarray, ids: np.ndarray, dtype: Precision) -> Rows:
        """`X[where]`, which goes by the given `ids`, as the products want it."""
        return self.preparation.rows(X, where, ids, dtype)

    def row_bytes(self, dtype: Precision) -> float:
        return self.plan.storage.row_bytes(np.dtype(dtype).itemsize)

    def cycles_among(self, A: Rows) -> float:
        """Like `entry_cycles`, for these very rows in their own precision."""
        values = len(A.data) / max(len(A.ids), 1)
        return entry_work(values, A.is_sparse, A.width) / PROCESSOR.rate * A.data.itemsize / 4

    def precision(self, largest_value: float, largest_weight: float) -> Precision:
        """The cheapest type whose rounding errors, times the weights, can still steer the solver."""
        return np.float64

    @abstractmethod
    def product(
        self,
        A: Rows,
        targets: np.ndarray,
        B: Rows,
        W: Weights,
        columns: int = 1,
        slack: float = 0.0,
        error: np.ndarray | None = None,
    ) -> np.ndarray:
        """K(A[targets], B) @ W as [target, column] in float64, from which pruning may drop `slack`.

        To an `error` array it adds a bound on each row's distance from the float64 value. That is for training, where
        A and B come from one data set: equal ids then mean equal rows, and K(a, b) may serve for K(b, a).
        """

    def cross_product(
        self,
        A: Rows,
        a_rows: np.ndarray,
        Wa: np.ndarray,
        B: Rows,
        b_rows: np.ndarray,
        Wb: np.ndarray,
        slack: float = 0.0,
        a_error: np.ndarray | None = None,
        b_error: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """K @ Wb and Kᵀ @ Wa for K = K(A[a_rows], B[b_rows]), from one evaluation of K where that pays.

        The weights are dense, [listed row, column]. The rest is as for `product`.
        """
        columns = Wa.shape[1]
        on_a = self.product(A, a_rows, B, Weights.dense(Wb, b_rows), columns, slack, a_error)
        on_b = self.product(B, b_rows, A, Weights.dense(Wa, a_rows), columns, slack, b_error)
        return on_a, on_b

    @abstractmethod
    def fill(self, K: np.ndarray, column: int, A: Rows, targets: np.ndarray, B: Rows, sources: np.ndarray) -> None:
        """Write K(B[sources], A[targets]) into K, from a `column` on, and finite numbers up to the next whole vector.

        If `sources is targets`, the block is symmetric.
        """

    def gram(self, A: Rows, rows: np.ndarray) -> np.ndarray:
        """K(A[rows], A[rows]) with its rows padded to whole vectors. It is valid until this thread's next call."""
        n = len(rows)
        stride = padded(n, A.data.dtype)
        K = scratch("gram", n * stride, A.data.dtype)[: n * stride].reshape(n, stride)
        self.fill(K, 0, A, rows, A, rows)
        return K

    def error_bound(self, B: Rows, W: Sources) -> ErrorBound:
        """For a float32 product with these sources. Call it first, since it sets their shares."""
        return ErrorBound()
