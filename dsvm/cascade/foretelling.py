"""Foretell each multiplier from a sample's solution, and find the band of rows for which that may be wrong.

In a large job most support vectors end at a bound, and a much smaller model tells which. The estimate only chooses
the start, so a bad one costs time and never exactness.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dsvm.cascade.gradient import Gradient
from dsvm.cascade.start import wanted_sums
from dsvm.cascade.sweep import Site
from dsvm.partitions.digest import scrambled
from dsvm.partitions.positions import locate
from dsvm.planner import samples as planner
from dsvm.planner.samples import BandPlan
from dsvm.runtime.tasks import task
from dsvm.solver.variables import GROUPS, Variables

BISECTIONS = 30


class Forecast(NamedTuple):
    """How one problem starts. It is a blend of the best replies to two intercepts, which makes its sums right."""

    foretells: bool
    intercepts: np.ndarray  # of each group
    half_width: float  # of the band, in the gradient
    spread: float = 0.0  # of the two intercepts about that one
    blend: np.ndarray = np.zeros(GROUPS)  # the share of the reply to the lower one

    def beta(self, v: Variables) -> np.ndarray:
        if not self.foretells:
            return v.beta
        higher = _best_reply(v, self.intercepts - self.spread)
        lower = _best_reply(v, self.intercepts + self.spread)
        return np.where(higher == lower, lower, lower + self.blend[v.group] * (higher - lower))

    def clearance(self, v: Variables) -> np.ndarray:
        """By how much the estimate may be off before a variable has to move."""
        excess = v.gradient - self.intercepts[v.group]
        beta = _best_reply(v, self.intercepts) if self.foretells else v.beta
        by_rising = np.where(beta < v.high, v.ridge * beta - excess, np.inf)
        by_falling = np.where(beta > v.low, excess - v.ridge * beta, np.inf)
        clearance = np.minimum(by_rising, by_falling)
        return clearance if self.foretells else np.where(beta != 0, -np.inf, clearance)


class Foretold(NamedTuple):
    support: list[Variables]
    band: np.ndarray  # positions
    forecasts: list[Forecast]
    probes: list[Variables]

    def rough_goals(self, share: float) -> list[float]:
        """For each problem, a gap that is small beside the spread of its gradients, on that `share` of the rows."""
        reduction = planner.SAMPLE_GOAL if share < 1 else planner.BAND_GOAL
        if not any(forecast.foretells for forecast in self.forecasts):
            reduction = planner.SMALL_SUPPORT_GOAL
        return [reduction * float(np.ptp(_quantile(v.gradient, (0.25, 0.75)))) for v in self.probes]

    def needed_band(self, q: int, solved: Variables) -> float | None:
        """Once a problem is solved: the share of its variables that a band needed, to hold nearly all that moved."""
        forecast, probes = self.forecasts[q], self.probes[q]
        is_support, at = locate(solved.key, probes.key)
        beta = np.zeros(probes.size)
        beta[is_support] = solved.beta[at]
        clearance = forecast.clearance(probes)
        has_moved = (beta != forecast.beta(probes)) & (clearance > 0)
        if not forecast.foretells or has_moved.sum() < planner.LEAST_WRONG:
            return None
        return float(np.mean(clearance <= np.quantile(clearance[has_moved], planner.CAUGHT)))


def _best_reply(v: Variables, intercepts: np.ndarray) -> np.ndarray:
    """Each variable's optimum, if its gradient without the ridge stayed as it is."""
    excess = v.gradient - intercepts[v.group]
    if v.ridge.any():
        return np.clip(excess / np.maximum(v.ridge, np.finfo(float).eps), v.low, v.high)
    return np.where(excess > 0, v.high, v.low)


def _sums(v: Variables, intercepts: np.ndarray) -> np.ndarray:
    return np.bincount(v.group, _best_reply(v, intercepts), GROUPS)


def _estimates(site: Site, gain: float) -> list[Variables]:
    """Each problem's variables, whose gradient is what `gain` times the sample's β gives, without the ridge."""
    labels = site.labels()
    state = site.values(labels)
    found = [site.variables(labels, state, q)[0] for q in range(len(site.batch.problems))]
    return [v._replace(gradient=v.target - gain * (v.target - v.ridge * v.beta - v.gradient)) for v in found]


def _probe(site: Site, gain: float, shares: Sequence[float]) -> list[Variables]:
    estimates = zip(_estimates(site, gain), shares, strict=True)
    return [v.take((scrambled(v.key >> 1) < share).nonzero()[0]) for v, share in estimates]


def _bracket(site: Site, gain: float, intercepts: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Σβ as [problem, spread, lower or higher intercept, group]."""
    problems = zip(_estimates(site, gain), intercepts, spreads, strict=True)
    return np.array([[[_sums(v, b - spread), _sums(v, b + spread)] for spread in own] for v, b, own in problems])


def _start(site: Site, gain: float, forecasts: Sequence[Forecast]) -> tuple[list[Variables], np.ndarray]:
    support, band = [], []
    for v, forecast in zip(_estimates(site, gain), forecasts, strict=True):
        support.append(v._replace(beta=forecast.beta(v)).support())
        band.append(v.key[forecast.clearance(v) <= forecast.half_width] >> 1)
    return support, np.unique(np.concatenate(band))


def _balanced_intercepts(probes: Variables, sums: np.ndarray) -> np.ndarray:
    reach = float(np.abs(probes.gradient).max(initial=0) + (probes.ridge * (probes.high - probes.low)).max(initial=0))
    low, high = np.full(GROUPS, -reach), np.full(GROUPS, reach)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        is_too_low = _sums(probes, middle) > sums
        low = np.where(is_too_low, middle, low)
        high = np.where(is_too_low, high, middle)
    return (low + high) / 2


def _quantile(values: np.ndarray, share: float | Sequence[float]) -> np.ndarray:
    return np.asarray(np.quantile(values if len(values) else np.zeros(1), share, method="lower"))


def foretell(gradient: Gradient, gain: float, plans: Sequence[BandPlan], intercepts: Sequence[np.ndarray]) -> Foretold:
    """`gradient` is that of a sample's β on all the rows. Times `gain`, it is the estimate."""
    executor = gradient.executor
    sites = gradient.sites(range(len(plans)))
    wanted = wanted_sums(gradient.batch.problems)
    shares = [plan.probe_share for plan in plans]
    found = executor.run([task("foretell", _probe, site, gain, shares) for site in sites])
    probes = [Variables.join(parts) for parts in zip(*found, strict=True)]

    forecasts = []
    for q, plan in enumerate(plans):
        own = _balanced_intercepts(probes[q], shares[q] * wanted[q]) if plan.foretells else gain * intercepts[q]
        forecast = Forecast(plan.foretells, own, half_width=0)
        half_width = max(float(_quantile(forecast.clearance(probes[q]), plan.share)), 0)
        forecasts.append(forecast._replace(half_width=half_width))
    if any(plan.foretells for plan in plans):
        forecasts = _balance(gradient, sites, gain, forecasts, probes)

    supports, bands = zip(
        *executor.run([task("foretell", _start, site, gain, forecasts) for site in sites]), strict=True
    )
    support = [Variables.join(parts) for parts in zip(*supports, strict=True)]
    return Foretold(support, np.concatenate(bands), forecasts, probes)


def _balance(
    gradient: Gradient, sites: Sequence[Site], gain: float, forecasts: Sequence[Forecast], probes: Sequence[Variables]
) -> list[Forecast]:
    """The probes gave the intercepts only roughly. Take the narrowest spread whose two ends enclose the sums."""
    intercepts = np.array([forecast.intercepts for forecast in forecasts])
    distances = [np.abs(v.gradient - own[v.group]) for v, own in zip(probes, intercepts, strict=True)]
    spreads = np.array([[*_quantile(distance, planner.BALANCING), np.inf] for distance in distances])
    tasks = [task("foretell", _bracket, site, gain, intercepts, spreads) for site in sites]
    sums = np.sum(gradient.executor.run(tasks), axis=0)
    balanced = []
    for q, wanted in enumerate(wanted_sums(gradient.batch.problems)):
        most, least = sums[q, :, 0], sums[q, :, 1]
        encloses = ((least <= wanted) & (wanted <= most)).all(axis=1)
        k = int(encloses.argmax()) if encloses.any() else -1
        blend = np.divide(wanted - least[k], most[k] - least[k], out=np.zeros(GROUPS), where=most[k] > least[k])
        balanced.append(forecasts[q]._replace(spread=spreads[q, k], blend=blend.clip(0, 1)))
    return balanced
