"""The gradient on every row. It is kept with the partitions, as Kβ, and the driver sees only summaries of it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from dsvm.cascade import sweep
from dsvm.cascade.batch import Batch
from dsvm.cascade.summary import NO_INTERCEPTS, Summary
from dsvm.cascade.support import EMPTY, change_between, shares
from dsvm.cascade.sweep import Site, Values
from dsvm.kernels.rows import Precision, Weights
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.shared_rows import SharedRows, distinct
from dsvm.planner.certification import EXACT_SLACK
from dsvm.runtime.tasks import Ref, task
from dsvm.solver.variables import Variables


class Gradient:
    """It starts at β = 0. `support` is the β that it stands for."""

    def __init__(self, partitions: Partitions, batch: Batch) -> None:
        self.partitions = partitions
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
        self._add(change, dtype, tol, rows, only_pending=False)
        self.support = list(support)

    def recheck(self, floors: dict[int, np.ndarray], with_support: bool, tol: float) -> None:
        """Compute the doubtful rows from β alone, in float64."""
        tasks = [task("check", sweep.mark_doubtful, site, floors, with_support) for site in self.sites(floors)]
        self._states = self.executor.start(tasks)
        self._summaries = {}
        self._add(change_between([EMPTY] * len(self.support), self.support), np.float64, tol, None, only_pending=True)

    def _add(self, W: Weights, dtype: Precision, tol: float, rows: SharedRows | None, only_pending: bool) -> None:
        phase = "check" if dtype == np.float64 else "sweep"
        slack = EXACT_SLACK * tol if dtype == np.float64 else tol
        rows = rows or self.partitions.fetch(distinct(W.row), self.batch.backend, dtype)
        for message in rows.publish(W):
            tasks = [task(phase, sweep.sweep, site, message, dtype, slack, only_pending) for site in self.sites()]
            self._states = states = self.executor.start(tasks)
            self.executor.wait(states)  # so that only one message exists at a time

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
