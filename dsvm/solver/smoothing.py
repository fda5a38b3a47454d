"""The primal of the one problem, with its kinks rounded off.

A variable's residual is r = target - f(x) - intercept. At the optimum β is at a bound unless r = 0, which is the kink
of the loss. Smoothed, β crosses from bound to bound in a *zone* of residuals. So it is a continuous function of the
model, needs no storing, and breaks the KKT conditions by no more than the zone's width.
"""

from typing import NamedTuple

import numpy as np

from dsvm.jit import bare
from dsvm.solver.variables import Variables

TOTALS = 5
SQUARES, COUNT, SLOPE, MASS, ROOM = range(TOTALS)
"""Σβ². Then, within the zone: the variables, Σ dβ/dr, Σ|β| and Σ(high - low)."""


class Smoothing(NamedTuple):
    width: float  # of the zone. A variable with a ridge has a smooth loss already, and keeps it
    fill: float  # the share of its bound that β has at r = 0

    def respond(self, v: Variables, residual: np.ndarray) -> "Response":
        response = Response(np.empty(v.size), np.empty(v.size), np.zeros(TOTALS))
        _respond(v, residual, self.width, self.fill, response)
        return response


class Response(NamedTuple):
    beta: np.ndarray
    slope: np.ndarray  # dβ/dr, which is the curvature of the loss
    totals: np.ndarray


@bare
def _respond(v: Variables, residual: np.ndarray, width: float, fill: float, out: Response) -> None:
    squares = count = slopes = mass = rooms = 0.0
    per_width = 1 / width
    for i in range(len(residual)):
        low, high = v.low[i], v.high[i]
        if v.ridge[i]:
            slope = 1 / v.ridge[i]
            free = slope * residual[i]
        else:
            slope = (high - low) * per_width
            free = fill * (low + high) + slope * residual[i]
        beta = min(max(free, low), high)
        is_inside = (low < free) & (free < high)
        out.beta[i] = beta
        out.slope[i] = slope if is_inside else 0.0
        squares += beta * beta
        count += 1.0 if is_inside else 0.0
        slopes += slope if is_inside else 0.0
        mass += abs(beta) if is_inside else 0.0
        rooms += high - low if is_inside else 0.0
    totals = out.totals
    totals[SQUARES] = squares
    totals[COUNT], totals[SLOPE], totals[MASS], totals[ROOM] = count, slopes, mass, rooms
