"""The cascade, from any feasible start to a certificate."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsvm.cascade.checkpoint import LEAVES, ROUNDS, Snapshot
from dsvm.cascade.gradient import Gradient, weights_of
from dsvm.cascade.nodes import Allowance
from dsvm.cascade.rounds import Rounds, product
from dsvm.cascade.state import State
from dsvm.cascade.summary import OBJECTIVE, Summary, certificate_of
from dsvm.cascade.tree import merge_upward, solve_leaves
from dsvm.certificate import Certificate
from dsvm.errors import RunError
from dsvm.kernels.rows import Weights
from dsvm.runtime.executor import Lost
from dsvm.solver.variables import Variables
from dsvm.threads import OutOfTime

OBJECTIVE_NOISE = 1e-6  # relative
FEW_SUPPORT = 0.06  # of the rows. So few cost little to recompute, and their errors do not average out
ROUNDS_REDUCTION, REDUCTION, SMALL_REDUCTION = 0.1, 0.03, 0.0005  # of the gap, between two sweeps
PESSIMISM = 25  # an error bound is at least about this many times the error


@dataclass(frozen=True)
class Solution:
    """One entry per problem, and the certificate of them all. `stop` says why it is not converged, if it is not."""

    support: list[Variables]
    summaries: list[Summary]
    intercepts: list[np.ndarray]  # of each group
    steps: np.ndarray
    rounds: int
    certificate: Certificate
    stop: str


def solve(state: State, start: Snapshot) -> Solution:
    executor, limits = state.layout.executor, state.limits
    for _ in range(10):
        try:
            state.restore(start)
            try:
                executor.set_deadline(limits.deadline + max(1.0, (limits.deadline - state.layout.log.began) / 4))
                return Driver(state).run()
            except OutOfTime:
                executor.set_deadline(math.inf)
                return _unmeasured(state)
            finally:
                executor.set_deadline(math.inf)
                start = state.snapshot()
                state.save(now=True)
        except Lost:
            state.layout.rebuild()
    raise RunError("the workers keep losing the rows that they are given")


class Driver:
    def __init__(self, state: State) -> None:
        self.state, self.log, self.tol = state, state.layout.log, state.limits.tol
        self.gradient = Gradient(state.layout, state.batch, state.support, self.tol)
        self.problems = range(len(state.support))
        self.found: dict[int, Summary] = {}
        self.best: dict[int, tuple[float, int, int]] = {}  # a problem's last halved gap, at which step, and tries since
        self.is_noisy = not state.batch.backend.has_close_bound  # then the objective needs every support row in float64
        self.hopeless: set[int] = set()

    def run(self) -> Solution:
        state, alone = self.state, len(self.state.layout.partitions) == 1
        if state.stage == LEAVES or alone:
            state.finished -= {0} if alone else set()
            solve_leaves(state)
            state.stage = max(state.stage, int(len(state.finished) == len(state.layout.partitions)))
        if LEAVES < state.stage < ROUNDS:
            merge_upward(state)
            state.stage = ROUNDS
        self.log.report("sweeping")
        exact = state.dtype == np.float64 or (alone and not state.batch.cache_bytes)
        self.gradient.compute(np.float64 if exact else state.dtype)
        self._survey(self.problems)
        while True:
            unsolved = self._unsolved()
            if unsolved and state.allowance(self.tol, len(unsolved)) and (exact or not self._is_blurred(unsolved)):
                self._improve(unsolved)
                exact = False
            elif exact:
                return self._solution()
            else:
                self._recheck()
                exact = True

    def _unsolved(self) -> list[int]:
        return [q for q in self.problems if self.found[q].gap > self.tol and q not in self.hopeless]

    def _is_blurred(self, problems: list[int]) -> bool:
        """Whether the next rounds would polish digits that rounding has probably spoilt."""
        found = [self.found[q] for q in problems if self.state.batch.backend.has_close_bound]
        return any(max(REDUCTION * f.gap, 8 * self.tol) < f.error / PESSIMISM for f in found)

    def _survey(self, problems: Any, phase: str = "sweeping") -> None:
        self.found |= self.gradient.survey(dict.fromkeys(problems))
        gaps = [found.gap for found in self.found.values()]
        if any(math.isnan(gap) for gap in gaps):
            raise self.state.batch.backend.kernel.overflow()
        objective = sum(found.total(OBJECTIVE) for found in self.found.values())
        self.log.report(
            phase, round=self.state.rounds, kkt_gap=max(gaps), objective=objective, n_support=self.state.n_support()
        )

    def _improve(self, unsolved: list[int]) -> None:
        """Rounds on the variables that can move until their gap has fallen enough, then a sweep of every row."""
        state, layout = self.state, self.state.layout
        # Taking only the worst of the rows at zero keeps the rounds small; the next sweep finds any that still matter.
        most = (2048 + max(state.support[q].size for q in unsolved) // 2) // len(layout.partitions) + 16
        # Near the end, rows just short of a violation come too, which usually saves a sweep.
        widened = {q: self.found[q].extremes + 0.3 * min(self.found[q].gap, 300 * self.tol) for q in unsolved}
        state.active = self.gradient.movable(widened, most)
        before, pool = {q: v.beta.copy() for q, v in state.active.items()}, state.fetch(state.active.values())
        rounds: dict[int, Rounds] = {}

        def allowance(tol: float, tasks: int) -> Allowance | None:
            pending = sum(r.steps for r in rounds.values()) if state.limits.steps < math.inf else 0
            return state.allowance(tol, tasks * len(rounds), pending=pending)

        def between() -> None:
            if (gain := sum(r.gain for r in rounds.values())) != gains[-1]:
                gains.append(gain)
                state.rounds += 1
                gap = max(r.gap for r in rounds.values())
                self.log.report("rounds", round=state.rounds, kkt_gap=gap, objective=objective + gain)
                state.save()

        rounds |= {q: Rounds(state.batch.backend, pool, state.plan, v, allowance) for q, v in state.active.items()}
        objective, gains = self.log.status.objective, [0.0]
        layout.executor.together([r.run(self._goal(q)) for q, r in rounds.items()], between)
        state.commit()
        change = weights_of((q, v.key, v.beta - before[q]) for q, v in state.active.items())
        state.active = {}
        self.log.report("sweeping")
        self.gradient.add(pool, change, state.dtype)
        self._survey(unsolved)
        for q, r in rounds.items():
            state.steps[q] += r.steps
        steps = {q: r.steps for q, r in rounds.items()}
        rounds.clear()  # with `allowance` they form a cycle, which would keep the rows and any cache after the fit
        self._watch(steps)

    def _goal(self, q: int) -> float:
        """The gap at which to sweep again. The cheaper the digits are beside a sweep, the more of them are solved."""
        state, size = self.state, self.state.active[q].size
        n_rows = state.layout.statistics.n_rows * len(state.batch.problems[q].roles) / len(state.batch.column)
        if size > state.plan.root_rows:
            goal = ROUNDS_REDUCTION * self.found[q].gap
        else:
            is_cheap = size <= n_rows / 3 or state.batch.backend.plan.is_wide
            goal = (SMALL_REDUCTION if is_cheap else REDUCTION) * self.found[q].gap
        return goal if goal > 5 * self.tol else state.goal

    def _watch(self, steps: dict[int, int]) -> None:
        """Move to float64 when float32 stops making progress, and give up on a problem when float64 does."""
        state, stuck = self.state, []
        single = state.dtype == np.float32
        for q, spent in steps.items():
            gap, (best, at, tries) = self.found[q].gap, self.best.get(q, (math.inf, 0, 0))
            self.best[q] = best, at, tries = (gap, int(state.steps[q]), 0) if gap < best / 2 else (best, at, tries + 1)
            if (
                not spent
                or tries > (12 if single else 100)
                or state.steps[q] - at > state.patience / (8 if single else 1)
            ):
                stuck.append(q)
        if stuck and single and state.allowance(self.tol, len(steps)):
            state.dtype, self.best = np.float64, {}
            self.gradient.compute(np.float64)
            self._survey(self.problems)
        elif not single:
            self.hopeless.update(q for q in stuck if self.found[q].gap > self.tol)

    def _recheck(self) -> None:
        """Recompute in float64 every row that its error bound cannot clear."""
        self.log.report("checking")
        state, before = self.state, self.log.status
        self.is_noisy |= self._is_blurred(self._unsolved())
        floors = {q: found.certain - max(self.tol, found.gap) for q, found in self.found.items()}
        is_reported = state.batch.problems[0].fold is None  # nobody sees a fold's objective
        is_cheap = sum(v.size for v in state.support) < FEW_SUPPORT * state.layout.statistics.n_rows
        with_support = (self.is_noisy or is_cheap) and is_reported and not self._unsolved()
        self.gradient.compute(np.float64, floors, with_support)
        self._survey(self.problems, "checking")
        after = self.log.status  # that was a sample of the float32 errors
        self.is_noisy |= abs(after.objective - before.objective) > OBJECTIVE_NOISE * abs(before.objective)
        self.is_noisy |= after.kkt_gap > before.kkt_gap + self.tol
        if self.is_noisy and is_reported and not with_support and not self._unsolved():
            self.gradient.compute(np.float64, floors, with_support=True)
            self._survey(self.problems, "checking")
        self.state.goal = max(0.8 * self.state.goal, 0.3 * self.tol)

    def _solution(self) -> Solution:
        state, levels = self.state, {q: found.levels() for q, found in self.found.items()}
        summaries = list(self.gradient.survey(levels).values())
        formulations = [problem.formulation for problem in state.batch.problems]
        certificate = certificate_of(summaries, formulations, self.tol, state.batch.backend.kernel.is_definite)
        limit = "max_iter" if state.has_time() else "max_time"
        stop = "" if certificate.converged else limit if state.allowance(self.tol, len(levels)) is None else "stalled"
        return Solution(state.support, summaries, list(levels.values()), state.steps, state.rounds, certificate, stop)


def _unmeasured(state: State) -> Solution:
    """Time ran out before every row could be swept. A few support vectors still give an intercept."""
    state.commit()
    probes = [
        v.take(np.sort(np.argsort(~v.is_free(), kind="stable")[: max(256, int(v.is_free().sum()))]))
        for v in state.support
    ]
    probes = [v.take(slice(None, None, v.size // 128 + 1)) for v in probes]
    pool, levels = state.fetch(state.support), [np.zeros(2) for _ in probes]

    def measure(q: int) -> Any:
        v = probes[q]._replace(gradient=probes[q].target - probes[q].ridge * probes[q].beta)
        W = Weights.of(state.support[q].key >> 1, state.support[q].beta)
        if v.size:
            v.gradient[:] -= (yield from product(pool, state.batch.backend, v.key >> 1, W, 1, state.limits.tol))[:, 0]
        levels[q] = Summary.of(v).levels()

    state.layout.executor.together([measure(q) for q in range(len(probes))])
    summaries, certificate = [Summary.unknown()] * len(probes), Certificate(False, math.inf, math.nan, None)
    return Solution(state.support, summaries, levels, state.steps, state.rounds, certificate, "max_time")
