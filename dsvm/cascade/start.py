"""A feasible point from any guess: clip to the bounds, then restore each group's sum.

This one operation starts the ν forms and one-class, resumes a checkpoint, and warm-starts a new C, a fold or more rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dsvm.data.blocks import Block
from dsvm.kernels.kernel import Kernel
from dsvm.partitions.digest import scrambled
from dsvm.partitions.partition import Partition
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.positions import locate
from dsvm.runtime.tasks import Ref, task
from dsvm.solver.problem import Labels, Problem
from dsvm.solver.variables import GROUPS, Variables

ROUNDING = 1e-13  # relative: what is left of a sum or of a variable's room below this is not worth a free variable
FAR = 1e100  # stands for an infinite bound, so that rooms can be added up
SHRINK, GROW = 0, 1  # toward zero, and away from it


class RowValues(NamedTuple):
    """Kβ on some rows."""

    ids: np.ndarray
    values: np.ndarray
    error: np.ndarray  # a bound on each value's distance from its float64 value

    def ordered(self) -> "RowValues":
        order = self.ids.argsort()
        return RowValues(*(column[order] for column in self))


class Earlier(NamedTuple):
    """What else is known of a guess that is the solution on other rows. Unlike the guess, it must be right."""

    kernel: Kernel
    values: RowValues  # of that solution, on any of the rows here, in order of id
    departed: Sequence[Block]  # its support vectors that are not among the rows here, with β for their weights
    n_new: int  # about how many of the rows here it has not seen


class Guess(NamedTuple):
    """β by variable name, in any order."""

    name: np.ndarray
    beta: np.ndarray
    earlier: Earlier | None = None  # only for a batch of one problem

    def ordered(self) -> "Guess":
        order = self.name.argsort()
        return Guess(self.name[order], self.beta[order])


NO_GUESS = Guess(np.empty(0, np.int64), np.empty(0))


def guessed(problem: Problem, labels: Labels, guess: Guess) -> Variables:
    """The problem's variables, with β from a guess whose names are sorted."""
    v = problem.variables(labels)
    is_guessed, at = locate(guess.name, v.name)
    v.beta[is_guessed] = guess.beta[at]
    return v


def _clipped(partition: Ref[Partition], problems: Sequence[Problem], guesses: Ref[list[Guess]]) -> list[Variables]:
    labels = partition.get().open(with_rows=False).labels
    found = [guessed(problem, labels, guess) for problem, guess in zip(problems, guesses.get(), strict=True)]
    return [v._replace(beta=np.clip(v.beta, v.low, v.high)) for v in found]


def _rooms(v: Variables, group: int) -> np.ndarray:
    """[up, down] x [SHRINK, GROW] x variable."""
    positive = np.maximum(v.beta, 0)
    negative = np.minimum(v.beta, 0)
    up = [-negative, np.minimum(v.high, FAR) - positive]
    down = [positive, negative - np.maximum(v.low, -FAR)]
    return np.where(v.group == group, [up, down], 0)


def _measure(
    partition: Ref[Partition], problems: Sequence[Problem], guesses: Ref[list[Guess]]
) -> tuple[np.ndarray, np.ndarray]:
    """Σβ as [problem, group], and the rooms as [problem, group, direction, kind]."""
    found = _clipped(partition, problems, guesses)
    sums = [[v.beta[v.group == group].sum() for group in range(GROUPS)] for v in found]
    rooms = [[_rooms(v, group).sum(axis=2) for group in range(GROUPS)] for v in found]
    return np.array(sums), np.array(rooms)


def _restore(
    partition: Ref[Partition], problems: Sequence[Problem], guesses: Ref[list[Guess]], moves: np.ndarray
) -> list[Variables]:
    """Move whole variables, one after another, so that as few as possible leave their bounds."""
    found = _clipped(partition, problems, guesses)
    for q, group, is_down, kind in zip(*moves.nonzero(), strict=True):
        v = found[q]
        room = _rooms(v, group)[is_down, kind]
        order = room.nonzero()[0]
        order = order[np.lexsort((scrambled(v.name[order]), v.beta[order] == 0, ~v.is_free()[order]))]
        room_before = np.concatenate([[0], room[order].cumsum()[:-1]])
        step = np.clip(moves[q, group, is_down, kind] - room_before, 0, room[order])
        bound = v.low if is_down else v.high
        end = bound[order] if kind == GROW else 0.0
        moved = v.beta[order] - step if is_down else v.beta[order] + step
        v.beta[order] = np.where(step >= room[order] * (1 - ROUNDING), end, moved)
    return [v._replace(gradient=np.full(v.size, np.nan)).support() for v in found]


def wanted_sums(problems: Sequence[Problem]) -> np.ndarray:
    """[problem, group]."""
    return np.array([(*problem.formulation.sums(), 0.0)[:GROUPS] for problem in problems])


def feasible_start(partitions: Partitions, problems: Sequence[Problem], guesses: Sequence[Guess]) -> list[Variables]:
    """Each problem's support, with NaN for its gradient. The partitions share a correction by their room."""
    executor = partitions.executor
    shared = executor.share([guess.ordered() for guess in guesses])
    measured = executor.run([task("start", _measure, ref, problems, shared) for ref in partitions.refs])
    sums, rooms = map(np.array, zip(*measured, strict=True))
    total_room = rooms.sum(axis=0)
    mass = total_room[..., SHRINK].sum(axis=2)
    excess = sums.sum(axis=0) - wanted_sums(problems)
    excess[np.abs(excess) <= ROUNDING * mass] = 0
    needed = np.maximum(np.stack([-excess, excess], axis=2), 0)
    shrunk = np.minimum(needed, total_room[..., SHRINK])
    used = np.stack([shrunk, needed - shrunk], axis=3)
    moves = rooms * np.divide(used, total_room, out=np.zeros_like(used), where=total_room > 0)
    own = zip(partitions.refs, moves, strict=True)
    found = executor.run([task("start", _restore, ref, problems, shared, move) for ref, move in own])
    return [Variables.join(parts) for parts in zip(*found, strict=True)]
