"""A feasible point from any guess: clip to the bounds, then restore each group's sum.

This one operation starts the ν forms and one-class, resumes a checkpoint, and warm-starts a new C, a fold or more rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dsvm.partitions.statistics import scrambled
from dsvm.runtime.executor import Executor, Ref, Task
from dsvm.solver.problem import Labels, Problem
from dsvm.solver.variables import GROUPS, Variables


class Guess(NamedTuple):
    """β by variable name, in any order."""

    name: np.ndarray
    beta: np.ndarray

    def ordered(self) -> "Guess":
        order = self.name.argsort()
        return Guess(self.name[order], self.beta[order])


NO_GUESS = Guess(np.empty(0, np.int64), np.empty(0))


def guessed(problem: Problem, labels: Labels, guess: Guess) -> Variables:
    """The problem's variables, with β from a guess whose names are sorted."""
    v = problem.variables(labels)
    if len(guess.name):
        at = np.minimum(guess.name.searchsorted(v.name), len(guess.name) - 1)
        v.beta[:] = np.where(guess.name[at] == v.name, guess.beta[at], 0)
    return v


def _clipped(partition: Any, problems: Sequence[Problem], guesses: Sequence[Guess]) -> list[Variables]:
    labels = partition.open(False).labels
    found = [guessed(problem, labels, guess) for problem, guess in zip(problems, guesses, strict=True)]
    return [v._replace(beta=np.clip(v.beta, v.low, v.high)) for v in found]


def _rooms(v: Variables, group: int) -> np.ndarray:
    """[up, down] x [by shrinking toward zero, by growing] x variable."""
    positive, negative, cap = np.maximum(v.beta, 0), np.minimum(v.beta, 0), 1e100
    rooms = [[-negative, np.minimum(v.high, cap) - positive], [positive, negative - np.maximum(v.low, -cap)]]
    return np.array(rooms) * (v.group == group)


def _measure(*arguments: Any) -> np.ndarray:
    """[problem, group] x (Σβ, then the four kinds of room)."""
    found = _clipped(*arguments)
    return np.array(
        [[[v.beta[v.group == g].sum(), *_rooms(v, g).sum(axis=2).flat] for g in range(GROUPS)] for v in found]
    )


def _restore(
    partition: Any, problems: Sequence[Problem], guesses: Sequence[Guess], moves: np.ndarray
) -> list[Variables]:
    """Move whole variables, one after another, so that as few as possible leave their bounds."""
    found = _clipped(partition, problems, guesses)
    for q, group, down, grow in zip(*moves.nonzero(), strict=True):
        v = found[q]
        room = _rooms(v, group)[down, grow]
        order = room.nonzero()[0]
        order = order[np.lexsort((scrambled(v.name[order]), v.beta[order] == 0, ~v.is_free()[order]))]
        before = np.concatenate([[0], room[order].cumsum()[:-1]])
        step = np.clip(moves[q, group, down, grow] - before, 0, room[order])
        end = (v.low if down else v.high)[order] if grow else 0.0
        v.beta[order] = np.where(step >= room[order] * (1 - 1e-13), end, v.beta[order] + (-step if down else step))
    return [v._replace(gradient=np.full(v.size, np.nan)).support() for v in found]


def feasible_start(
    executor: Executor, partitions: Sequence[Ref], problems: Sequence[Problem], guesses: Sequence[Guess]
) -> list[Variables]:
    """Each problem's support, with NaN for its gradient. The partitions share a correction by their room."""
    shared = executor.share([guess.ordered() for guess in guesses])
    measured = np.array(executor.run([Task("start", _measure, (p, problems, shared)) for p in partitions]))
    rooms = measured[..., 1:].reshape(*measured.shape[:3], 2, 2)
    excess = measured[..., 0].sum(axis=0) - np.array([(*p.formulation.sums(), 0.0)[:GROUPS] for p in problems])
    total = rooms.sum(axis=0)
    excess[np.abs(excess) <= 1e-13 * total[..., 0].sum(axis=2)] = 0
    needed = np.maximum(np.stack([-excess, excess], axis=2), 0)
    shrunk = np.minimum(needed, total[..., 0])
    moves = rooms * (np.stack([shrunk, needed - shrunk], axis=3) / np.maximum(total, 1e-300))
    tasks = [Task("start", _restore, (p, problems, shared, move)) for p, move in zip(partitions, moves, strict=True)]
    return [Variables.join(parts) for parts in zip(*executor.run(tasks), strict=True)]
