"""Solve the band of doubtful rows with all the others frozen."""

from collections.abc import Sequence

from dsvm.cascade.certifier import Improve, Recheck
from dsvm.cascade.checkpoint import ROUNDS
from dsvm.cascade.foretelling import Foretold, foretell
from dsvm.cascade.gradient import Gradient
from dsvm.cascade.rounds import solve_rounds
from dsvm.cascade.state import State
from dsvm.partitions.subsets import subset
from dsvm.planner import samples as planner
from dsvm.planner.certification import FIRST_GOAL
from dsvm.planner.samples import BandPlan


class LimitReached(Exception):
    """`max_time` or `max_iter` ended the work on a band, whose β is then worse than the sample's before it."""


def solve_band(level: State, gradient: Gradient, foretold: Foretold) -> Gradient:
    """Returns the band's own gradient, which `gradient` has yet to absorb. A very wide band is all the rows."""
    level.support = foretold.support
    level.stage = ROUNDS
    band = gradient
    if 0 < len(foretold.band) < planner.WIDEST_BAND * level.partitions.n_rows:
        band = gradient.within(subset(level.partitions, foretold.band, level.plan.subset(len(foretold.band))))
    level.sweep(band, level.dtype)

    is_foretold = all(forecast.foretells for forecast in foretold.forecasts)
    if is_foretold or level.share < 1:
        approach(level, band, foretold.rough_goals(level.share), at_once=is_foretold)
        return band
    # The support is small, so the band may well hold all of it, and then this is the end.
    approach(level, band, [0.0] * len(level.support))
    if band.partitions.is_held and not level.partitions.is_held:  # checking now saves reading every partition again
        level.partitions = gradient.partitions = level.partitions.with_copy(band.partitions)
        step = level.certifier().decide(band.summaries(), level.effort.steps, may_improve=False)
        if isinstance(step, Recheck):
            band.recheck(step.floors, step.with_support, level.tolerance())
    return band


def mend_band(state: State, gradient: Gradient, plans: Sequence[BandPlan]) -> None:
    """The sweep has found the few rows that a small support's band missed. Solve a second band, which holds them.

    β hardly moves then, so the rows outside it usually need no second sweep.
    """
    summaries = gradient.summaries()
    if not isinstance(state.certifier().decide(summaries, state.effort.steps, may_improve=True), Improve):
        return
    if not state.allowance(state.limits.tol, len(summaries)):
        return
    state.partitions = gradient.partitions = state.partitions.with_copy(None)
    foretold = foretell(gradient, 1.0, plans, [summary.intercepts() for summary in summaries])
    band = solve_band(state, gradient, foretold)
    clearance = min(forecast.half_width for forecast in foretold.forecasts)
    if band is not gradient and not gradient.absorb_unseen(band, planner.MOST_DRIFT * clearance):
        state.log.report("sweeping")
        gradient.absorb(band, state.dtype, state.tolerance())


def approach(level: State, gradient: Gradient, goals: Sequence[float], at_once: bool = False) -> None:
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
