"""From a decision value per class pair to votes and probabilities. A positive value favours the earlier class."""

from typing import Any

import numpy as np
from scipy.special import expit

from dsvm.jit import bare


def pairs(n_classes: int) -> list[tuple[int, int]]:
    """In LIBSVM's order."""
    return [(i, j) for i in range(n_classes) for j in range(i + 1, n_classes)]


@bare
def _count(values: np.ndarray, votes: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(values)):
        pair = 0
        for i in range(votes.shape[1]):
            for j in range(i + 1, votes.shape[1]):
                value, pair = values[row, pair], pair + 1
                votes[row, i if value > 0 else j] += 1
                sums[row, i] += value
                sums[row, j] -= value


def class_scores(values: np.ndarray, n_classes: int, break_ties: bool) -> np.ndarray:
    """Each class's votes; with `break_ties`, plus its summed decision values squeezed into (-1/3, 1/3)."""
    votes, sums = np.zeros((2, len(values), n_classes))
    _count(np.ascontiguousarray(values), votes, sums)
    return votes + sums / (3 * (np.abs(sums) + 1)) if break_ties else votes


def fit_sigmoid(values: np.ndarray, is_first: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Platt's A and B in P(first class) = 1 / (1 + exp(A·value + B)), by Newton's method on his smoothed targets."""
    first, second = weight[is_first].sum(), weight[~is_first].sum()
    target, design = np.where(is_first, (first + 1) / (first + 2), 1 / (second + 2)), np.stack([values, values * 0 + 1])

    def loss(point: Any) -> float:
        z = point[0] * values + point[1]
        return float((weight * (np.logaddexp(0, z) - (1 - target) * z)).sum())

    point = np.array([0.0, np.log((second + 1) / (first + 1))])
    for _ in range(100):
        p, before = expit(-point[0] * values - point[1]), loss(point)
        gradient = np.einsum("ki,i->k", design, weight * (target - p))
        hessian = np.einsum("ki,li->kl", design * (weight * p * (1 - p)), design) + 1e-12 * np.eye(2)
        step = np.linalg.lstsq(hessian, gradient)[0]
        if step @ gradient < 1e-10 * before + 1e-300:
            break
        point = point - next((t * step for t in 0.5 ** np.arange(30) if loss(point - t * step) < before), 0)
    return float(point[0]), float(point[1])


def probabilities(values: np.ndarray, sigmoids: np.ndarray, n_classes: int) -> np.ndarray:
    """Couple the pairs' probabilities by the second method of Wu, Lin and Weng (2004), solved directly."""
    first = np.clip(expit(-(values * sigmoids[:, 0] + sigmoids[:, 1])), 1e-7, 1 - 1e-7)
    if n_classes == 2:
        return np.hstack([first, 1 - first])
    (i, j), k = np.triu_indices(n_classes, 1), np.arange(n_classes)
    out, size = np.empty((len(values), n_classes)), 1 + (1 << 20) // n_classes**2
    for start in range(0, len(values), size):
        part = first[start : start + size]
        R = np.zeros((len(part), n_classes, n_classes))
        R[:, i, j], R[:, j, i] = part, 1 - part
        Q = 1 - R * R.transpose(0, 2, 1)  # the added ones make Q regular, and only rescale the solution
        Q[:, k, k] += (R * R).sum(axis=1)
        p = np.maximum(np.linalg.solve(Q, np.ones((len(part), n_classes, 1)))[..., 0], 1e-300)
        out[start : start + size] = p / p.sum(axis=1, keepdims=True)
    return out
