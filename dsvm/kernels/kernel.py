"""The kernels. Each offers the product K(A, B) @ W and a Gram matrix, which is all that the solver asks of it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from dsvm.errors import InputError
from dsvm.kernels.cache import DEAR_CYCLES, Cache
from dsvm.kernels.frame import Frame
from dsvm.kernels.product import linear_product, tile_product
from dsvm.kernels.pruning import WIDEST_PRUNED
from dsvm.kernels.rows import Rows, Weights
from dsvm.kernels.table import mutual_product, padded_scratch, tile_table
from dsvm.kernels.terms import NO_BOUND, Terms
from dsvm.kernels.tile import POLYNOMIAL, RBF, SIGMOID, Formula
from dsvm.threads import team

KINDS = {"linear": POLYNOMIAL, "poly": POLYNOMIAL, "rbf": RBF, "sigmoid": SIGMOID}
LARGEST_VALUE = 1e75  # of a polynomial kernel; the solver multiplies and squares such values
TABLE_ROWS = 2048  # a precomputed or callable kernel is asked for squares of this size


@dataclass(frozen=True)
class Kernel:
    """linear: a·b; poly: (γ a·b + coef0)^degree; rbf: exp(-γ|a - b|²); sigmoid: tanh(γ a·b + coef0).

    A `precomputed` row holds its kernel values against every training row. A `callable` has a `function`.
    """

    name: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1
    function: Callable[[Any, Any], Any] | None = None
    prunes: bool = field(default=False, compare=False)
    is_dear: bool = field(default=False, compare=False, repr=False)
    cache: Cache | None = field(default=None, compare=False, repr=False)

    @property
    def is_definite(self) -> bool:
        """Whether the dual is convex, so that the KKT conditions prove a global optimum."""
        return self.name != "sigmoid" and not (self.name == "poly" and self.coef0 < 0 and self.degree > 1)

    @property
    def has_close_bound(self) -> bool:
        """Whether the bound on a product's error also hints at the error itself."""
        return self.name in ("rbf", "sigmoid")

    @property
    def _is_tiled(self) -> bool:
        return self.name in KINDS and self.name != "linear"

    def frame(self, sample: Any) -> Frame:
        dense = self.name == "precomputed" or (self.name == "callable" and not sparse.issparse(sample))
        frame = Frame.learn(sample, centred=self.name == "rbf", dense=dense)
        return replace(frame, is_sparse=not dense) if self.name == "callable" else frame

    def suited_to(self, frame: Frame) -> "Kernel":
        """Prune where most pairs of rows are too far apart to matter, and cache where an entry is dear."""
        has_boxes = frame.width <= WIDEST_PRUNED and not frame.grid
        prunes = self.name == "rbf" and has_boxes and self.gamma * frame.spread > 10
        is_dear = self._is_tiled and frame.entry_cycles > DEAR_CYCLES
        return replace(self, prunes=prunes, is_dear=is_dear)

    def caching(self, A: Rows, nbytes: float) -> "Kernel":
        """The same kernel, which keeps what its products compute among the rows of A."""
        return replace(self, cache=Cache(self._formula(), A, nbytes))

    def precision(self, frame: Frame, largest_value: float, largest_weight: float) -> Any:
        """The cheapest type in which this kernel's rounding errors, times the weights, can still steer the solver."""
        if self.name == "rbf":
            noise = 1 + self.gamma * frame.radius
        elif self.name in ("poly", "sigmoid"):
            with np.errstate(over="ignore"):
                size = np.float64(self.gamma * frame.radius + abs(self.coef0))
                noise = 1 + self.degree * size ** (self.degree if self.name == "poly" else 1)
            if self.name == "poly" and not noise < LARGEST_VALUE:
                raise self.overflow()
        elif self.name == "linear":
            return np.float32 if largest_value < 1e12 and 1e-6 < frame.radius * largest_weight < 1e3 else np.float64
        else:
            return np.float64
        in_range = largest_value < 1e12 and 1e-12 < self.gamma < 1e12
        return np.float32 if in_range and noise < 300 and noise * largest_weight < 3e4 else np.float64

    def _formula(self) -> Formula:
        if self.name == "linear":
            return Formula(POLYNOMIAL, 1.0, 0.0, 1)
        return Formula(KINDS[self.name], float(self.gamma), float(self.coef0), int(self.degree))

    def _table(self, A: Rows, targets: np.ndarray, B: Rows, sources: np.ndarray) -> np.ndarray:
        if self.function is None:
            return A.matrix()[np.ix_(targets, B.ids[sources])]
        K = self.function(A.select(targets).matrix(), B.select(sources).matrix())
        K = np.asarray(K.toarray() if sparse.issparse(K) else K, float)
        if K.shape != (len(targets), len(sources)):
            raise InputError(f"the kernel returned shape {K.shape} for {len(targets)} and {len(sources)} rows")
        return K

    def _tiles(self, A: Rows, targets: Any, B: Rows, W: Weights, columns: int, slack: float, error: Any) -> np.ndarray:
        parts: list[tuple[Weights, Cache | None]] = [(W, None)]
        if self.cache and self.cache.A is A:
            is_kept = self.cache.keeps(B.ids[W.row])
            parts = [(W.take(is_kept == side), self.cache if side else None) for side in np.unique(is_kept)]
        formula, total = self._formula(), None
        for part, cache in parts:
            terms, out = Terms.of(B, part, columns), np.zeros((len(targets), columns + 1))
            if cache:
                cache.product(targets, B, terms, out, error is not None)
            elif self.is_dear and columns == 1 and error is not None and A.data.dtype == np.float64:
                self._mutual(A, targets, B, terms, out)
            else:
                tile_product(formula, A, targets, B, terms, slack, out)
            if error is not None and A.data.dtype == np.float32:
                error += terms.error(formula, A, targets, B, out[:, -1]) + slack
            total = out[:, :-1] if total is None else total + out[:, :-1]
        return np.asarray(total)

    def _mutual(self, A: Rows, targets: np.ndarray, B: Rows, terms: Terms, out: np.ndarray) -> None:
        """Like `tile_product` for one column. Targets that are sources too share their entries with each other."""
        _, shared, among = np.intersect1d(A.ids[targets], B.ids[terms.source], return_indices=True)
        order = np.concatenate([among, np.delete(np.arange(len(terms.source)), among)])
        w, others = terms.value[terms.indptr[:-1]], np.delete(np.arange(len(targets)), shared)
        if len(others):
            tile_product(self._formula(), A, targets[others], B, terms, 0, rest := out[others])
            out[others] = rest
        out[shared, 0] = mutual_product(self._formula(), B, terms.source[order], w[order], len(shared))

    def product(
        self, A: Rows, targets: np.ndarray, B: Rows, W: Weights, columns: int = 1, slack: float = 0, error: Any = None
    ) -> np.ndarray:
        """K(A[targets], B) @ W, from which pruning may drop `slack`.

        To an `error` array it adds a bound on each row's distance from the float64 value. That is for training, where
        A and B come from one data set and equal ids mean equal rows.
        """
        if self._is_tiled and len(targets) and len(W.row):
            return self._tiles(A, targets, B, W, columns, slack * self.prunes, error)
        out = np.zeros((len(targets), columns))
        if self._is_tiled:
            return out
        if self.name == "linear":
            linear_product(A, targets, B, W, np.zeros((columns, B.width)), out)
            if error is not None and A.data.dtype == np.float32:
                error += NO_BOUND  # a pass in float64 costs no more than this one
            return out
        sources, row = np.unique(W.row, return_inverse=True)
        weights = sparse.csr_array((W.value, (row, W.column)), shape=(len(sources), columns))
        for j in range(0, len(sources), TABLE_ROWS):
            for i in range(0, len(targets), TABLE_ROWS):
                team().check()
                K = self._table(A, targets[i : i + TABLE_ROWS], B, sources[j : j + TABLE_ROWS])
                out[i : i + TABLE_ROWS] += K @ weights[j : j + TABLE_ROWS]
        return out

    def gram(self, A: Rows, rows: np.ndarray) -> np.ndarray:
        """K(A[rows], A[rows]) with its rows padded to whole vectors. It is valid until this thread's next call."""
        n, K = len(rows), padded_scratch("gram", len(rows), len(rows), A.data.dtype)
        if self.name in KINDS:
            tile_table(self._formula(), A, rows, A, rows, K)
        else:
            K[:, :n], K[:, n:] = self._table(A, rows, A, rows), 0
        return K

    def overflow(self) -> InputError:
        return InputError(
            f"the {self.name} kernel overflows on this data: scale the features (for instance with "
            "`scale: standard`), or lower gamma or the degree"
        )
