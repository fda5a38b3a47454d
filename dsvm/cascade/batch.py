"""Problems that share their rows and their kernel, and so their tiles: class pairs, and folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Precision
from dsvm.partitions.positions import find
from dsvm.planner.cascade import MOST_KEPT_VARIABLES
from dsvm.solver.problem import Labels, Problem
from dsvm.solver.variables import Variables


class Coefficients(NamedTuple):
    """The β of some variables, in order of key."""

    key: np.ndarray
    beta: np.ndarray


Share: TypeAlias = dict[int, Coefficients]
"""By problem: one partition's part of the support."""


class Placed(NamedTuple):
    """One problem's variables in one partition."""

    v: Variables
    rows: np.ndarray
    cells: np.ndarray  # of the partition's flat Kβ


@dataclass(frozen=True)
class Batch:
    backend: Backend
    problems: Sequence[Problem]
    cache_bytes: float = 0  # for kernel values that the leaf of a sole partition, in this process, leaves to the sweeps
    cached: dict[Precision, Backend] = field(default_factory=dict, repr=False, compare=False)
    _kept: dict[tuple[int, int, int, int], Placed] = field(default_factory=dict, repr=False, compare=False)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_kept": {}}

    @cached_property
    def column(self) -> np.ndarray:
        """[role, problem]: where a row keeps that problem's Kβ, or -1."""
        takes_part = np.zeros((1 + max(max(p.roles) for p in self.problems), len(self.problems)), bool)
        for q, problem in enumerate(self.problems):
            for role in problem.roles:
                takes_part[role, q] = True
        return np.where(takes_part, takes_part.cumsum(axis=1) - 1, -1)

    @cached_property
    def depth(self) -> int:
        """The values that a row keeps: k - 1 for each fold of k classes."""
        return int(self.column.max()) + 1

    def row_share(self, q: int) -> float:
        """Of the rows that a problem has, if the classes are of one size."""
        return len(self.problems[q].roles) / len(self.column)

    def at_zero(self, labels: Labels, q: int) -> Placed:
        """A problem's variables at β = 0. They are not to be changed, since they may be kept."""
        last = int(labels.position[-1])
        name = int(labels.position[0]), last, len(labels.position), q
        if name in self._kept:
            return self._kept[name]
        v = self.problems[q].variables(labels)
        rows = find(labels.position, v.key >> 1)
        cells = rows if self.depth == 1 else rows * self.depth + self.column[labels.role[rows], q]
        placed = Placed(v, rows, cells)
        if last * self.depth < MOST_KEPT_VARIABLES:
            self._kept[name] = placed
        return placed
