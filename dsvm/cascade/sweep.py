"""The tasks that keep Kβ up to date on a partition, for a whole batch of problems, and report on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dsvm.cascade.summary import NO_LEVELS, Summary
from dsvm.kernels.backend import Backend
from dsvm.solver.problem import Labels, Problem
from dsvm.solver.variables import Variables
from dsvm.threads import team

MOST_KNOWN = 600_000  # variables that a batch keeps between tasks in one process
Floors = dict[int, np.ndarray]  # by problem, shaped like extremes
Share = dict[int, tuple[np.ndarray, np.ndarray]]  # by problem: the keys and β of a partition's support


@dataclass(frozen=True)
class Batch:
    """Problems that share their rows and their kernel, and so their tiles."""

    backend: Backend
    problems: Sequence[Problem]
    cache_bytes: float = 0  # for kernel values that the leaf of a sole partition, in this process, leaves to the sweeps
    caching: dict[Any, Backend] = field(default_factory=dict, repr=False, compare=False)  # by type
    _known: dict[tuple[int, int], Any] = field(default_factory=dict, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_known": {}}

    def at_zero(self, labels: Labels, q: int) -> tuple[Variables, Any, Any]:
        """A problem's variables at β = 0, their rows, and their cells of Kβ. Not to be changed: they may be kept."""
        if known := self._known.get((labels.first, q)):
            return known
        v = self.problems[q].variables(labels)
        rows, depth = (v.key >> 1) - labels.first, int(self.column.max()) + 1
        known = v, rows, rows if depth == 1 else rows * depth + self.column[labels.role[rows], q]
        if (labels.first + len(labels.y)) * depth < MOST_KNOWN:
            self._known[labels.first, q] = known
        return known

    @cached_property
    def column(self) -> np.ndarray:
        """[role, problem]: where a row keeps that problem's Kβ, or -1. With k classes it needs k - 1 columns."""
        takes_part = np.zeros((1 + max(max(p.roles) for p in self.problems), len(self.problems)), bool)
        for q, problem in enumerate(self.problems):
            for role in problem.roles:
                takes_part[role, q] = True
        return np.where(takes_part, takes_part.cumsum(axis=1) - 1, -1)


class Values(NamedTuple):
    """A partition's Kβ."""

    values: np.ndarray  # [row, column]
    error: np.ndarray  # a bound on each row's distance from its float64 values
    pending: np.ndarray | None = None  # the rows that a recheck is for


def sweep(
    partition: Any, batch: Batch, state: Values | None, message: Any, dtype: Any, slack: float, is_recheck: bool = False
) -> Values:
    """Add one message's rows and weights: to all rows, or in a recheck to the pending ones."""
    pending = state.pending if state and is_recheck else None
    if state and (message is None or (pending is not None and not len(pending))):
        return state
    held = partition.open()
    role, depth = held.labels.role, int(batch.column.max()) + 1
    values, error = (
        (state.values.copy(), state.error.copy())
        if state
        else (np.zeros((len(role), depth)), np.zeros(len(role), np.float32))
    )
    if message is None:
        return Values(values, error)
    rows = np.arange(len(role)) if pending is None else pending
    whole = pending is None and (dtype == np.float32 or state is not None)  # worth keeping for the next sweep
    A, places = (held.rows(batch.backend, dtype), rows) if whole else held.view(rows, batch.backend, dtype)
    backend, (B, W) = batch.caching.get(dtype, batch.backend), message

    def add(r: int) -> None:
        targets = (role[rows] == r).nonzero()[0] if len(batch.column) > 1 else np.arange(len(rows))
        weights = W if len(batch.problems) == 1 else W.renumbered(batch.column[r])
        at, bound = rows[targets] if len(targets) < len(role) else slice(None), np.zeros(len(targets))
        values[at] += backend.product(A, places[targets], B, weights, depth, slack, bound)
        error[at] += bound

    team().map(add, range(len(batch.column)))
    return Values(values, error, pending)


def _variables(labels: Labels, batch: Batch, state: Values, share: Share, q: int) -> tuple[Variables, np.ndarray]:
    v, rows, cells = batch.at_zero(labels, q)
    v = v._replace(beta=np.zeros(v.size), gradient=v.target - state.values.reshape(-1)[cells])
    if q in share:
        at = v.key.searchsorted(share[q][0])
        v.beta[at] = share[q][1]
        v.gradient[at] -= v.ridge[at] * share[q][1]
    return v, rows


def survey(partition: Any, batch: Batch, state: Values, share: Share, levels: dict[int, Any]) -> list[Summary]:
    """Summarise the problems that are the keys of `levels`."""
    labels, summaries = partition.open(False).labels, []
    error = state.error.astype(float) if state.error.any() else None
    for q, level in levels.items():
        v, rows = _variables(labels, batch, state, share, q)
        summaries.append(Summary.of(v, None if error is None else error[rows], NO_LEVELS if level is None else level))
    return summaries


def suspect(partition: Any, batch: Batch, state: Values, share: Share, floors: Floors, with_support: bool) -> Values:
    """Clear, and mark as pending, each row that is free or whose error bound reaches a problem's `floors`."""
    labels, doubtful = partition.open(False).labels, np.zeros(len(state.error), bool)
    for q, floor in floors.items():
        v, rows = _variables(labels, batch, state, share, q)
        is_clear = v.violations(-floor[:, ::-1]).max(axis=0) < -state.error[rows]
        doubtful[rows[~is_clear | ((v.beta != 0) if with_support else v.is_free())]] = True
    doubtful &= state.error > 0
    values, error = np.where(doubtful[:, None], 0, state.values), np.where(doubtful, 0, state.error)
    return Values(values, error, doubtful.nonzero()[0])


def movable(
    partition: Any, batch: Batch, state: Values, share: Share, extremes: dict[int, np.ndarray], most: int
) -> list[Variables]:
    """Each problem's variables that can move now. Of those at zero, only the `most` worst on each side."""
    labels, found = partition.open(False).labels, []
    for q, ends in extremes.items():
        v = _variables(labels, batch, state, share, q)[0]
        chosen = np.zeros(v.size, bool)
        for side in v.violations(ends):
            chosen |= (side > 0) & (v.beta != 0)
            new = ((side > 0) & (v.beta == 0)).nonzero()[0]
            chosen[new if len(new) <= most else new[side[new].argpartition(-most)[-most:]]] = True
        found.append(v.take(chosen.nonzero()[0]))
    return found
