"""The one problem, as data:

    minimise ½ βᵀ(K + diag ridge)β - targetᵀβ    subject to    low ≤ β ≤ high,    Σβ fixed within each group.

`gradient` is that of the maximised dual, target - (K + diag ridge)β. A variable that can rise and one that can fall,
in the same group, violate the KKT conditions when the first has the larger gradient; the largest such difference is the
KKT gap, LIBSVM's m - M.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dsvm.jit import bare

GROUPS = 2


class Variables(NamedTuple):
    """Some of a problem's variables, in order of `key`. A row has up to two."""

    key: np.ndarray  # 2 x the row's position in the partitions, + 1 for its second variable
    name: np.ndarray  # likewise from the row's id, which outlives a partitioning
    group: np.ndarray  # int8
    low: np.ndarray
    high: np.ndarray
    ridge: np.ndarray
    target: np.ndarray
    beta: np.ndarray
    gradient: np.ndarray

    @property
    def size(self) -> int:
        return len(self.key)

    def take(self, where: np.ndarray | slice) -> "Variables":
        return Variables(*[column[where] for column in self])

    @staticmethod
    def join(parts: Sequence["Variables"]) -> "Variables":
        return parts[0] if len(parts) == 1 else Variables(*map(np.concatenate, zip(*parts, strict=True)))

    def essentials(self, where: np.ndarray | slice) -> "Essentials":
        columns = self.group, self.low, self.high, self.ridge, self.beta, self.gradient
        return Essentials(*[column[where] for column in columns])

    def support(self) -> "Variables":
        return self.take(self.beta.nonzero()[0])

    def is_free(self) -> np.ndarray:
        return (self.beta > self.low) & (self.beta < self.high)

    def objective(self) -> float:
        """These variables' share of the maximised dual."""
        return float((self.beta * (self.target + self.gradient)).sum() / 2)

    def extremes(self, shift: np.ndarray | None = None) -> np.ndarray:
        """[m, -M] for each group, so that parts combine by their maximum; `shift` widens each gradient both ways."""
        out = np.full((GROUPS, 2), -np.inf)
        find_extremes(
            self.gradient, self.beta, self.low, self.high, self.group, _NO_SHIFT if shift is None else shift, out
        )
        return out

    def violations(self, extremes: np.ndarray) -> np.ndarray:
        """[by rising, by falling] x variable: how far each is beyond the opposite extreme of its group."""
        out = np.empty((2, self.size))
        find_violations(self.gradient, self.beta, self.low, self.high, self.group, extremes, out)
        return out


class Essentials(NamedTuple):
    """Only what a solver reads of some variables, which is all that needs to be sent to it."""

    group: np.ndarray
    low: np.ndarray
    high: np.ndarray
    ridge: np.ndarray
    beta: np.ndarray
    gradient: np.ndarray

    def variables(self) -> Variables:
        """Numbered from 0, with their own β and gradient."""
        key = np.arange(len(self.group))
        target = np.zeros(len(key))
        return Variables(
            key, key, self.group, self.low, self.high, self.ridge, target, self.beta.copy(), self.gradient.copy()
        )


_NO_SHIFT = np.empty(0)


def kkt_gap(extremes: np.ndarray) -> float:
    """Zero when nothing can move; NaN when the kernel overflowed."""
    (up, down), (other_up, other_down) = extremes.tolist()
    gaps = up + down, other_up + other_down
    return np.nan if any(gap != gap or gap == np.inf for gap in gaps) else max(*gaps, 0.0)


@bare
def find_extremes(
    gradient: np.ndarray,
    beta: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    group: np.ndarray,
    shift: np.ndarray,
    out: np.ndarray,
) -> None:
    up = down = other_up = other_down = -np.inf
    total = 0.0
    for i in range(len(gradient)):
        extra = shift[i] if len(shift) else 0.0
        rise = gradient[i] + extra if beta[i] < high[i] else -np.inf
        fall = extra - gradient[i] if beta[i] > low[i] else -np.inf
        total += gradient[i] * 0.0
        if group[i]:
            other_up, other_down = max(other_up, rise), max(other_down, fall)
        else:
            up, down = max(up, rise), max(down, fall)
    out[0, 0], out[0, 1], out[1, 0], out[1, 1] = up + total, down, other_up, other_down


@bare
def find_violations(
    gradient: np.ndarray,
    beta: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    group: np.ndarray,
    extremes: np.ndarray,
    out: np.ndarray,
) -> None:
    up, down, other_up, other_down = extremes[0, 0], extremes[0, 1], extremes[1, 0], extremes[1, 1]
    for i in range(len(gradient)):
        out[0, i] = gradient[i] + (other_down if group[i] else down) if beta[i] < high[i] else -np.inf
        out[1, i] = (other_up if group[i] else up) - gradient[i] if beta[i] > low[i] else -np.inf
