"""Minimise a smoothed objective: Newton steps on a sample's Hessian, which L-BFGS corrects."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsvm.cascade.linear.hessian import Diagonal, Hessian
from dsvm.cascade.linear.objective import Objective, Slope
from dsvm.planner import linear as planner
from dsvm.solver.smoothing import COUNT, SLOPE


class Iterate(NamedTuple):
    point: np.ndarray
    slope: Slope
    descent: float  # the squared length of the next step, measured by the Hessian
    error: float  # the root mean square change that the next step would bring to the zone's residuals


class _Secant(NamedTuple):
    step: np.ndarray
    change: np.ndarray  # of the gradient


def iterates(
    objective: Objective, point: np.ndarray, slope: Slope, facts: planner.LinearFacts, unit: float
) -> Iterator[Iterate]:
    """Ever better points, until rounding allows no descent. `unit` is a typical variable's curvature in the zone."""
    products = objective.space.products
    plan = planner.plan_hessian(facts, objective.size * products.cycles, products.prunes)
    secants = deque[_Secant](maxlen=planner.SECANTS)
    while True:
        hessian = objective.hessian(point, slope, plan, unit)
        if slope.totals[COUNT] <= plan.rows and not plan.is_diagonal:  # this Hessian is the true one
            secants.clear()
        for _ in range(plan.steps):
            step = -_solve(hessian, secants, slope.gradient)
            descent = -float(slope.gradient @ step)
            curvature = objective.weight * max(slope.totals[SLOPE], unit)
            yield Iterate(point, slope, max(descent, 0), (max(descent, 0) / curvature) ** 0.5)
            if not descent > 0:
                return
            reached = objective.slope(point + step)
            if reached.gradient @ step > planner.OVERSHOOT * descent:
                step *= best_length(objective, point, slope, step)
                reached = objective.slope(point + step)
            if reached.drift > 1:  # the band says nothing of so distant a point
                step *= (1 - slope.drift) / (reached.drift - slope.drift)
                reached = objective.slope(point + step)
            secant = _Secant(step, reached.gradient - slope.gradient)
            if secant.step @ secant.change > 0:
                secants.append(secant)
            point = point + step
            slope = reached
        del hessian  # before the next one is built


def best_length(objective: Objective, point: np.ndarray, slope: Slope, step: np.ndarray) -> float:
    """From 0 to 1. The derivative rises along the step, and most steeply where variables enter the zone."""
    first = float(slope.gradient @ step)
    if first >= 0:
        return 0.0
    derivative = objective.along(point, slope, step)
    short, at_short = 0.0, first
    long, at_long = 1.0, derivative(1.0)
    if at_long <= 0:
        return 1.0
    for attempt in range(planner.LINE_ATTEMPTS):
        length = short + (long - short) * at_short / (at_short - at_long)
        if attempt % 2:  # a secant alone would creep
            length = (max(short, length) * long) ** 0.5
        found = derivative(length)
        if abs(found) <= -planner.LINE_ACCURACY * first:
            return length
        if found < 0:
            short, at_short = length, found
        else:
            long, at_long = length, found
    return short


def _solve(hessian: Hessian | Diagonal, secants: deque[_Secant], gradient: np.ndarray) -> np.ndarray:
    """L-BFGS's two loops, around the Hessian's inverse."""
    weights = []
    for step, change in reversed(secants):
        weights.append((step @ gradient) / (step @ change))
        gradient = gradient - weights[-1] * change
    result = hessian.solve(gradient)
    for (step, change), weight in zip(secants, reversed(weights), strict=True):
        result += (weight - (change @ result) / (step @ change)) * step
    return result
