"""Mercer's condition on a sample: a kernel's Gram matrix is symmetric and positive semi-definite."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dsvm.errors import InputError
from dsvm.kernels.maps import FeatureMap
from dsvm.kernels.matrices import Matrix


@dataclass(frozen=True)
class MercerCheck:
    """True if both hold. A failure disproves the kernel; a pass is only evidence."""

    is_symmetric: bool
    is_positive_semidefinite: bool
    asymmetry: float  # the largest |K - Kᵀ|, over the largest |K|
    lowest_eigenvalue: float  # over the largest in size

    def __bool__(self) -> bool:
        return self.is_symmetric and self.is_positive_semidefinite


def check_mercer(
    kernel: Callable[[Matrix, Matrix], Matrix] | FeatureMap,
    X: Matrix,
    rows: int = 500,
    tol: float = 1e-8,
    seed: int = 0,
) -> MercerCheck:
    """Try `kernel(A, B)` on up to `rows` random rows of X."""
    X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    X = X[np.random.default_rng(seed).permutation(X.shape[0])[:rows]]
    n = X.shape[0]
    if not n:
        raise InputError("there are no rows to check the kernel on")
    if isinstance(kernel, FeatureMap):
        features = kernel.learn([X]).transform(X)
        K = features @ features.T
    else:
        K = kernel(X, X.copy())  # a copy, so that no shortcut for one matrix makes the result symmetric
    K = np.asarray(K.toarray() if sparse.issparse(K) else K, float)
    if K.shape != (n, n) or not np.isfinite(K).all():
        raise InputError(f"the kernel must return {n} x {n} finite numbers for {n} rows; it returned shape {K.shape}")
    values = np.linalg.eigvalsh((K + K.T) / 2)
    asymmetry = float(np.abs(K - K.T).max() / (np.abs(K).max() or 1))
    lowest = float(values[0] / (np.abs(values).max() or 1))
    return MercerCheck(asymmetry <= tol, lowest >= -tol, asymmetry, lowest)
