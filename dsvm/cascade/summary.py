"""What is known about a solution, added up over the partitions."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dsvm.certificate import Certificate
from dsvm.jit import bare
from dsvm.solver.problem import Formulation
from dsvm.solver.variables import GROUPS, Variables, kkt_gap

SUM, MASS, FREE, FREE_GRADIENT, BOUNDED, OUTSIDE, OBJECTIVE, NORM, FREE_ERROR, SLACK = range(10)
NO_LEVELS = np.zeros(GROUPS)


class Summary(NamedTuple):
    """One problem, on some rows."""

    extremes: np.ndarray  # see `Variables.extremes`
    certain: np.ndarray  # what the extremes are at least, whatever rounding did
    totals: np.ndarray  # [group, SUM ... SLACK]

    @classmethod
    def of(cls, v: Variables, error: np.ndarray | None = None, levels: np.ndarray = NO_LEVELS) -> "Summary":
        totals, extremes = np.zeros((GROUPS, SLACK + 1)), v.extremes()
        _add_up(v, levels, totals)
        totals[0, FREE_ERROR] = 0 if error is None else error[v.is_free()].sum()
        return cls(extremes, extremes if error is None else v.extremes(-error), totals)

    @classmethod
    def unknown(cls) -> "Summary":
        extremes = np.full((GROUPS, 2), np.finfo(float).max)
        return cls(extremes, extremes, np.full((GROUPS, SLACK + 1), np.nan))

    @classmethod
    def join(cls, parts: Sequence["Summary"]) -> "Summary":
        if len(parts) == 1:
            return parts[0]
        extremes, certain, totals = (np.array(field) for field in zip(*parts, strict=True))
        return cls(extremes.max(axis=0), certain.max(axis=0), totals.sum(axis=0))

    @property
    def gap(self) -> float:
        return math.inf if self.extremes[0, 0] == np.finfo(float).max else kkt_gap(self.extremes)

    def total(self, what: int) -> float:
        return float(self.totals[0, what] + self.totals[1, what])

    @property
    def objective(self) -> float:
        """The maximised dual."""
        return self.total(OBJECTIVE)

    @property
    def norm(self) -> float:
        """βᵀKβ."""
        return self.total(NORM)

    @property
    def mass(self) -> float:
        """Σ|β|."""
        return self.total(MASS)

    @property
    def n_bounded(self) -> int:
        return int(self.total(BOUNDED))

    @property
    def error(self) -> float:
        """The mean bound on the rounding error of a free variable's gradient."""
        return self.total(FREE_ERROR) / max(self.total(FREE), 1)

    def levels(self) -> np.ndarray:
        """For each group, as in LIBSVM: the free variables' mean gradient, else the middle of what is allowed."""
        levels = np.zeros(GROUPS)
        for group, ((up, down), totals) in enumerate(zip(self.extremes.tolist(), self.totals.tolist(), strict=True)):
            ends = [end for end in (up, -down) if math.isfinite(end)]
            levels[group] = totals[FREE_GRADIENT] / totals[FREE] if totals[FREE] else sum(ends) / max(len(ends), 1)
        return levels

    def is_feasible(self, formulation: Formulation) -> bool:
        pairs = zip(self.totals.tolist(), formulation.sums(), strict=False)
        return not self.total(OUTSIDE) and all(abs(got[SUM] - wanted) <= 1e-9 * got[MASS] for got, wanted in pairs)


def certificate_of(
    found: Sequence[Summary], formulations: Sequence[Formulation], tol: float, definite: bool
) -> Certificate:
    gap = max(s.gap for s in found)
    dual = sum(s.total(OBJECTIVE) for s in found)
    slack = sum(s.total(SLACK) for s in found)
    feasible = all(s.is_feasible(f) for s, f in zip(found, formulations, strict=True))
    relative = slack / abs(dual + slack) if dual + slack else 0.0
    return Certificate(
        bool(gap <= tol and feasible), gap, dual, relative if definite and math.isfinite(relative) else None
    )


@bare
def _add_up(v: Variables, levels: np.ndarray, out: Any) -> None:
    """SLACK is primal - dual: what each variable gains by its best move, with its group's sum priced at its level."""
    for i in range(len(v.beta)):
        beta, group, low, high = v.beta[i], v.group[i], v.low[i], v.high[i]
        excess = v.gradient[i] - levels[group]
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
            out[group, OBJECTIVE] += beta * (v.target[i] + v.gradient[i]) / 2
            out[group, NORM] += beta * (v.target[i] - v.gradient[i] - v.ridge[i] * beta)
