"""The smoothed primal objective ½‖f‖² + Σ loss + intercepts·sums, of a sample of the rows or of all of them.

Its gradient is (Mc - Φᵀβ, sums - Σβ). Near a given point most variables stay at their bounds, so one pass over the
partitions cuts out the *band* of the others, and later passes read only that.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dsvm.cascade.linear.hessian import Diagonal, Hessian, curvature_of
from dsvm.cascade.linear.passes import Passes
from dsvm.cascade.linear.spaces import Products, Shard, Space
from dsvm.planner import linear as planner
from dsvm.runtime.tasks import Ref, task
from dsvm.solver.smoothing import COUNT, SQUARES, Smoothing
from dsvm.solver.variables import GROUPS, Variables


class Slope(NamedTuple):
    """What a pass finds at a point."""

    gradient: np.ndarray
    totals: np.ndarray  # see `smoothing`: of the variables that were looked at, without their weight
    drift: float  # the root mean square change of the band's residuals since it was cut, over its reach


class _Cut(NamedTuple):
    band: Shard  # with the β that `pull` counts it at, and its residual for a gradient
    pull: np.ndarray
    squares: float  # Σβ² outside the band


class _Line(NamedTuple):
    """The variables whose β changes along a step."""

    v: Variables
    residual: np.ndarray
    rise: np.ndarray  # of their values


def pull_of(shard: Shard, products: Products, beta: np.ndarray) -> np.ndarray:
    """(Φᵀβ, each group's Σβ)."""
    return np.concatenate([products.pull(shard, beta), np.bincount(shard.v.group, beta, GROUPS)])


def _cut(
    shard: Shard, products: Products, point: np.ndarray, earlier: np.ndarray, smoothing: Smoothing, reach: float
) -> _Cut:
    residual, earlier_residual = shard.v.target - products.levels(shard, [point, earlier])
    beta = smoothing.respond(shard.v, residual).beta
    has_crossed = (residual * earlier_residual <= 0) | (np.abs(earlier_residual) < smoothing.width)
    near = ((np.abs(residual) < reach) | has_crossed).nonzero()[0]
    band = shard._replace(v=shard.v._replace(beta=beta, gradient=residual)).take(near)
    return _Cut(Shard.packed([band]), pull_of(shard, products, beta), float(beta @ beta - band.v.beta @ band.v.beta))


def _move(band: Shard, products: Products, point: np.ndarray) -> Shard:
    [levels] = products.levels(band, [point])
    return band._replace(v=band.v._replace(gradient=band.v.target - levels))


def _band_of(cut: Ref[_Cut]) -> Shard:
    return cut.get().band


def _totals_of(cut: Ref[_Cut]) -> tuple[int, np.ndarray, float]:
    band, pull, squares = cut.get()
    return band.v.size, pull, squares


def _respond(
    shard: Shard, products: Products, point: np.ndarray, smoothing: Smoothing
) -> tuple[np.ndarray, np.ndarray, float]:
    [levels] = products.levels(shard, [point])
    residual = shard.v.target - levels
    response = smoothing.respond(shard.v, residual)
    change = residual - shard.v.gradient
    return pull_of(shard, products, response.beta - shard.v.beta), response.totals, float(change @ change)


def _zone(shard: Shard, products: Products, point: np.ndarray, smoothing: Smoothing, share: float) -> Shard:
    """Evenly spaced variables of the zone, with their slope for a gradient."""
    [levels] = products.levels(shard, [point])
    slope = smoothing.respond(shard.v, shard.v.target - levels).slope
    zone = slope.nonzero()[0]
    drawn = zone[np.diff(np.round(share * np.arange(len(zone) + 1))) > 0]
    return Shard.packed([shard._replace(v=shard.v._replace(gradient=slope)).take(drawn)])


def _line(shard: Shard, products: Products, point: np.ndarray, step: np.ndarray, smoothing: Smoothing) -> _Line:
    levels, rise = products.levels(shard, [point, step])
    residual = shard.v.target - levels
    beta = smoothing.respond(shard.v, residual).beta
    changing = (smoothing.respond(shard.v, residual - rise).beta != beta).nonzero()[0]
    return _Line(shard.v._replace(beta=beta).take(changing), residual[changing], rise[changing])


def _bend(line: Ref[_Line], smoothing: Smoothing, length: float) -> float:
    v, residual, rise = line.get()
    return float((v.beta - smoothing.respond(v, residual - length * rise).beta) @ rise)


@dataclass(frozen=True)
class Objective:
    space: Space
    passes: Passes
    smoothing: Smoothing
    sums: np.ndarray  # that the groups must have
    weight: float  # of a row: the inverse of the sample's share
    size: float  # the variables in a pass
    pull: np.ndarray | float = 0.0  # (Φᵀβ, Σβ) where the band was cut, to which a pass adds the band's change
    squares: float = 0.0  # Σβ² outside the band
    reach: float = math.inf

    def narrowed(self, point: np.ndarray, earlier: np.ndarray, reach: float) -> "Objective":
        """The same, for as long as no residual moves by `reach` from the `point`, and on the way back to `earlier`."""
        passes = self.passes
        executor = passes.executor
        cuts = executor.start(passes.tasks(_cut, point, earlier, self.smoothing, reach))
        sizes, pulls, squares = zip(*executor.run([task("pass", _totals_of, cut) for cut in cuts]), strict=True)
        shards = executor.start([task("gather", _band_of, cut) for cut in cuts])
        cycles = sum(sizes) * self.space.products.cycles
        if planner.stays_on_driver(cycles, executor.machines):
            passes = passes.on_driver(shards, self.space.products)
        else:
            passes = passes.on_workers(shards, planner.band_shards(executor.machines))
        return replace(self, passes=passes, size=sum(sizes), pull=sum(pulls), squares=sum(squares), reach=reach)

    def moved_to(self, point: np.ndarray) -> "Objective":
        """Drift is now counted from here."""
        if math.isinf(self.reach):
            return self
        passes = self.passes
        return replace(self, passes=replace(passes, parts=passes.executor.start(passes.tasks(_move, point))))

    def slope(self, point: np.ndarray) -> Slope:
        pulls, totals, changes = zip(*self.passes.run(_respond, point, self.smoothing), strict=True)
        total = np.sum(totals, axis=0)
        total[SQUARES] += self.squares
        own = np.concatenate([self.space.weigh(point[:-GROUPS]), self.sums])
        drift = math.sqrt(sum(changes) / max(self.size, 1)) / self.reach
        return Slope(own - self.weight * (self.pull + sum(pulls)), total, drift)

    def hessian(self, point: np.ndarray, slope: Slope, plan: planner.HessianPlan, unit: float) -> Hessian | Diagonal:
        """From a sample of the zone, which comes to the driver. `unit` is a typical variable's curvature there."""
        share = min(plan.rows / max(slope.totals[COUNT], 1), 1)
        zone = Shard.packed(self.passes.run(_zone, point, self.smoothing, share))
        D = zone.v.gradient * (self.weight / share)
        if plan.is_diagonal:
            return Diagonal(zone, D, self.weight * unit)
        return Hessian(self.space, [curvature_of(zone, self.space.products, D)], self.weight * unit)

    def along(self, point: np.ndarray, slope: Slope, step: np.ndarray) -> Callable[[float], float]:
        """The derivative at point + length x step, for a length from 0 to 1. It takes no further kernel values."""
        executor = self.passes.executor
        lines = executor.start(self.passes.tasks(_line, point, step, self.smoothing))
        first = float(slope.gradient @ step)
        curvature = float(step[:-GROUPS] @ self.space.weigh(step[:-GROUPS]))

        def derivative(length: float) -> float:
            bends = executor.run([task("pass", _bend, line, self.smoothing, length) for line in lines])
            return first + length * curvature + self.weight * sum(bends)

        return derivative
