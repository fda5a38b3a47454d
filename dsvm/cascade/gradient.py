"""Kβ on every row, kept with the partitions. The driver sees only summaries of it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dsvm.cascade import sweep
from dsvm.cascade.summary import Summary
from dsvm.cascade.sweep import Batch, Share
from dsvm.kernels.rows import Weights
from dsvm.partitions.layout import Layout
from dsvm.partitions.pool import Pool, distinct, spans
from dsvm.runtime.executor import Ref, Task
from dsvm.solver.variables import Variables

EXACT_SLACK = 1e-7  # of `tol`: all that pruning may drop from a float64 value


def weights_of(parts: Iterable[tuple[int, np.ndarray, np.ndarray]]) -> Weights:
    """From each problem's number, keys and values: weights by position, with a column per problem."""
    problems, keys, values = zip(*parts, strict=True)
    row, value = np.concatenate(keys) >> 1, np.concatenate(values)
    column = np.repeat(problems, [len(key) for key in keys])
    order = row.argsort(kind="stable")
    order = order[value[order] != 0]
    return Weights(row[order], column[order], value[order])


def shares(layout: Layout, support: Sequence[Variables], problems: Iterable[int]) -> list[Share]:
    found: list[Share] = [{} for _ in layout.partitions]
    starts = 2 * layout.starts
    for q in problems:
        for i, at in spans(support[q].key, starts):
            found[i][q] = support[q].key[at], support[q].beta[at]
    return found


class Gradient:
    def __init__(self, layout: Layout, batch: Batch, support: Sequence[Variables], tol: float) -> None:
        """`support` is the driver's list of committed β, which changes as it goes."""
        self.layout, self.batch, self.support, self.tol = layout, batch, support, tol
        self.states: list[Ref] = [None] * len(layout.partitions)

    def _tasks(self, phase: str, function: Callable[..., Any], problems: Iterable[int], *arguments: Any) -> list[Task]:
        parts = zip(self.layout.partitions, self.states, shares(self.layout, self.support, problems), strict=True)
        return [
            Task(phase, function, (partition, self.batch, state, share, *arguments))
            for partition, state, share in parts
        ]

    def add(self, pool: Pool, change: Weights, dtype: Any, phase: str = "sweep", is_recheck: bool = False) -> None:
        executor, slack = self.layout.executor, self.tol * (EXACT_SLACK if dtype == np.float64 else 1)
        for message in pool.publish(change) if len(change.row) else [None]:
            pairs = zip(self.layout.partitions, self.states, strict=True)
            self.states = executor.start(
                [Task(phase, sweep.sweep, (p, self.batch, s, message, dtype, slack, is_recheck)) for p, s in pairs]
            )
            executor.wait(self.states)

    def compute(self, dtype: Any, floors: dict[int, np.ndarray] | None = None, with_support: bool = False) -> None:
        """From the committed β alone: on every row, or on those whose error bound reaches the `floors`."""
        executor, W = self.layout.executor, weights_of((q, v.key, v.beta) for q, v in enumerate(self.support))
        if floors is None:
            self.states = [None] * len(self.states)
        else:
            self.states = executor.start(self._tasks("check", sweep.suspect, floors, floors, with_support))
        pool = self.layout.fetch(distinct(W.row), self.batch.backend, dtype)
        self.add(pool, W, dtype, "check" if dtype == np.float64 else "sweep", floors is not None)

    def survey(self, levels: dict[int, Any]) -> dict[int, Summary]:
        parts = self.layout.executor.run(self._tasks("survey", sweep.survey, levels, levels))
        return {q: Summary.join(found) for q, found in zip(levels, zip(*parts, strict=True), strict=True)}

    def movable(self, extremes: dict[int, np.ndarray], most: int) -> dict[int, Variables]:
        parts = self.layout.executor.run(self._tasks("survey", sweep.movable, extremes, extremes, most))
        return {q: Variables.join(found) for q, found in zip(extremes, zip(*parts, strict=True), strict=True)}
