"""The linear kernel's back end. Its product goes through the normal vectors Bᵀ W, and needs no entries of K."""

import numpy as np

from dsvm.jit import reordered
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


@reordered
def _product(A: Rows, targets: np.ndarray, B: Rows, W: Weights, normal: np.ndarray, out: np.ndarray) -> None:
    """out = A[targets] @ (Bᵀ W), by way of the normal vectors Bᵀ W."""
    for j in range(len(W.row)):
        start, stop, w = np.uint64(B.indptr[W.row[j]]), np.uint64(B.indptr[W.row[j] + 1]), normal[W.column[j]]
        for k in range(stop - start):
            w[np.uint64(B.indices[start + k]) if B.is_sparse else k] += W.value[j] * B.data[start + k]
    for i in range(len(targets)):
        start, stop = np.uint64(A.indptr[targets[i]]), np.uint64(A.indptr[targets[i] + 1])
        for column in range(len(normal)):
            total, w = 0.0, normal[column]
            for k in range(stop - start):
                total += w[np.uint64(A.indices[start + k]) if A.is_sparse else k] * A.data[start + k]
            out[i, column] = total
