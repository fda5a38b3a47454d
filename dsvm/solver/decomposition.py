"""The node solver: SMO on working sets, narrowing to the variables that can still move."""

import math

import numpy as np

from dsvm.kernels.cache import DEAR_CYCLES
from dsvm.kernels.rows import Rows, Weights
from dsvm.solver.growth import grow
from dsvm.solver.node import BLOCK, NONE, Budget, Node
from dsvm.solver.selection import working_set
from dsvm.solver.variables import kkt_gap

LARGEST_BLOCK = 4096
SHRINK_BELOW = 0.6  # of the variables can still move
NEIGHBOURS, SEEDS = 2 / 3, 4  # their share of a working set, and the violators that they surround
WIDE_CYCLES = 6  # for an entry. Steps then cost next to nothing, and a larger working set saves entries
CACHE_CYCLES = 2 * DEAR_CYCLES  # for an entry, times the digits to gain: each digit would compute it about twice


def _neighbours(node: Node, violation: np.ndarray, count: int) -> np.ndarray:
    """The free variables most like the worst violators. Solving them together settles what couples them, which a
    scattered working set would leave to many later ones."""
    kernel, A, rows, v, _ = node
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


def solve(node: Node, tol: float) -> None:
    """Optimise the node's variables until their KKT gap is below `tol`. Updates β and gradient."""
    kernel, A, rows, v, budget = node
    if kernel.is_dear and v.size > _largest_whole(A, budget):
        if not kernel.cache and A.row_cost() * math.log10(max(kkt_gap(v.extremes()) / tol, 1)) > CACHE_CYCLES:
            if len(rows) < len(A.ids):
                A, rows = A.select(rows), np.arange(len(rows))
            node = Node(kernel.caching(A, budget.nbytes), A, rows, v, budget)
        if node.kernel.cache:
            grow(node, tol)
    _decompose(node, tol)


def _decompose(node: Node, tol: float) -> None:
    kernel, A, rows, v, budget = node
    whole = _largest_whole(A, budget)
    block = min(3 * BLOCK, whole) if A.row_cost() > WIDE_CYCLES else BLOCK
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
                _decompose(node._replace(rows=rows[active], v=inner), max(tol, 0.1 * gap))
                node.pass_on(active, inner.beta - v.beta[active], rest, tol)
                v.beta[active], v.gradient[active] = inner.beta, inner.gradient
                if budget.spent == spent:
                    return
                continue
            if v.size > whole:
                where, rest = working_set(violations, block, _neighbours(node, violation, int(NEIGHBOURS * block)))
                goal = max(tol / 2, 0.05 * gap)
        change = node.smo(kernel.gram(A, rows[where]), where, goal, 20 * block if v.size > whole else 200_000)
        if budget.spent == spent:  # rounding hides the violation from this precision
            return
        node.pass_on(where, change, rest, tol)
