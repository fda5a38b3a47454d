"""The tasks that keep Kβ up to date on a partition, for a whole batch of problems, and report on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dsvm.cascade.batch import Batch, Share
from dsvm.cascade.summary import Summary
from dsvm.cascade.symmetry import Known
from dsvm.kernels.rows import Precision
from dsvm.partitions.partition import Partition
from dsvm.partitions.positions import locate
from dsvm.partitions.shared_rows import Message
from dsvm.runtime.tasks import Ref
from dsvm.solver.problem import Labels
from dsvm.solver.variables import Variables
from dsvm.threads import team


class Values(NamedTuple):
    """A partition's Kβ."""

    values: np.ndarray  # [row, column]
    error: np.ndarray  # a bound on each row's distance from its float64 values
    is_pending: np.ndarray | None = None  # the only rows that the sweep in progress is for


class Site(NamedTuple):
    """What a task needs to know of one partition."""

    partition: Ref[Partition]
    batch: Batch
    state: Ref[Values] | None  # None stands for zeros
    share: Share

    def labels(self) -> Labels:
        return self.partition.get().open(with_rows=False).labels

    def values(self, labels: Labels) -> Values:
        if self.state is not None:
            return self.state.get()
        return Values(np.zeros((len(labels.ids), self.batch.depth)), np.zeros(len(labels.ids), np.float32))

    def variables(self, labels: Labels, state: Values, q: int) -> tuple[Variables, np.ndarray]:
        """One problem's variables with their β and gradient, and their rows."""
        v, rows, cells = self.batch.at_zero(labels, q)
        v = v._replace(beta=np.zeros(v.size), gradient=v.target - state.values.reshape(-1)[cells])
        if q in self.share:
            key, beta = self.share[q]
            is_here, at = locate(v.key, key)  # a band holds only a part of the support
            v.beta[at] = beta[is_here]
            v.gradient[at] -= v.ridge[at] * v.beta[at]
        return v, rows


class Head(NamedTuple):
    """The rows of a partition whose product has been computed already, by symmetry."""

    positions: np.ndarray
    known: Known


def sweep(
    site: Site,
    message: Ref[Message],
    dtype: Precision,
    slack: float,
    only_pending: bool = False,
    head: Head | None = None,
) -> Values:
    """Add one message's rows and weights."""
    batch = site.batch
    is_pending = site.state.get().is_pending if site.state and only_pending else None
    if site.state and is_pending is not None and not is_pending.any():
        return site.state.get()
    held = site.partition.get().open()
    role = held.labels.role
    values, error, _ = site.values(held.labels)
    if site.state:
        values, error = values.copy(), error.copy()
    rows = np.arange(len(role)) if is_pending is None else is_pending.nonzero()[0]
    if head is not None:
        is_wanted, at = locate(held.labels.position[rows], head.positions)
        values[rows[at]] += head.known.values[is_wanted]
        error[rows[at]] += head.known.error[is_wanted]
        rows = np.delete(rows, at)
    will_sweep_again = dtype == np.float32 or (is_pending is None and site.state is not None)
    A, places = (held.rows(batch.backend, dtype), rows) if will_sweep_again else held.view(rows, batch.backend, dtype)
    backend = batch.cached.get(dtype, batch.backend)
    B, W = message.get()

    def add(r: int) -> None:
        targets = (role[rows] == r).nonzero()[0] if len(batch.column) > 1 else np.arange(len(rows))
        weights = W if len(batch.problems) == 1 else W.renumbered(batch.column[r])
        at = rows[targets] if len(targets) < len(role) else slice(None)
        bound = np.zeros(len(targets))
        values[at] += backend.product(A, places[targets], B, weights, batch.depth, slack, bound)
        error[at] += bound

    team().map(add, range(len(batch.column)))
    return Values(values, error, is_pending)


class Copy(NamedTuple):
    """Values to take over from a partition of another set."""

    origin: Ref[Values]
    rows: np.ndarray | slice
    to: np.ndarray | slice


def take_over(state: Ref[Values] | None, shape: tuple[int, int], copies: Sequence[Copy], drift: float) -> Values:
    """The rows that no copy covers are left pending, and `drift` is added to their error bounds."""
    values = np.zeros(shape) if state is None else state.get().values.copy()
    error = np.zeros(shape[0], np.float32) if state is None else state.get().error.copy()
    error += drift
    is_pending = np.ones(shape[0], bool)
    for origin, rows, to in copies:
        values[to] = origin.get().values[rows]
        error[to] = origin.get().error[rows]
        is_pending[to] = False
    return Values(values, error, is_pending)


def summarise(site: Site, intercepts: dict[int, np.ndarray]) -> list[Summary]:
    """The problems that are the keys of `intercepts`."""
    labels = site.labels()
    state = site.values(labels)
    error = state.error.astype(float) if state.error.any() else None
    summaries = []
    for q, own in intercepts.items():
        v, rows = site.variables(labels, state, q)
        summaries.append(Summary.of(v, None if error is None else error[rows], own))
    return summaries


def mark_doubtful(site: Site, floors: dict[int, np.ndarray], with_support: bool) -> Values:
    """Clear, and mark as pending, each row that is free or whose error bound reaches a problem's `floors`."""
    labels = site.labels()
    state = site.values(labels)
    is_doubtful = np.zeros(len(state.error), bool)
    for q, floor in floors.items():
        v, rows = site.variables(labels, state, q)
        is_clear = v.violations(-floor[:, ::-1]).max(axis=0) < -state.error[rows]
        is_needed = v.beta != 0 if with_support else v.is_free()
        is_doubtful[rows[is_needed | ~is_clear]] = True
    is_doubtful &= state.error > 0
    values = np.where(is_doubtful[:, None], 0, state.values)
    return Values(values, np.where(is_doubtful, 0, state.error), is_doubtful)


def movable(site: Site, extremes: dict[int, np.ndarray], most: int) -> list[Variables]:
    """Each problem's variables that can move now. Of those at zero, only the `most` worst on each side."""
    labels = site.labels()
    state = site.values(labels)
    found = []
    for q, ends in extremes.items():
        v, _ = site.variables(labels, state, q)
        is_chosen = np.zeros(v.size, bool)
        for violation in v.violations(ends):
            is_chosen |= (violation > 0) & (v.beta != 0)
            new = ((violation > 0) & (v.beta == 0)).nonzero()[0]
            is_chosen[new if len(new) <= most else new[violation[new].argpartition(-most)[-most:]]] = True
        found.append(v.take(is_chosen.nonzero()[0]))
    return found
