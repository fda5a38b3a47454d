"""The tasks that solve: leaves, merges, feedback and the root."""

import math
import time
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from dsvm.cascade.batch import Batch, Share
from dsvm.kernels.backend import Backend
from dsvm.kernels.cache import CachedBackend
from dsvm.kernels.coarse import cached_for_one_problem
from dsvm.kernels.rows import Precision, Rows, Weights
from dsvm.partitions.partition import Partition
from dsvm.partitions.shared_rows import Excerpt, assemble
from dsvm.planner import cascade as planner
from dsvm.runtime.tasks import Ref
from dsvm.solver.decomposition import solve
from dsvm.solver.subproblem import Budget, Subproblem
from dsvm.solver.variables import Essentials, Variables, kkt_gap
from dsvm.threads import team


class Allowance(NamedTuple):
    """Where one task's solve may stop."""

    tol: float
    steps: float
    grace: float  # seconds before its team's deadline, which are left for the last sweep
    cache_bytes: float

    def budget(self) -> Budget:
        deadline = min(team().deadline - self.grace, time.monotonic() + planner.TASK_SECONDS)
        return Budget(self.steps, deadline, self.cache_bytes)


class Solved(NamedTuple):
    """A node of the tree."""

    support: Variables
    steps: int
    size: int


class Improved(NamedTuple):
    beta: np.ndarray
    gradient: np.ndarray
    steps: int


def _solve_alone(backend: Backend, A: Rows, rows: np.ndarray, v: Variables, allowance: Allowance, tol: float) -> Solved:
    """Solve as if no other rows existed."""
    if math.isnan(kkt_gap(v.extremes())):
        raise backend.kernel.overflow()
    budget = allowance.budget()
    solve(Subproblem(backend, A, rows, v, budget), max(tol, allowance.tol))
    return Solved(v.support(), budget.spent, v.size)


def _loose(v: Variables) -> float:
    first_gap = min(float(np.ptp(v.target)), planner.TARGET_SPREAD * float(v.target.std())) if v.size else 0
    return planner.LOOSE * (first_gap or 1)


def _afresh(backend: Backend, A: Rows, rows: np.ndarray, v: Variables, slack: float) -> Variables:
    """With the gradient that these variables alone would have."""
    product = backend.product(A, rows, A, Weights.of(rows, v.beta), slack=slack)[:, 0]
    return v._replace(beta=v.beta.copy(), gradient=v.target - v.ridge * v.beta - product)


def leaf(
    partition: Ref[Partition],
    batch: Batch,
    problems: range,
    share: Share,
    dtype: Precision,
    allowance: Allowance,
    is_sole: bool,
) -> list[Solved]:
    """A partition's local SVMs. A sole partition's are the answer, so they are solved to the end."""
    held = partition.get().open()
    backend = batch.backend
    A = held.rows(backend, dtype)
    if batch.cache_bytes:
        with_cache = cached_for_one_problem if len(batch.problems) == 1 else CachedBackend.around
        backend = batch.cached[dtype] = with_cache(backend, A, batch.cache_bytes)

    def solve_one(q: int) -> Solved:
        v, rows, _ = batch.at_zero(held.labels, q)
        v = v._replace(beta=v.beta.copy(), gradient=v.gradient.copy())
        if q in share:
            v.beta[v.key.searchsorted(share[q].key)] = share[q].beta
            v = _afresh(backend, A, rows, v, allowance.tol)
        return _solve_alone(backend, A, rows, v, allowance, 0 if is_sole else _loose(v))

    # Folds take turns with a cache, and the team helps within each.
    return [solve_one(q) for q in problems] if batch.cache_bytes else team().map(solve_one, problems)


def merge(excerpts: Sequence[Excerpt], backend: Backend, v: Variables, middle: int, allowance: Allowance) -> Solved:
    """The SVM of two nodes' support vectors, which meet at `middle`. Their β together are a feasible start."""
    A = assemble(excerpts)
    rows = np.arange(v.size)
    if np.isnan(v.gradient).any():
        v = _afresh(backend, A, rows, v, allowance.tol)
    else:  # each side knows its own part of the gradient
        v = v._replace(beta=v.beta.copy(), gradient=v.gradient.copy())
        for one, other in permutations([rows[:middle], rows[middle:]]):
            v.gradient[one] -= backend.product(A, one, A, Weights.of(other, v.beta[other]), slack=allowance.tol)[:, 0]
    return _solve_alone(backend, A, rows, v, allowance, _loose(v))


def improve(excerpts: Sequence[Excerpt], backend: Backend, essentials: Essentials, allowance: Allowance) -> Improved:
    """Solve for some variables with all the others frozen; those enter through the gradient."""
    return improve_on(assemble(excerpts), backend, essentials, allowance)


def improve_on(A: Rows, backend: Backend, essentials: Essentials, allowance: Allowance) -> Improved:
    v = essentials.variables()
    budget = allowance.budget()
    solve(Subproblem(backend, A, np.arange(v.size), v, budget), allowance.tol)
    return Improved(v.beta, v.gradient, budget.spent)
