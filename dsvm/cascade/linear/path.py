"""Narrow the zone by primal-dual Newton steps on all the rows (Chan, Golub and Mulet, 1999).

Where a crowd of rows lies on the margin, or each coefficient has only a few rows to hold it, a plain Newton step
crosses many kinks and its line search crawls. Here every variable keeps an estimate of its β. While that differs from
its response, the variable has some curvature even outside the zone, and whole steps can be taken.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dsvm.cascade.linear.effort import Effort, Level
from dsvm.cascade.linear.hessian import Curvature, Hessian, curvature_of
from dsvm.cascade.linear.objective import pull_of
from dsvm.cascade.linear.passes import Selection
from dsvm.cascade.linear.spaces import Products, Shard
from dsvm.kernels.algebra import blocks
from dsvm.partitions.digest import scrambled
from dsvm.planner import linear as planner
from dsvm.runtime.executor import Executor
from dsvm.runtime.tasks import Ref, Task, task
from dsvm.solver.smoothing import COUNT, SQUARES, Smoothing
from dsvm.solver.variables import GROUPS

CENTRED = 0.5  # the fill of a zone that lies evenly around its kink


class _Linearised(NamedTuple):
    """A shard's variables at a point: β is taken to be offset + slope x residual."""

    estimate: np.ndarray
    offset: np.ndarray
    slope: np.ndarray
    pull: np.ndarray
    totals: np.ndarray


def _linearise(
    shard: Shard,
    products: Products,
    before: Ref[_Linearised] | None,
    point: np.ndarray,
    smoothing: Smoothing,
    haste: float,
) -> _Linearised:
    v = shard.v
    [levels] = products.levels(shard, [point])
    residual = v.target - levels
    beta, slope, totals = smoothing.respond(v, residual)
    if before is None:
        estimate = beta + planner.FIRST_DOUBT * ((v.low + v.high) / 2 - beta)
    else:
        old = before.get()
        predicted = old.offset + old.slope * residual
        allowed = np.clip(predicted, v.low, v.high)
        estimate = np.where(predicted == allowed, allowed, old.estimate + haste * (allowed - old.estimate))
    secant = np.abs(beta - estimate) / np.maximum(np.abs(residual), CENTRED * smoothing.width)
    slope = np.where(slope > 0, slope, secant)
    return _Linearised(estimate, beta - slope * residual, slope, pull_of(shard, products, beta), totals)


def _sums_of(state: Ref[_Linearised]) -> tuple[np.ndarray, np.ndarray, float]:
    found = state.get()
    return found.pull, found.totals, float(found.slope.sum())


def _curvature(shard: Shard, products: Products, state: Ref[_Linearised], width: float) -> Curvature:
    """Of the variables whose curvature has nearly faded, a few stand for all."""
    slope = state.get().slope
    v = shard.v
    with np.errstate(invalid="ignore"):  # a variable whose bounds are equal has no chance
        chance = np.minimum(slope * width / (planner.FADED * (v.high - v.low)), 1)
    drawn = (scrambled(v.name) < chance).nonzero()[0]
    return curvature_of(shard.take(drawn), products, slope[drawn] / chance[drawn])


def _in_waves(executor: Executor, tasks: Sequence[Task[Curvature]]) -> Iterator[Curvature]:
    """So that only a few blocks exist at a time."""
    for wave in blocks(len(tasks), planner.band_shards(executor.machines)):
        yield from executor.run(tasks[wave])


def _dual_error(effort: Effort, gradient: np.ndarray) -> float:
    """How far the function of the responses, once their sums are right, may be from the point's on a typical row."""
    diagonal = effort.scale.diagonal
    distance = np.linalg.norm(effort.space.coordinates(gradient[:-GROUPS]))
    return float(distance * math.sqrt(diagonal) + np.abs(gradient[-GROUPS:]).sum() * diagonal)


def follow_path(effort: Effort, width: float) -> Smoothing | None:
    """From a zone of this `width`. The result is as `approach`'s."""
    passes = effort.passes.select(Selection(effort.problem))
    executor = passes.executor
    states: Sequence[Ref[_Linearised] | None] = [None] * len(passes.parts)
    haste = planner.HASTE
    for _ in range(planner.PATH_STEPS):
        smoothing = Smoothing(width, CENTRED)
        effort.keep(Level(smoothing, 1.0))
        if not effort.has_time():
            return None
        effort.count_round("approaching")
        point = effort.point
        tasks = [passes.task(i, _linearise, state, point, smoothing, haste) for i, state in enumerate(states)]
        states = started = executor.start(tasks)
        pulls, totals, slopes = zip(*executor.run([task("pass", _sums_of, state) for state in started]), strict=True)
        gradient = np.concatenate([effort.space.weigh(point[:-GROUPS]), effort.sums]) - sum(pulls)
        curvatures = [passes.task(i, _curvature, state, width) for i, state in enumerate(started)]
        unit = effort.curvature(width)
        step = -Hessian(effort.space, _in_waves(executor, curvatures), unit).solve(gradient)
        error = math.sqrt(max(-gradient @ step, 0) / max(sum(slopes), unit))
        total = np.sum(totals, axis=0)
        least_width = effort.least_width(total[SQUARES])
        goal = planner.level_goal(effort.facts, width, least_width, 1, total[COUNT])
        if goal.is_last and error <= goal.error:
            fits_band = total[COUNT] <= planner.joining(effort.facts)
            if (
                fits_band
                or error <= planner.NOISE * width
                or _dual_error(effort, gradient) <= planner.DUAL_ERROR * width
            ):
                break
        haste = planner.LAST_HASTE if goal.is_last and error <= planner.LAST_ERROR * width else planner.HASTE
        effort.point = point + step
        if not goal.is_last and error <= planner.PATH_ERROR * width:
            width = max(width / planner.NARROWING, least_width)
    return smoothing
