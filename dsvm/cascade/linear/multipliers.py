"""Every variable's β in a few numbers, and the passes that examine it."""

from typing import NamedTuple

import numpy as np

from dsvm.cascade.linear.spaces import Products, Shard
from dsvm.cascade.start import Guess
from dsvm.cascade.summary import Summary
from dsvm.partitions.positions import locate
from dsvm.planner.linear import LEAST_FOUND
from dsvm.solver.smoothing import Smoothing
from dsvm.solver.variables import GROUPS, Variables


class Multipliers(NamedTuple):
    """β is the smoothed response to a `reference` point, or 0 without one, unless it is `listed`."""

    listed: Guess  # in order of name
    reference: np.ndarray | None = None
    smoothing: Smoothing = Smoothing(1.0, 0.0)

    def at(self, shard: Shard, products: Products, point: np.ndarray) -> Variables:
        """The shard's variables with their β, and their gradient at the `point`."""
        v = shard.v
        points = [point] if self.reference is None or self.reference is point else [point, self.reference]
        values = products.values(shard, np.array([each[:-GROUPS] for each in points]))
        return self.given_to(v, values[0], values[-1])

    def given_to(self, v: Variables, values: np.ndarray, reference_values: np.ndarray) -> Variables:
        """The same, from the values of a function and of the reference, without their intercepts."""
        beta = np.zeros(v.size)
        if self.reference is not None:
            beta = self.smoothing.respond(v, v.target - reference_values - self.reference[-GROUPS:][v.group]).beta
        is_listed, at = locate(self.listed.name, v.name)
        beta[is_listed] = np.clip(self.listed.beta[at], v.low[is_listed], v.high[is_listed])
        return v._replace(beta=beta, gradient=v.target - values - v.ridge * beta)

    def with_listed(self, v: Variables) -> "Multipliers":
        is_kept = ~np.isin(self.listed.name, v.name)
        names = np.concatenate([self.listed.name[is_kept], v.name])
        return self._replace(listed=Guess(names, np.concatenate([self.listed.beta[is_kept], v.beta])).ordered())


class Wanted(NamedTuple):
    """Which variables a survey brings back."""

    intercepts: np.ndarray  # that their gradients are held against
    least_bounded: float  # violation of one at a bound
    least_free: float  # and of a free one
    share: float  # of a partition's variables, at most
    known: np.ndarray  # ascending names that the driver has already


class Survey(NamedTuple):
    summary: Summary
    pull: np.ndarray | float  # Φᵀβ, if that was asked for
    found: Shard


def violations(v: Variables, intercepts: np.ndarray) -> np.ndarray:
    """Negative for a variable that its bound holds. The worst pair of each group, which ensures progress, has inf."""
    excess = v.gradient - intercepts[v.group]
    by_rising = np.where(v.beta < v.high, excess, -np.inf)
    by_falling = np.where(v.beta > v.low, -excess, -np.inf)
    worst = np.maximum(by_rising, by_falling)
    for members in (v.group == group for group in range(GROUPS)):
        if members.any():
            worst[[np.where(members, side, -np.inf).argmax() for side in (by_rising, by_falling)]] = np.inf
    return worst


def strongest(violation: np.ndarray, most: int) -> np.ndarray:
    return np.arange(len(violation)) if len(violation) <= most else np.sort(violation.argpartition(-most)[-most:])


def survey(
    shard: Shard, products: Products, multipliers: Multipliers, point: np.ndarray, wanted: Wanted, with_pull: bool
) -> Survey:
    v = multipliers.at(shard, products, point)
    violation = violations(v, wanted.intercepts)
    near = (violation > np.where(v.is_free(), wanted.least_free, wanted.least_bounded)).nonzero()[0]
    new = near[~locate(wanted.known, v.name[near])[0]]
    found = new[strongest(violation[new], int(wanted.share * v.size) + LEAST_FOUND)]
    pull = products.pull(shard, v.beta) if with_pull else 0.0
    return Survey(Summary.of(v, intercepts=point[-GROUPS:]), pull, Shard.packed([shard._replace(v=v).take(found)]))


def support(shard: Shard, products: Products, multipliers: Multipliers, point: np.ndarray) -> Variables:
    return multipliers.at(shard, products, point).support()
