"""When a classifier's pairs of classes are solved each on its own, and how they are dealt into tasks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dsvm.planner.machines import Machines

MANY_PROBLEMS = 2000  # from which one cascade spends more on keeping its problems in step than on solving them
SEVERAL_CLASSES, TINY_PAIR_ROWS = 8, 512  # and with so many classes, if their pairs have no more rows on average
SMALL_PAIR_ROWS = 2048  # beyond this, float32, pruning and shrinking repay a cascade's millisecond of Python
GRAM_SHARE = 1 / 2  # of a task's memory, for a tile's Gram matrix and one pair's
GROUP_ROWS = 128, 512, 1024  # fewer do not repay a task; a tile of the second stays near the processor; the most
GROUP_CLASSES = 4  # if they fit. Every tile computes each of its classes against itself again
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
    small_rows: int  # a pair of up to so many is solved by compiled code alone, on its tile's Gram matrix
    firsts: list[int]  # the class at which each group begins. A tile holds the pairs between two groups, or within one


def small_rows(machines: Machines) -> int:
    return min(SMALL_PAIR_ROWS, int(math.sqrt(GRAM_SHARE * machines.task_bytes / 2 / 8)))


def goes_by_pairs(
    counts: Sequence[int], n_problems: int, row_bytes: float, machines: Machines, names_partitions: bool
) -> bool:
    """`counts` are the rows of each class. A pair must fit one task, and a copy of all the rows the workers."""
    largest = sum(sorted(counts)[-2:])
    fits = PAIR_COPIES * largest * row_bytes < machines.task_bytes and sum(counts) * row_bytes < machines.held_bytes
    are_tiny = 2 * sum(counts) / len(counts) <= TINY_PAIR_ROWS and largest <= small_rows(machines)
    are_several = len(counts) >= SEVERAL_CLASSES and not names_partitions
    return fits and (n_problems >= MANY_PROBLEMS or (are_several and are_tiny))


def plan_pairs(counts: Sequence[int], row_bytes: float, machines: Machines) -> PairPlan:
    """Neighbouring classes form a group for as long as their rows fit."""
    least, usual, most = GROUP_ROWS
    small = small_rows(machines)
    wanted = min(max(GROUP_CLASSES * sum(counts) / len(counts), usual), most)
    shared_out = max(sum(counts) / math.sqrt(2 * TILES_PER_THREAD * machines.threads), least)
    affordable = min(small, machines.task_bytes / PAIR_COPIES / row_bytes) / 2
    room = min(wanted, shared_out, affordable)
    firsts = []
    filled = math.inf
    for number, count in enumerate(counts):
        if filled + count > room:
            firsts.append(number)
            filled = 0
        filled += count
    return PairPlan(small, firsts)
