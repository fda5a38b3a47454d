"""Some variables with all others frozen, and the two moves that its solvers are made of."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Rows, Weights
from dsvm.planner.solver import MISSED, MOST_MISLED
from dsvm.solver.smo import smo
from dsvm.solver.variables import Variables, kkt_gap

NONE = np.empty(0, np.int64)


@dataclass
class Budget:
    """What a solve may spend. It stops early, at a feasible point, when its steps, time or patience run out."""

    steps: float = math.inf
    deadline: float = math.inf  # on this machine's `time.monotonic`
    nbytes: float = math.inf  # for kernel values
    spent: int = 0
    misled: int = 0  # short runs of SMO that rounding made stop far from their goal

    def is_left(self) -> bool:
        return self.spent < self.steps and self.misled < MOST_MISLED and time.monotonic() < self.deadline


class Subproblem(NamedTuple):
    """The variables `v`, which stand on `A[rows]`. The frozen ones enter through their gradient."""

    backend: Backend
    A: Rows
    rows: np.ndarray
    v: Variables
    budget: Budget

    def smo(self, K: np.ndarray, where: np.ndarray, goal: float, most_steps: int) -> np.ndarray:
        """Improve `v[where]`, whose Gram matrix is K. Returns their change of β."""
        allowed = int(min(self.budget.steps - self.budget.spent, most_steps))
        change, steps = smo(K, self.v, where, goal, allowed)
        self.budget.spent += steps
        if steps < min(allowed, len(where)):  # runs this short could go on for ever without using up the steps
            reached = kkt_gap(self.v.take(where[where >= 0]).extremes())
            if reached >= MISSED * goal:
                self.budget.misled += 1
        return change

    def pass_on(self, moved: np.ndarray, change: np.ndarray, rest: np.ndarray, slack: float) -> None:
        """Bring the gradient of the `rest` up to date with a change of the `moved` variables."""
        if len(rest):
            W = Weights.of(self.rows[moved], change)
            self.v.gradient[rest] -= self.backend.product(self.A, self.rows[rest], self.A, W, slack=slack)[:, 0]

    def improve(self, where: np.ndarray, rest: np.ndarray, goal: float, most_steps: int, slack: float) -> None:
        """Both moves, on a Gram matrix that is computed for the purpose."""
        change = self.smo(self.backend.gram(self.A, self.rows[where]), where, goal, most_steps)
        self.pass_on(where, change, rest, slack)
