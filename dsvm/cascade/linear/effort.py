"""One problem on the driver: what it is solved over, what it may spend, and the best that it has reached."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dsvm.cascade.linear.passes import Passes
from dsvm.cascade.linear.spaces import Space
from dsvm.cascade.state import Limits
from dsvm.cascade.summary import KernelScale
from dsvm.planner import certification
from dsvm.planner import linear as planner
from dsvm.runtime.log import RunLog
from dsvm.solver.problem import Problem
from dsvm.solver.smoothing import Smoothing
from dsvm.solver.sums import wanted_sums
from dsvm.solver.variables import GROUPS, Variables


class Level(NamedTuple):
    smoothing: Smoothing
    share: float  # of the rows
    reach: float = math.inf  # of its band, to each side of the kink
    band: float = 1.0  # the share of the sample that is expected there


@dataclass
class Effort:
    problem: Problem
    space: Space
    passes: Passes  # over the partitions
    probe: Variables  # those of a few rows
    facts: planner.LinearFacts
    limits: Limits
    scale: KernelScale
    log: RunLog
    keeper: Callable[[np.ndarray, Level], None]
    steps: int = 0  # of SMO and coordinate descent
    point: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.point = np.zeros(self.space.size + GROUPS)

    @cached_property
    def sums(self) -> np.ndarray:
        return wanted_sums(self.problem.formulation)

    @cached_property
    def typical_target(self) -> float:
        return float(np.median(self.probe.target)) if self.probe.size else 0.0

    @cached_property
    def _spread(self) -> float:
        return float(np.abs(self.probe.target - self.typical_target).max(initial=0))

    @cached_property
    def tol(self) -> float:
        """Tiny targets would drown in an error of `tol`, however large the multipliers that cancel to give them."""
        return certification.tolerance(self.limits.tol, self._spread or math.inf)

    @cached_property
    def first_width(self) -> float:
        """Of a zone that holds every variable. Where the targets are all equal, the sums bound the function."""
        return planner.FIRST_WIDTH * (self._spread or float(np.abs(self.sums).sum()) * self.scale.diagonal or 1.0)

    def least_width(self, squares: float) -> float:
        """Of the last zone, if Σβ² is so large."""
        tolerance = certification.tolerance(self.tol, math.sqrt(max(squares, 0)) * self.scale.diagonal)
        return max(planner.LAST_WIDTH * tolerance, planner.FINEST * self.first_width)

    def curvature(self, width: float) -> float:
        """Of a typical variable in the zone."""
        probe = self.probe
        with np.errstate(divide="ignore"):
            slopes = np.where(probe.ridge > 0, 1 / probe.ridge, (probe.high - probe.low) / width)
        return (float(slopes.mean()) if probe.size else 0.0) or 1 / width

    def keep(self, level: Level) -> None:
        """A fit that resumes begins this level at the present point."""
        self.keeper(self.point, level)

    def has_time(self) -> bool:
        return time.time() < self.limits.deadline

    def may_improve(self) -> bool:
        return self.has_time() and self.steps + 1 <= self.limits.steps

    def count_round(self, phase: str) -> None:
        self.log.report(phase, round=self.log.status.round + 1)
