"""How one sub-problem is solved: the sizes of its working sets, when it shrinks, and whether it gets a cache."""

import math
from typing import NamedTuple

from dsvm.planner.product import EXPENSIVE_CYCLES, WIDE_CYCLES

BLOCK = 960  # variables in a working set. At 1,024, the rows of its Gram matrix would compete for cache lines
LARGE_BLOCK, LARGE_PROBLEM = 1472, 32_768  # on so many variables, passing a step on costs far more than taking it
WIDE_BLOCKS = 3  # make one working set where entries are wide: steps are then nearly free, and it saves entries
WHOLE_BLOCKS = 1.75  # are solved on their whole Gram matrix, times the root of an entry's cycles
LARGEST_WHOLE = 4096  # beyond this, reading the Gram matrix in every step costs more than working sets do
NEIGHBOURS = 2 / 3  # of a working set are free variables near the worst violators
SEEDS = 4  # the violators that they surround

MARGIN = 0.9  # of `tol`: SMO's own gradient is rounded, so it aims a little lower
BLOCK_MARGIN = 0.5  # of `tol`, for a working set, whose solution the next ones disturb
BLOCK_REDUCTION = 0.05  # of the gap. More digits in one working set would be undone by the next
BLOCK_STEPS = 20  # per variable of a working set, after which a fresh choice gains more
WHOLE_STEPS = 200_000  # between two looks at the clock, and two corrections of the gradient in float64
SHRINK_BELOW = 0.6  # of the variables can still move, when the others are set aside
LARGE_SHRINK_BELOW = 0.75  # in a large problem, where every step is passed on to so many
SHRUNK_REDUCTION = 0.1  # of the gap, before those are looked at again
MISSED = 1 / MARGIN  # times its goal. If SMO stops by itself and the true gap is larger, rounding has misled it
MOST_MISLED = 24  # short runs, after which the solve hands back: it needs more precision, or cannot be finished

CACHE_CYCLES = 2 * EXPENSIVE_CYCLES  # for an entry, times the digits to gain: each digit would compute it about twice
FEW = 128  # rows that take hardly longer to cache than one does
TRIAL_SHARE = 1 / 4  # of the cached rows are tried at once
TRIAL_REDUCTION = 0.03  # of the gap: enough to show which of the tried rows will move
CACHED_REDUCTION = 0.2  # of the gap, before more rows are let in
CACHED_STEPS = 4  # per variable, likewise
MOST_CACHED_STEPS = 12  # per cached row. A problem that needs more is better off with the short steps of working sets
COARSE_GOAL = 8  # times `tol`, where a 16-bit cache's rounding begins to show in the gradient
ANCHOR_REACH = 1.25  # times that rounding's bound: a variable so near to violating gets an anchor too

BASIS_CELLS = 1 << 24  # the eigensolver's basis restarts when it has about this many entries
BASIS_BLOCKS = 4, 20  # but it holds enough blocks to make progress, and few enough to orthogonalise cheaply


class SolverPlan(NamedTuple):
    whole: int  # up to this many variables are solved on their whole Gram matrix, computed once
    working_set: int  # the variables that are solved at a time when there are more
    smallest_shrunk: int  # fewer variables are not worth setting any aside
    shrink_below: float


def plan_solver(size: int, entry_cycles: float, itemsize: int, nbytes: float) -> SolverPlan:
    """The more an entry costs, the larger the Gram matrices, as far as they fit in `nbytes`."""
    wanted = WHOLE_BLOCKS * BLOCK * math.sqrt(entry_cycles)
    affordable = math.sqrt(nbytes / itemsize)
    whole = int(max(BLOCK, min(wanted, affordable, LARGEST_WHOLE)))
    is_large = size >= LARGE_PROBLEM
    working_set = LARGE_BLOCK if is_large else BLOCK
    if entry_cycles > WIDE_CYCLES:
        working_set = WIDE_BLOCKS * BLOCK
    return SolverPlan(whole, min(working_set, whole), BLOCK, LARGE_SHRINK_BELOW if is_large else SHRINK_BELOW)


def cache_pays(entry_cycles: float, gap: float, tol: float) -> bool:
    digits = math.log10(max(gap / tol, 1))
    return entry_cycles * digits > CACHE_CYCLES


def trial_size(cached: int) -> int:
    """How many variables are tried at once for a place in the cache."""
    return min(max(int(TRIAL_SHARE * cached), BLOCK), WIDE_BLOCKS * BLOCK)
