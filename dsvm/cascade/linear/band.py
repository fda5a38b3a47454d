"""The variables that the dual may move, on the driver, with their features for rows."""

import time

import numpy as np

from dsvm.cascade.linear.effort import Effort
from dsvm.cascade.linear.multipliers import strongest, violations
from dsvm.cascade.linear.spaces import Shard
from dsvm.kernels.choice import backend_for
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.linear import add_normal, apply_normals
from dsvm.planner import certification
from dsvm.planner import linear as planner
from dsvm.solver import decomposition
from dsvm.solver.coordinates import descend
from dsvm.solver.subproblem import Budget, Subproblem
from dsvm.solver.sums import restore_sums
from dsvm.solver.variables import GROUPS


class Band:
    def __init__(self, effort: Effort, first: Shard, w: np.ndarray, excess: np.ndarray) -> None:
        self.effort = effort
        self.shard = self._featured(first)
        self.w = w  # of all the variables
        self.excess = excess  # of each group's sum

    def _featured(self, shard: Shard) -> Shard:
        return shard._replace(A=self.effort.space.features(shard))

    def admit(self, found: Shard, most: int) -> None:
        """Where there is no room for all, those leave that their bounds hold most firmly."""
        if found.v.size:
            violation = violations(self.shard.v, self.steering(self.effort.point[-GROUPS:]))
            staying = strongest(violation, max(most - found.v.size, most // 2))
            self.shard = Shard.packed([self.shard.take(staying), self._featured(found)])

    def steering(self, intercepts: np.ndarray) -> np.ndarray:
        """While the band cannot make a sum right, every variable that could help counts as a violator."""
        is_off = np.abs(self.excess) > certification.FEASIBLE * np.abs(self.shard.v.beta).sum()
        return intercepts + np.where(is_off, np.sign(self.excess) * planner.FAR, 0)

    def solve(self, tol: float) -> None:
        effort = self.effort
        A, rows, v = self.shard
        if not v.size:
            return
        limits = effort.limits
        deadline = time.monotonic() + limits.deadline - time.time()
        budget = Budget(limits.steps - effort.steps, deadline, effort.facts.machines.task_bytes)
        if effort.facts.is_wide:
            descend(A, v, self.w, self.excess, effort.point[-GROUPS:].copy(), tol, budget)
        budget.steps = min(budget.steps, budget.spent + certification.TASK_PATIENCE * certification.patience(v.size))

        before = v.beta.copy()
        self._refresh()
        self.excess = restore_sums(v, self.excess)
        self._pass_on(before)

        before = v.beta.copy()
        backend = backend_for(Kernel("linear"), np.zeros((0, A.width)))
        decomposition.solve(Subproblem(backend, A._replace(ids=rows), rows, v, budget), tol)
        self._pass_on(before)
        effort.steps += budget.spent

    def _pass_on(self, before: np.ndarray) -> None:
        """Bring w and the gradient up to date with the change of β since `before`."""
        A, rows, v = self.shard
        change = v.beta - before
        if change.any():
            add_normal(A, rows, change, self.w)
            self._refresh()

    def _refresh(self) -> None:
        A, rows, v = self.shard
        v.gradient[:] = v.target - apply_normals(A, rows, self.w[None])[0] - v.ridge * v.beta
