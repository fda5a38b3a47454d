"""Rounds of feedback and root solves on the variables of one problem that can still move."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dsvm.cascade.nodes import Allowance, effect, improve
from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Weights
from dsvm.partitions.pool import Pool
from dsvm.planner.cascade import LEAF_ROWS, Plan
from dsvm.runtime.executor import Steps, Task
from dsvm.solver.subproblem import NONE
from dsvm.solver.variables import Variables, kkt_gap
from dsvm.solver.working_set import working_set

MOST_STEP_SIZES = 32


def product(pool: Pool, backend: Backend, positions: np.ndarray, W: Weights, columns: int, slack: float) -> Steps:
    """K @ W on some of a pool's rows, with a task for each shard."""
    out, shards = np.zeros((len(positions), columns)), pool.by_shard(positions)
    for message in pool.publish(W):
        tasks = [Task("sweep", effect, (part, backend, message, columns, slack), True) for part, _ in shards]
        for (_, at), values in zip(shards, (yield tasks), strict=True):
            out[at] += values
    return out


def step_sizes(slope: np.ndarray, H: np.ndarray) -> np.ndarray:
    """Maximise slope·t - ½ tᵀHt over 0 ≤ t ≤ 1, preferring full steps, which keep multipliers on their bounds."""

    def gain(t: np.ndarray) -> float:
        return float(slope @ t - t @ H @ t / 2)

    t = np.zeros(len(slope))
    for _ in range(20):
        before = t.copy()
        for k in range(len(t)):
            rest = slope[k] - H[k] @ t + H[k, k] * t[k]
            t[k] = min(max(rest / H[k, k], 0), 1) if H[k, k] > 0 else rest - H[k, k] / 2 > 0
        if np.abs(t - before).max() < 1e-3:
            break
    return next(u for u in (np.where(t > 0.5, 1, t), np.where(t > 0.8, 1, t), t) if u is t or gain(u) >= 0.6 * gain(t))


@dataclass
class Rounds:
    """`v` is updated in place, and is feasible whenever the routine waits."""

    backend: Backend
    pool: Pool
    plan: Plan
    v: Variables
    allowance: Callable[[float, int], Allowance | None]  # for a tolerance and a number of tasks; None when spent
    steps: int = 0
    gap: float = np.inf
    gain: float = 0.0  # in the objective

    def run(self, goal: float) -> Steps:
        v, free = self.v, NONE
        if v.size <= self.plan.root_rows:
            if allowance := self.allowance(goal, 1):
                [(beta, gradient, self.steps)] = yield [self._solve("root", slice(None), allowance)]
                self._commit(beta, gradient)
            return
        self.gap, spent = kkt_gap(v.extremes()), -1
        while self.gap >= goal and spent < self.steps and self.allowance(goal, 1):
            spent = self.steps
            yield from self._feedback(max(goal / 2, 0.1 * self.gap))
            if self.gap >= goal and (allowance := self.allowance(max(goal / 2, 0.1 * self.gap), 1)):
                kept = np.random.default_rng(self.steps).permutation(free)[: self.plan.root_rows // 2]
                where, _ = working_set(v.violations(v.extremes()), self.plan.root_rows, kept)
                [(moved, _, steps)] = yield [self._solve("root", where, allowance)]
                self.steps, beta = self.steps + steps, v.beta.copy()
                beta[where] = moved
                U = yield from self._effect(beta - v.beta, np.zeros(v.size, np.int64), 1, goal)
                self._commit(beta, v.gradient - U[:, 0])
                free = where[v.is_free()[where]]

    def _solve(self, phase: str, where: np.ndarray | slice, allowance: Allowance) -> Task:
        selection = self.pool.select(self.v.key[where] >> 1)
        return Task(phase, improve, (selection, self.backend, self.v.essentials(where), allowance), spread=True)

    def _commit(self, beta: np.ndarray, gradient: np.ndarray) -> None:
        self.gain += float(((beta - self.v.beta) * (gradient + self.v.gradient)).sum() / 2)
        self.v.beta[:], self.v.gradient[:] = beta, gradient
        self.gap = kkt_gap(self.v.extremes())

    def _leaves(self, count: int) -> list[np.ndarray]:
        """Runs of neighbours, cut at other places in each round. A leaf keeps its own Σβ, so while the leaves disagree
        on the intercepts, each is made of four runs from anywhere: weight then moves without the root."""
        v, rng = self.v, np.random.default_rng(self.steps)
        runs = np.array_split(np.roll(np.arange(v.size), rng.integers(v.size)), 4 * count)
        free = v.is_free() & (v.group == 0)
        levels = [
            v.gradient[run][free[run]].mean() for run in np.array_split(np.arange(v.size), count) if free[run].any()
        ]
        order = np.arange(4 * count)
        if levels and np.ptp(levels) > 0.1 * self.gap:
            order = rng.permutation(order)
        return [np.sort(np.concatenate([runs[i] for i in four])) for four in order.reshape(count, 4)]

    def _feedback(self, tol: float) -> Steps:
        """Every leaf improves its own variables at once; a small QP then weighs their proposals."""
        v, slots = self.v, self.plan.slots
        count = -(-v.size // self.plan.root_rows)
        count = max(count, min(-(-count // slots) * slots, v.size // LEAF_ROWS))  # smaller leaves need more rounds
        if not (allowance := self.allowance(tol, count)):
            return
        leaves = self._leaves(count)
        solved = yield [self._solve("feedback", where, allowance) for where in leaves]
        proposal, column, columns = np.empty(v.size), np.empty(v.size, np.int64), min(count, MOST_STEP_SIZES)
        for i, (where, (beta, _, steps)) in enumerate(zip(leaves, solved, strict=True)):
            proposal[where], column[where], self.steps = beta, i * columns // count, self.steps + steps
        change = proposal - v.beta
        U = yield from self._effect(change, column, columns, tol)
        moves = sparse.csc_array((change, column, np.arange(v.size + 1)), (columns, v.size))
        H = moves @ U
        t = step_sizes(moves @ v.gradient, (H + H.T) / 2)
        beta = np.where(t[column] == 1, proposal, np.clip(v.beta + t[column] * change, v.low, v.high))
        self._commit(beta, v.gradient - np.einsum("ij,j->i", U, t))

    def _effect(self, change: np.ndarray, column: np.ndarray, columns: int, slack: float) -> Steps:
        """(K + ridge) @ change, with each variable's part in its own column."""
        v, moved = self.v, change.nonzero()[0]
        W = Weights(v.key[moved] >> 1, column[moved], change[moved])
        U = yield from product(self.pool, self.backend, v.key >> 1, W, columns, slack)
        U[moved, column[moved]] += v.ridge[moved] * change[moved]
        return U
