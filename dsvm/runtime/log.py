"""What a run is doing now, for progress displays, and what it did, for reports."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict, Unpack

from dsvm.planner.cascade import SLOW_SECONDS

ADVICE = (
    "this exact fit will take about %s. It goes on, but there are quicker ways: a basis (such as basis=2000) trains in "
    "linear time, a sample of the rows or more workers shorten it, and max_time ends it with the best model so far. "
    "`dsvm train --dry-run` shows what a basis or a sample would lose"
)


class Status(NamedTuple):
    """`done` of `total` counts the tasks of a phase, where that is known. Unknown numbers are NaN."""

    phase: str
    round: int = 0
    n_support: int = 0
    kkt_gap: float = math.nan
    objective: float = math.nan
    seconds: float = 0.0
    done: int = 0
    total: int = 0
    expected_seconds: float = math.nan  # in all. A large job knows these two roughly once a sample is solved
    expected_support: int = 0

    @property
    def seconds_left(self) -> float:
        return self.expected_seconds - self.seconds if self.expected_seconds > self.seconds else math.nan

    def __str__(self) -> str:
        parts = [f"{self.seconds:7.1f} s", f"{self.phase} {self.done}/{self.total}" if self.total else self.phase]
        if math.isfinite(self.seconds_left):
            parts.append(f"about {_duration(self.seconds_left)} left")
        if self.round:
            parts.append(f"round {self.round}")
        if self.expected_support:
            parts.append(f"about {float(f'{self.expected_support:.2g}'):,.0f} support vectors")
        elif self.n_support:
            parts.append(f"{self.n_support:,} support vectors")
        if math.isfinite(self.kkt_gap):
            parts.append(f"KKT gap {self.kkt_gap:.3g}")
        return "  ".join(parts)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class News(TypedDict, total=False):
    """The fields of a `Status` that last until they are reported anew."""

    round: int
    n_support: int
    kkt_gap: float
    objective: float


class TreeNode(NamedTuple):
    """A node of the cascade tree, summed over the problems. It covers the partitions from `first` up to `last`."""

    level: int
    first: int
    last: int
    rows: int
    support: int


@dataclass
class RunLog:
    listener: Callable[[Status], None] | None = None
    status: Status = Status("reading")
    history: list[Status] = field(default_factory=list)  # the gap and the objective after each round and each sweep
    tree: list[TreeNode] = field(default_factory=list)
    began: float = field(default_factory=time.time)
    label: str = ""
    may_advise: bool = True  # once, and only where a person would read it

    def report(self, phase: str | None, done: int = 0, total: int = 0, **news: Unpack[News]) -> None:
        """A `phase` of None is the present one."""
        phase = self.status.phase if phase is None else self.label + phase
        self.status = self.status._replace(
            phase=phase, seconds=time.time() - self.began, done=done, total=total, **news
        )
        if math.isfinite(news.get("objective", math.nan)):
            self.history.append(self.status)
        if self.listener:
            self.listener(self.status)

    def expect(self, seconds_left: float, n_support: int = 0) -> None:
        """Without `n_support`, the number that is reported is near the final one."""
        expected_seconds = time.time() - self.began + seconds_left
        self.status = self.status._replace(expected_seconds=expected_seconds, expected_support=n_support)
        self.advise()

    def advise(self) -> None:
        """Name the choices, if the fit now expects to be very slow."""
        if self.may_advise and self.status.expected_seconds > SLOW_SECONDS:
            self.may_advise = False
            logging.getLogger("dsvm").warning(ADVICE, _duration(self.status.expected_seconds))

    @contextmanager
    def labelled(self, label: str) -> Iterator[None]:
        """Meanwhile the phases carry `label`."""
        outer = self.label
        self.label += f"{label}: "
        try:
            yield
        finally:
            self.label = outer

    @contextmanager
    def aside(self, label: str) -> Iterator[None]:
        """Solves that are not the model's own, such as folds: their phases carry `label`, and they leave no record."""
        kept = self.status, self.history, self.tree
        self.history = []
        self.tree = []
        self.status = self.status._replace(objective=math.nan)
        try:
            with self.labelled(label):
                yield
        finally:
            self.status, self.history, self.tree = kept

    def counting(self, phase: str, total: int) -> Callable[[int, object], None]:
        """A `done` callback for an executor."""
        self.report(phase, 0, total)
        return lambda *_: self.report(phase, self.status.done + 1, total)
