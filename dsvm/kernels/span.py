"""The functions that a few centres span: their coordinates, and the choice of the centres."""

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
from dsvm.threads import single_threaded_blas, team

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


def choose_centres(
    backend: Backend, A: Rows, role: np.ndarray, values: np.ndarray, count: int, demands: np.ndarray
) -> np.ndarray:
    """Up to `count` of A's rows, ascending, for functions that have `values`, [row, function].

    Each `role` chooses among its own rows, and gets a share of the centres by its demand.
    """
    counts = planner.allot(count, demands, np.bincount(role, minlength=len(demands)))
    chosen = []
    for own in counts.nonzero()[0]:
        rows = (role == own).nonzero()[0]
        own_values = values[np.ix_(rows, values[rows].any(axis=0))]
        chosen.append(_choose(backend, A, rows, own_values, counts[own]))
    return np.sort(np.concatenate(chosen))


def _choose(backend: Backend, A: Rows, rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of the `rows`, whose span comes close to some functions that have `values`, [row, function].

    This is orthogonal matching pursuit in feature space, by a pivoted Cholesky factorisation. The next centre is the
    one that brings the projections closest: its squared error over its novelty, which is K(x, x) less its part in the
    span so far. There are fewer centres if no row is novel any more, but never none.
    """
    parts = [rows[at] for at in blocks(len(rows), planner.CHOSEN_AT_ONCE)]
    novelty = np.concatenate([table(backend, A, part, A, part).diagonal() for part in parts])
    if not np.isfinite(novelty).all():
        raise backend.kernel.overflow()
    floor = np.maximum(planner.LEAST_NOVELTY * novelty, TINY)
    errors = values.copy()
    features = np.empty((count, len(rows)))
    chosen: list[int] = []
    with single_threaded_blas():
        while len(chosen) < count:
            team().check()
            known = features[: len(chosen)]
            wanted = min(planner.CHOSEN_AT_ONCE, count - len(chosen))
            short = np.argsort(-_gains(errors, novelty, floor))[: planner.SHORTLIST * planner.CHOSEN_AT_ONCE]
            listed = known[:, short]
            gram = table(backend, A, rows[short], A, rows[short]) - listed.T @ listed
            picked, factor = _pursue(gram, errors[short], floor[short], wanted)
            if not picked:
                break
            inverse = linalg.lapack.dtrtri(factor, lower=True)[0]
            new = features[len(chosen) : len(chosen) + len(picked)]
            new[:] = table(backend, A, rows[short[picked]], A, rows)
            _orthogonalise(new, known, listed[:, picked], inverse)
            errors -= new.T @ (inverse @ errors[short[picked]])
            novelty -= np.einsum("ij,ij->j", new, new)
            novelty[short[picked]] = 0
            chosen += short[picked].tolist()
    return rows[chosen or [0]]


def _gains(errors: np.ndarray, novelty: np.ndarray, floor: np.ndarray) -> np.ndarray:
    return np.where(novelty > floor, np.einsum("ij,ij->i", errors, errors) / np.maximum(novelty, floor), -1)


def _pursue(gram: np.ndarray, errors: np.ndarray, floor: np.ndarray, count: int) -> tuple[list[int], np.ndarray]:
    """The same pursuit, one centre at a time. Returns them with the Cholesky factor of their `gram`."""
    novelty = gram.diagonal().copy()
    columns = np.zeros((count, len(gram)))
    picked: list[int] = []
    for column in columns:
        gains = _gains(errors, novelty, floor)
        best = int(gains.argmax())
        if gains[best] < 0:
            break
        column[:] = (gram[best] - columns[:, best] @ columns) / np.sqrt(novelty[best])
        errors = errors - np.outer(column, errors[best] / column[best])
        novelty -= column**2
        novelty[best] = 0
        picked.append(best)
    return picked, np.tril(columns[: len(picked), picked].T)


def _orthogonalise(new: np.ndarray, known: np.ndarray, overlap: np.ndarray, inverse: np.ndarray) -> None:
    """Turn the kernel values of some centres into features, beside the `known` ones."""

    def turn(at: slice) -> None:
        new[:, at] = inverse @ (new[:, at] - overlap.T @ known[:, at])

    for_blocks(turn, new.shape[1])
