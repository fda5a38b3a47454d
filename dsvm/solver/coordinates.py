"""Dual coordinate descent for the linear kernel (Hsieh et al., 2008), where a step costs one row's values.

Single steps cannot keep a group's sum, so the intercept is the multiplier of an augmented Lagrangian.
"""

import numpy as np

from dsvm.jit import reordered
from dsvm.kernels.linear import add_row, dot_row
from dsvm.kernels.rows import Rows
from dsvm.planner import linear as planner
from dsvm.solver.subproblem import Budget
from dsvm.solver.variables import Variables
from dsvm.threads import team


def descend(
    A: Rows, v: Variables, w: np.ndarray, excess: np.ndarray, b: np.ndarray, tol: float, budget: Budget
) -> None:
    """Bring the variables, one for each row of A, near their optimum. The gradient is left stale.

    Updates β, the normal vector `w`, the intercepts `b`, and the `excess` of each group's sum.
    """
    random = np.random.default_rng(0)
    penalty = planner.SUM_PENALTY * float(A.norms.mean()) or 1.0
    active = np.arange(v.size)
    aside = np.inf
    patience = budget.spent + planner.MOST_EPOCHS * v.size
    while budget.is_left() and budget.spent < patience:
        team().check()
        order = random.permutation(active)[: int(min(budget.steps - budget.spent, v.size))]
        kept, worst = _epoch(A, v, order, w, excess, b, penalty, aside, planner.RELAXATION)
        b += penalty * excess
        budget.spent += len(order)
        worst = max(worst, penalty * float(np.abs(excess).max()) / planner.SUM_PENALTY)
        if worst >= tol / 2 and kept:
            active = order[:kept]
            aside = worst
        elif len(order) < v.size:
            active = np.arange(v.size)
            aside = tol
        else:
            return


@reordered
def _epoch(
    A: Rows,
    v: Variables,
    order: np.ndarray,
    w: np.ndarray,
    excess: np.ndarray,
    b: np.ndarray,
    penalty: float,
    aside: float,
    relaxation: float,
) -> tuple[int, float]:
    """One step for each variable. Those that their bound holds by more than `aside` are dropped from the `order`.

    Returns how many are left, and the worst violation.
    """
    kept, worst = 0, 0.0
    for i in order:
        beta, group = v.beta[i], v.group[i]
        gradient = v.target[i] - dot_row(A, i, w) - v.ridge[i] * beta - b[group] - penalty * excess[group]
        is_held = beta >= v.high[i] if gradient > 0 else beta <= v.low[i]
        if not is_held or abs(gradient) <= aside:
            order[kept] = i
            kept += 1
        if is_held:
            continue
        worst = max(worst, abs(gradient))
        wanted = beta + relaxation * gradient / (A.norms[i] + v.ridge[i] + penalty)
        v.beta[i] = min(max(wanted, v.low[i]), v.high[i])
        move = v.beta[i] - beta
        excess[group] += move
        add_row(A, i, move, w)
    return kept, worst
