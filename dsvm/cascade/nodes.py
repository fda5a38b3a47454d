"""The tasks that solve: leaves, merges, feedback and the root."""

import math
import time
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from dsvm.cascade.sweep import Batch, Share
from dsvm.kernels.backend import Backend
from dsvm.kernels.cache import CachedBackend
from dsvm.kernels.rows import Rows, Weights
from dsvm.partitions.pool import Part, Selection, assemble, opened
from dsvm.solver.decomposition import solve
from dsvm.solver.subproblem import Budget, Subproblem
from dsvm.solver.variables import Essentials, Variables, kkt_gap
from dsvm.threads import team

LOOSE = 0.15  # a node of the tree stops at this share of its gap at β = 0
TASK_SECONDS = 30  # a longer solve hands back what it has, so that it can be checkpointed


class Allowance(NamedTuple):
    tol: float
    steps: float
    deadline: float
    nbytes: float

    def budget(self) -> Budget:
        return Budget(self.steps, time.monotonic() + min(self.deadline - time.time(), TASK_SECONDS), self.nbytes)


class Solved(NamedTuple):
    v: Variables
    steps: int
    size: int  # of the node


def _solve_alone(
    backend: Backend, A: Rows, rows: np.ndarray, v: Variables, allowance: Allowance, final: bool
) -> Solved:
    """Solve as if no other rows existed."""
    budget, tol = allowance.budget(), allowance.tol
    if not final and v.size:
        tol = max(tol, LOOSE * (min(float(np.ptp(v.target)), 4 * float(v.target.std())) or 1))
    if math.isnan(kkt_gap(v.extremes())):
        raise backend.kernel.overflow()
    solve(Subproblem(backend, A, rows, v, budget), tol)
    return Solved(v.support(), budget.spent, v.size)


def _afresh(backend: Backend, A: Rows, rows: np.ndarray, v: Variables, slack: float) -> Variables:
    """With the gradient that these variables exert on each other."""
    gradient = v.target - v.ridge * v.beta - backend.product(A, rows, A, Weights.of(rows, v.beta), slack=slack)[:, 0]
    return v._replace(beta=v.beta.copy(), gradient=gradient)


def leaf(
    partition: Any, batch: Batch, problems: range, share: Share, dtype: Any, allowance: Allowance, final: bool
) -> list[Solved]:
    """A partition's local SVMs. `final` says that it is the only partition."""
    held = partition.open()
    A, backend = held.rows(batch.backend, dtype), batch.backend
    if batch.cache_bytes:
        backend = batch.caching[dtype] = CachedBackend.around(backend, A, batch.cache_bytes)

    def one(q: int) -> Solved:
        v, rows, _ = batch.at_zero(held.labels, q)
        v = v._replace(beta=v.beta.copy(), gradient=v.gradient.copy())
        if q in share:
            v.beta[v.key.searchsorted(share[q][0])] = share[q][1]
            v = _afresh(backend, A, rows, v, allowance.tol)
        return _solve_alone(backend, A, rows, v, allowance, final)

    # Folds take turns with a cache, and the team helps within each.
    return [one(q) for q in problems] if batch.cache_bytes else team().map(one, problems)


def merge(selection: Selection, backend: Backend, v: Variables, middle: int, allowance: Allowance) -> Solved:
    """The SVM of two nodes' support vectors, which meet at `middle`. Their β together are a feasible start."""
    A, rows = assemble(selection), np.arange(v.size)
    if np.isnan(v.gradient).any():
        v = _afresh(backend, A, rows, v, allowance.tol)
    else:  # each side knows its own part of the gradient
        v = v._replace(beta=v.beta.copy(), gradient=v.gradient.copy())
        for one, other in permutations([rows[:middle], rows[middle:]]):
            v.gradient[one] -= backend.product(A, one, A, Weights.of(other, v.beta[other]), slack=allowance.tol)[:, 0]
    return _solve_alone(backend, A, rows, v, allowance, False)


def improve(selection: Selection, backend: Backend, columns: Essentials, allowance: Allowance) -> tuple[Any, Any, int]:
    """Solve for some `Variables.essentials` with all other variables frozen; those enter through the gradient.

    Returns β, gradient and the steps.
    """
    v, budget = columns.variables(), allowance.budget()
    solve(Subproblem(backend, assemble(selection), np.arange(v.size), v, budget), allowance.tol)
    return v.beta, v.gradient, budget.spent


def effect(part: Part, backend: Backend, message: tuple[Rows, Weights], columns: int, slack: float) -> np.ndarray:
    A, targets = opened(part)
    return backend.product(A, targets, *message, columns, slack).astype(A.data.dtype)
