"""The sums of a few rows in NumPy alone, so that a process which predicts row by row never loads the compiler."""

import numpy as np
from scipy import sparse

from dsvm.kernels.kernel import Kernel
from dsvm.kernels.matrices import Matrix, Weights
from dsvm.model.vectors import Estimate
from dsvm.planner.prediction import DIRECT_ERROR, DIRECT_EXPONENT
from dsvm.planner.product import SPARSE_BELOW


class DirectSums:
    """It calls no BLAS, whose threads would compete with a service's own."""

    @np.errstate(over="ignore")
    def __init__(self, kernel: Kernel, vectors: Matrix, W: Weights, n_outputs: int) -> None:
        self.kernel = kernel
        self.weights = sparse.csr_array((W.value, (W.column, W.row)), (n_outputs, vectors.shape[0]))
        self.mass = float(np.abs(W.value).sum())
        is_sparse = sparse.issparse(vectors)
        n_values = vectors.nnz if is_sparse else np.count_nonzero(vectors)
        if is_sparse or n_values < SPARSE_BELOW * vectors.size:
            self.vectors = sparse.csr_array(vectors, dtype=float)
            self.norms = self.vectors.power(2).sum(axis=1)
        else:
            self.vectors = np.asfortranarray(vectors, float)  # so that NumPy's inner loop runs over the vectors
            self.norms = np.einsum("ij,ij->i", self.vectors, self.vectors)
        self.largest_norm = float(self.norms.max())

    @np.errstate(over="ignore", invalid="ignore")  # the product finds it again, and names the cause
    def __call__(self, X: Matrix) -> Estimate | None:
        """None if the kernel overflows, or the rows lie so far from the origin that their distances would cancel."""
        kernel = self.kernel
        assert kernel.formula is not None
        rows = np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), float)
        arguments = self._dots(rows)
        if kernel.is_radial:
            norms = np.einsum("ij,ij->i", rows, rows)
            if not kernel.gamma * (norms.max() + self.largest_norm) < DIRECT_EXPONENT:
                return None
            arguments *= -2
            arguments += self.norms
            arguments += norms[:, None]
        K = kernel.formula.values(arguments, kernel)
        # At least 1, because the tiles' tanh has the same absolute error however small its value.
        largest = np.ones(len(K)) if kernel.is_radial else np.abs(K).max(axis=1, initial=1.0)
        sizes = self.mass * largest
        if not sizes.max() < np.inf:
            return None
        return Estimate(np.array([self.weights @ row for row in K]), DIRECT_ERROR * sizes)

    def _dots(self, rows: np.ndarray) -> np.ndarray:
        """Row by row, so that a row's bits do not depend on the others."""
        if isinstance(self.vectors, np.ndarray):
            return np.array([np.einsum("ij,j->i", self.vectors, row) for row in rows])
        return np.array([self.vectors @ row for row in rows])
