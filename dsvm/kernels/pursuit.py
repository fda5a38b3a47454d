"""Choose centres whose span comes close to some functions: matching pursuit, by a pivoted Cholesky factorisation.

A row's *novelty* is its entry on a Gram matrix's diagonal, less the part that the centres so far explain. The next
centre is the one that gains most: its squared error over its novelty.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from dsvm.kernels.algebra import blocks, for_blocks
from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Rows
from dsvm.kernels.span import TINY, table
from dsvm.planner import basis as planner
from dsvm.threads import single_threaded_blas, team

Choice: TypeAlias = Callable[[Backend, Rows, np.ndarray, np.ndarray, int], np.ndarray]
"""Up to so many of some rows, for functions that have these values on them, [function, row]."""


class _Pursued(NamedTuple):
    picked: np.ndarray
    gains: np.ndarray
    factor: np.ndarray  # of their Gram matrix


def choose_centres(
    choice: Choice, backend: Backend, A: Rows, role: np.ndarray, values: np.ndarray, count: int, demands: np.ndarray
) -> np.ndarray:
    """Up to `count` of A's rows, ascending, for functions that have `values`, [row, function].

    Each `role` chooses among its own rows, and gets a share of the centres by its demand. It takes fewer if they span
    all its rows, but never none.
    """
    counts = planner.allot(count, demands, np.bincount(role, minlength=len(demands)))
    chosen = []
    with single_threaded_blas():
        for own in counts.nonzero()[0]:
            rows = (role == own).nonzero()[0]
            own_values = values[np.ix_(rows, values[rows].any(axis=0))]
            found = choice(backend, A, rows, np.ascontiguousarray(own_values.T), counts[own])
            chosen.append(found if len(found) else rows[:1])
    return np.sort(np.concatenate(chosen))


def on_rows(backend: Backend, A: Rows, rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Closest by least squares, for rows that are a sample of the data.

    The normal equations cost the cube of the rows, so leaves of consecutive rows rank their own, and then compete.
    """
    leaves = np.array_split(np.arange(len(rows)), math.ceil(len(rows) / planner.LEAF_ROWS))
    most = min(count, math.ceil(planner.LEAF_ALLOWANCE * count / len(leaves)))

    def rank(leaf: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        K = _gram(backend, A, rows[leaf])
        K /= max(K.diagonal().mean(), TINY)
        K[np.abs(K) < planner.VANISHING] = 0
        normal = K.T @ K + planner.CHOICE_RIDGE * K
        errors = values[:, leaf] @ K + planner.CHOICE_RIDGE * values[:, leaf]
        floor = np.maximum(planner.LEAST_NORMAL_NOVELTY * normal.diagonal(), TINY)
        picked, gains, _ = _pursue(normal, errors, floor, most)
        return rows[leaf[picked]], np.maximum.accumulate(gains[::-1])[::-1]  # so that they are taken in their order

    ranked, gains = map(np.concatenate, zip(*team().map(rank, leaves), strict=True))
    return ranked[np.argsort(-gains, kind="stable")[:count]]


def in_feature_space(backend: Backend, A: Rows, rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Closest in the kernel's own norm, which needs no sample of the data. They come from shortlists."""
    novelty = np.concatenate(
        [_gram(backend, A, rows[at]).diagonal() for at in blocks(len(rows), planner.CHOSEN_AT_ONCE)]
    )
    floor = np.maximum(planner.LEAST_NOVELTY * novelty, TINY)
    errors = values.copy()
    features = np.empty((count, len(rows)))
    chosen: list[int] = []
    while len(chosen) < count:
        team().check()
        known = features[: len(chosen)]
        short = np.argsort(-_gains(errors, novelty, floor))[: planner.SHORTLIST * planner.CHOSEN_AT_ONCE]
        listed = known[:, short]
        gram = _gram(backend, A, rows[short]) - listed.T @ listed
        picked, _, factor = _pursue(
            gram, errors[:, short], floor[short], min(planner.CHOSEN_AT_ONCE, count - len(chosen))
        )
        if not len(picked):
            break
        inverse = linalg.lapack.dtrtri(factor, lower=True)[0]
        new = features[len(chosen) : len(chosen) + len(picked)]
        new[:] = table(backend, A, rows[short[picked]], A, rows)
        _orthogonalise(new, known, listed[:, picked], inverse)
        errors -= (errors[:, short[picked]] @ inverse.T) @ new
        novelty -= np.einsum("ij,ij->j", new, new)
        novelty[short[picked]] = 0
        chosen += short[picked].tolist()
    return rows[chosen]


def _gram(backend: Backend, A: Rows, rows: np.ndarray) -> np.ndarray:
    K = table(backend, A, rows, A, rows)
    if not np.isfinite(K).all():
        raise backend.kernel.overflow()
    return K


def _gains(errors: np.ndarray, novelty: np.ndarray, floor: np.ndarray) -> np.ndarray:
    return np.where(novelty > floor, np.einsum("ij,ij->j", errors, errors) / np.maximum(novelty, floor), -1)


def _pursue(gram: np.ndarray, errors: np.ndarray, floor: np.ndarray, count: int) -> _Pursued:
    """One centre at a time. It uses up the `errors`."""
    novelty = gram.diagonal().copy()
    columns = np.empty((min(count, len(gram)), len(gram)))
    picked: list[int] = []
    gained: list[float] = []
    for k, column in enumerate(columns):
        gains = _gains(errors, novelty, floor)
        best = int(gains.argmax())
        if gains[best] < 0:
            break
        length = math.sqrt(novelty[best])
        column[:] = (gram[best] - columns[:k, best] @ columns[:k]) / length
        errors -= np.outer(errors[:, best] / length, column)
        novelty -= column**2
        novelty[best] = 0
        picked.append(best)
        gained.append(gains[best])
    return _Pursued(np.array(picked, np.int64), np.array(gained), np.tril(columns[: len(picked), picked].T))


def _orthogonalise(new: np.ndarray, known: np.ndarray, overlap: np.ndarray, inverse: np.ndarray) -> None:
    """Turn the kernel values of some centres into features, beside the `known` ones."""

    def turn(at: slice) -> None:
        new[:, at] = inverse @ (new[:, at] - overlap.T @ known[:, at])

    for_blocks(turn, new.shape[1])
