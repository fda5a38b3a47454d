"""Back ends in plain NumPy, which compute K a block at a time. They are the reference for the others."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from scipy import sparse

from dsvm.errors import InputError
from dsvm.kernels.backend import NO_BOUND, Backend
from dsvm.kernels.rows import Matrix, Rows, Weights
from dsvm.kernels.simd import padded
from dsvm.planner.product import BLOCK_ROWS, CHUNK_CELLS, GIVEN_BLOCK_ROWS, NUMPY_FORMULA_CYCLES
from dsvm.threads import single_threaded_blas, team

CANCELLED = 1e-3  # of |a|² + |b|². A smaller squared distance has lost three digits, so it is summed term by term


class BlockBackend(Backend):
    block_rows: ClassVar[int]

    @abstractmethod
    def block(self, A: Rows, rows: np.ndarray, B: Rows, others: np.ndarray) -> np.ndarray:
        """K(A[rows], B[others])."""

    def for_each(self, function: Callable[[slice], None], stretches: list[slice]) -> None:
        for stretch in stretches:
            function(stretch)

    def _stretches(self, count: int) -> list[slice]:
        return [slice(start, start + self.block_rows) for start in range(0, count, self.block_rows)]

    def _counted_block(self, A: Rows, rows: np.ndarray, B: Rows, others: np.ndarray) -> np.ndarray:
        team().check()
        team().count_entries(len(rows) * len(others), A.data.itemsize)
        return self.block(A, rows, B, others)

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
        sources, row = np.unique(W.row, return_inverse=True)
        weights = sparse.csr_array((W.value, (row, W.column)), shape=(len(sources), columns))
        parts = [(sources[at], weights[at].toarray()) for at in self._stretches(len(sources))]
        out = np.zeros((len(targets), columns))

        def add(at: slice) -> None:
            for some_sources, their_weights in parts:
                out[at] += self._counted_block(A, targets[at], B, some_sources) @ their_weights

        self.for_each(add, self._stretches(len(targets)))
        if error is not None and A.data.dtype == np.float32:
            error += NO_BOUND
        return out

    def fill(self, K: np.ndarray, column: int, A: Rows, targets: np.ndarray, B: Rows, sources: np.ndarray) -> None:
        stop = column + len(targets)
        K[:, stop : column + padded(len(targets), K.dtype)] = 0
        table = K[:, column:stop]

        def write(at: slice) -> None:
            for across in self._stretches(len(targets)):
                table[at, across] = self._counted_block(B, sources[at], A, targets[across])

        self.for_each(write, self._stretches(len(sources)))


class BlasBackend(BlockBackend):
    """Any formula, applied to the dot products from a matrix multiplication."""

    block_rows = BLOCK_ROWS

    def cycles_among(self, A: Rows) -> float:
        return super().cycles_among(A) + NUMPY_FORMULA_CYCLES

    def for_each(self, function: Callable[[slice], None], stretches: list[slice]) -> None:
        with single_threaded_blas():
            team().map(function, stretches)

    def block(self, A: Rows, rows: np.ndarray, B: Rows, others: np.ndarray) -> np.ndarray:
        assert self.kernel.formula
        a, b = A.select(rows), B.select(others)
        with np.errstate(over="ignore", invalid="ignore"):  # the caller finds it in the result, and names the cause
            dots = _dense(a.matrix() @ b.matrix().T)
            argument = _squared_distances(a, b, dots) if self.kernel.is_radial else dots
            return self.kernel.formula.values(argument, self.kernel)


class GivenBackend(BlockBackend):
    """The values of a precomputed or callable kernel. The user's function is called on one block at a time."""

    block_rows = GIVEN_BLOCK_ROWS

    def block(self, A: Rows, rows: np.ndarray, B: Rows, others: np.ndarray) -> np.ndarray:
        if self.kernel.function is None:
            return A.matrix()[np.ix_(rows, B.ids[others])]
        K = _dense(self.kernel.function(A.select(rows).matrix(), B.select(others).matrix()))
        if K.shape != (len(rows), len(others)):
            raise InputError(f"the kernel returned shape {K.shape} for {len(rows)} and {len(others)} rows")
        return K


def _dense(X: Matrix) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, float)


def _squared_distances(a: Rows, b: Rows, dots: np.ndarray) -> np.ndarray:
    norms = a.norms[:, None] + b.norms
    distances = norms - 2 * dots
    rows, others = (~(distances >= CANCELLED * norms)).nonzero()
    values_per_pair = len(a.data) // len(a.ids) + len(b.data) // len(b.ids) + 1
    step = CHUNK_CELLS // values_per_pair + 1
    for start in range(0, len(rows), step):
        i, j = rows[start : start + step], others[start : start + step]
        differences = a.matrix()[i] - b.matrix()[j]
        squares = differences.multiply(differences) if a.is_sparse else differences**2
        distances[i, j] = np.ravel(squares.sum(axis=1))
    return distances
