"""What is known about one problem's solution, added up over the partitions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dsvm.certificate import Certificate
from dsvm.jit import bare
from dsvm.planner import certification as planner
from dsvm.solver.problem import Formulation
from dsvm.solver.variables import GROUPS, Variables, kkt_gap

TOTALS = 12
SUM, MASS, SQUARES, FREE, FREE_GRADIENT, BOUNDED, OUTSIDE, OBJECTIVE, NORM, SLACK, FREE_ERROR, MASS_ERROR = range(
    TOTALS
)
NO_INTERCEPTS = np.zeros(GROUPS)
UNKNOWN = np.finfo(float).max


class KernelScale(NamedTuple):
    diagonal: float = 1.0  # a typical K(x, x)
    offset: float = 0.0  # how far from the origin the centre of a centred linear kernel lies


class Summary(NamedTuple):
    """One problem, on some rows."""

    extremes: np.ndarray  # see `Variables.extremes`
    least: np.ndarray  # what the extremes are at least, whatever rounding did
    most: np.ndarray  # and at most
    totals: np.ndarray  # [group, one of the TOTALS]

    @classmethod
    def of(cls, v: Variables, error: np.ndarray | None = None, intercepts: np.ndarray = NO_INTERCEPTS) -> "Summary":
        """`error` bounds each gradient's rounding error. Only the duality gap depends on the `intercepts`."""
        totals = np.zeros((GROUPS, TOTALS))
        extremes = v.extremes()
        add_up(v, intercepts, totals)
        if error is None:
            return cls(extremes, extremes, extremes, totals)
        totals[0, FREE_ERROR] = error[v.is_free()].sum()
        totals[0, MASS_ERROR] = (error * np.abs(v.beta)).sum()
        return cls(extremes, v.extremes(-error), v.extremes(error), totals)

    @classmethod
    def unknown(cls) -> "Summary":
        extremes = np.full((GROUPS, 2), UNKNOWN)
        return cls(extremes, extremes, extremes, np.full((GROUPS, TOTALS), np.nan))

    @classmethod
    def join(cls, parts: Sequence["Summary"]) -> "Summary":
        if len(parts) == 1:
            return parts[0]
        extremes, least, most, totals = (np.array(field) for field in zip(*parts, strict=True))
        return cls(extremes.max(axis=0), least.max(axis=0), most.max(axis=0), totals.sum(axis=0))

    def _total(self, what: int) -> float:
        return float(self.totals[0, what] + self.totals[1, what])

    @property
    def gap(self) -> float:
        return math.inf if self.extremes[0, 0] == UNKNOWN else kkt_gap(self.extremes)

    @property
    def is_exact(self) -> bool:
        """Whether the gap and the intercepts are those of float64: no other row's error bound reaches the extremes."""
        return self.least is self.most or (not self._total(FREE_ERROR) and np.array_equal(self.least, self.most))

    @property
    def objective(self) -> float:
        """The maximised dual."""
        return self._total(OBJECTIVE)

    @property
    def duality_gap(self) -> float:
        return self._total(SLACK)

    @property
    def norm(self) -> float:
        """βᵀKβ."""
        return self._total(NORM)

    @property
    def mass(self) -> float:
        """Σ|β|."""
        return self._total(MASS)

    @property
    def n_free(self) -> int:
        return int(self._total(FREE))

    @property
    def n_bounded(self) -> int:
        return int(self._total(BOUNDED))

    @property
    def n_support(self) -> int:
        return self.n_free + self.n_bounded

    @property
    def gradient_error(self) -> float:
        """The mean bound on the rounding error of a free variable's gradient."""
        return self._total(FREE_ERROR) / max(self.n_free, 1)

    @property
    def objective_error(self) -> float:
        """A bound on the rounding error of the objective."""
        return self._total(MASS_ERROR) / 2

    def tolerance(self, tol: float, scale: KernelScale) -> float:
        return planner.tolerance(tol, self._size(scale))

    def resolved_gap(self, scale: KernelScale) -> float:
        return planner.resolved_gap(self.gap, self._size(scale), self.norm, scale.offset)

    def is_optimal(self, tol: float, scale: KernelScale) -> bool:
        return self.resolved_gap(scale) <= self.tolerance(tol, scale)

    def _size(self, scale: KernelScale) -> float:
        """Of the terms of Kβ, added up at random."""
        return math.sqrt(self._total(SQUARES)) * scale.diagonal

    def intercepts(self) -> np.ndarray:
        """For each group."""
        groups = zip(self.extremes.tolist(), self.totals.tolist(), strict=True)
        return np.array([intercept(up, down, totals[FREE], totals[FREE_GRADIENT]) for (up, down), totals in groups])

    def is_feasible(self, formulation: Formulation) -> bool:
        groups = zip(self.totals.tolist(), formulation.sums(), strict=False)
        has_sums = all(abs(totals[SUM] - wanted) <= planner.FEASIBLE * totals[MASS] for totals, wanted in groups)
        return has_sums and not self._total(OUTSIDE)


def intercept(up: float, down: float, n_free: float, free_gradient: float) -> float:
    """As in LIBSVM: the free variables' mean gradient, else the middle of what a group's extremes allow."""
    if n_free:
        return free_gradient / n_free
    if math.isfinite(up):
        return (up - down) / 2 if math.isfinite(down) else up
    return -down if math.isfinite(down) else 0.0


def certificate_of(
    summaries: Sequence[Summary], formulations: Sequence[Formulation], tol: float, definite: bool, scale: KernelScale
) -> Certificate:
    """From float64 summaries that were made with their intercepts."""
    is_optimal = all(summary.is_optimal(tol, scale) for summary in summaries)
    is_feasible = all(map(Summary.is_feasible, summaries, formulations))
    dual = sum(summary.objective for summary in summaries)
    duality_gap = sum(summary.duality_gap for summary in summaries)
    gap = max(summary.resolved_gap(scale) for summary in summaries)
    return certificate_from_totals(is_optimal and is_feasible, gap, dual, duality_gap, definite)


def certificate_from_totals(
    converged: bool, gap: float, dual: float, duality_gap: float, definite: bool
) -> Certificate:
    primal = dual + duality_gap
    relative = duality_gap / abs(primal) if primal else 0.0
    return Certificate(converged, gap, dual, relative if definite and math.isfinite(relative) else None)


@bare
def add_up(v: Variables, intercepts: np.ndarray, out: np.ndarray) -> None:
    """SLACK is primal - dual: what each variable gains by its best move, with its group's sum at its intercept."""
    for i in range(len(v.beta)):
        beta, group, low, high = v.beta[i], v.group[i], v.low[i], v.high[i]
        excess = v.gradient[i] - intercepts[group]
        move = high - beta if excess > 0 else low - beta
        if v.ridge[i]:
            move = min(max(excess / v.ridge[i], low - beta), high - beta)
        if excess and move:
            out[group, SLACK] += move * (excess - v.ridge[i] * move / 2) if v.ridge[i] else move * excess
        if low < beta < high:
            out[group, FREE] += 1
            out[group, FREE_GRADIENT] += v.gradient[i]
        elif beta:
            out[group, BOUNDED] += 1
            out[group, OUTSIDE] += not low <= beta <= high
        if beta:
            out[group, SUM] += beta
            out[group, MASS] += abs(beta)
            out[group, SQUARES] += beta * beta
            out[group, OBJECTIVE] += beta * (v.target[i] + v.gradient[i]) / 2
            out[group, NORM] += beta * (v.target[i] - v.gradient[i] - v.ridge[i] * beta)
