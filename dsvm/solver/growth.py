"""The solver of a sub-problem with a cache: SMO on all the cached rows at once, which violators join in batches.

That takes about three steps per support vector, where working sets would read every cached row twenty times.
"""

import numpy as np

from dsvm.kernels.cache import Cache
from dsvm.planner.solver import (
    CACHED_REDUCTION,
    CACHED_STEPS,
    FEW,
    MARGIN,
    MOST_CACHED_STEPS,
    TRIAL_REDUCTION,
    trial_size,
)
from dsvm.solver.subproblem import NONE, Subproblem
from dsvm.solver.variables import Variables, kkt_gap
from dsvm.solver.working_set import working_set


def _one_per_place(v: Variables, places: np.ndarray, used: int) -> np.ndarray:
    """Each cached row's variable, or -1. Of a row's two, the one that is not zero or else the worse violator."""
    kept = (places < used).nonzero()[0]
    violation = v.violations(v.extremes()).max(axis=0)
    best_first = kept[np.lexsort((violation[kept], v.beta[kept] != 0))][::-1]
    taken, first = np.unique(places[best_first], return_index=True)
    where = np.full(used, -1)
    where[taken] = best_first[first]
    return where


def grow(problem: Subproblem, cache: Cache, tol: float) -> None:
    """Go on until the gap is below `tol`, the cache is full, or steps stop paying."""
    backend, A, rows, v, budget = problem
    began = budget.spent
    cache.keeps(A.ids[rows[v.is_free()]])

    def improve(K: np.ndarray, where: np.ndarray, goal: float) -> None:
        change = problem.smo(K, where, max(MARGIN * tol, goal), CACHED_STEPS * len(where))
        problem.pass_on(where, change, np.delete(np.arange(v.size), where[where >= 0]), tol)

    while budget.is_left() and not cache.is_full and budget.spent - began <= MOST_CACHED_STEPS * cache.used:
        extremes = v.extremes()
        gap = kkt_gap(extremes)
        if not gap >= tol:
            return
        spent = budget.spent
        used = cache.used
        violations = v.violations(extremes)
        outside = np.where(cache.places(rows) < used, -np.inf, violations)
        n_outside = np.count_nonzero(outside >= tol)
        if n_outside > FEW:  # a trial, so that only those that move are cached
            tried, _ = working_set(outside, trial_size(used) - FEW, NONE)
            partners, _ = working_set(violations, FEW, NONE)  # they may need cached ones
            where = np.union1d(tried, partners)
            improve(backend.gram(A, rows[where]), where, TRIAL_REDUCTION * gap)
        if n_outside and cache.used < used + FEW // 2:
            worst = np.argsort(-outside.max(axis=0))[:FEW]
            cache.keeps(A.ids[rows[worst]])
        if cache.used:
            improve(cache.K, _one_per_place(v, cache.places(rows), cache.used), CACHED_REDUCTION * gap)
        if budget.spent == spent:
            return
