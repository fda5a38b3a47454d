"""Rounds of feedback and root solves on the variables that can still move. The others are frozen meanwhile."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from dsvm.cascade import nodes
from dsvm.cascade.cuts import leaves_around_violators
from dsvm.cascade.feedback import cut_leaves, step_sizes
from dsvm.cascade.gradient import Gradient
from dsvm.cascade.nodes import Allowance, Improved
from dsvm.cascade.products import product
from dsvm.cascade.shared_root import improve_with_help
from dsvm.cascade.state import State
from dsvm.cascade.support import positions_of
from dsvm.kernels.matrices import Matrix
from dsvm.kernels.rows import Weights
from dsvm.partitions.shared_rows import SharedRows, assemble
from dsvm.planner import cascade as planner
from dsvm.planner.crew import solve_seconds
from dsvm.runtime.executor import Errand
from dsvm.runtime.tasks import Routine, results_of, task
from dsvm.solver.subproblem import NONE
from dsvm.solver.variables import Variables, kkt_gap
from dsvm.solver.working_set import working_set


def solve_rounds(state: State, gradient: Gradient, goals: dict[int, float], at_once: bool = False) -> SharedRows:
    """Take some problems toward their `goals`, until a sweep is due. Returns the rows that may have moved.

    `at_once` takes every variable that can move, and goes all the way: a band is all doubtful, so it needs no sweeps.
    """
    summaries = gradient.summaries()
    partitions = gradient.partitions
    most = (
        partitions.n_rows if at_once else planner.newcomers(max(state.support[q].size for q in goals), len(partitions))
    )
    reach = {q: summaries[q].extremes + planner.near(summaries[q].gap, goal) for q, goal in goals.items()}
    state.active = gradient.movable(reach, most)
    rows = partitions.fetch(positions_of(state.active.values()), gradient.batch.backend, state.dtype)

    machines = state.plan.machines
    if machines.is_crew and any(v.size > state.plan.root_rows for v in state.active.values()):
        rows = rows.copied(len(rows.positions) // machines.threads + 1)  # so that a product has a task for each thread

    def goal(q: int, size: int) -> float:
        if at_once:
            return goals[q]
        n_rows = partitions.n_rows * gradient.batch.row_share(q)
        plan = state.plan
        return planner.rounds_goal(summaries[q].gap, goals[q], size, n_rows, plan.root_rows, plan.data.product.is_wide)

    all_rounds = [Rounds(state, rows, q, v, goal(q, v.size)) for q, v in state.active.items()]
    objective = state.log.status.objective
    reported_gain = 0.0

    def report() -> None:
        nonlocal reported_gain
        gain = sum(rounds.gain for rounds in all_rounds)
        if gain != reported_gain:
            reported_gain = gain
            state.effort.rounds += 1
            gap = max(rounds.gap for rounds in all_rounds)
            state.log.report("rounds", round=state.effort.rounds, kkt_gap=gap, objective=objective + gain)
            state.save()

    partitions.executor.together([rounds.run() for rounds in all_rounds], report)
    state.commit()
    state.active = {}
    return rows


@dataclass
class Rounds:
    """One problem's. `v` is updated in place, and is feasible whenever the routine waits."""

    state: State
    rows: SharedRows
    problem: int
    v: Variables
    goal: float
    gap: float = np.inf
    gain: float = 0.0  # in the objective
    steps: int = 0

    def run(self) -> Routine[None]:
        if self.v.size <= self.state.plan.root_rows:
            yield from self._root_alone()
            return
        self.gap = kkt_gap(self.v.extremes())
        free = NONE
        spent = -1
        X = self._coordinates()
        while self.gap >= self.goal and spent < self.steps:
            spent = self.steps
            enough = self.goal if X is None else max(self.goal, planner.ROOTLESS_REDUCTION * self.gap)
            yield from self._feedback(X)
            if self.gap >= enough:
                free = yield from self._root(free)

    def _root_alone(self) -> Routine[None]:
        allowance = self._allowance(self.goal, 1)
        if allowance:
            improved = yield from self._solve_root(np.arange(self.v.size), allowance)
            self._commit(improved.beta, improved.gradient)

    def _coordinates(self) -> Matrix | None:
        """Of each variable's row, if the kernel's reach is short and they are in this process's memory."""
        plan = self.state.plan
        if not (plan.data.product.prunes and self.state.partitions.is_held):
            return None
        if not (plan.machines.is_local or plan.machines.is_crew):
            return None
        return assemble(self.rows.select(self.v.key >> 1)).matrix()

    def _feedback(self, X: Matrix | None) -> Routine[None]:
        v = self.v
        count = planner.feedback_leaves(v.size, self.state.plan.node_rows, self.state.plan.machines.threads)
        if X is None:
            leaves = cut_leaves(v, count, self.gap, seed=self.steps)
        else:
            leaves = leaves_around_violators(v, X, self.state.batch.backend.kernel.gamma, count, self.gap, self.steps)
        allowance = self._allowance(self._step_goal(), len(leaves))
        if not allowance:
            return
        results = yield from self._solve("feedback", leaves, allowance)

        columns = min(len(leaves), planner.MOST_STEP_SIZES)
        column = np.zeros(v.size, np.int64)
        proposal = v.beta.copy()
        for i, (where, improved) in enumerate(zip(leaves, results, strict=True)):
            proposal[where] = improved.beta
            column[where] = i * columns // len(leaves)
        change = proposal - v.beta
        effects = yield from self._effects(change, column, columns, allowance.tol)

        moves = sparse.csc_array((change, column, np.arange(v.size + 1)), (columns, v.size))
        H = moves @ effects
        t = step_sizes(moves @ v.gradient, (H + H.T) / 2)
        beta = np.where(t[column] == 1, proposal, np.clip(v.beta + t[column] * change, v.low, v.high))
        self._commit(beta, v.gradient - np.einsum("ij,j->i", effects, t))

    def _root(self, free: np.ndarray) -> Routine[np.ndarray]:
        """On the worst violators of all the leaves, and what the last root left `free`. Returns what this one does."""
        v = self.v
        allowance = self._allowance(self._step_goal(), 1)
        if not allowance:
            return free
        size = self.state.plan.node_rows
        kept = np.random.default_rng(self.steps).permutation(free)[: int(planner.KEPT_FREE * size)]
        where, _ = working_set(v.violations(v.extremes()), size, kept)
        improved = yield from self._solve_root(where, allowance)
        beta = v.beta.copy()
        beta[where] = improved.beta
        effects = yield from self._effects(beta - v.beta, np.zeros(v.size, np.int64), 1, self.goal)
        self._commit(beta, v.gradient - effects[:, 0])
        return where[v.is_free()[where]]

    def _step_goal(self) -> float:
        return max(planner.STEP_GOAL * self.goal, planner.STEP_REDUCTION * self.gap)

    def _allowance(self, tol: float, tasks: int) -> Allowance | None:
        return self.state.allowance(tol, tasks * len(self.state.active))

    def _solve(self, phase: str, parts: list[np.ndarray], allowance: Allowance) -> Routine[list[Improved]]:
        backend = self.state.batch.backend
        tasks = [
            task(
                phase,
                nodes.improve,
                self.rows.select(self.v.key[where] >> 1),
                backend,
                self.v.essentials(where),
                allowance,
            )
            for where in parts
        ]
        results = yield from results_of(tasks)
        self._count(sum(improved.steps for improved in results))
        return list(results)

    def _solve_root(self, where: np.ndarray, allowance: Allowance) -> Routine[Improved]:
        """The other workers help a sole root. Those of several problems keep them busy as it is."""
        executor = self.rows.executor
        if len(self.state.active) > 1 or self.state.plan.machines.workers == 1:
            [improved] = yield from self._solve("root", [where], allowance)
            return improved
        backend = self.state.batch.backend
        excerpts = self.rows.select(self.v.key[where] >> 1)
        work = partial(improve_with_help, excerpts, backend, self.v.essentials(where), allowance)
        improved = executor.delegate(Errand("root", lambda: work, solve_seconds(len(where), backend.entry_cycles)))
        self._count(improved.steps)
        return improved

    def _count(self, steps: int) -> None:
        self.steps += steps
        self.state.effort.steps[self.problem] += steps

    def _effects(self, change: np.ndarray, column: np.ndarray, columns: int, slack: float) -> Routine[np.ndarray]:
        """(K + ridge) @ change, with each variable's part in its own column."""
        v = self.v
        moved = change.nonzero()[0]
        W = Weights(v.key[moved] >> 1, column[moved], change[moved])
        effects = yield from product(self.rows, self.state.batch.backend, v.key >> 1, W, columns, slack)
        effects[moved, column[moved]] += v.ridge[moved] * change[moved]
        return effects

    def _commit(self, beta: np.ndarray, gradient: np.ndarray) -> None:
        v = self.v
        self.gain += float(((beta - v.beta) * (gradient + v.gradient)).sum() / 2)
        v.beta[:] = beta
        v.gradient[:] = gradient
        self.gap = kkt_gap(v.extremes())
