"""Come close to the optimum in the primal, through narrower zones on larger samples."""

import math
from typing import Literal, NamedTuple

import numpy as np

from dsvm.cascade.linear.effort import Effort, Level
from dsvm.cascade.linear.newton import best_length, iterates
from dsvm.cascade.linear.objective import Objective
from dsvm.cascade.linear.passes import Selection
from dsvm.cascade.linear.path import follow_path
from dsvm.planner import linear as planner
from dsvm.solver.smoothing import COUNT, MASS, ROOM, SQUARES, Smoothing
from dsvm.solver.variables import GROUPS


class _Descent(NamedTuple):
    """How a level went."""

    start: np.ndarray
    totals: np.ndarray  # see `smoothing`
    is_last: bool
    end: Literal["close", "strayed", "crawled"]  # strayed: too far for its band


def approach(effort: Effort, level: Level | None) -> Smoothing | None:
    """Move `effort.point` to the last level's minimum. Returns that level's smoothing, or None if time ran out."""
    facts = effort.facts
    if level is None:
        effort.point[-GROUPS:] = effort.typical_target
        level = Level(Smoothing(effort.first_width, planner.FIRST_FILL), planner.level_share(facts, 1))
    if facts.has_kinks and effort.space.products.prunes:
        return follow_path(effort, level.smoothing.width)
    earlier = effort.point
    strays = 0
    while True:
        effort.keep(level)
        if not effort.has_time():
            return None
        effort.count_round("approaching")
        descent = _descend(effort, level, earlier)
        earlier = descent.start
        if not effort.has_time():
            continue
        if descent.end == "strayed":
            strays += 1
            level = level._replace(reach=planner.WIDENING * level.reach, band=min(planner.WIDENING * level.band, 1))
        has_failed = strays > planner.MOST_STRAYS or (descent.end == "crawled" and level.share == 1)
        if facts.is_wide and descent.end == "crawled" and level.share == 1:
            return level.smoothing
        if has_failed and facts.has_kinks and not facts.is_wide:
            return follow_path(effort, min(planner.PATH_WIDENING * level.smoothing.width, effort.first_width))
        if descent.end == "strayed":
            continue
        if descent.is_last:
            return level.smoothing
        level = _next_level(effort, level, descent.totals)


def _descend(effort: Effort, level: Level, earlier: np.ndarray) -> _Descent:
    width = level.smoothing.width
    objective = _objective(effort, level, earlier)
    start = effort.point
    slope = objective.slope(start)
    # The last level's band may have left out variables that mattered. Then the best point lies on the way back.
    retreat = best_length(objective, start, slope, earlier - start)
    if retreat:
        start = start + retreat * (earlier - start)
        objective = objective.moved_to(start)
        slope = objective.slope(start)
    for count, reached in enumerate(iterates(objective, start, slope, effort.facts, effort.curvature(width))):
        effort.point = reached.point
        totals = reached.slope.totals
        least_width = effort.least_width(totals[SQUARES] / level.share)
        goal = planner.level_goal(effort.facts, width, least_width, level.share, totals[COUNT])
        if reached.slope.drift > planner.MOST_DRIFT:
            return _Descent(start, totals, goal.is_last, "strayed")
        worst_error = math.sqrt(reached.descent * effort.scale.diagonal)
        if reached.error <= goal.error and worst_error <= goal.worst_error:
            break
        if count >= planner.LEVEL_STEPS or not effort.has_time():
            return _Descent(start, totals, goal.is_last, "crawled")
    return _Descent(start, totals, goal.is_last, "close")


def _objective(effort: Effort, level: Level, earlier: np.ndarray) -> Objective:
    facts = effort.facts
    magnitude = float(np.linalg.norm(effort.point[:-GROUPS])) * effort.scale.diagonal
    dtype = np.float32 if planner.float32_steers(facts, magnitude, level.smoothing.width) else np.float64
    passes = effort.passes.select(Selection(effort.problem, level.share, dtype))
    size = level.share * facts.n_variables
    objective = Objective(effort.space, passes, level.smoothing, effort.sums, 1 / level.share, size)
    if not planner.band_pays(facts, level.share, level.band):
        return objective
    return objective.narrowed(effort.point, earlier, math.inf if level.band == 1 else level.reach)


def _next_level(effort: Effort, level: Level, totals: np.ndarray) -> Level:
    facts = effort.facts
    width, fill = level.smoothing
    least_width = effort.least_width(totals[SQUARES] / level.share)
    if not facts.has_kinks:  # the width only says how close to come
        return Level(Smoothing(least_width, fill), 1.0)
    zone_share = totals[COUNT] / (level.share * facts.n_variables)
    narrower = min(max(width / planner.narrowing(facts, zone_share), least_width), width)
    share = max(level.share, planner.level_share(facts, zone_share * narrower / width))
    if narrower <= least_width:
        share = min(max(share, planner.LEAST_GROWTH * level.share), 1)
    reach = planner.reach(facts, totals[COUNT], fill, is_growing=share > level.share)
    if totals[ROOM]:  # so that the zone's variables stay where they are as it narrows
        fill = float(totals[MASS] / totals[ROOM])
    band = min(2 * reach * zone_share, 1) if totals[COUNT] else 1
    return Level(Smoothing(narrower, fill), share, reach * width, band)
