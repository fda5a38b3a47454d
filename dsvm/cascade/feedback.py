"""Feedback: many leaves improve their own variables at once, and a small QP weighs their proposals."""

import numpy as np

from dsvm.planner import cascade as planner
from dsvm.solver.variables import Variables


def cut_leaves(v: Variables, count: int, gap: float, seed: int) -> list[np.ndarray]:
    """Runs of neighbours, cut at other places for each seed.

    A leaf keeps its own Σβ. So while regions disagree on the intercept, each leaf is made of runs from anywhere, and
    weight moves between them without the root.
    """
    random = np.random.default_rng(seed)
    everything = np.arange(v.size)
    runs = np.array_split(np.roll(everything, random.integers(v.size)), planner.RUNS * count)
    is_free = v.is_free() & (v.group == 0)
    regions = [region[is_free[region]] for region in np.array_split(everything, count)]
    intercepts = [v.gradient[region].mean() for region in regions if len(region)]
    order = np.arange(len(runs))
    if intercepts and np.ptp(intercepts) > planner.DISAGREEMENT * gap:
        order = random.permutation(order)
    return [np.sort(np.concatenate([runs[i] for i in own])) for own in order.reshape(count, planner.RUNS)]


def step_sizes(slope: np.ndarray, H: np.ndarray) -> np.ndarray:
    """Maximise slope·t - ½ tᵀHt over 0 ≤ t ≤ 1, preferring full steps, which keep multipliers on their bounds."""

    def gain(t: np.ndarray) -> float:
        return float(slope @ t - t @ H @ t / 2)

    t = np.zeros(len(slope))
    for _ in range(planner.STEP_SIZE_PASSES):
        before = t.copy()
        for k in range(len(t)):
            rest = slope[k] - H[k] @ t + H[k, k] * t[k]
            t[k] = min(max(rest / H[k, k], 0), 1) if H[k, k] > 0 else rest - H[k, k] / 2 > 0
        if np.abs(t - before).max() < planner.STEP_SIZE_TOL:
            break
    for least in planner.ROUNDED_UP:
        rounded = np.where(t > least, 1, t)
        if gain(rounded) >= planner.ROUNDED_GAIN * gain(t):
            return rounded
    return t
