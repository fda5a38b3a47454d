"""The problems of a classifier, one for each pair of classes. There may be half a million, so none is stored."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import NamedTuple, Self, TypeVar, overload

import numpy as np

from dsvm.solver.problem import CSvc, NuSvc, Problem

Numbers = TypeVar("Numbers", int, np.ndarray)


class Side(NamedTuple):
    """One class of a pair."""

    bound: float  # on the multiplier of a row of weight 1
    total: float  # its sample weights, times its class weight


def pair_formulation(positive: int, first: Side, second: Side, nu: float | None) -> CSvc:
    """`positive` is the number of the first class. Without `nu`, this is C-SVC."""
    if nu is None:
        return CSvc(positive, first.bound, second.bound)
    mass = min(nu * (first.total + second.total) / 2, first.total, second.total)
    return NuSvc(positive, first.bound, second.bound, float(mass))


@dataclass(frozen=True)
class ClassPairs(Sequence[Problem]):
    """Of three or more classes, in LIBSVM's order, and fold after fold."""

    sides: Sequence[Sequence[Side]]  # [fold][class]; without `folds` there is one
    nu: float | None
    folds: Sequence[np.ndarray] = field(default=(), repr=False, compare=False)

    @property
    def n_classes(self) -> int:
        return len(self.sides[0])

    @property
    def n_pairs(self) -> int:
        return math.comb(self.n_classes, 2)

    def number(self, first: Numbers, second: Numbers) -> Numbers:
        """Of a pair, within its fold."""
        return first * (2 * self.n_classes - first - 1) // 2 + second - first - 1

    def bounded(self, most: float) -> Self:
        sides = [[side._replace(bound=min(side.bound, most)) for side in fold] for fold in self.sides]
        return replace(self, sides=sides)

    def problem(self, fold: int, first: int, second: int) -> Problem:
        sides = self.sides[fold]
        formulation = pair_formulation(first, sides[first], sides[second], self.nu)
        return Problem(formulation, (first, second), fold if self.folds else None, self.folds)

    def __len__(self) -> int:
        return len(self.sides) * self.n_pairs

    def __iter__(self) -> Iterator[Problem]:
        for fold in range(len(self.sides)):
            for first, second in combinations(range(self.n_classes), 2):
                yield self.problem(fold, first, second)

    @overload
    def __getitem__(self, at: int) -> Problem: ...

    @overload
    def __getitem__(self, at: slice) -> list[Problem]: ...

    def __getitem__(self, at: int | slice) -> Problem | list[Problem]:
        if isinstance(at, slice):
            return [self[q] for q in range(len(self))[at]]
        fold, pair = divmod(range(len(self))[at], self.n_pairs)
        later_pairs = self.n_pairs - 1 - pair
        later_classes = (1 + math.isqrt(1 + 8 * later_pairs)) // 2  # the triangular numbers, inverted
        first = self.n_classes - 1 - later_classes
        return self.problem(fold, first, first + 1 + pair - self.number(first, first + 1))
