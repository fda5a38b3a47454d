"""What a run is doing now, for progress displays, and what it did, for reports."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple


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

    def __str__(self) -> str:
        parts = [f"{self.seconds:7.1f} s", self.phase + (f" {self.done}/{self.total}" if self.total else "")]
        parts += [f"round {self.round}"] * bool(self.round) + [f"{self.n_support:,} support vectors"] * bool(
            self.n_support
        )
        return "  ".join(parts + [f"KKT gap {self.kkt_gap:.3g}"] * math.isfinite(self.kkt_gap))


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

    def report(self, phase: str, done: int = 0, total: int = 0, **changes: Any) -> None:
        self.status = self.status._replace(
            phase=self.label + phase, seconds=time.time() - self.began, done=done, total=total, **changes
        )
        if "objective" in changes:
            self.history.append(self.status)
        if self.listener:
            self.listener(self.status)

    @contextmanager
    def aside(self, label: str) -> Iterator[None]:
        """Solves that are not the model's own, such as folds: their phases carry `label`, and they leave no record."""
        kept = self.status, self.history, self.tree, self.label
        self.history, self.tree, self.label = [], [], f"{label}: "
        try:
            yield
        finally:
            self.status, self.history, self.tree, self.label = kept

    def counting(self, phase: str, total: int) -> Callable[[int, Any], None]:
        """A `done` callback for an executor."""
        self.report(phase, 0, total)
        return lambda *_: self.report(phase, self.status.done + 1, total)
