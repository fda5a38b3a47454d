"""The node solver: SMO on working sets, narrowing to the variables that can still move."""

import math
import time
from dataclasses import dataclass

import numpy as np

from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Rows, Weights
from dsvm.solver.smo import LARGEST_BLOCK, smo
from dsvm.solver.variables import Variables, kkt_gap

BLOCK = 960  # variables in a working set. At 1,024, the rows of its Gram matrix would compete for cache lines
SHRINK_BELOW = 0.6  # of the variables can still move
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


def working_set(violations: np.ndarray, size: int, free: np.ndarray, turn: int) -> np.ndarray:
    """Up to half from the last set's `free` variables, and the worst violators of each side."""
    worst = violations.argmax(axis=1)
    if len(free) > size // 2:
        free = np.random.default_rng(turn).permutation(free)[: size // 2]
    chosen = np.zeros(violations.shape[1], bool)
    chosen[free] = chosen[worst] = True
    count = (size - len(free)) // 2 - 1
    for side in violations:
        candidates = ((side > 0) & ~chosen).nonzero()[0]
        if len(candidates) > count:
            candidates = candidates[side[candidates].argpartition(-count)[-count:]]
        chosen[candidates] = True
        count = 2 * count - len(candidates)
    return chosen.nonzero()[0]


def largest_whole(A: Rows, budget: Budget) -> float:
    """The dearer a kernel entry, the larger a node that is better solved on its whole Gram matrix, computed once."""
    return max(BLOCK, min(1.75 * BLOCK * A.row_cost() ** 0.5, LARGEST_BLOCK, (budget.nbytes / A.data.itemsize) ** 0.5))


def solve(kernel: Kernel, A: Rows, rows: np.ndarray, v: Variables, tol: float, budget: Budget) -> None:
    """Optimise `v`, whose variables stand on `A[rows]`, until its KKT gap is below `tol`. Updates β and pull."""
    whole = largest_whole(A, budget)
    if kernel.is_dear and not kernel.cache and v.size > whole:
        if len(rows) < len(A.ids):
            A, rows = A.select(rows), np.arange(len(rows))
        kernel = kernel.caching(A, budget.nbytes)
    free, slack = NONE, tol
    while budget.is_left():
        extremes = v.extremes()
        gap, spent = kkt_gap(extremes), budget.spent
        if math.isnan(gap):
            raise kernel.overflow()
        if gap < tol:
            return
        if v.size <= BLOCK:
            where, goal = np.arange(v.size), tol * 0.9
        else:
            violations = v.violations(extremes)
            is_active = violations.max(axis=0) > 0
            if np.count_nonzero(is_active) < SHRINK_BELOW * v.size:
                active, rest = is_active.nonzero()[0], (~is_active).nonzero()[0]
                inner = v.take(active)
                solve(kernel, A, rows[active], inner, max(tol, 0.1 * gap), budget)
                net = Weights.of(rows[active], inner.beta - v.beta[active])
                v.pull[rest] -= kernel.product(A, rows[rest], A, net, slack=slack)[:, 0]
                v.beta[active], v.pull[active] = inner.beta, inner.pull
                if budget.spent == spent:
                    return
                continue
            if v.size <= whole:
                where, goal = np.arange(v.size), tol * 0.9
            else:
                where, goal = working_set(violations, BLOCK, free, spent), max(tol / 2, 0.1 * gap)
        steps = min(budget.steps - spent, 20 * BLOCK if v.size > whole else 200_000)
        change, steps = smo(kernel.gram(A, rows[where]), v, where, goal, int(steps))
        if not steps:  # rounding hides the violation from this precision
            return
        budget.spent += steps
        if len(where) < v.size:
            rest = np.delete(np.arange(v.size), where)
            v.pull[rest] -= kernel.product(A, rows[rest], A, Weights.of(rows[where], change), slack=slack)[:, 0]
            free = where[v.is_free()[where]]
