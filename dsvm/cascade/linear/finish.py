"""Finish in the dual: solve the band on its explicit features, survey all rows in float64, and let violators join."""

import math
from typing import NamedTuple

import numpy as np

from dsvm.cascade.certifier import Certifier, Improve
from dsvm.cascade.linear.band import Band
from dsvm.cascade.linear.effort import Effort
from dsvm.cascade.linear.multipliers import Multipliers, Survey, Wanted, strongest, survey, violations
from dsvm.cascade.linear.passes import Passes, Selection
from dsvm.cascade.linear.spaces import Shard
from dsvm.cascade.start import NO_GUESS
from dsvm.cascade.summary import SUM, Summary
from dsvm.planner import certification
from dsvm.planner import linear as planner
from dsvm.solver.variables import GROUPS


class Finished(NamedTuple):
    multipliers: Multipliers
    summary: Summary


def finish(effort: Effort, multipliers: Multipliers) -> Finished:
    """Leaves the function of the returned multipliers in `effort.point`."""
    tol = effort.tol
    passes = effort.passes.select(Selection(effort.problem))
    plan = planner.plan_finish(effort.facts, None if multipliers.reference is None else multipliers.smoothing.width)
    certifier = Certifier(
        tol=tol,
        scale=effort.scale,
        n_rows=int(effort.facts.n_variables),
        steers_in_float32=False,
        has_close_bound=False,
        reports_objective=False,
    )
    effort.count_round("finishing")
    band, summary = _first_band(effort, passes, multipliers, plan)
    goal = certification.FIRST_GOAL * (summary.tolerance(tol, effort.scale) if summary.mass else tol)
    gap = 0.0 if multipliers.reference is None else multipliers.smoothing.width
    while True:
        band.solve(planner.band_goal(effort.facts, goal, gap))
        v = band.shard.v
        multipliers = multipliers.with_listed(v)
        intercepts = Summary.of(v).intercepts()
        effort.point = np.concatenate([effort.space.coefficients(band.w), intercepts])
        wanted = Wanted(band.steering(intercepts), -plan.reach, goal / 2, plan.share, np.sort(v.name))
        summary, _, found = survey_all(passes, multipliers, effort.point, wanted, plan.joining)
        gap = summary.gap
        effort.log.report(None, kkt_gap=summary.gap, objective=summary.objective)
        is_short_of_room = not summary.is_feasible(effort.problem.formulation) and found.v.size > 0
        if not (is_short_of_room and band.excess.any() and effort.may_improve()):
            step = certifier.decide([summary], [effort.steps], effort.may_improve())
            if not isinstance(step, Improve):
                return Finished(multipliers, summary)
            goal = step.goals[0]
        effort.count_round("finishing")
        band.admit(found, plan.most)


def survey_all(
    passes: Passes, multipliers: Multipliers, point: np.ndarray, wanted: Wanted, most: int, with_pull: bool = False
) -> Survey:
    summaries, pulls, shards = zip(*passes.run(survey, multipliers, point, wanted, with_pull), strict=True)
    found = shards[0] if len(shards) == 1 else Shard.packed(shards)
    if found.v.size > most:
        found = Shard.packed([found.take(strongest(violations(found.v, wanted.intercepts), most))])
    return Survey(Summary.join(summaries), sum(pulls), found)


def _first_band(
    effort: Effort, passes: Passes, multipliers: Multipliers, plan: planner.FinishPlan
) -> tuple[Band, Summary]:
    """The variables nearest to their kinks. If the zone alone is too many, those that its error affects most."""
    point = effort.point
    wanted = Wanted(point[-GROUPS:], -plan.reach, -math.inf, plan.share, NO_GUESS.name)
    summary, pull, found = survey_all(passes, multipliers, point, wanted, plan.joining, with_pull=True)
    w = effort.space.coordinates(np.asarray(pull))
    if multipliers.reference is not None and summary.n_free > plan.joining:
        point = np.concatenate([effort.space.coefficients(w), point[-GROUPS:]])
        found = survey_all(passes, multipliers, point, wanted._replace(least_bounded=math.inf), plan.joining).found
    return Band(effort, found, w, summary.totals[:, SUM] - effort.sums), summary
