"""Make each group's sum right among some variables."""

import numpy as np

from dsvm.solver.problem import Formulation
from dsvm.solver.variables import GROUPS, Variables

ROUNDING = 1e-13  # of Σ|β|: a smaller excess is not worth a free variable


def wanted_sums(formulation: Formulation) -> np.ndarray:
    """For each of the GROUPS."""
    return np.array((*formulation.sums(), 0.0)[:GROUPS])


def restore_sums(v: Variables, excess: np.ndarray) -> np.ndarray:
    """Take each group's `excess` off whole variables, those first that lose least by it. Returns what is left.

    The gradient is left stale.
    """
    left = np.zeros(len(excess))
    for group in (np.abs(excess) > ROUNDING * np.abs(v.beta).sum()).nonzero()[0]:
        sign = np.sign(excess[group])
        amount = abs(excess[group])
        bound = v.low if sign > 0 else v.high
        order = ((v.group == group) & (v.beta != bound)).nonzero()[0]
        order = order[np.argsort(sign * v.gradient[order], kind="stable")]
        room = np.minimum(np.abs(v.beta - bound)[order], 2 * amount)  # a bound may be infinite
        step = np.clip(amount - (room.cumsum() - room), 0, room)
        v.beta[order] = np.where(step == room, bound[order], v.beta[order] - sign * step)
        left[group] = sign * max(amount - room.sum(), 0)
    return left
