"""Rows as the compiled code wants them."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from dsvm.jit import bare
from dsvm.kernels.matrices import Matrix
from dsvm.kernels.matrices import Weights as Weights

Precision: TypeAlias = type[np.float32] | type[np.float64]


class Rows(NamedTuple):
    """A centred matrix, in CSR form; a dense one has no `indices`, and all `width` values in every row."""

    data: np.ndarray
    indices: np.ndarray  # uint32
    indptr: np.ndarray  # int64
    norms: np.ndarray  # squared, float64
    ids: np.ndarray
    width: int
    is_sparse: bool
    step: float = 0.0  # these two are the `Grid`'s, if `data` and `width` are those of packed rows
    bits: int = 0

    @classmethod
    def of(cls, X: np.ndarray) -> "Rows":
        """A dense matrix as it is, with its rows numbered from 0."""
        n, width = X.shape
        norms = np.einsum("ij,ij->i", X, X)
        return cls(X.reshape(-1), np.empty(0, np.uint32), np.arange(n + 1) * width, norms, np.arange(n), width, False)

    def select(self, where: np.ndarray) -> "Rows":
        return join([(self, where)])

    def matrix(self) -> Matrix:
        shape = len(self.ids), self.width
        if self.is_sparse:
            return sparse.csr_matrix((self.data, self.indices.view(np.int32), self.indptr), shape)
        return self.data.reshape(shape)

    def most_values(self, rows: np.ndarray) -> int:
        return int((self.indptr[rows + 1] - self.indptr[rows]).max()) if self.is_sparse else self.width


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
    like = parts[0][0]
    n = sum(len(where) for _, where in parts)
    size = n * like.width
    if like.is_sparse:
        size = sum(int((rows.indptr[where + 1] - rows.indptr[where]).sum()) for rows, where in parts)
    data = np.empty(size, like.data.dtype)
    indices = np.empty(size if like.is_sparse else 0, np.uint32)
    out = Rows(data, indices, np.zeros(n + 1, np.int64), np.empty(n), np.empty(n, np.int64), *like[5:])
    first = 0
    for rows, where in parts:
        _copy_rows(rows, where, out, first)
        first += len(where)
    return out
