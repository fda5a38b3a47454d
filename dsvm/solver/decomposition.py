"""The node solver: SMO on working sets, narrowing to the variables that can still move."""

import math
import time
from dataclasses import dataclass

import numpy as np

from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Rows, Weights
from dsvm.solver.selection import working_set
from dsvm.solver.smo import LARGEST_BLOCK, smo
from dsvm.solver.variables import Variables, kkt_gap

BLOCK = 960  # variables in a working set. At 1,024, the rows of its Gram matrix would compete for cache lines
SHRINK_BELOW = 0.6  # of the variables can still move
NEIGHBOURS, SEEDS = 2 / 3, 4  # their share of a working set, and the violators that they surround
WIDE_CYCLES = 6  # for an entry. Steps then cost next to nothing, and a larger working set saves entries
NONE = np.empty(0, np.int64)


@dataclass
class Budget:
    """What a solve may spend. It stops early, at a feasible point, when either runs out."""

    steps: float = math.inf
    deadline: float = math.inf
    nbytes: float = math.inf  # for kernel values
    spent: int = 0

    def is_left(self) -> bool:
        return self.spent < self.steps and time.time() < self.deadline


def _neighbours(
    kernel: Kernel, A: Rows, rows: np.ndarray, v: Variables, violation: np.ndarray, count: int
) -> np.ndarray:
    """The free variables most like the worst violators. Solving them together settles what couples them, which a
    scattered working set would leave to many later ones."""
    free = v.is_free().nonzero()[0]
    if len(free) <= count:
        return free
    worst = np.sort(rows[violation.argpartition(-SEEDS)[-SEEDS:]])
    likeness = kernel.product(A, rows[free], A, Weights.of(worst, np.ones(SEEDS)))[:, 0]
    return free[likeness.argpartition(-count)[-count:]]


def _largest_whole(A: Rows, budget: Budget) -> int:
    """The dearer a kernel entry, the larger a node that is better solved on its whole Gram matrix, computed once."""
    wanted, affordable = 1.75 * BLOCK * A.row_cost() ** 0.5, (budget.nbytes / A.data.itemsize) ** 0.5
    return int(max(BLOCK, min(wanted, affordable, LARGEST_BLOCK)))


def solve(kernel: Kernel, A: Rows, rows: np.ndarray, v: Variables, tol: float, budget: Budget) -> None:
    """Optimise `v`, whose variables stand on `A[rows]`, until its KKT gap is below `tol`. Updates β and pull."""
    whole = _largest_whole(A, budget)
    if kernel.is_dear and not kernel.cache and v.size > whole:
        if len(rows) < len(A.ids):
            A, rows = A.select(rows), np.arange(len(rows))
        kernel = kernel.caching(A, budget.nbytes)
    block = min(3 * BLOCK, whole) if A.row_cost() > WIDE_CYCLES and not kernel.cache else BLOCK

    def pass_on(moved: np.ndarray, change: np.ndarray, rest: np.ndarray) -> None:
        v.pull[rest] -= kernel.product(A, rows[rest], A, Weights.of(rows[moved], change), slack=tol)[:, 0]

    while budget.is_left():
        extremes = v.extremes()
        gap, spent = kkt_gap(extremes), budget.spent
        if math.isnan(gap):
            raise kernel.overflow()
        if gap < tol:
            return
        where, rest, goal = np.arange(min(v.size, whole)), NONE, tol * 0.9
        if v.size > BLOCK:
            violations = v.violations(extremes)
            is_active = (violation := np.maximum(*violations)) > 0
            if np.count_nonzero(is_active) < SHRINK_BELOW * v.size:
                active, rest = is_active.nonzero()[0], (~is_active).nonzero()[0]
                inner = v.take(active)
                solve(kernel, A, rows[active], inner, max(tol, 0.1 * gap), budget)
                pass_on(active, inner.beta - v.beta[active], rest)
                v.beta[active], v.pull[active] = inner.beta, inner.pull
                if budget.spent == spent:
                    return
                continue
            if v.size > whole:
                free = _neighbours(kernel, A, rows, v, violation, int(NEIGHBOURS * block))
                where, rest = working_set(violations, block, free)
                goal = max(tol / 2, 0.05 * gap)
        steps = min(budget.steps - spent, 20 * block if v.size > whole else 200_000)
        change, steps = smo(kernel.gram(A, rows[where]), v, where, goal, int(steps))
        if not steps:  # rounding hides the violation from this precision
            return
        budget.spent += steps
        if len(rest):
            pass_on(where, change, rest)
