"""The linear kernel's back end. Its product goes through the normal vectors Bᵀ W, and needs no entries of K."""

import numpy as np

from dsvm.jit import inlined, reordered
from dsvm.kernels.backend import NO_BOUND, Backend
from dsvm.kernels.rows import Precision, Rows, Weights
from dsvm.kernels.tiles.table import tile_table
from dsvm.kernels.tiles.tile import POLYNOMIAL, Coefficients
from dsvm.planner.product import linear_fits_float32

DOT_PRODUCT = Coefficients(POLYNOMIAL, gamma=1.0, coef0=0.0, degree=1)


class LinearBackend(Backend):
    def precision(self, largest_value: float, largest_weight: float) -> Precision:
        fits = linear_fits_float32(self.preparation.facts, largest_value, largest_weight)
        return np.float32 if fits else np.float64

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
        out = np.zeros((len(targets), columns))
        _product(A, targets, B, W, np.zeros((columns, B.width)), out)
        if error is not None and A.data.dtype == np.float32:
            error += NO_BOUND  # a pass in float64 costs no more than this one
        return out

    def fill(self, K: np.ndarray, column: int, A: Rows, targets: np.ndarray, B: Rows, sources: np.ndarray) -> None:
        tile_table(DOT_PRODUCT, K, column, A, targets, B, sources, self.cycles_among(A))


@inlined
def dot_row(A: Rows, row: int, w: np.ndarray) -> float:
    start, stop, total = np.uint64(A.indptr[row]), np.uint64(A.indptr[row + 1]), 0.0
    if A.is_sparse:
        for k in range(start, stop):
            total += w[np.uint64(A.indices[k])] * A.data[k]
    else:
        for k in range(stop - start):
            total += w[k] * A.data[start + k]
    return total


@inlined
def add_row(A: Rows, row: int, factor: float, w: np.ndarray) -> None:
    start, stop = np.uint64(A.indptr[row]), np.uint64(A.indptr[row + 1])
    if A.is_sparse:
        for k in range(start, stop):
            w[np.uint64(A.indices[k])] += factor * A.data[k]
    else:
        for k in range(stop - start):
            w[k] += factor * A.data[start + k]


@reordered
def _product(A: Rows, targets: np.ndarray, B: Rows, W: Weights, normal: np.ndarray, out: np.ndarray) -> None:
    """out = A[targets] @ (Bᵀ W), by way of the normal vectors Bᵀ W."""
    for j in range(len(W.row)):
        add_row(B, W.row[j], W.value[j], normal[W.column[j]])
    for i in range(len(targets)):
        for column in range(len(normal)):
            out[i, column] = dot_row(A, targets[i], normal[column])


def apply_normals(A: Rows, rows: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """normals @ A[rows]ᵀ."""
    out = np.empty((len(normals), len(rows)))
    _apply_normals(A, rows, normals, out)
    return out


@reordered
def _apply_normals(A: Rows, rows: np.ndarray, normals: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        for column in range(len(normals)):
            out[column, i] = dot_row(A, rows[i], normals[column])


@reordered
def add_normal(A: Rows, rows: np.ndarray, beta: np.ndarray, normal: np.ndarray) -> None:
    """normal += beta @ A[rows]."""
    for i in range(len(rows)):
        if beta[i]:
            add_row(A, rows[i], beta[i], normal)
