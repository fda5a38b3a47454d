"""f(x) = Σ coefficient · K(x, support vector) + intercept, for several outputs at once, in float64."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block, Matrix, Piece, load, stack
from dsvm.data.location import Location
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.matrices import Weights
from dsvm.model.archive import Archived
from dsvm.model.direct import DirectSums
from dsvm.model.spool import Carried
from dsvm.model.vectors import Estimate, Vectors
from dsvm.planner.certification import FEASIBLE
from dsvm.planner.prediction import (
    DIRECT_FEATURES,
    DIRECT_ROWS,
    MANY_OUTPUTS,
    interpreted_rows,
    is_worth_float32,
    normal_pays,
)
from dsvm.threads import team

if TYPE_CHECKING:  # it loads the compiler, so it is imported when a product is first needed
    from dsvm.model.products import Products
    from dsvm.model.tabled import TabledSums

SLACK = 1e-13  # all that pruning may drop from a value
ESTIMABLE = "rbf", "poly", "sigmoid"  # the kernels whose rounding errors are known


def _beside(X: Matrix, column: np.ndarray) -> Matrix:
    return sparse.hstack([sparse.csr_array(X), sparse.csr_array(column)], format="csr")


@dataclass
class Expansion:
    """`W.row` counts through the `blocks` of support vectors, which are read when needed if they are `Piece`s."""

    kernel: Kernel
    n_features: int
    blocks: Sequence[Block | Piece]
    W: Weights
    intercept: np.ndarray
    keeps_pieces: bool = False  # in this process's memory, once they have been read

    def __getstate__(self) -> dict[str, object]:
        """Without what is cached, and for a process that may have less memory.

        skops, which MLflow uses, would not ask a `Carried` piece for its block as pickle does.
        """
        blocks = [block.load() if isinstance(block, Carried) else block for block in self.blocks]
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"blocks": blocks, "keeps_pieces": False}

    @property
    def files(self) -> list[Location]:
        """The model files that a pickle of this would read its support vectors from."""
        return list({block.location for block in self.blocks if isinstance(block, Archived)})

    @property
    def archived_bytes(self) -> int:
        return sum(block.nbytes for block in self.blocks if isinstance(block, Archived))

    def self_contained(self) -> Self:
        if not self.files:
            return self
        return replace(self, blocks=[Carried(block) if isinstance(block, Archived) else block for block in self.blocks])

    @property
    def _vectors(self) -> Vectors:
        return Vectors(self.blocks, self.W, len(self.intercept))

    def parts(self) -> Iterator[tuple[Block, Weights]]:
        return self._vectors.parts()

    def vectors(self) -> Matrix:
        return stack([load(block).X for block in self.blocks]) if self.blocks else np.empty((0, self.n_features))

    @cached_property
    def normal(self) -> Matrix:
        """The linear kernel's weight vectors, [output, feature]; sparse if the support vectors are.

        Far from the origin the terms of Σβx would cancel. With Σβ = 0 it equals Σβ(x - c), whose terms do not.
        """
        from dsvm.kernels.choice import backend_for

        outputs = len(self.intercept)
        centre = None
        if self._is_balanced():
            centre = backend_for(self.kernel, self._vectors.sample(), centre_linear=True).centre
        total: Matrix = sparse.csr_array((outputs, self.n_features))
        for block, W in self.parts():
            X = block.X if centre is None else block.X - centre
            total = total + sparse.csr_array((W.value, (W.column, W.row)), (outputs, len(block))) @ X
        return total

    def _is_balanced(self) -> bool:
        sums, masses = (np.bincount(self.W.column, values) for values in (self.W.value, np.abs(self.W.value)))
        return len(sums) > 0 and bool((np.abs(sums) <= FEASIBLE * masses).all())

    def uncentred(self, centre: np.ndarray | None) -> Self:
        """The same linear function on raw rows, if its intercept was found for rows less their `centre`."""
        return self if centre is None else replace(self, intercept=self.intercept - self.normal @ centre)

    @cached_property
    def _is_kept(self) -> bool:
        return self.keeps_pieces or all(isinstance(block, Block) for block in self.blocks)

    @cached_property
    def _products(self) -> "Products":
        from dsvm.kernels.choice import backend_for
        from dsvm.model.products import Products

        return Products(backend_for(self.kernel, self._vectors.sample()), self._vectors, self._is_kept)

    @property
    def has_many_outputs(self) -> bool:
        return len(self.intercept) >= MANY_OUTPUTS

    @cached_property
    def _tabled(self) -> "TabledSums | None":
        """None where the weight vectors of a linear kernel are cheaper, or needed for their precision."""
        from dsvm.kernels.choice import backend_for
        from dsvm.model.tabled import TabledSums

        backend = backend_for(self.kernel, self._vectors.sample(), centre_linear=True)
        is_cheap = self.kernel.name == "linear" and normal_pays(self.n_features, len(self.intercept), len(self.W.row))
        return None if is_cheap or backend.centre is not None else TabledSums(backend, self._vectors)

    @cached_property
    def _direct(self) -> DirectSums:
        return DirectSums(self.kernel, self.vectors(), self.W, len(self.intercept))

    def _is_for_direct(self, X: Matrix) -> bool:
        is_small = 0 < X.shape[0] <= DIRECT_ROWS and self.n_features <= DIRECT_FEATURES
        return is_small and self._is_kept and len(self.W.row) > 0

    def can_estimate(self, X: Matrix) -> bool:
        """Whether `estimate` may be called, and would cost less than the float64 product."""
        if self.kernel.name not in ESTIMABLE or X.shape[1] != self.n_features:
            return False
        return self._is_for_direct(X) or (is_worth_float32(X.shape[0], len(self.W.row)) and not self.has_many_outputs)

    def estimate(self, X: Matrix) -> Estimate | None:
        """In NumPy for a few rows, and in float32 for more. None if that does not suit the model or the rows."""
        estimate = self._direct(X) if self._is_for_direct(X) else self._products.estimate(X)
        if estimate is not None:
            np.add(estimate.values, self.intercept, out=estimate.values)
        return estimate

    def directly(self, X: Matrix) -> np.ndarray:
        """Like a call, and for a few rows sooner. Their last bits may then differ from those in a batch."""
        estimate = self.estimate(X) if self._is_for_direct(X) and self.can_estimate(X) else None
        return self(X) if estimate is None else estimate.values

    def __call__(self, X: Matrix, pruned: bool = True) -> np.ndarray:
        """[row, output]. Columns beyond `n_features` are ones that every support vector has at zero."""
        out = self._sums(X, pruned) if X.shape[1] <= self.n_features else self._wider_sums(X, pruned)
        out += self.intercept
        if self.kernel.name != "rbf" and not np.isfinite(out).all():
            raise self.kernel.overflow()
        return out

    def in_batches(self, interpret: Callable[[np.ndarray], np.ndarray], X: Matrix) -> np.ndarray:
        """`interpret(self(X))`, with only a few rows' values in memory at a time."""
        size = interpreted_rows(len(self.intercept))
        first = interpret(self(X[:size]))  # alone, since it prepares the support vectors
        out = np.empty((X.shape[0], *first.shape[1:]), first.dtype)
        out[:size] = first

        def batch(start: int) -> None:
            out[start : start + size] = interpret(self(X[start : start + size]))

        team().map(batch, range(size, len(out), size))
        return out

    def _wider_sums(self, X: Matrix, pruned: bool) -> np.ndarray:
        """Extra columns add to every distance alike, as in LIBSVM, and to no dot product."""
        known = X[:, : self.n_features]
        if not self.kernel.is_radial:
            return self._sums(known, pruned)
        extra = X[:, self.n_features :].astype(float)
        squares = (extra * extra).sum(axis=1)[:, None]
        if self.kernel.name == "rbf":  # a factor, so the support vectors stay as they were prepared
            return self._sums(known, pruned) * np.exp(-self.kernel.gamma * squares)
        blocks = [replace(block, X=_beside(block.X, np.zeros((len(block), 1)))) for block in map(load, self.blocks)]
        wider = replace(self, n_features=self.n_features + 1, blocks=blocks)
        return wider._sums(_beside(known, np.sqrt(squares)), pruned)

    def _sums(self, X: Matrix, pruned: bool) -> np.ndarray:
        """The values without their intercepts."""
        if not X.shape[0] or not len(self.W.row):
            return np.zeros((X.shape[0], len(self.intercept)))
        if self.has_many_outputs and self._is_kept and self._tabled:
            return self._tabled(X)
        if self.kernel.name == "linear":
            out = X @ self.normal.T
            return out if isinstance(out, np.ndarray) else out.toarray()
        return self._products(X, SLACK if pruned else 0.0)
