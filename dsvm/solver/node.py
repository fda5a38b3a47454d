"""One node's problem, and the two moves that its solvers are made of."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Rows, Weights
from dsvm.solver.smo import smo
from dsvm.solver.variables import Variables

BLOCK = 960  # variables in a working set. At 1,024, the rows of its Gram matrix would compete for cache lines
NONE = np.empty(0, np.int64)


@dataclass
class Budget:
    """What a solve may spend. It stops early, at a feasible point, when either runs out."""

    steps: float = math.inf
    deadline: float = math.inf
    nbytes: float = math.inf  # for kernel values
    spent: int = 0

    def is_left(self) -> bool:
        return self.spent < self.steps and time.time() < self.deadline


class Node(NamedTuple):
    """The variables `v`, which stand on `A[rows]`."""

    kernel: Kernel
    A: Rows
    rows: np.ndarray
    v: Variables
    budget: Budget

    def smo(self, K: np.ndarray, where: np.ndarray, goal: float, most_steps: int) -> np.ndarray:
        """Improve `v[where]`, whose Gram matrix is K. Returns their change of β."""
        change, steps = smo(K, self.v, where, goal, int(min(self.budget.steps - self.budget.spent, most_steps)))
        self.budget.spent += steps
        return change

    def pass_on(self, moved: np.ndarray, change: np.ndarray, rest: np.ndarray, slack: float) -> None:
        """Bring the gradient of the `rest` up to date with a change of the `moved` variables."""
        if len(rest):
            W = Weights.of(self.rows[moved], change)
            self.v.gradient[rest] -= self.kernel.product(self.A, self.rows[rest], self.A, W, slack=slack)[:, 0]
