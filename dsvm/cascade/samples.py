"""A large job's start: solve growing samples, each from what the one before foretells, and last of all every row.

The smallest sample is an ordinary cascade. At each further size only the band of doubtful rows is solved, and only
then is the gradient of the other rows computed, once. A sample's β is a part of the next one's start, so the product
that gives the estimate is not wasted either.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dsvm.cascade.batch import Batch
from dsvm.cascade.checkpoint import ROUNDS
from dsvm.cascade.foretelling import Foretold, foretell
from dsvm.cascade.gradient import Gradient
from dsvm.cascade.rounds import solve_rounds
from dsvm.cascade.state import State
from dsvm.cascade.summary import Summary
from dsvm.cascade.tree import merge_upward, solve_leaves
from dsvm.partitions.subsets import draw_lots, subset
from dsvm.planner import samples as planner
from dsvm.planner.certification import FIRST_GOAL
from dsvm.planner.samples import BandPlan, Finding
from dsvm.solver.problem import Formulation, Terms


class LimitReached(Exception):
    """`max_time` or `max_iter` ended the work on a band, whose β is then worse than the sample's before it."""


@dataclass(frozen=True)
class Sampled(Formulation):
    """A formulation on a share of its rows. Smaller targets act as larger bounds would, and keep β within its own."""

    whole: Formulation
    share: float

    def terms(self, y: np.ndarray, weight: np.ndarray) -> Sequence[Terms]:
        scale = planner.scale(self.share)
        return [
            side._replace(target=side.target / scale, ridge=side.ridge / scale) for side in self.whole.terms(y, weight)
        ]

    def sums(self) -> tuple[float, ...]:
        return tuple(self.share * total for total in self.whole.sums())


def draw_samples(state: State, least_share: float) -> list[State]:
    """The plan's samples from that share on, smallest first. Each is taken from the next larger one."""
    shares = [share for share in state.plan.samples if share >= least_share]
    state.log.report("sampling")
    lots = draw_lots(state.partitions, shares[-1])
    samples = []
    larger = state
    for share in reversed(shares):
        positions = lots.below(share)
        partitions = subset(larger.partitions, positions, state.plan.subset(len(positions)))
        problems = [replace(p, formulation=Sampled(p.formulation, share)) for p in state.batch.problems]
        larger = state.on(partitions, Batch(state.batch.backend, problems), share)
        samples.append(larger)
    return samples[::-1]


def solve_samples(state: State, samples: Sequence[State]) -> Gradient:
    """Returns the gradient on all the rows, at a β that is nearly their solution."""
    log = state.log
    smaller = samples[0]
    with log.labelled("sample"):
        solve_leaves(smaller)
        merge_upward(smaller)
        gradient = Gradient(smaller.partitions, smaller.batch)
        smaller.sweep(gradient, state.dtype)
        _approach(smaller, gradient, [planner.FIRST_REDUCTION * summary.gap for summary in gradient.summaries()])
    findings = [[_finding(smaller, summary, None)] for summary in gradient.summaries()]

    for larger in (*samples[1:], state):
        state.save(now=True)
        with log.labelled("band" if larger is state else "sample"):
            intercepts = [summary.intercepts() for summary in gradient.summaries()]
            gradient, sweep_seconds = _estimate(state, gradient, larger, findings)
            sizes = [_n_variables(larger, q) for q in range(len(findings))]
            plans = [_plan_band(larger, q, findings[q], size) for q, size in enumerate(sizes)]
            gain = planner.scale(smaller.share) / planner.scale(larger.share)
            foretold = foretell(gradient, gain, plans, intercepts, sizes)
            goals = _solve_band(state, larger, gradient, foretold)
            if larger is state:
                log.expect(planner.LAST_SWEEPS * sweep_seconds)
                break
            _approach(larger, gradient, goals)
        for q, summary in enumerate(gradient.summaries()):
            findings[q].append(_finding(larger, summary, foretold.needed_band(q, larger.support[q])))
        smaller = larger
    return gradient


def _finding(sample: State, summary: Summary, band: float | None) -> Finding:
    return Finding(sample.share, summary.n_free, summary.n_bounded, band)


def _n_variables(level: State, q: int) -> float:
    return level.partitions.n_rows * level.batch.row_share(q)


def _plan_band(level: State, q: int, findings: Sequence[Finding], size: float) -> BandPlan:
    return planner.plan_band(findings, level.share, size, has_mass=any(level.batch.problems[q].formulation.sums()))


def _estimate(
    state: State, known: Gradient, larger: State, findings: Sequence[Sequence[Finding]]
) -> tuple[Gradient, float]:
    """Apply a sample's β to the next rows. Its pace tells how long a sweep of the whole job takes, in seconds."""
    state.log.report("estimating")
    began = time.perf_counter()
    gradient = Gradient(larger.partitions, larger.batch)
    gradient.absorb(known, state.dtype, state.tolerance())
    seconds = time.perf_counter() - began

    sampled = sum(own[-1].n_support for own in findings)
    factor = sum(planner.expected_support(own, 1) for own in findings) / max(sampled, 1)
    sweep_seconds = seconds * factor * state.partitions.n_rows / (larger.partitions.n_rows - known.partitions.n_rows)
    n_support = min(int(factor * state.best.n_support()), state.partitions.n_rows)
    state.log.expect(planner.JOB_SWEEPS * sweep_seconds, n_support)
    return gradient, sweep_seconds


def _solve_band(state: State, level: State, gradient: Gradient, foretold: Foretold) -> list[float]:
    """With the other rows frozen, whose gradient follows only at the end. Returns the goals that it was solved to."""
    level.support = foretold.support
    is_foretold = all(forecast.foretells for forecast in foretold.forecasts)
    is_narrow = 0 < len(foretold.band) < planner.WIDEST_BAND * level.partitions.n_rows
    inner = gradient
    if is_narrow:
        inner = gradient.within(subset(level.partitions, foretold.band, state.plan.subset(len(foretold.band))))
    level.sweep(inner, state.dtype)
    goals = [foretold.rough_goal(q) for q in range(len(level.support))]
    if level is state and not is_foretold:  # the support is small, so the band may well hold all of it
        goals = [0.0] * len(goals)
    _approach(level, inner, goals, at_once=is_foretold)
    level.stage = ROUNDS
    state.best = level
    state.save(now=True)
    if is_narrow:
        state.log.report("sweeping")
        gradient.absorb(inner, state.dtype, level.tolerance())
    return goals


def _approach(level: State, gradient: Gradient, goals: Sequence[float], at_once: bool = False) -> None:
    """Rounds and sweeps until the gaps are near their goals. Nothing is certified."""
    least = FIRST_GOAL * level.tolerance()
    goals = [max(goal, least) for goal in goals]
    for _ in range(planner.MOST_SWEEPS):
        summaries = gradient.summaries()
        level.log.report(None, kkt_gap=max(summary.gap for summary in summaries), n_support=level.n_support())
        unsolved = {q: goals[q] for q, summary in enumerate(summaries) if FIRST_GOAL * summary.gap > goals[q]}
        if not unsolved:
            return
        if not level.allowance(least, len(unsolved)):
            raise LimitReached
        level.sweep(gradient, level.dtype, solve_rounds(level, gradient, unsolved, at_once))
