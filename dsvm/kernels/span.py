"""The functions that a few centres span, and their coordinates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from dsvm.errors import InputError
from dsvm.kernels.algebra import blocks, for_blocks
from dsvm.kernels.backend import Backend
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import padded
from dsvm.planner import basis as planner
from dsvm.threads import single_threaded_blas

TINY = 1e-200  # stands in for a K(x, x) of zero


def table(backend: Backend, A: Rows, rows: np.ndarray, B: Rows, others: np.ndarray) -> np.ndarray:
    """K(A[rows], B[others])."""
    K = np.empty((len(rows), padded(len(others), A.data.dtype)), A.data.dtype)
    if K.size:
        backend.fill(K, 0, B, others, A, rows if A is B else rows.copy())  # the same list would mean symmetry
    return K[:, : len(others)]


@dataclass(frozen=True)
class Span:
    """With LLᵀ the centres' Gram matrix, a row's Nyström features are L⁻¹ K(centres, x).

    Their dot product with w is the function Σ αⱼ K(centreⱼ, x) for α = L⁻ᵀ w, and ‖w‖ is its norm.
    """

    backend: Backend
    centres: Rows  # in float64
    factor: np.ndarray  # L

    @classmethod
    def of(cls, backend: Backend, centres: Rows) -> Self:
        gram = np.ascontiguousarray(centre_gram(backend, centres))
        with single_threaded_blas():
            return cls(backend, centres, linalg.cholesky(gram.T, overwrite_a=True, check_finite=False).T)

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        """w of the projection of a function that has these values at the centres."""
        return linalg.solve_triangular(self.factor, values, lower=True, check_finite=False)

    def coefficients(self, w: np.ndarray) -> np.ndarray:
        """α."""
        return linalg.solve_triangular(self.factor, w, trans="T", lower=True, check_finite=False)

    def features(self, A: Rows, rows: np.ndarray) -> np.ndarray:
        """[row, centre]. Block substitution by matrix products, which unlike SciPy's let other threads run."""
        m = len(self.factor)
        out = np.empty((len(rows), m))
        cuts = blocks(m, planner.BLOCK // 2)
        with single_threaded_blas():
            inverses = [linalg.lapack.dtrtri(self.factor[at, at], lower=True)[0] for at in cuts]

        def fill(some: slice) -> None:
            K = table(self.backend, A, rows[some], self.centres, np.arange(m))
            for at, inverse in zip(cuts, inverses, strict=True):
                rest = K[:, at] - out[some, : at.start] @ self.factor[at, : at.start].T
                out[some, at] = rest @ inverse.T

        for_blocks(fill, len(rows))
        return out


def centre_gram(backend: Backend, centres: Rows) -> np.ndarray:
    everything = np.arange(len(centres.ids))
    K = table(backend, centres, everything, centres, everything)
    if not np.isfinite(K).all():
        raise backend.kernel.overflow()
    K[everything, everything] += planner.JITTER * K.diagonal() + TINY
    return K


def check_basis(kernel: Kernel, basis: int, n_classes: int) -> None:
    """Whether a user's own kernel is definite is for the user to know."""
    if kernel.name == "sigmoid" or (kernel.name == "poly" and kernel.coef0 < 0):
        which = "the sigmoid kernel" if kernel.name == "sigmoid" else "a polynomial with a negative coef0"
        raise InputError(f"basis needs a positive definite kernel, and {which} is not one")
    if n_classes > 2 and basis < n_classes:
        raise InputError(f"basis={basis} is too small: each of the {n_classes} classes needs a centre")
