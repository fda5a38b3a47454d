"""A kernel matrix that lies on disk, in float64. A row is then no more than its number in that matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dsvm.errors import RunError
from dsvm.kernels.backend import Backend
from dsvm.kernels.matrices import Matrix
from dsvm.kernels.rows import Precision, Rows, Weights
from dsvm.kernels.simd import padded
from dsvm.planner.tabulation import READ_BYTES
from dsvm.threads import scratch, single_threaded_blas, team


@dataclass(frozen=True, eq=False)
class TabulatedBackend(Backend):
    paths: Sequence[str]  # of files that hold some whole lines of the matrix each
    bounds: np.ndarray  # the line at which each begins, and then the number of lines

    def prepare(self, X: Matrix, where: np.ndarray, ids: np.ndarray, dtype: Precision) -> Rows:
        n = len(where)
        return Rows(X[where, 0].astype(float), np.empty(0, np.uint32), np.arange(n + 1), np.zeros(n), ids, 1, False)

    def cycles_among(self, A: Rows) -> float:
        return self.entry_cycles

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
        total = np.zeros((columns, self.bounds[-1]))
        with single_threaded_blas():
            for at, lines in self._lines(B.data[sources]):
                total += weights[at].toarray().T @ lines
        return total.T[A.data[targets].astype(np.int64)]

    def fill(self, K: np.ndarray, column: int, A: Rows, targets: np.ndarray, B: Rows, sources: np.ndarray) -> None:
        stop = column + len(targets)
        K[:, stop : column + padded(len(targets), K.dtype)] = 0
        wanted = A.data[targets].astype(np.int64)
        for at, lines in self._lines(B.data[sources]):
            K[at, column:stop] = lines[:, wanted]

    def _lines(self, numbers: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """A few at a time, in one buffer. Mapped files would count as a worker's memory."""
        n = int(self.bounds[-1])
        count = READ_BYTES // (8 * n) + 1
        buffer = scratch("lines", count * n, float)[: count * n].reshape(count, n)
        for start in range(0, len(numbers), count):
            team().check()
            own = numbers[start : start + count].astype(np.int64)
            files = self.bounds.searchsorted(own, "right") - 1
            for i in np.unique(files):
                with open(self.paths[i], "rb", buffering=0) as file:
                    for k in (files == i).nonzero()[0]:
                        file.seek(8 * n * (own[k] - self.bounds[i]))
                        if file.readinto(buffer[k]) != 8 * n:
                            raise RunError(f"{self.paths[i]} was cut short while it was in use")
            yield slice(start, start + len(own)), buffer[: len(own)]
