"""From a decision value per class pair to votes and probabilities. A positive value favours the earlier class."""

import numpy as np
from scipy.special import expit

from dsvm.jit import bare

# Platt scaling, after Lin, Lin and Weng (2007).
NEWTON_STEPS = 100
HALVINGS = 30  # of a step that does not lower the loss
RIDGE = 1e-12  # keeps the Hessian regular when all values are equal
CONVERGED = 1e-10  # the gain that a step promises, relative to the loss

LEAST_PAIR_PROBABILITY = 1e-7  # as in LIBSVM
TINY = 1e-300  # keeps a logarithm finite, and a comparison with zero true
COUPLING_CELLS = 1 << 20  # of the rows' matrices that are solved at once


def pairs(n_classes: int) -> list[tuple[int, int]]:
    """In LIBSVM's order."""
    return [(i, j) for i in range(n_classes) for j in range(i + 1, n_classes)]


@bare
def _count(values: np.ndarray, votes: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(values)):
        pair = 0
        for i in range(votes.shape[1]):
            for j in range(i + 1, votes.shape[1]):
                value = values[row, pair]
                votes[row, i if value > 0 else j] += 1
                sums[row, i] += value
                sums[row, j] -= value
                pair += 1


def class_scores(values: np.ndarray, n_classes: int, break_ties: bool) -> np.ndarray:
    """Each class's votes; with `break_ties`, plus its summed decision values squeezed into (-1/3, 1/3)."""
    votes, sums = np.zeros((2, len(values), n_classes))
    _count(np.ascontiguousarray(values), votes, sums)
    return votes + sums / (3 * (np.abs(sums) + 1)) if break_ties else votes


def fit_sigmoid(values: np.ndarray, is_first: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Platt's A and B in P(first class) = 1 / (1 + exp(A·value + B)), by Newton's method on his smoothed targets."""
    first = weight[is_first].sum()
    second = weight[~is_first].sum()
    target = np.where(is_first, (first + 1) / (first + 2), 1 / (second + 2))
    design = np.stack([values, np.ones_like(values)])

    def loss(point: np.ndarray) -> float:
        z = point[0] * values + point[1]
        return float((weight * (np.logaddexp(0, z) - (1 - target) * z)).sum())

    point = np.array([0.0, np.log((second + 1) / (first + 1))])
    for _ in range(NEWTON_STEPS):
        before = loss(point)
        p = expit(-point[0] * values - point[1])
        gradient = np.einsum("ki,i->k", design, weight * (target - p))
        hessian = np.einsum("ki,li->kl", design * (weight * p * (1 - p)), design) + RIDGE * np.eye(2)
        step = np.linalg.lstsq(hessian, gradient)[0]
        if step @ gradient < CONVERGED * before + TINY:
            break
        length = next((t for t in 0.5 ** np.arange(HALVINGS) if loss(point - t * step) < before), None)
        if length is None:
            break
        point = point - length * step
    return float(point[0]), float(point[1])


def probabilities(values: np.ndarray, sigmoids: np.ndarray, n_classes: int) -> np.ndarray:
    """[row, class]"""
    of_first = expit(-(values * sigmoids[:, 0] + sigmoids[:, 1]))
    of_first = np.clip(of_first, LEAST_PAIR_PROBABILITY, 1 - LEAST_PAIR_PROBABILITY)
    if n_classes == 2:
        return np.hstack([of_first, 1 - of_first])
    out = np.empty((len(values), n_classes))
    size = 1 + COUPLING_CELLS // n_classes**2
    for start in range(0, len(values), size):
        out[start : start + size] = _coupled(of_first[start : start + size], n_classes)
    return out


def _coupled(of_first: np.ndarray, n_classes: int) -> np.ndarray:
    """The second method of Wu, Lin and Weng (2004), solved directly. R[row, i, j] is P(i | i or j)."""
    i, j = np.triu_indices(n_classes, 1)
    R = np.zeros((len(of_first), n_classes, n_classes))
    R[:, i, j] = of_first
    R[:, j, i] = 1 - of_first
    Q = 1 - R * R.transpose(0, 2, 1)  # the added ones make Q regular, and only rescale the solution
    diagonal = np.arange(n_classes)
    Q[:, diagonal, diagonal] += (R * R).sum(axis=1)
    p = np.maximum(np.linalg.solve(Q, np.ones((len(of_first), n_classes, 1)))[..., 0], TINY)
    return p / p.sum(axis=1, keepdims=True)
