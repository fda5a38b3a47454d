"""When a classifier's pairs of classes are solved each on its own, and how they are dealt into tasks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dsvm.planner.machines import Machines
from dsvm.planner.product import ProductPlan

# From either of these, one cascade spends more on keeping its problems in step than on solving them.
MANY_CLASSES, MANY_PROBLEMS = 40, 2000
SEVERAL_CLASSES, TINY_PAIR_ROWS = 8, 512  # and with so many classes, if their pairs have no more rows on average
GRAM_ROWS = 2048  # of a tile whose Gram matrix is computed whole. Beyond this, float32 repays a cascade's Python
CHEAP_GRAM_ROWS = 300  # of a pair, times the root of its folds. Beyond this, cheap entries are computed on demand
ON_DEMAND_ROWS = 16_384  # beyond this, the working sets that fit would be too small
GRAM_SHARE = 1 / 2  # of a task's memory, for a tile's kernel values and one pair's Gram matrix
GROUP_ROWS = 128, 512  # fewer do not repay a task, and the Gram matrix of more leaves the processor's caches
GROUP_CLASSES = 4  # at least, if they fit. Every tile prepares its rows, and meets each class with itself, again
DIAGONAL_ROWS = 128  # whose entries among themselves cost about as much as the call that computes them
TILES_PER_THREAD = 4  # to even out the load
PAIR_COPIES = 3  # of a pair's rows in its task: in their groups, joined, and prepared
NARROWED_COEFFICIENTS = 1_000_000  # from which their rows and columns are int32, though that may take a compilation

FIRST_MEMBERS = 16  # violators of each side that enter a small pair's working set at first. It then doubles
WHOLE_ROWS = 96  # a pair of so few rows is its own working set
GROWING_REDUCTION = 0.1  # of the gap, while violators are still entering
SMALL_PAIR_STEPS = 100_000  # a pair that needs more gets a cascade, which notices when it makes no progress
CALL_ROWS = 4096  # of all the pairs in one call of compiled code, so that Ctrl-C and deadlines are noticed


class PairPlan(NamedTuple):
    firsts: list[int]  # the class at which each group begins. A tile holds the pairs between two groups, or within one
    small_rows: int  # a pair of up to so many is tried by compiled code alone
    gram_rows: int  # and one of up to so many on its tile's Gram matrix
    side: int  # of the largest square of kernel values that a task may hold

    def has_gram(self, tile_rows: int, largest_pair: int) -> bool:
        """Otherwise kernel values are computed on demand."""
        return self.small_rows == self.gram_rows or (tile_rows <= self.side and largest_pair <= self.gram_rows)

    def most_members(self, n_rows: int) -> int:
        """Of a working set whose kernel values are computed on demand."""
        return min(self.side**2 // n_rows, n_rows)


def largest_side(machines: Machines) -> int:
    return min(GRAM_ROWS, int(math.sqrt(GRAM_SHARE * machines.task_bytes / 2 / 8)))


def goes_by_pairs(
    counts: Sequence[int], n_problems: int, row_bytes: float, machines: Machines, names_partitions: bool
) -> bool:
    """`counts` are the rows of each class. A pair must fit one task, and a copy of all the rows the workers."""
    largest = sum(sorted(counts)[-2:])
    fits = PAIR_COPIES * largest * row_bytes < machines.task_bytes and sum(counts) * row_bytes < machines.held_bytes
    are_tiny = 2 * sum(counts) / len(counts) <= TINY_PAIR_ROWS and largest <= largest_side(machines)
    are_several = len(counts) >= SEVERAL_CLASSES and not names_partitions
    are_many = len(counts) >= MANY_CLASSES or n_problems >= MANY_PROBLEMS
    return fits and (are_many or (are_several and are_tiny))


def plan_pairs(
    counts: Sequence[int], n_folds: int, row_bytes: float, product: ProductPlan, machines: Machines
) -> PairPlan:
    """Neighbouring classes form a group for as long as their rows fit."""
    side = largest_side(machines)
    small_rows = gram_rows = side
    if product.backend in ("tiles", "linear") and not product.is_wide:
        small_rows = ON_DEMAND_ROWS * side // GRAM_ROWS
        gram_rows = min(int(CHEAP_GRAM_ROWS * math.sqrt(n_folds)), side)

    least, usual = GROUP_ROWS
    shared_out = max(sum(counts) / math.sqrt(2 * TILES_PER_THREAD * machines.threads), least)
    room = min(shared_out, small_rows / 2, machines.task_bytes / PAIR_COPIES / row_bytes / 2)
    firsts = [0]
    filled = 0
    for number, count in enumerate(counts):
        has_enough = number - firsts[-1] >= GROUP_CLASSES and filled + count > usual
        if filled and (has_enough or filled + count > room):
            firsts.append(number)
            filled = 0
        filled += count
    return PairPlan(firsts, small_rows, gram_rows, side)
