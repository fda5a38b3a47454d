"""The gradient on every row. It is kept with the partitions, as Kβ, and the driver sees only summaries of it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from dsvm.cascade import sweep
from dsvm.cascade.batch import Batch
from dsvm.cascade.drift import drift_bound
from dsvm.cascade.summary import NO_INTERCEPTS, Summary
from dsvm.cascade.support import EMPTY, change_between, shares
from dsvm.cascade.sweep import Copy, Head, Site, Values
from dsvm.cascade.symmetry import Known, mutual_product
from dsvm.kernels.rows import Precision, Weights
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.positions import distinct, locate, spans
from dsvm.partitions.shared_rows import Message, SharedRows
from dsvm.partitions.subsets import overlaps
from dsvm.planner.cascade import mutual_blocks
from dsvm.planner.certification import EXACT_SLACK
from dsvm.runtime.tasks import Ref, Task, task
from dsvm.solver.subproblem import NONE
from dsvm.solver.variables import Variables


class Gradient:
    """It starts at β = 0. `support` is the β that it stands for."""

    def __init__(self, partitions: Partitions, batch: Batch) -> None:
        self.partitions = partitions
        self.sources = partitions  # hold every row that has a β
        self.batch = batch
        self.executor = partitions.executor
        self.support = [EMPTY] * len(batch.problems)
        self._states: Sequence[Ref[Values] | None] = [None] * len(partitions)
        self._summaries: dict[int, Summary] = {}

    def sites(self, problems: Iterable[int] = ()) -> list[Site]:
        """With the β of these problems."""
        parts = zip(
            self.partitions.refs, self._states, shares(self.partitions.starts, self.support, problems), strict=True
        )
        return [Site(partition, self.batch, state, share) for partition, state, share in parts]

    def sweep(self, support: Sequence[Variables], dtype: Precision, tol: float, rows: SharedRows | None = None) -> None:
        """Follow β to `support`. Any `rows` that the caller has at hand hold all that have moved."""
        change = change_between(self.support, support)
        self._summaries = {q: found for q, found in self._summaries.items() if support[q] is self.support[q]}
        self._add(change, dtype, tol, rows, only_pending=False, targets=self.partitions.own(distinct(change.row)))
        self.support = list(support)

    def recheck(self, floors: dict[int, np.ndarray], with_support: bool, tol: float) -> None:
        """Compute the doubtful rows from β alone, in float64."""
        tasks = [task("mark", sweep.mark_doubtful, site, floors, with_support) for site in self.sites(floors)]
        self._states = self.executor.start(tasks)
        self._summaries = {}
        W = change_between([EMPTY] * len(self.support), self.support)
        self._add(W, np.float64, tol, None, only_pending=True, targets=distinct(W.row) if with_support else NONE)

    def replace_values(self, tasks: Sequence[Task[Values]]) -> None:
        """By the results of a task for each of the `sites`."""
        self._states = self.executor.start(tasks)
        self._summaries = {}
        self.executor.wait([state for state in self._states if state])

    def complete(self, support: Sequence[Variables], dtype: Precision, tol: float) -> None:
        """Add the terms of `support` to the pending rows. The others' values hold them already."""
        self._add(change_between(self.support, support), dtype, tol, None, only_pending=True, targets=NONE)
        self.support = list(support)

    def within(self, subset: Partitions) -> "Gradient":
        """The same on some of the rows, where it can then be swept alone."""
        inner = Gradient(subset, Batch(self.batch.backend, self.batch.problems))
        inner.sources = self.sources
        inner.support = self.support
        copies: list[list[Copy]] = [[] for _ in subset.refs]
        for i, inner_rows, j, outer_rows in overlaps(subset, self.partitions):
            copies[i] += self._copies(j, outer_rows, inner_rows)
        inner._take_over(copies)
        return inner

    def absorb(self, inner: "Gradient", dtype: Precision, tol: float) -> None:
        """Follow β to where it is in `inner`, which is for some of the rows. Only the others are computed."""
        change = change_between(self.support, inner.support)
        if len(change.row) > sum(v.size for v in inner.support):  # it is less work to begin again
            change = change_between([EMPTY] * len(self.support), inner.support)
            self._states = [None] * len(self.partitions)
        self._take_over(self._copies_from(inner))
        moved = distinct(change.row)
        outside = np.setdiff1d(moved, inner.partitions.own(moved), assume_unique=True)
        rows = None if len(outside) else inner.partitions.fetch(moved, self.batch.backend, dtype)
        self._add(change, dtype, tol, rows, only_pending=True, targets=outside)
        self.support = inner.support
        self._summaries = {}

    def absorb_unseen(self, inner: "Gradient", most_drift: float) -> bool:
        """The same, if no other row can have drifted further than that. They only get a wider error bound."""
        drift = drift_bound(inner.partitions, self.batch, change_between(self.support, inner.support))
        if drift > most_drift:
            return False
        self._take_over(self._copies_from(inner), drift)
        self.support = inner.support
        self._summaries = {}
        return True

    def _copies_from(self, inner: "Gradient") -> list[list[Copy]]:
        copies: list[list[Copy]] = [[] for _ in self.partitions.refs]
        for i, inner_rows, j, outer_rows in overlaps(inner.partitions, self.partitions):
            copies[j] += inner._copies(i, inner_rows, outer_rows)
        return copies

    def _copies(self, i: int, rows: np.ndarray | slice, to: np.ndarray | slice) -> list[Copy]:
        state = self._states[i]
        return [] if state is None else [Copy(state, rows, to)]

    def _take_over(self, copies: Sequence[Sequence[Copy]], drift: float = 0.0) -> None:
        shapes = [(size, self.batch.depth) for size in self.partitions.sizes]
        parts = zip(self._states, shapes, copies, strict=True)
        tasks = [task("gather", sweep.take_over, state, shape, own, drift) for state, shape, own in parts]
        self._states = self.executor.start(tasks)

    def _add(
        self, W: Weights, dtype: Precision, tol: float, rows: SharedRows | None, only_pending: bool, targets: np.ndarray
    ) -> None:
        """`targets` are the positions of the sources that are to be swept themselves."""
        phase = "check" if dtype == np.float64 else "sweep"
        slack = EXACT_SLACK * tol if dtype == np.float64 else tol
        if rows is None:
            positions = distinct(W.row)
            holders = self.partitions if self.partitions.holds(positions) else self.sources
            rows = holders.fetch(positions, self.batch.backend, dtype)
        for message, positions in rows.publish(W):
            heads = self._heads(message, positions, targets)
            self._states = self.executor.start(
                [
                    task(phase, sweep.sweep, site, message, dtype, slack, only_pending, head)
                    for site, head in zip(self.sites(), heads, strict=True)
                ]
            )
            self.executor.wait([state for state in self._states if state])  # so that one message exists at a time

    def _heads(self, message: Ref[Message], positions: np.ndarray, targets: np.ndarray) -> list[Head | None]:
        """A sole partition finds the symmetry by itself, pruning saves more, and a class sees other columns."""
        heads: list[Head | None] = [None] * len(self.partitions)
        backend = self.batch.backend
        if len(heads) == 1 or len(self.batch.column) > 1 or backend.plan.prunes or backend.plan.backend == "linear":
            return heads
        rows = locate(targets, positions)[0].nonzero()[0]
        n_blocks = mutual_blocks(len(rows), backend.entry_cycles, self.executor.machines)
        if n_blocks:
            known = mutual_product(self.executor, backend, message, rows, self.batch.depth, n_blocks)
            for i, at in spans(positions[rows], self.partitions.starts):
                heads[i] = Head(positions[rows[at]], Known(known.values[at], known.error[at]))
        return heads

    def summaries(self) -> list[Summary]:
        problems = range(len(self.support))
        self._summaries |= self.summarise({q: NO_INTERCEPTS for q in problems if q not in self._summaries})
        return [self._summaries[q] for q in problems]

    def summarise(self, intercepts: dict[int, np.ndarray]) -> dict[int, Summary]:
        """The problems that are the keys of `intercepts`, with their duality gaps at those."""
        if not intercepts:
            return {}
        found = self.executor.run(
            [task("survey", sweep.summarise, site, intercepts) for site in self.sites(intercepts)]
        )
        summaries = [Summary.join(parts) for parts in zip(*found, strict=True)]
        if any(math.isnan(summary.gap) for summary in summaries):
            raise self.batch.backend.kernel.overflow()
        return dict(zip(intercepts, summaries, strict=True))

    def movable(self, extremes: dict[int, np.ndarray], most: int) -> dict[int, Variables]:
        found = self.executor.run(
            [task("survey", sweep.movable, site, extremes, most) for site in self.sites(extremes)]
        )
        return {q: Variables.join(parts) for q, parts in zip(extremes, zip(*found, strict=True), strict=True)}
