"""The one place that decides what to recheck, in which precision, and when a solve is over.

It only looks at summaries and answers with the next step, so it runs no task and holds no row. The rule that it keeps:
no solve stops on a float32 value whose error bound could hide the worst violator.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from dsvm.cascade.summary import KernelScale, Summary
from dsvm.planner import certification as planner


class Improve(NamedTuple):
    goals: dict[int, float]  # by problem: the gap that would finish it


class Recheck(NamedTuple):
    """Recompute in float64 the free rows, and those whose error bound reaches a problem's floors."""

    floors: dict[int, np.ndarray]  # shaped like extremes
    with_support: bool  # and every support row, for the objective


class UseFloat64(NamedTuple):
    """Compute the whole gradient again in float64, and steer with that from now on."""


class Stop(NamedTuple):
    is_stalled: bool  # some problem is beyond float64


Step: TypeAlias = Improve | Recheck | UseFloat64 | Stop


@dataclass
class _Progress:
    """When a problem's gap was last halved."""

    gap: float = math.inf
    steps: int = 0
    sweeps_since: int = 0
    latest_steps: int = 0


@dataclass(kw_only=True)
class Certifier:
    tol: float
    scale: KernelScale
    n_rows: int
    steers_in_float32: bool
    has_close_bound: bool  # the error bound also hints at the error itself
    reports_objective: bool  # nobody sees a fold's
    prunes: bool = False  # a gradient has only a few terms that matter, so their errors hardly cancel

    def __post_init__(self) -> None:
        self._last: Step | None = None
        self._seen: Sequence[Summary] = ()
        self._progress: dict[int, _Progress] = {}
        self._given_up: set[int] = set()
        self._goal = planner.FIRST_GOAL
        self._is_noisy = not self.has_close_bound  # then the objective needs every support row in float64

    def decide(self, summaries: Sequence[Summary], steps: Sequence[int], may_improve: bool) -> Step:
        """`summaries` and `steps` are each problem's, after the last step was carried out."""
        step = self._decide(summaries, steps, may_improve)
        self._last = step
        self._seen = list(summaries)
        if isinstance(step, UseFloat64):
            self.steers_in_float32 = False
            self._progress = {q: _Progress(latest_steps=count) for q, count in enumerate(steps)}
        return step

    def _decide(self, summaries: Sequence[Summary], steps: Sequence[int], may_improve: bool) -> Step:
        last = self._last
        tolerances = [summary.tolerance(self.tol, self.scale) for summary in summaries]
        unsolved = [q for q, summary in enumerate(summaries) if summary.gap > tolerances[q]]
        if isinstance(last, Improve):
            stuck = [q for q in last.goals if self._is_stuck(q, summaries[q].gap, steps[q]) and q in unsolved]
            if stuck and self.steers_in_float32 and may_improve:
                return UseFloat64()
            if may_improve:
                self._given_up.update(stuck)
        elif isinstance(last, Recheck):
            self._is_noisy = self._is_noisy or self._was_noisy(summaries)
            self._goal = max(planner.GOAL_DECAY * self._goal, planner.LEAST_GOAL)

        hopeful = [q for q in unsolved if q not in self._given_up]
        is_spoilt = any(self._is_spoilt(summaries[q], tolerances[q]) for q in hopeful)
        if hopeful and may_improve and not is_spoilt:
            return Improve({q: self._goal * tolerances[q] for q in hopeful})

        with_support = not hopeful and self._needs_support(summaries)
        if with_support or not all(summary.is_exact for summary in summaries):
            # The true errors are far below their bounds, so the extremes will hardly move, and one recheck is enough.
            floors = {q: found.extremes - max(tolerances[q], found.gap) for q, found in enumerate(summaries)}
            return Recheck(floors, with_support)
        return Stop(is_stalled=bool(unsolved) and not hopeful)

    def _is_stuck(self, q: int, gap: float, steps: int) -> bool:
        progress = self._progress.setdefault(q, _Progress())
        has_moved = steps > progress.latest_steps
        progress.latest_steps = steps
        progress.sweeps_since += 1
        if gap < progress.gap / 2:
            progress = self._progress[q] = _Progress(gap, steps, 0, steps)
        most_steps = planner.patience(self.n_rows)
        most_sweeps = planner.PATIENT_SWEEPS
        if self.steers_in_float32:
            most_steps *= planner.FLOAT32_PATIENCE
            most_sweeps = planner.FLOAT32_SWEEPS
        return not has_moved or progress.sweeps_since > most_sweeps or steps - progress.steps > most_steps

    def _is_spoilt(self, summary: Summary, tolerance: float) -> bool:
        if not self.has_close_bound:
            return False
        n_terms = 1 if self.prunes else summary.n_support
        return planner.is_spoilt(summary.gap, tolerance, summary.gradient_error, n_terms)

    def _needs_support(self, summaries: Sequence[Summary]) -> bool:
        if not self.reports_objective or not any(summary.objective_error for summary in summaries):
            return False
        return self._is_noisy or sum(summary.n_support for summary in summaries) < planner.FEW_SUPPORT * self.n_rows

    def _was_noisy(self, after: Sequence[Summary]) -> bool:
        """The recheck was a sample of the float32 errors. The other support rows may have as much, for their bound."""
        before = self._seen
        if max(summary.gap for summary in after) > max(summary.gap for summary in before) + self.tol:
            return True
        objective = sum(summary.objective for summary in after)
        shift = abs(objective - sum(summary.objective for summary in before))
        bound_left = sum(summary.objective_error for summary in after)
        bound_checked = sum(summary.objective_error for summary in before) - bound_left
        error_left = bound_left * min(shift / bound_checked, 1) if bound_checked > 0 else bound_left
        return error_left > planner.OBJECTIVE_NOISE * abs(objective)
