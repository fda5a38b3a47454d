"""Formulations. Each only supplies the numbers of the one problem in `variables.py`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from dsvm.solver.variables import Variables

Numbers: TypeAlias = np.ndarray | float


class Labels(NamedTuple):
    """All that a formulation may know about a partition's rows."""

    ids: np.ndarray
    y: np.ndarray  # float64: a target, or a class's number
    weight: np.ndarray
    role: np.ndarray  # with three or more classes the class, otherwise 0; rows of one role share their problems
    position: np.ndarray  # ascending


class Terms(NamedTuple):
    """One variable for each row; every field is an array or a number."""

    target: np.ndarray | float
    low: np.ndarray | float
    high: np.ndarray | float
    group: np.ndarray | int = 0
    ridge: np.ndarray | float = 0.0


class Formulation:
    """Subclasses are frozen dataclasses, whose `repr` identifies the problem in checkpoints."""

    def terms(self, y: np.ndarray, weight: np.ndarray) -> Sequence[Terms]:
        """One or two variables per row."""
        raise NotImplementedError

    def sums(self) -> tuple[float, ...]:
        """Σβ in each group."""
        return (0.0,)

    def scaling(self, levels: np.ndarray) -> tuple[Numbers, Numbers, Numbers]:
        """From each group's intercepts: the model's unit of β, its intercept, and half the levels' difference.

        `levels` is [group], or [group, problem] for many problems of this kind.
        """
        first, second = levels[0], levels[len(self.sums()) - 1]
        return 1.0, (first + second) / 2, (second - first) / 2


@dataclass(frozen=True)
class CSvc(Formulation):
    """Hinge loss: β = yα, with 0 ≤ α ≤ C w."""

    positive: int
    C_positive: float
    C_negative: float

    def terms(self, y: np.ndarray, weight: np.ndarray) -> Sequence[Terms]:
        up = y == self.positive
        bound = np.where(up, self.C_positive, -self.C_negative) * weight
        return [Terms(up * 2.0 - 1, np.minimum(bound, 0), np.maximum(bound, 0))]


@dataclass(frozen=True)
class NuSvc(CSvc):
    """Each class carries `mass` = ν Σw / 2; the class weights stand in for C."""

    mass: float

    def terms(self, y: np.ndarray, weight: np.ndarray) -> Sequence[Terms]:
        return [super().terms(y, weight)[0]._replace(target=0.0, group=y != self.positive)]

    def sums(self) -> tuple[float, ...]:
        return self.mass, -self.mass

    def scaling(self, levels: np.ndarray) -> tuple[Numbers, Numbers, Numbers]:
        _, intercept, width = super().scaling(levels)
        unit = np.where(width == 0, 1.0, np.abs(width))[()]
        return unit, intercept / unit, width


@dataclass(frozen=True)
class EpsilonSvr(Formulation):
    """A row's coefficient is α - α*, one variable for each side of the tube."""

    C: float
    epsilon: float

    def terms(self, y: np.ndarray, weight: np.ndarray) -> Sequence[Terms]:
        return [Terms(y - self.epsilon, 0.0, self.C * weight), Terms(y + self.epsilon, -self.C * weight, 0.0)]


@dataclass(frozen=True)
class NuSvr(Formulation):
    """Each side of the tube carries `mass` = C ν Σw / 2, and ε falls out of the solution."""

    C: float
    mass: float

    def terms(self, y: np.ndarray, weight: np.ndarray) -> Sequence[Terms]:
        return [Terms(y, 0.0, self.C * weight), Terms(y, -self.C * weight, 0.0, group=1)]

    def sums(self) -> tuple[float, ...]:
        return self.mass, -self.mass


@dataclass(frozen=True)
class OneClass(Formulation):
    """0 ≤ β ≤ w, with Σβ = `mass` = ν Σw."""

    mass: float

    def terms(self, y: np.ndarray, weight: np.ndarray) -> Sequence[Terms]:
        return [Terms(0.0, 0.0, weight)]

    def sums(self) -> tuple[float, ...]:
        return (self.mass,)


@dataclass(frozen=True)
class Huber(Formulation):
    """β = C w h'(residual), so |β| ≤ C w δ. An infinite δ is least squares."""

    C: float
    delta: float

    def terms(self, y: np.ndarray, weight: np.ndarray) -> Sequence[Terms]:
        cost = self.C * weight
        return [Terms(y, -cost * self.delta, cost * self.delta, ridge=1 / cost)]


def is_marked(bits: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Look rows up in the output of `np.packbits`."""
    return (bits[ids >> 3] >> (7 - (ids & 7)) & 1).astype(bool)


@dataclass(frozen=True)
class Problem:
    """A formulation on the rows of some roles. The rows outside a `fold`, like those of no weight, have no variable."""

    formulation: Formulation
    roles: tuple[int, ...] = (0,)
    fold: int | None = None  # which of the `folds` says what to train on
    folds: Sequence[np.ndarray] = field(default=(), repr=False, compare=False)

    def variables(self, labels: Labels) -> Variables:
        """This problem's variables among the labelled rows, at β = 0."""
        member = labels.weight > 0
        if len(self.roles) > 1:
            member &= (labels.role == self.roles[0]) | (labels.role == self.roles[1])
        if self.fold is not None:
            member &= is_marked(self.folds[self.fold], labels.ids)
        rows = member.nonzero()[0]
        sides = self.formulation.terms(labels.y[rows], labels.weight[rows])
        n = len(rows) * len(sides)
        v = Variables(np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int8), *np.zeros((6, n)))
        for side, terms in enumerate(sides):
            at = slice(side, None, len(sides))
            v.key[at] = 2 * labels.position[rows] + side
            v.name[at] = 2 * labels.ids[rows] + side
            v.target[at], v.low[at], v.high[at], v.group[at], v.ridge[at] = terms
        v.gradient[:] = v.target
        return v
