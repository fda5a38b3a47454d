"""Which workers there are, and which of them are only there in name."""

import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dsvm.errors import RunError
from dsvm.planner import machines as planner

logger = logging.getLogger("dsvm")


@dataclass(frozen=True)
class Member:
    threads: int
    memory_limit: float | None
    last_seen: float  # on the scheduler's clock, so it is compared only with itself
    idle_seconds: float  # for which it has been silent, or paused with no task running
    is_paused: bool

    @property
    def trouble(self) -> str:
        return "is paused, because its memory is nearly at its limit" if self.is_paused else "has stopped answering"


class Roster:
    def __init__(self, deadline: float, worker_ttl: float = 0) -> None:
        self._idle_seconds = max(planner.IDLE_SECONDS, planner.TTL_SHARE * worker_ttl)
        self.deadline = deadline
        self.working: dict[str, Member] = {}
        self.updated = -math.inf
        self.epoch = 0  # counts the changes after which tasks that were submitted may never run
        self._has_lost_one = False
        self._members: dict[str, Member] = {}
        self._empty_seconds = 0.0

    @property
    def allowed(self) -> list[str] | None:
        """The workers to which tasks are confined, while there are others to avoid."""
        return sorted(self.working) if 0 < len(self.working) < len(self._members) else None

    @property
    def running(self) -> list[str]:
        """The working ones that are not paused, if there are any."""
        return sorted(address for address, member in self.working.items() if not member.is_paused) or sorted(
            self.working
        )

    @property
    def frozen(self) -> set[str]:
        """A paused worker still hands out what it holds; these do not."""
        return {
            address for address in self._members.keys() - self.working.keys() if not self._members[address].is_paused
        }

    def update(self, reports: Mapping[str, Mapping[str, Any]], now: float | None = None) -> None:
        """From the scheduler's description of each worker. Raises once there is no more point in waiting."""
        now = time.monotonic() if now is None else now
        elapsed = min(now - self.updated, 4 * planner.POLL_SECONDS)  # a longer break says nothing of the workers
        is_first = self.updated == -math.inf
        self.updated = now
        members = {address: self._member(address, report, elapsed) for address, report in reports.items()}
        limit = self._idle_seconds + planner.HEARTBEAT_SECONDS_PER_WORKER * len(members)
        working = {address: member for address, member in members.items() if member.idle_seconds < limit}
        for address in self.working.keys() & members.keys() - working.keys():
            logger.warning("worker %s %s", address, members[address].trouble)
        if not members and (self._members or is_first):
            logger.warning("waiting for a worker to join the cluster")
        self._replace(members, working)
        self._empty_seconds = 0 if members else self._empty_seconds + elapsed
        if not working:
            self._check_stall()

    def _replace(self, members: dict[str, Member], working: dict[str, Member]) -> None:
        """Dask forgets a task that prefers a lost worker, if for a moment no other is running."""
        allowed = self.allowed
        was_running = {address for address, member in self._members.items() if not member.is_paused}
        running = {address for address, member in members.items() if not member.is_paused}
        self._has_lost_one |= bool(self._members.keys() - members.keys())
        self._members = members
        self.working = working
        is_fresh_start = self._has_lost_one and bool(running) and running.isdisjoint(was_running)
        if is_fresh_start or self.allowed != allowed:
            self.epoch += 1
            self._has_lost_one = False

    def _member(self, address: str, report: Mapping[str, Any], elapsed: float) -> Member:
        before = self._members.get(address)
        is_silent = before is not None and before.last_seen == report["last_seen"]
        is_busy = bool(report["metrics"].get("task_counts", {}).get("executing"))
        is_paused = report["status"] == "paused"
        is_idle = is_silent or (is_paused and not is_busy)
        idle_seconds = before.idle_seconds + elapsed if before and is_idle else 0.0
        return Member(report["nthreads"], report["memory_limit"], report["last_seen"], idle_seconds, is_paused)

    def insist_on(self, address: str) -> None:
        """Raise if a worker that the fit cannot do without has been out for too long."""
        member = self._members[address]
        if member.idle_seconds > self._idle_seconds + self._patience():
            raise RunError(f"the fit cannot go on without worker {address}, which {member.trouble}")

    def _patience(self) -> float:
        return planner.LATE_STALL_SECONDS if self.updated > self.deadline else planner.STALL_SECONDS

    def _check_stall(self) -> None:
        if self._members:
            self.insist_on(min(self._members, key=lambda address: self._members[address].idle_seconds))
        elif self.updated > self.deadline and self._empty_seconds > self._patience():
            raise RunError("max_time has passed, and the cluster has no worker")
