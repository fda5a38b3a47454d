"""From a decision value per class pair to votes and probabilities. A positive value favours the earlier class."""

import math
from functools import lru_cache

import numpy as np

from dsvm.planner.prediction import COMPILED_PAIRS, DIRECT_ROWS, ELIMINATED_CLASSES

LEAST_PAIR_PROBABILITY = 1e-7  # as in LIBSVM
LARGEST_LOG_ODDS = math.log(1 / LEAST_PAIR_PROBABILITY - 1)
TINY = 1e-300  # keeps a logarithm finite, and a comparison with zero true
COUPLING_CELLS = 1 << 20  # of the rows' matrices that are solved at once


def pairs(n_classes: int) -> list[tuple[int, int]]:
    """In LIBSVM's order."""
    return [(i, j) for i in range(n_classes) for j in range(i + 1, n_classes)]


def _count_in_numpy(values: np.ndarray, votes: np.ndarray, sums: np.ndarray) -> None:
    """For a few rows, which do not repay loading the compiler."""
    n_classes = votes.shape[1]
    first, second = _pair_classes(n_classes)
    for row, own in enumerate(values):
        votes[row] = np.bincount(np.where(own > 0, first, second), minlength=n_classes)
        sums[row] = np.bincount(first, own, n_classes) - np.bincount(second, own, n_classes)


@lru_cache(maxsize=1)
def _pair_classes(n_classes: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(n_classes, 1)


def class_scores(values: np.ndarray, n_classes: int, break_ties: bool) -> np.ndarray:
    """Each class's votes; with `break_ties`, plus its summed decision values squeezed into (-1/3, 1/3)."""
    votes, sums = np.zeros((2, len(values), n_classes))
    if len(values) <= DIRECT_ROWS and values.shape[1] < COMPILED_PAIRS:
        _count_in_numpy(values, votes, sums)
    else:
        from dsvm.model.votes import count

        count(np.ascontiguousarray(values), votes, sums)
    return votes + sums / (3 * (np.abs(sums) + 1)) if break_ties else votes


def probabilities(values: np.ndarray, sigmoids: np.ndarray, n_classes: int) -> np.ndarray:
    """[row, class]"""
    if n_classes == 2:
        of_first = _of_first(values, sigmoids)
        return np.hstack([of_first, 1 - of_first])
    couple = _coupled
    if n_classes > ELIMINATED_CLASSES:
        from dsvm.model.coupling import solve_coupling

        couple = solve_coupling
    p = np.empty((len(values), n_classes))
    size = max(COUPLING_CELLS // n_classes**2, 1)
    for start in range(0, len(values), size):
        p[start : start + size] = couple(_of_first(values[start : start + size], sigmoids), n_classes)
    np.maximum(p, TINY, out=p)
    return p / p.sum(axis=1, keepdims=True)


def _of_first(values: np.ndarray, sigmoids: np.ndarray) -> np.ndarray:
    """[row, pair]: P(its first class | one of its two). In place, since with many classes fresh memory costs most."""
    out = np.multiply(values, sigmoids[:, 0], order="C")
    out += sigmoids[:, 1]
    np.exp(np.clip(out, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS, out=out), out=out)
    out += 1
    return np.reciprocal(out, out=out)


def _coupled(of_first: np.ndarray, n_classes: int) -> np.ndarray:
    """The second method of Wu, Lin and Weng (2004), solved directly. R[row, i, j] is P(i | i or j)."""
    i, j = np.triu_indices(n_classes, 1)
    R = np.zeros((len(of_first), n_classes, n_classes))
    R[:, i, j] = of_first
    R[:, j, i] = 1 - of_first
    Q = 1 - R * R.transpose(0, 2, 1)  # the added ones make Q regular, and only rescale the solution
    diagonal = np.arange(n_classes)
    Q[:, diagonal, diagonal] += (R * R).sum(axis=1)
    return np.linalg.solve(Q, np.ones((len(of_first), n_classes, 1)))[..., 0]
