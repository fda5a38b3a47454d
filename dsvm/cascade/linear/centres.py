"""Choose a basis: solve a sample with the true kernel, and take the rows whose span comes closest to that solution."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dsvm.data.blocks import Block
from dsvm.kernels.backend import Backend
from dsvm.kernels.pursuit import choose_centres, on_rows
from dsvm.kernels.rows import Precision, Rows
from dsvm.partitions.digest import scrambled
from dsvm.partitions.partition import Partition
from dsvm.partitions.partitioned import Partitions
from dsvm.planner import basis as planner
from dsvm.runtime.tasks import Ref, task
from dsvm.solver import decomposition
from dsvm.solver.problem import Labels, Problem, is_marked
from dsvm.solver.subproblem import Budget, Subproblem
from dsvm.solver.sums import restore_sums, wanted_sums
from dsvm.solver.variables import kkt_gap


class Sample(NamedTuple):
    block: Block
    labels: Labels

    def take(self, where: np.ndarray) -> "Sample":
        return Sample(self.block.take(where), Labels(*(column[where] for column in self.labels)))

    def rows(self, backend: Backend, dtype: Precision) -> Rows:
        return backend.prepare(self.block.X, np.arange(len(self.block)), self.block.ids, dtype)


def _draw(partition: Ref[Partition], shares: np.ndarray, marks: np.ndarray | None) -> Sample:
    """`shares` are by class, so that a rare one is not missed."""
    held = partition.get().open()
    labels = held.labels
    share = shares[labels.y.astype(int)] if len(shares) > 1 else shares[0]
    is_drawn = (scrambled(labels.ids) >= 1 - share) & (labels.weight > 0)
    if marks is not None:
        is_drawn &= is_marked(marks, labels.ids)
    drawn = is_drawn.nonzero()[0]
    return Sample(Block(held.X[held.order[drawn]], labels.ids[drawn]), Labels(*(column[drawn] for column in labels)))


def draw_sample(partitions: Partitions, problem: Problem, class_counts: np.ndarray, basis: int) -> Sample:
    """Of the training rows of the problem's fold. Every call draws the same ones."""
    shares = np.maximum(planner.pilot_share(basis, class_counts.sum()), planner.LEAST_PILOT_CLASS / class_counts)
    marks = None if problem.fold is None else problem.folds[problem.fold]
    parts = partitions.executor.run([task("read", _draw, ref, shares, marks) for ref in partitions.refs])
    blocks, labels = zip(*parts, strict=True)
    return Sample(Block.join(blocks), Labels(*map(np.concatenate, zip(*labels, strict=True))))


def choose_basis(
    sample: Sample,
    share: float,
    backend: Backend,
    dtype: Precision,
    problems: Sequence[Problem],
    basis: int,
) -> Sample:
    """For the problems of one fold, from a `share` of its rows. It has no deadline, since a resumed fit keeps them."""
    n = len(sample.block)
    A = sample.rows(backend, dtype)
    role = sample.labels.role
    n_roles = 1 + max(max(problem.roles) for problem in problems)

    values = np.zeros((n, max(n_roles - 1, 1)))  # a row's own problems, in their order
    filled = np.zeros(n_roles, np.int64)
    demands = np.zeros(n_roles, np.int64)  # the support vectors of each role
    for problem in problems:
        v = problem.variables(sample.labels)
        rows = sample.labels.position.searchsorted(v.key >> 1)
        budget = Budget(planner.PILOT_STEPS * v.size)
        _solve_pilot(Subproblem(backend, A, rows, v, budget), problem, share)
        values[rows, filled[role[rows]]] = v.target - v.gradient - v.ridge * v.beta
        filled[list(problem.roles)] += 1
        demands += np.bincount(role[rows[v.beta != 0]], minlength=n_roles)

    chosen = choose_centres(on_rows, backend, sample.rows(backend, np.float64), role, values, basis, demands)
    return sample.take(chosen)


def _solve_pilot(pilot: Subproblem, problem: Problem, share: float) -> None:
    """Loosely. With wider bounds, a sample's solution is more like that of all the rows."""
    backend, A, rows, v, _ = pilot
    if not v.size:
        return
    widening = share**-planner.PILOT_BOUND_POWER
    v.low[:] *= widening
    v.high[:] *= widening
    v.ridge[:] /= widening
    restore_sums(v._replace(gradient=scrambled(v.name)), -wanted_sums(problem.formulation) * share * widening)
    pilot.pass_on(np.arange(v.size), v.beta, np.arange(v.size), 0.0)
    gap = kkt_gap(v.extremes())
    if math.isnan(gap):
        raise backend.kernel.overflow()
    if gap:
        decomposition.solve(pilot, planner.PILOT_REDUCTION * gap)
