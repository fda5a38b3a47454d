"""The driver's side of one solve: committed β, which is the only truth, and what may still be spent."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsvm.cascade.checkpoint import LEAVES, ROUNDS, Checkpoint, Snapshot
from dsvm.cascade.nodes import Allowance, Solved
from dsvm.cascade.start import Guess, feasible_start
from dsvm.cascade.sweep import Batch
from dsvm.partitions.layout import Layout
from dsvm.partitions.pool import Pool, distinct
from dsvm.planner.cascade import CACHE_SHARE
from dsvm.solver.variables import Variables

EMPTY = Variables(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int8), *np.empty((6, 0)))


@dataclass(frozen=True)
class Limits:
    tol: float
    steps: float = math.inf
    deadline: float = math.inf


def overlaid(support: Variables, active: Variables) -> Variables:
    """The support after the `active` variables took their present values."""
    at = np.minimum(active.key.searchsorted(support.key), active.size - 1)
    both = Variables.join([support.take((active.key[at] != support.key).nonzero()[0]), active.support()])
    return both.take(both.key.argsort(kind="stable"))


class State:
    def __init__(self, layout: Layout, batch: Batch, limits: Limits, dtype: Any, checkpoint: Checkpoint | None) -> None:
        self.layout, self.batch, self.limits, self.dtype, self.checkpoint = layout, batch, limits, dtype, checkpoint
        self.plan, self.goal = layout.plan(batch.backend), 0.9 * limits.tol
        self.support = [EMPTY] * len(batch.problems)
        self.active: dict[int, Variables] = {}  # newer than `support`, while rounds are working on them
        self.steps = np.zeros(len(batch.problems), np.int64)
        self.stage, self.finished, self.rounds = LEAVES, set[int](), 0
        # Steps without progress after which a problem counts as beyond SMO; LIBSVM gives up after 1e7 in all.
        self.patience = 2e7 + 500 * layout.statistics.n_rows

    def restore(self, snapshot: Snapshot) -> None:
        problems = self.batch.problems
        if any(len(guess.name) for guess in snapshot.guesses) or any(any(p.formulation.sums()) for p in problems):
            self.support[:] = feasible_start(self.layout.executor, self.layout.partitions, problems, snapshot.guesses)
        self.active, self.rounds = {}, snapshot.rounds
        if snapshot.stage == ROUNDS or snapshot.layout == self.layout.signature:
            self.stage, self.finished = snapshot.stage, set(snapshot.finished)

    def commit(self) -> None:
        for q, active in self.active.items():
            self.support[q] = overlaid(self.support[q], active)

    def snapshot(self) -> Snapshot:
        self.commit()
        guesses = [Guess(v.name, v.beta) for v in self.support]
        return Snapshot(guesses, self.stage, self.layout.signature, tuple(self.finished), self.rounds)

    def save(self, now: bool = False) -> None:
        if self.checkpoint and (now or self.checkpoint.is_due()):
            self.checkpoint.write(self.snapshot())

    def replace(self, q: int, start: int, stop: int, solved: Solved) -> None:
        """Take a node's result for the positions from `start` up to `stop`."""
        v = self.support[q]
        low, high = v.key.searchsorted((2 * start, 2 * stop))
        self.support[q] = (
            Variables.join([v.take(slice(low)), solved.v, v.take(slice(high, None))])
            if v.size > high - low
            else solved.v
        )
        self.steps[q] += solved.steps

    def n_support(self) -> int:
        return len(self.positions(self.support)) if self.layout.log.listener else sum(v.size for v in self.support)

    @staticmethod
    def positions(parts: Iterable[Variables]) -> np.ndarray:
        return distinct(np.sort(np.concatenate([v.key for v in parts]), kind="stable") >> 1)

    def fetch(self, parts: Iterable[Variables]) -> Pool:
        return self.layout.fetch(self.positions(parts), self.batch.backend, self.dtype)

    def has_time(self) -> bool:
        return time.time() < self.limits.deadline

    def allowance(self, tol: float, tasks: int, most: float = math.inf, pending: int = 0) -> Allowance | None:
        """For each of several tasks, or None when a limit has been reached. `pending` steps are not yet in `steps`."""
        left = (
            self.limits.steps if self.limits.steps == math.inf else self.limits.steps - int(self.steps.sum()) - pending
        )
        if left < max(tasks, 1) or not self.has_time():
            return None
        nbytes = CACHE_SHARE * self.plan.memory
        return Allowance(tol, min(left / max(tasks, 1), most, self.patience / 4), self.limits.deadline, nbytes)
