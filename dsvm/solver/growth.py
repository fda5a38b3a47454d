"""The node solver for a kernel with a cache: SMO on all the cached rows at once, which violators join in batches.

That takes about three steps per support vector, where working sets would read every cached row twenty times.
"""

import numpy as np

from dsvm.solver.node import BLOCK, NONE, Node
from dsvm.solver.selection import working_set
from dsvm.solver.variables import kkt_gap

FEW = 128  # rows that take hardly longer to cache than one does
TRIAL_REDUCTION, REDUCTION = 0.03, 0.2  # of the gap
MOST_STEPS = 12  # per cached row. A problem that needs more is better off with the short steps of working sets


def _one_per_place(node: Node, places: np.ndarray, used: int) -> np.ndarray:
    """Each cached row's variable, or -1. Of a row's two, the one that is not zero or else the worse violator."""
    v, kept = node.v, (places < used).nonzero()[0]
    kept = kept[np.lexsort((v.violations(v.extremes()).max(axis=0)[kept], v.beta[kept] != 0))]
    taken, last = np.unique(places[kept][::-1], return_index=True)
    where = np.full(used, -1)
    where[taken] = kept[::-1][last]
    return where


def grow(node: Node, tol: float) -> None:
    """Go on until the gap is below `tol`, the cache is full, or steps stop paying."""
    kernel, A, rows, v, budget = node
    assert kernel.cache
    cache, began = kernel.cache, budget.spent
    cache.keeps(A.ids[rows[v.is_free()]])

    def improve(K: np.ndarray, where: np.ndarray, goal: float) -> None:
        change = node.smo(K, where, max(0.9 * tol, goal), 4 * len(where))
        node.pass_on(where, change, np.delete(np.arange(v.size), where[where >= 0]), tol)

    while budget.is_left() and not cache.is_full and budget.spent - began <= MOST_STEPS * cache.used:
        spent, gap = budget.spent, kkt_gap(extremes := v.extremes())
        if not gap >= tol:
            return
        violations, used = v.violations(extremes), cache.used
        outside = np.where(cache.places(rows) < used, -np.inf, violations)
        if (count := np.count_nonzero(outside >= tol)) > FEW:  # a trial, so that only those that move are cached
            where = working_set(outside, min(max(used // 4, BLOCK), 3 * BLOCK) - FEW, NONE)[0]
            where = np.union1d(where, working_set(violations, FEW, NONE)[0])  # they may need cached partners
            improve(kernel.gram(A, rows[where]), where, TRIAL_REDUCTION * gap)
        if count and cache.used < used + FEW // 2:
            cache.keeps(A.ids[rows[np.argsort(-outside.max(axis=0))[:FEW]]])
        if cache.used:
            improve(cache.K, _one_per_place(node, cache.places(rows), cache.used), REDUCTION * gap)
        if budget.spent == spent:
            return
