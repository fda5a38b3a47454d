"""A large job's start: solve growing samples, each from what the one before foretells, and last of all every row.

The smallest sample is an ordinary cascade. At each further size only the band of doubtful rows is solved, and only
then is the gradient of the other rows computed, once. A sample's β is a part of the next one's start, so the product
that gives the estimate is not wasted either.
"""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dsvm.cascade.band import approach, mend_band, solve_band
from dsvm.cascade.batch import Batch
from dsvm.cascade.checkpoint import LEAVES, Snapshot
from dsvm.cascade.foretelling import foretell
from dsvm.cascade.gradient import Gradient
from dsvm.cascade.start import NO_GUESS
from dsvm.cascade.state import State
from dsvm.cascade.summary import Summary
from dsvm.cascade.support import positions_of
from dsvm.cascade.tree import merge_upward, solve_leaves
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.subsets import draw_lots, subset
from dsvm.planner import samples as planner
from dsvm.planner.samples import BandPlan, Finding
from dsvm.runtime.log import RunLog
from dsvm.solver.problem import Formulation, Terms


@dataclass(frozen=True)
class Sampled(Formulation):
    """A formulation on a share of its rows. Smaller targets act as larger bounds would, and keep β within its own."""

    whole: Formulation
    share: float
    scale: float

    def terms(self, y: np.ndarray, weight: np.ndarray) -> Sequence[Terms]:
        sides = self.whole.terms(y, weight)
        return [side._replace(target=side.target / self.scale, ridge=side.ridge / self.scale) for side in sides]

    def sums(self) -> tuple[float, ...]:
        return tuple(self.share * total for total in self.whole.sums())


def _sample(state: State, whole: Partitions, positions: np.ndarray, share: float, scale: float) -> State:
    partitions = subset(whole, positions, state.plan.subset(len(positions)))
    problems = [replace(p, formulation=Sampled(p.formulation, share, scale)) for p in state.batch.problems]
    return state.on(partitions, Batch(state.batch.backend, problems), share)


def samples_pay(state: State) -> bool:
    """In memory, they only do if there is much to foretell. A pilot on a few rows, spread evenly, finds that out."""
    if not state.partitions.is_held or not state.plan.partitions.is_ordered:
        return True
    step = max(state.plan.data.largest_problem // planner.PILOT_ROWS, 1)
    pilot = _sample(state, state.partitions, np.arange(0, state.partitions.n_rows, step), 1 / step, scale=1)
    pilot.limits = replace(state.limits, tol=planner.PILOT_TOL)
    pilot.log = RunLog()
    pilot.restore(Snapshot([NO_GUESS] * len(state.support), LEAVES))
    solve_leaves(pilot)
    at_bound = positions_of([v.take((~v.is_free()).nonzero()[0]) for v in pilot.support])
    return len(at_bound) * step >= planner.LEAST_AT_BOUND


def draw_samples(state: State, shares: Sequence[float]) -> deque[State]:
    """For ascending shares of the rows. Each is taken from the next larger one."""
    samples: deque[State] = deque()
    if not shares:
        return samples
    state.log.report("sampling")
    lots = draw_lots(state.partitions, shares[-1])
    for share in reversed(shares):
        whole = samples[0].partitions if samples else state.partitions
        samples.appendleft(_sample(state, whole, lots.below(share), share, planner.scale(share)))
    return samples


def first_samples(state: State, least_share: float) -> deque[State]:
    """The plan's samples from that share on, as far as they fit in memory. Larger ones may not repay their passes."""
    shares = [share for share in state.plan.samples if share >= least_share]
    held = [share for share in shares if share * state.partitions.n_rows <= state.plan.subset_rows]
    return draw_samples(state, held or shares[:1])


def solve_samples(state: State, samples: deque[State]) -> Gradient:
    """Returns the gradient on all the rows, at a β that is nearly their solution. `samples` is used up."""
    with state.log.labelled("sample"):
        gradient = _solve_first(samples.popleft())
    findings = [[_finding(state.best, q, summary, None)] for q, summary in enumerate(gradient.summaries())]
    while state.best is not state:
        state.save(now=True)
        if not samples and any(plan.foretells for plan in _plan_bands(state, findings)):
            samples = draw_samples(state, [share for share in state.plan.samples if share > state.best.share])
        level = samples.popleft() if samples else state
        with state.log.labelled("band" if level is state else "sample"):
            gradient = _grow(state, level, gradient, findings)
    return gradient


def _solve_first(sample: State) -> Gradient:
    solve_leaves(sample)
    merge_upward(sample)
    gradient = Gradient(sample.partitions, sample.batch)
    sample.sweep(gradient, sample.dtype)
    approach(sample, gradient, [planner.FIRST_REDUCTION * summary.gap for summary in gradient.summaries()])
    return gradient


def _grow(state: State, level: State, known: Gradient, findings: Sequence[list[Finding]]) -> Gradient:
    """From the best sample, whose gradient is `known`, to the next `level`: a larger sample, or all the rows."""
    state.log.report("estimating")
    began = time.perf_counter()
    gradient = Gradient(level.partitions, level.batch)
    gradient.absorb(known, state.dtype, state.best.tolerance())
    sweep_seconds = _forecast(state, level, findings, time.perf_counter() - began)

    gain = planner.scale(state.best.share) / planner.scale(level.share)
    intercepts = [summary.intercepts() for summary in known.summaries()]
    plans = _plan_bands(level, findings)
    foretold = foretell(gradient, gain, plans, intercepts)
    band = solve_band(level, gradient, foretold)
    state.best = level
    state.save(now=True)

    if level is state:
        state.log.expect(planner.AFTER_BAND_SWEEPS * sweep_seconds)
    is_narrow = band is not gradient
    if is_narrow:
        state.log.report("sweeping")
        gradient.absorb(band, state.dtype, level.tolerance())
    del band  # a second one needs its memory
    if level is state:
        state.log.expect(planner.LAST_SWEEPS * sweep_seconds)
        if is_narrow and not any(plan.foretells for plan in plans):
            mend_band(state, gradient, plans)
        return gradient

    approach(level, gradient, foretold.rough_goals(level.share))
    for q, summary in enumerate(gradient.summaries()):
        findings[q].append(_finding(level, q, summary, foretold.needed_band(q, level.support[q])))
    return gradient


def _finding(sample: State, q: int, summary: Summary, band: float | None) -> Finding:
    n_rows = sample.partitions.n_rows * sample.batch.row_share(q)
    return Finding(sample.share, n_rows, summary.n_free, summary.n_bounded, band)


def _plan_bands(level: State, findings: Sequence[Sequence[Finding]]) -> list[BandPlan]:
    n_rows = level.partitions.n_rows
    room = None if level.partitions.is_held else level.plan.subset_rows / n_rows
    return [
        planner.plan_band(own, level.share, n_rows * level.batch.row_share(q), any(problem.formulation.sums()), room)
        for q, (problem, own) in enumerate(zip(level.batch.problems, findings, strict=True))
    ]


def _forecast(state: State, level: State, findings: Sequence[Sequence[Finding]], seconds: float) -> float:
    """Tell the log what to expect, from the `seconds` that an estimate took. Returns those of the job's one sweep."""
    n_rows = state.partitions.n_rows
    sampled = max(state.best.n_support(), 1)
    growth = sum(planner.expected_support(own, 1) for own in findings) / max(
        sum(own[-1].n_support for own in findings), 1
    )
    n_support = min(int(growth * sampled), n_rows)
    entries = (level.partitions.n_rows - state.best.partitions.n_rows) * sampled
    entry_seconds = planner.entry_seconds(seconds, entries, state.plan.data.product, state.plan.machines)
    sweep_seconds = entry_seconds * n_rows * n_support
    state.log.expect(planner.JOB_SWEEPS * sweep_seconds, n_support)
    return sweep_seconds
