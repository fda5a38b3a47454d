"""The solver of a sub-problem: SMO on working sets, narrowing to the variables that can still move."""

import math

import numpy as np

from dsvm.kernels.cache import CachedBackend
from dsvm.kernels.coarse import ROUNDING, CoarseBackend
from dsvm.kernels.rows import Weights
from dsvm.planner.solver import (
    ANCHOR_REACH,
    BLOCK_MARGIN,
    BLOCK_REDUCTION,
    BLOCK_STEPS,
    COARSE_GOAL,
    MARGIN,
    NEIGHBOURS,
    SEEDS,
    SHRUNK_REDUCTION,
    WHOLE_STEPS,
    SolverPlan,
    cache_pays,
    plan_solver,
)
from dsvm.solver.growth import grow
from dsvm.solver.subproblem import NONE, Subproblem
from dsvm.solver.variables import kkt_gap
from dsvm.solver.working_set import working_set


def solve(problem: Subproblem, tol: float) -> None:
    """Optimise the variables until their KKT gap is below `tol`. Updates β and the gradient.

    Where entries are expensive it keeps them in a cache: the back end's, if that has one, or else one of its own.
    """
    if isinstance(problem.backend, CoarseBackend):
        _solve(problem, COARSE_GOAL * tol)
        if problem.budget.is_left():
            _anchor(problem, problem.backend, tol)
    _solve(problem, tol)


def _anchor(problem: Subproblem, backend: CoarseBackend, tol: float) -> None:
    """Rid the gradient of the cache's rounding, for the support and for all that this could make a violator."""
    _, _, rows, v, _ = problem
    reach = ANCHOR_REACH * ROUNDING * np.abs(v.beta).sum() + COARSE_GOAL * tol
    near = ((v.beta != 0) | (v.violations(v.extremes()).max(axis=0) > -reach)).nonzero()[0]
    product = backend.anchor(rows[near], Weights.of(rows, v.beta), tol)
    v.gradient[near] = v.target[near] - v.ridge[near] * v.beta[near] - product


def _solve(problem: Subproblem, tol: float) -> None:
    backend, A, _, v, budget = problem
    cycles = backend.cycles_among(A)
    plan = plan_solver(v.size, cycles, A.data.itemsize, budget.nbytes)
    if backend.plan.is_expensive and v.size > plan.whole:
        if not isinstance(backend, CachedBackend) and cache_pays(cycles, kkt_gap(v.extremes()), tol):
            problem = _with_cache(problem)
        if isinstance(problem.backend, CachedBackend):
            grow(problem, problem.backend.cache, tol)
    _decompose(problem, plan, tol)


def _with_cache(problem: Subproblem) -> Subproblem:
    backend, A, rows, v, budget = problem
    if len(rows) < len(A.ids):
        A = A.select(rows)
        rows = np.arange(len(rows))
    return Subproblem(CachedBackend.around(backend, A, budget.nbytes), A, rows, v, budget)


def _decompose(problem: Subproblem, plan: SolverPlan, tol: float) -> None:
    backend, _, _, v, budget = problem
    while budget.is_left():
        extremes = v.extremes()
        gap = kkt_gap(extremes)
        if math.isnan(gap):
            raise backend.kernel.overflow()
        if gap < tol:
            return
        spent = budget.spent
        if v.size <= plan.smallest_shrunk:
            _solve_whole(problem, tol)
        else:
            violations = v.violations(extremes)
            violation = np.maximum(*violations)
            is_active = violation > 0
            if np.count_nonzero(is_active) < plan.shrink_below * v.size:
                _solve_shrunk(problem, plan, is_active, gap, tol)
            elif v.size <= plan.whole:
                _solve_whole(problem, tol)
            else:
                neighbours = _neighbours(problem, violation, int(NEIGHBOURS * plan.working_set))
                where, rest = working_set(violations, plan.working_set, neighbours)
                goal = max(BLOCK_MARGIN * tol, BLOCK_REDUCTION * gap)
                problem.improve(where, rest, goal, BLOCK_STEPS * plan.working_set, tol)
        if budget.spent == spent:  # rounding hides the violation from this precision
            return


def _solve_whole(problem: Subproblem, tol: float) -> None:
    problem.improve(np.arange(problem.v.size), NONE, MARGIN * tol, WHOLE_STEPS, tol)


def _solve_shrunk(problem: Subproblem, plan: SolverPlan, is_active: np.ndarray, gap: float, tol: float) -> None:
    """Solve the active variables alone for a while, and only then tell the others."""
    v = problem.v
    active = is_active.nonzero()[0]
    inner = v.take(active)
    _decompose(problem._replace(rows=problem.rows[active], v=inner), plan, max(tol, SHRUNK_REDUCTION * gap))
    problem.pass_on(active, inner.beta - v.beta[active], (~is_active).nonzero()[0], tol)
    v.beta[active] = inner.beta
    v.gradient[active] = inner.gradient


def _neighbours(problem: Subproblem, violation: np.ndarray, count: int) -> np.ndarray:
    """The free variables most like the worst violators. Solving them together settles what couples them, which a
    scattered working set would leave to many later ones."""
    backend, A, rows, v, _ = problem
    free = v.is_free().nonzero()[0]
    if len(free) <= count:
        return free
    worst = np.sort(rows[violation.argpartition(-SEEDS)[-SEEDS:]])
    likeness = backend.product(A, rows[free], A, Weights.of(worst, np.ones(SEEDS)))[:, 0]
    return free[likeness.argpartition(-count)[-count:]]
