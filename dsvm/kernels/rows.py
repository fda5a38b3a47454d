"""Rows as the compiled code wants them, and the weights that multiply them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dsvm.jit import bare, reordered
from dsvm.threads import scratch, team

SPARSE_BELOW = 0.35  # density under which the sparse product is the faster one
WIDEST_CENTRED = 4096  # wider sparse input is never made dense, not even a few rows at a time
CHUNK_CELLS = 1 << 18


def _entry_cycles(values: float, is_sparse: bool) -> float:
    """Roughly the processor cycles that one float32 kernel entry takes, against a row of so many values."""
    return 0.5 + values / (12 if is_sparse else 30)


class Rows(NamedTuple):
    """A centred matrix, in CSR form; a dense one has no `indices`, and all `width` values in every row."""

    data: np.ndarray
    indices: np.ndarray  # uint32
    indptr: np.ndarray  # int64
    norms: np.ndarray  # squared, float64
    ids: np.ndarray
    width: int
    is_sparse: bool

    def select(self, where: np.ndarray) -> "Rows":
        return join([(self, where)])

    def matrix(self) -> Any:
        shape = len(self.ids), self.width
        if self.is_sparse:
            return sparse.csr_matrix((self.data, self.indices.view(np.int32), self.indptr), shape)
        return self.data.reshape(shape)

    def most_values(self, rows: np.ndarray) -> int:
        return int((self.indptr[rows + 1] - self.indptr[rows]).max()) if self.is_sparse else self.width

    def row_cost(self) -> float:
        return _entry_cycles(len(self.data) / max(len(self.ids), 1), self.is_sparse) * self.data.itemsize / 4


class Weights(NamedTuple):
    """A sparse matrix W as triplets, in order of row."""

    row: np.ndarray
    column: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, row: np.ndarray, value: np.ndarray) -> "Weights":
        """One column, without its zeros."""
        kept = value.nonzero()[0]
        return cls(row[kept], np.zeros(len(kept), np.int64), value[kept])

    @classmethod
    def dense(cls, W: np.ndarray) -> "Weights":
        row, column = (np.ascontiguousarray(index) for index in W.nonzero())
        return cls(row, column, W[row, column].astype(float))

    def take(self, where: Any) -> "Weights":
        return Weights(self.row[where], self.column[where], self.value[where])

    def renumbered(self, column: np.ndarray) -> "Weights":
        """Move column c to `column[c]`, or drop it where that is negative."""
        moved = column[self.column]
        return self._replace(column=moved).take((moved >= 0).nonzero()[0])


@bare
def _copy_rows(rows: Rows, where: np.ndarray, out: Rows, first: int) -> None:
    for i in range(len(where)):
        row, to = where[i], first + i
        start, stop, at = np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1]), np.uint64(out.indptr[to])
        for k in range(stop - start):
            out.data[at + k] = rows.data[start + k]
        if rows.is_sparse:
            for k in range(stop - start):
                out.indices[at + k] = rows.indices[start + k]
        out.indptr[to + 1], out.norms[to], out.ids[to] = at + stop - start, rows.norms[row], rows.ids[row]


def join(parts: Sequence[tuple[Rows, np.ndarray]]) -> Rows:
    """Copy the given rows of each part into one matrix."""
    like, n = parts[0][0], sum(len(where) for _, where in parts)
    size = n * like.width
    if like.is_sparse:
        size = sum(int((rows.indptr[where + 1] - rows.indptr[where]).sum()) for rows, where in parts)
    arrays = np.empty(size, like.data.dtype), np.empty(size * like.is_sparse, np.uint32), np.zeros(n + 1, np.int64)
    out, first = Rows(*arrays, np.empty(n), np.empty(n, np.int64), like.width, like.is_sparse), 0
    for rows, where in parts:
        _copy_rows(rows, where, out, first)
        first += len(where)
    return out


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


@dataclass(frozen=True)
class Frame:
    """How one data set becomes `Rows`, chosen from a sample, whichever container it came in."""

    centre: np.ndarray | None  # RBF distances lose no digits to an offset that is subtracted first
    is_sparse: bool
    values_per_row: float
    spread: float  # the median squared distance between two rows
    radius: float  # a squared norm that nine rows in ten stay under
    token: bytes = field(default_factory=lambda: os.urandom(8))  # names the frame in a worker's cache

    @classmethod
    def learn(cls, sample: Any, centred: bool, dense: bool = False) -> "Frame":
        n, width = sample.shape
        if not n:
            return cls(None, True, 0.0, 0.0, 0.0)
        if sparse.issparse(sample) and width > WIDEST_CENTRED and not dense:
            return cls(None, True, sample.nnz / n, 0.0, float(sample.multiply(sample).sum(axis=1).max()))
        X = np.asarray(sample.toarray() if sparse.issparse(sample) else sample, float)
        centre = None
        if centred:
            few = X[:: n // 64 + 1]
            centre = np.partition(few, len(few) // 2, axis=0)[len(few) // 2]
            zeros = (few == 0).sum(axis=0)  # where zero is a common value it is a fair centre, and keeps rows sparse
            centre[(zeros > len(few) / 8) & (zeros >= (few == centre).sum(axis=0))] = 0
        X = X if centre is None else X - centre
        values, steps = np.count_nonzero(X) / n, X - X[np.arange(n) - n // 3]
        norms, distances = np.sort(np.einsum("ij,ij->i", X, X)), np.sort(np.einsum("ij,ij->i", steps, steps))
        is_sparse = not dense and values + 2 < SPARSE_BELOW * width
        return cls(centre, is_sparse, values if is_sparse else width, distances[n // 2], norms[n * 9 // 10])

    @property
    def entry_cycles(self) -> float:
        return _entry_cycles(self.values_per_row, self.is_sparse)

    def row_bytes(self, dtype: Any) -> float:
        return 24 + self.values_per_row * (np.dtype(dtype).itemsize + 4 * self.is_sparse)

    def rows(self, X: Any, where: np.ndarray, ids: np.ndarray, dtype: Any) -> Rows:
        """Prepare `X[where]`, which goes by the given `ids`."""
        n, width = len(where), X.shape[1]
        step = CHUNK_CELLS // width + 1
        if self.is_sparse and sparse.issparse(X) and (self.centre is None or not self.centre.any()):
            X = X[where]
            data, indices, indptr = X.data.astype(dtype), X.indices.astype(np.uint32), X.indptr.astype(np.int64)
        elif self.is_sparse:
            parts = team().map(lambda i: self._sparse(X, where[i : i + step], dtype), range(0, max(n, 1), step))
            data, indices, counts = (np.concatenate(part) for part in zip(*parts, strict=True))
            indptr = np.concatenate([[0], counts.cumsum()])
        else:
            out = np.empty((n, width), dtype)
            team().map(lambda i: self._dense(X[where[i : i + step]], out[i : i + step]), range(0, n, step))
            data, indices, indptr = out.reshape(-1), np.empty(0, np.uint32), np.arange(n + 1) * width
        _squared_norms(data, indptr, norms := np.empty(n))
        return Rows(data, indices, indptr, norms, ids, width, self.is_sparse)

    def _dense(self, X: Any, out: np.ndarray) -> None:
        X = X.toarray() if sparse.issparse(X) else X
        centre = 0.0 if self.centre is None else self.centre.astype(np.result_type(X, out))  # it is made of X's values
        np.subtract(X, centre, out=out, casting="same_kind")

    def _sparse(self, X: Any, where: np.ndarray, dtype: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if sparse.issparse(X) or not (X.flags.carray and X.dtype == float):  # one layout, so one compilation
            X = X[where]
            X, where = np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X, float), np.arange(len(where))
        size, indptr = len(where) * X.shape[1] + 1, np.zeros(len(where) + 1, np.int64)
        data, indices = scratch("values", size, float), scratch("indices", size, np.uint32)
        _compress(X, where, np.zeros(X.shape[1]) if self.centre is None else self.centre, data, indices, indptr)
        return data[: indptr[-1]].astype(dtype), indices[: indptr[-1]].copy(), np.diff(indptr)
