"""The driver's side of a crew: choose its workers, fetch its news, and notice when its lead is lost."""

import concurrent.futures
import pickle
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from distributed import Future

from dsvm.planner import crew as planner
from dsvm.planner.machines import POLL_SECONDS
from dsvm.runtime.executor import HELPING, SOLVING, Errand
from dsvm.runtime.watch import Upset, Watch, gathered
from dsvm.runtime.worker import Reply
from dsvm.threads import Team

T = TypeVar("T")


class Seats:
    """Which workers belong to which crew. Solves that run side by side get equal shares of them."""

    def __init__(self, watch: Watch, solvers: Team, driver: str) -> None:
        self._watch = watch
        self._roster = watch.roster
        self._solvers = solvers
        self._driver = driver
        self._crews: dict[str, list[str]] = {}
        self._has_moved = False
        self._lock = threading.Lock()

    def _others_tasks(self) -> dict[str, list[str]]:
        """By worker. Helpers do not count, since they make way."""
        processing = self._watch.ask_scheduler(self._watch.client.scheduler.processing)
        return {
            address: [name for name in map(str, keys) if self._driver not in name and f"dsvm-{HELPING}" not in name]
            for address, keys in processing.items()
        }

    def should_move(self, lead: str) -> bool:
        """Whether a lead that has not begun waits for another fit's, which chose that worker at the same moment."""
        if self._has_moved:
            return False
        leads = {
            address: sum(f"dsvm-{SOLVING}" in name for name in names) for address, names in self._others_tasks().items()
        }
        is_full = {address: leads.get(address, 0) >= member.threads for address, member in self._roster.working.items()}
        self._has_moved = is_full.get(lead, False) and not all(is_full.values())
        return self._has_moved

    @contextmanager
    def taken(self, name: str, seconds: float) -> Iterator[list[str]]:
        """For so many `seconds` of work. The first address is the lead's, and may have been another's helper."""
        others = self._others_tasks() if len(self._roster.working) > 1 else {}
        with self._lock:
            running = self._roster.running
            if not running:
                raise Upset
            if self._has_moved:  # the other fit may be moving too
                random.Random().shuffle(running)
            leads = Counter(crew[0] for crew in self._crews.values())
            helpers = {address for crew in self._crews.values() for address in crew[1:]}
            lead = min(running, key=lambda address: (leads[address], bool(others.get(address)), address in helpers))
            for crew in self._crews.values():
                if lead in crew[1:]:
                    crew.remove(lead)
            self._crews[name] = [lead]
        try:
            yield self.grown(name, seconds)
        finally:
            with self._lock:
                del self._crews[name]

    def grown(self, name: str, seconds: float) -> list[str]:
        """The crew, with any free workers that it can use now."""
        with self._lock:
            working = self._roster.working
            lead, *helpers = self._crews[name]
            crew = [lead, *(address for address in helpers if address in working)]
            free = working.keys() - {address for other in self._crews.values() for address in other}
            wanted = planner.crew_size(seconds, len(working), self._solvers.size - self._solvers.idle)
            self._crews[name] = crew + sorted(free)[: max(wanted - len(crew), 0)]
            return list(self._crews[name])


@dataclass
class Supervision(Generic[T]):
    watch: Watch
    seats: Seats
    name: str
    errand: Errand[T]
    submit: Callable[[str], Future]  # the task of the member at an address
    _tasks: dict[str, Future] = field(default_factory=dict)
    _has_begun: bool = False

    def see_through(self, addresses: Sequence[str]) -> Reply:
        """Returns the lead's reply. If the lead is lost, that is an `Upset`."""
        lead = addresses[0]
        self._invite(addresses)
        reply = self.watch.send(partial(gathered, self.watch.client, [self._tasks[lead]]))
        try:
            self._follow(lead, reply)
            return reply.result()[0]
        except Upset:
            raise
        except BaseException:
            with suppress(Exception):
                self._hear(self._visit(lead, stops=True).result(2 * POLL_SECONDS), lead)
            raise
        finally:
            reply.cancel()
            for task in self._tasks.values():
                task.release()

    def _follow(self, lead: str, reply: "concurrent.futures.Future[list[Reply]]") -> None:
        began = time.monotonic()
        epoch = self.watch.roster.epoch
        pause = planner.WATCHED_VISIT_SECONDS if self.errand.is_watched else planner.VISIT_SECONDS
        visit = None
        while not concurrent.futures.wait([reply], 0 if visit else pause).done or visit:
            self.watch.team.check()
            visit = visit or self._visit(lead, stops=False)
            if concurrent.futures.wait([visit], POLL_SECONDS).done:
                self._hear(visit.result(), lead)
                visit = None
            self.watch.look()
            is_waiting = not self._has_begun and not reply.done()
            may_never_begin = is_waiting and (self.watch.roster.epoch != epoch or self.seats.should_move(lead))
            if lead not in self.watch.roster.working or may_never_begin:
                raise Upset
            seconds = max(self.errand.seconds, time.monotonic() - began)
            self._invite(self.seats.grown(self.name, seconds)[1:] if not reply.done() else ())

    def _invite(self, addresses: Sequence[str]) -> None:
        """Also those whose helpers have left, to make way for other tasks."""
        for address in addresses:
            if address not in self._tasks or self._tasks[address].status == "finished":
                self._tasks[address] = self.submit(address)

    def _visit(self, lead: str, stops: bool) -> "concurrent.futures.Future[dict[str, bytes | None]]":
        message = {"op": "dsvm_visit", "name": self.name, "working": list(self.watch.roster.working), "stops": stops}
        return self.watch.send(
            lambda: self.watch.client.scheduler.broadcast(msg=message, workers=[lead], on_error="ignore")
        )

    def _hear(self, answers: dict[str, bytes | None], lead: str) -> None:
        packed = answers.get(lead)
        if packed is not None:
            self._has_begun = True
            for news in pickle.loads(packed):
                self.errand.hear(news)
