"""The driver's side of one solve: committed β, which is the only truth, and what may still be spent."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dsvm.cascade.batch import Batch
from dsvm.cascade.certifier import Certifier
from dsvm.cascade.checkpoint import LEAVES, ROUNDS, Keeper, Snapshot
from dsvm.cascade.gradient import Gradient
from dsvm.cascade.nodes import Allowance, Solved
from dsvm.cascade.start import Guess, feasible_start
from dsvm.cascade.summary import KernelScale, Summary
from dsvm.cascade.support import EMPTY, overlaid, positions_of
from dsvm.kernels.rows import Precision
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.shared_rows import SharedRows
from dsvm.planner import cascade, certification
from dsvm.planner.plan import Plan
from dsvm.runtime.log import RunLog
from dsvm.solver.variables import Variables


@dataclass(frozen=True)
class Limits:
    tol: float
    steps: float = math.inf
    deadline: float = math.inf  # on the clock of `RunLog.began`
    basis: int | None = None  # the most centres that a model may have


@dataclass
class Effort:
    steps: list[int]  # of SMO, by problem
    rounds: int = 0


@dataclass
class State:
    partitions: Partitions
    batch: Batch
    plan: Plan
    limits: Limits
    scale: KernelScale
    log: RunLog
    checkpoint: Keeper | None

    def __post_init__(self) -> None:
        self.dtype: Precision = np.float32 if self.plan.precision == "float32" else np.float64
        self.grace = cascade.grace(self.limits.deadline - self.log.began)
        self.support = [EMPTY] * len(self.batch.problems)
        self.active: dict[int, Variables] = {}  # newer than `support`, while rounds are working on them
        self.effort = Effort([0] * len(self.batch.problems))
        self.stage = LEAVES
        self.finished_leaves: set[int] = set()
        self.share = 1.0  # of the rows; less in a sample
        self._best: State | None = None

    @property
    def best(self) -> "State":
        """Whose β is the best model so far: a sample's, until the band of all the rows is solved."""
        return self._best or self

    @best.setter
    def best(self, state: "State") -> None:
        self._best = None if state is self else state  # a cycle would keep the rows after the fit

    def on(self, partitions: Partitions, batch: Batch, share: float) -> "State":
        """The state of a sample, whose effort counts against the same limits."""
        sample = replace(self, partitions=partitions, batch=batch, checkpoint=None)
        sample.effort = self.effort
        sample.share = share
        return sample

    def restore(self, snapshot: Snapshot) -> None:
        problems = self.batch.problems
        has_guess = any(len(guess.name) for guess in snapshot.guesses)
        if has_guess or any(any(problem.formulation.sums()) for problem in problems):
            self.support = feasible_start(self.partitions, problems, snapshot.guesses)
        self.effort.rounds = snapshot.rounds
        if snapshot.steps:
            self.effort.steps = list(snapshot.steps)
        if snapshot.stage == ROUNDS or (snapshot.partitioning and snapshot.partitioning == self.partitions.signature):
            self.stage = snapshot.stage
            self.finished_leaves = set(snapshot.finished_leaves)

    def commit(self) -> None:
        for q, active in self.active.items():
            self.support[q] = overlaid(self.support[q], active)

    def save(self, now: bool = False) -> None:
        if self.checkpoint and (now or self.checkpoint.is_due()):
            best = self.best
            best.commit()
            guesses = [Guess(v.name, v.beta) for v in best.support]
            signature = best.partitions.signature
            finished = tuple(best.finished_leaves)
            steps = tuple(self.effort.steps)
            self.checkpoint.write(
                Snapshot(guesses, best.stage, signature, finished, self.effort.rounds, best.share, steps)
            )

    def take(self, q: int, solved: Solved, first: int, last: int) -> None:
        """A node's result, for the partitions from `first` up to `last`."""
        v = self.support[q]
        starts = self.partitions.starts
        low = v.key.searchsorted(2 * starts[first])
        high = v.key.searchsorted(2 * starts[last]) if last < len(starts) else v.size
        others = [v.take(slice(low)), v.take(slice(high, None))] if v.size > high - low else []
        self.support[q] = Variables.join([*others[:1], solved.support, *others[1:]])
        self.effort.steps[q] += solved.steps

    def sweep(self, gradient: Gradient, dtype: Precision, moved: SharedRows | None = None) -> None:
        """Bring the gradient up to committed β."""
        self.log.report("sweeping")
        gradient.sweep(self.support, dtype, self.tolerance(), moved)

    def report(self, summaries: Sequence[Summary]) -> None:
        """What the last sweep or check has found."""
        gap = max(summary.gap for summary in summaries)
        objective = sum(summary.objective for summary in summaries)
        self.log.report(None, round=self.effort.rounds, kkt_gap=gap, objective=objective, n_support=self.n_support())

    def certifier(self) -> Certifier:
        return Certifier(
            tol=self.limits.tol,
            scale=self.scale,
            n_rows=self.partitions.n_rows,
            steers_in_float32=self.dtype == np.float32,
            has_close_bound=self.batch.backend.has_close_bound,
            reports_objective=self.batch.problems[0].fold is None,
            prunes=self.batch.backend.plan.prunes,
        )

    def n_support(self) -> int:
        """Rows are counted once each only if somebody is looking."""
        return len(positions_of(self.support)) if self.log.listener else sum(v.size for v in self.support)

    def tolerance(self) -> float:
        """The strictest that any problem with a support has now."""
        squares = min((float(np.square(v.beta).sum()) for v in self.support if v.size), default=math.inf)
        return certification.tolerance(self.limits.tol, math.sqrt(squares) * self.scale.diagonal)

    def has_time(self) -> bool:
        return time.time() < self.limits.deadline

    def allowance(self, tol: float, tasks: int, most_steps: float = math.inf) -> Allowance | None:
        """For each of several tasks, or None when a limit has been reached."""
        left = self.limits.steps - sum(self.effort.steps) if self.limits.steps < math.inf else math.inf
        each = left / max(tasks, 1)
        if each < 1 or not self.has_time():
            return None
        patience = certification.TASK_PATIENCE * certification.patience(self.partitions.n_rows)
        return Allowance(tol, min(each, most_steps, patience), self.grace, self.plan.node_cache_bytes)
