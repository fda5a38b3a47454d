"""A solve whose rows fit on every worker runs there, as a crew's. The driver only hears how it goes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar, cast

from dsvm.cascade.checkpoint import Keeper, Snapshot
from dsvm.cascade.state import Limits
from dsvm.partitions.partitioned import Partitions
from dsvm.planner.cascade import SLOW_SECONDS
from dsvm.planner.crew import COMMIT_SECONDS
from dsvm.runtime.executor import SOLVING, Errand, Executor
from dsvm.runtime.log import RunLog, Status
from dsvm.runtime.mailbox import Mailbox

T = TypeVar("T")


class Setting(NamedTuple):
    """The part of a solve's arguments that depends on where it runs."""

    partitions: Partitions
    limits: Limits
    log: RunLog
    checkpoint: Keeper | None
    start: Snapshot


class _Commits:
    """Takes the place of a checkpoint on the lead."""

    def __init__(self, mailbox: Mailbox, outlasts_fit: bool) -> None:
        self.mailbox = mailbox
        self.outlasts_fit = outlasts_fit
        self.written = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() > self.written + COMMIT_SECONDS

    def write(self, snapshot: Snapshot) -> None:
        self.mailbox.replace(snapshot)
        self.written = time.monotonic()


@dataclass(frozen=True)
class _Work(Generic[T]):
    """The setting's times count from when it was sent, since the machines' clocks need not agree."""

    solve: Callable[[Setting], T]
    setting: Setting
    constants: Sequence[object]
    is_watched: bool
    has_checkpoint: bool

    def __call__(self, crew: Executor, mailbox: Mailbox) -> tuple[T, RunLog]:
        for constant in self.constants:
            crew.add_constant(constant)
        sent = time.time() - (time.monotonic() - mailbox.sent)
        partitions, limits, log, _, start = self.setting
        partitions = replace(partitions, executor=crew)
        limits = replace(limits, deadline=sent + limits.deadline)
        log = replace(log, began=sent + log.began, listener=mailbox.add if self.is_watched else None)
        result = self.solve(Setting(partitions, limits, log, _Commits(mailbox, self.has_checkpoint), start))
        if not self.has_checkpoint:
            mailbox.discard(Snapshot)
        return result, replace(log, listener=None)


def _portable(partitions: Partitions) -> Partitions:
    return replace(partitions, executor=cast(Executor, None), copy=None, home=None)


def on_crew(solve: Callable[[Setting], T], setting: Setting, seconds: float, constants: Sequence[object]) -> T:
    """`solve(setting)`, which takes one thread roughly so many `seconds`, and whose tasks hold the `constants`.

    If the lead is lost, another goes on from its last commit.
    """
    partitions, limits, log, checkpoint, start = setting
    written = start
    is_watched = log.listener is not None or seconds > SLOW_SECONDS / 2  # then its estimate may call for advice

    def work() -> _Work[T]:
        now = time.time()
        portable = Setting(
            _portable(partitions),
            replace(limits, deadline=limits.deadline - now),
            RunLog(status=log.status, began=log.began - now, label=log.label, may_advise=False),
            None,
            start,
        )
        return _Work(solve, portable, constants, is_watched, checkpoint is not None)

    def hear(news: object) -> None:
        nonlocal start, written
        if isinstance(news, Snapshot):
            start = news
            if checkpoint and checkpoint.is_due():
                written = news
                checkpoint.write(news)
        elif isinstance(news, Status):
            log.status = news
            log.advise()
            if log.listener:
                log.listener(news)

    deadline = time.monotonic() + limits.deadline - time.time()
    errand = Errand(SOLVING, work, seconds, hear, is_watched, lambda: sum(start.steps), deadline)
    try:
        result, its_log = partitions.executor.delegate(errand)
    finally:
        if checkpoint and start is not written:
            checkpoint.write(start)
    log.status = its_log.status
    log.history += its_log.history
    log.tree += its_log.tree
    return result


def _apply(function: Callable[[Partitions], T], partitions: Partitions, crew: Executor, _: Mailbox) -> T:
    return function(replace(partitions, executor=crew))


def with_crew(phase: str, function: Callable[[Partitions], T], partitions: Partitions, seconds: float) -> T:
    """`function(partitions)`, for work that reports nothing and is simply done again if it is lost."""
    work = partial(_apply, function, _portable(partitions))
    return partitions.executor.delegate(Errand(phase, lambda: work, seconds))
