"""Feedback leaves for a kernel of short reach, which hardly disturb each other unless a cut passes near a violator.

Planes are chosen on two samples, one of the violators and one of the variables whose solving is the work.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dsvm.cascade.summary import Summary
from dsvm.kernels.matrices import Matrix
from dsvm.planner import cascade as planner
from dsvm.solver.variables import Variables


class _Plane(NamedTuple):
    normal: np.ndarray
    offset: float

    def is_below(self, X: Matrix) -> np.ndarray:
        return np.asarray(X @ self.normal < self.offset)


def _best_plane(violators: np.ndarray, work: np.ndarray, gamma: float, random: np.random.Generator) -> _Plane | None:
    """Among random directions and the widest features, which may well have a gap between their values."""
    violators = violators[: planner.PLANE_PROBES]
    work = work[: planner.PLANE_PROBES]
    one, other = work[random.integers(len(work), size=(2, planner.RANDOM_PLANES))]
    lengths = np.linalg.norm(one - other, axis=1, keepdims=True)
    axes = np.eye(work.shape[1], dtype=work.dtype)[work.var(axis=0).argsort()[-planner.AXIS_PLANES :]]
    normals = np.vstack([(one - other) / np.where(lengths > 0, lengths, 1), axes])

    heights = np.sort(work @ normals.T, axis=0)
    ranks = (np.array(planner.PLANE_QUANTILES) * (len(heights) - 1)).astype(int)
    offsets = np.vstack([heights[ranks], (heights[ranks[0]] + heights[ranks[-1]]) / 2, (heights[0] + heights[-1]) / 2])
    below = (heights < offsets[:, None]).mean(axis=1)
    balance = np.minimum(below, 1 - below)
    disturbed = np.exp(-gamma * (violators @ normals.T - offsets[:, None]) ** 2).sum(axis=1)
    merit = np.where(balance >= planner.LEAST_BALANCE, balance / (disturbed + 1 / 2), 0)
    offset, normal = np.unravel_index(merit.argmax(), merit.shape)
    return _Plane(normals[normal], offsets[offset, normal]) if merit.any() else None


def leaves_around_violators(
    v: Variables, X: Matrix, gamma: float, count: int, gap: float, seed: int
) -> list[np.ndarray]:
    """About `count` of them, without the variables that are far from moving. X has a row for each variable."""
    random = np.random.default_rng(seed)
    excess = v.gradient - Summary.of(v).intercepts()[v.group]
    residual = np.maximum(np.where(v.beta < v.high, excess, -np.inf), np.where(v.beta > v.low, -excess, -np.inf))
    live = (residual > -planner.LIVE_SHARE * gap).nonzero()[0]
    X = X[live]

    def sample(weights: np.ndarray) -> np.ndarray:
        rows = X[random.choice(len(live), planner.CUT_PROBES, p=weights / weights.sum())]
        return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)

    def cut(where: np.ndarray, violators: np.ndarray, work: np.ndarray) -> list[np.ndarray]:
        is_small = len(work) <= planner.largest_leaf(count) * planner.CUT_PROBES
        plane = None if is_small else _best_plane(violators, work, gamma, random)
        if plane is None:
            return [live[where]] if len(where) else []
        parts = where, violators, work
        sides = plane.is_below(X)[where], plane.is_below(violators), plane.is_below(work)
        if sides[-1].all() or not sides[-1].any():  # rounding has moved them all across
            return [live[where]] if len(where) else []
        lower = cut(*(part[side] for part, side in zip(parts, sides, strict=True)))
        return lower + cut(*(part[~side] for part, side in zip(parts, sides, strict=True)))

    is_working = residual[live] >= 0
    return cut(np.arange(len(live)), sample(np.maximum(residual[live] / gap, 0) ** 2), sample(is_working.astype(float)))
