"""How a data set's rows are prepared: centred, and held dense, sparse or packed."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from dsvm.jit import bare, reordered
from dsvm.kernels.grid import Grid
from dsvm.kernels.rows import Rows, entry_cycles
from dsvm.threads import scratch, team

SPARSE_BELOW = 0.35  # density under which the sparse product is the faster one
WIDEST_CENTRED = 4096  # wider sparse input is never made dense, not even a few rows at a time
CHUNK_CELLS, SAMPLE_CELLS = 1 << 18, 1 << 16


@bare
def _compress(X: np.ndarray, where: np.ndarray, centre: np.ndarray, data: Any, indices: Any, indptr: Any) -> None:
    size = np.uint64(0)
    for i in range(len(where)):
        row = X[where[i]]
        for k in range(len(row)):
            value = row[k] - centre[k]
            data[size], indices[size] = value, k
            size += np.uint64(value != 0)
        indptr[i + 1] = size


@reordered
def _squared_norms(data: np.ndarray, indptr: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        total = 0.0
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += np.float64(data[k]) ** 2
        out[i] = total


@reordered
def _centre(X: np.ndarray, where: np.ndarray, centre: np.ndarray, out: np.ndarray, norms: np.ndarray) -> None:
    for i in range(len(where)):
        row, centred, total = X[where[i]], out[i], 0.0
        for k in range(len(row)):
            centred[k] = row[k] - centre[k]
            total += np.float64(centred[k]) ** 2
        norms[i] = total


def _plain(X: Any, where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A dense float64 matrix, and where `X[where]` is in it. One layout means one compilation."""
    if sparse.issparse(X) or not (X.flags.carray and X.dtype == float):
        X = X[where]
        return np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X, float), np.arange(len(where))
    return X, where


@dataclass(frozen=True)
class Frame:
    """How one data set becomes `Rows`, chosen from a sample, whichever container it came in."""

    width: int
    centre: np.ndarray | None  # RBF distances lose no digits to an offset that is subtracted first
    is_sparse: bool
    values_per_row: float
    spread: float  # the median squared distance between two rows
    radius: float  # a squared norm that nine rows in ten stay under
    grid: Grid | None = None  # takes the place of float32
    token: bytes = field(default_factory=lambda: os.urandom(8), init=False)  # names the frame in a worker's cache

    @classmethod
    def learn(cls, sample: Any, centred: bool, dense: bool = False) -> "Frame":
        n, width = sample.shape
        if not n:
            return cls(width, None, True, 0.0, 0.0, 0.0)
        if sparse.issparse(sample) and width > WIDEST_CENTRED and not dense:
            return cls(width, None, True, sample.nnz / n, 0.0, float(sample.multiply(sample).sum(axis=1).max()))
        X = sample[:: max(min(n * width // SAMPLE_CELLS, n // 128), 1)]
        X, n = np.asarray(X.toarray() if sparse.issparse(X) else X, float), X.shape[0]
        centre, grid = None, None
        if centred:
            grid = Grid.learn(X)
            few = X[:: n // 64 + 1]
            centre = np.partition(few, len(few) // 2, axis=0)[len(few) // 2]
            zeros = (few == 0).sum(axis=0)  # where zero is a common value it is a fair centre, and keeps rows sparse
            centre[(zeros > len(few) / 8) & (zeros >= (few == centre).sum(axis=0))] = 0
        X = X if centre is None else X - centre
        values, steps = np.count_nonzero(X) / n, X - X[np.arange(n) - n // 3]
        norms, distances = np.sort(np.einsum("ij,ij->i", X, X)), np.sort(np.einsum("ij,ij->i", steps, steps))
        is_sparse = not dense and values + 2 < SPARSE_BELOW * width
        values = values if is_sparse else width
        plain = cls(width, centre, is_sparse, values, distances[n // 2], norms[n * 9 // 10])
        packed = replace(plain, grid=grid) if grid else plain
        return packed if packed.entry_cycles < 0.8 * plain.entry_cycles else plain

    def _words(self, dtype: Any) -> int:
        """The length of a packed row, or 0 if rows of this type are not packed."""
        return self.grid.words(self.width) if self.grid and dtype == np.float32 else 0

    @property
    def entry_cycles(self) -> float:
        packed = self._words(np.float32)
        return entry_cycles(packed or self.values_per_row, self.is_sparse and not packed, self.width)

    def row_bytes(self, dtype: Any) -> float:
        return 24 + (4 * self._words(dtype) or self.values_per_row * (np.dtype(dtype).itemsize + 4 * self.is_sparse))

    def rows(self, X: Any, where: np.ndarray, ids: np.ndarray, dtype: Any) -> Rows:
        """Prepare `X[where]`, which goes by the given `ids`."""
        n, width, packed = len(where), X.shape[1], self._words(dtype)
        step, norms = CHUNK_CELLS // width + 1, np.empty(n)
        if packed or not self.is_sparse:
            out, grid = np.empty((n, packed or width), dtype), self.grid if packed else None

            def fill(i: int) -> None:
                chunk, results = _plain(X, where[i : i + step]), (out[i : i + step], norms[i : i + step])
                grid.pack(*chunk, *results) if grid else _centre(*chunk, self._offset(width), *results)

            team().map(fill, range(0, n, step))
            layout = np.empty(0, np.uint32), np.arange(n + 1) * out.shape[1]
            return Rows(out.reshape(-1), *layout, norms, ids, out.shape[1], False, *(grid[1:] if grid else ()))
        if sparse.issparse(X) and (self.centre is None or not self.centre.any()):
            X = X[where]
            data, indices, indptr = X.data.astype(dtype), X.indices.astype(np.uint32), X.indptr.astype(np.int64)
        else:
            chunks = [where[i : i + step] for i in range(0, max(n, 1), step)]
            parts = team().map(lambda chunk: self._sparse(*_plain(X, chunk), dtype), chunks)
            data, indices, counts = (np.concatenate(part) for part in zip(*parts, strict=True))
            indptr = np.concatenate([[0], counts.cumsum()])
        _squared_norms(data, indptr, norms)
        return Rows(data, indices, indptr, norms, ids, width, True)

    def _offset(self, width: int) -> np.ndarray:
        return np.zeros(width) if self.centre is None else self.centre

    def _sparse(self, X: np.ndarray, where: np.ndarray, dtype: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size, indptr = len(where) * X.shape[1] + 1, np.zeros(len(where) + 1, np.int64)
        data, indices = scratch("values", size, float), scratch("indices", size, np.uint32)
        _compress(X, where, self._offset(X.shape[1]), data, indices, indptr)
        return data[: indptr[-1]].astype(dtype), indices[: indptr[-1]].copy(), np.diff(indptr)
