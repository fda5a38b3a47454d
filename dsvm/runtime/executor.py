"""Where tasks run. The driver sees only this interface; `cluster.py` offers it on Dask."""

import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from dsvm.threads import Team, usable_cores

CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"

Ref: TypeAlias = Any
"""A task's result, wherever it lies. As an argument of a task, alone or in nested lists, it stands for that result."""


class Task(NamedTuple):
    phase: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    spread: bool = False  # deal it out evenly, even if its small inputs all lie on one worker


class Timing(NamedTuple):
    """One finished task. The tasks of a batch were free to run side by side."""

    phase: str
    batch: int
    worker: str
    seconds: float
    nbytes: int


Steps: TypeAlias = Generator[list[Task], list[Any], Any]
"""A routine that yields the tasks it needs next, and is sent their results."""


class _Literal:
    """Hides a value's insides from Dask, which would search them for futures."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


class Lost(Exception):
    """Rows that the driver placed on a worker are gone with it."""


class Executor:
    """Runs tasks on this process's threads. A reference is simply the result."""

    is_local = True

    def __init__(self, threads: int) -> None:
        self.team, self.batches = Team(threads), itertools.count(1)
        self._timings: list[Timing] = []

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return self.team.size

    @property
    def workers(self) -> int:
        """How many processes the tasks run in."""
        return 1

    def memory(self) -> tuple[float, float]:
        """The bytes that one task may use, and that all results together may."""
        return _local_memory() / 4 / self.slots, _local_memory() / 2

    def set_deadline(self, deadline: float) -> None:
        """Tasks still running then raise `OutOfTime`."""
        self.team.deadline = deadline - time.time() + time.monotonic()

    def start(self, tasks: Sequence[Task], done: Callable[[int, Any], None] | None = None) -> list[Ref]:
        batch, lock = next(self.batches), threading.Lock()

        def run(i: int) -> Any:
            began = time.perf_counter()
            result = tasks[i].function(*tasks[i].arguments)
            thread = threading.current_thread().name
            self._timings.append(Timing(tasks[i].phase, batch, thread, time.perf_counter() - began, 0))
            if done:
                with lock:
                    done(i, result)
            return result

        return self.team.map(run, range(len(tasks)))

    def run(self, tasks: Sequence[Task], done: Callable[[int, Any], None] | None = None) -> list[Any]:
        """The results themselves. `done` hears of each as it arrives, one at a time."""
        return self.start(tasks, done)

    def share(self, value: Any) -> Ref:
        """Send once what many tasks need."""
        return self.start([Task("gather", _Literal(value), ())])[0]

    def side_by_side(self, function: Callable[[Any], None], items: Sequence[Any], allowed: bool = True) -> None:
        """Run several drivers at once, each of which may start tasks."""
        (self.team if allowed else Team()).map(function, items)

    def wait(self, refs: Sequence[Ref]) -> None:
        """Return once the results exist."""

    def place(self, make: Callable[[], Any]) -> Ref:
        """Hand the driver's own rows to the tasks."""
        return make()

    def adopt(self, piece: Any) -> Ref:
        """Make one of a source's pieces fit to be a task's argument."""
        return piece

    def check_paths(self, locations: Sequence[Any]) -> None:
        """Refuse to go on unless every worker can see these paths."""

    def timings(self) -> list[Timing]:
        return self._timings

    def together(self, routines: Sequence[Steps], between: Callable[[], None] = lambda: None) -> None:
        """Advance the routines in step, so that their tasks share the workers."""
        replies: dict[Steps, Any] = dict.fromkeys(routines)
        while replies:
            asked = {}
            for routine, reply in replies.items():
                try:
                    asked[routine] = routine.send(reply)
                except StopIteration:
                    continue
            between()
            results = iter(self.run([task for tasks in asked.values() for task in tasks]))
            replies = {routine: [next(results) for _ in tasks] for routine, tasks in asked.items()}


@cache
def _local_memory() -> float:
    """The machine's bytes, or the container's if it has fewer."""
    import psutil

    limits = (path.read_text().strip() for path in map(Path, CONTAINER_LIMITS) if os.access(path, os.R_OK))
    return float(min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())]))


def find_client(client: Any) -> Any:
    """The client to use: the one given, or the active one. Inside a Dask task there is none, so it cannot deadlock."""
    if client is not None or "distributed" not in sys.modules:
        return client or None
    from dsvm.runtime.cluster import active_client

    return active_client()


@contextmanager
def open_executor(client: Any = None, n_jobs: int | None = None) -> Iterator[Executor]:
    if client := find_client(client):
        from dsvm.runtime.cluster import ClusterExecutor

        with ClusterExecutor(client).working() as executor:
            yield executor
    else:
        local = Executor(usable_cores(n_jobs))
        with local.team.working():
            yield local
