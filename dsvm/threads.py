"""Share the cores among nested pieces of work, and stop them all promptly."""

import itertools
import math
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
SHARED_CYCLES = 6e5  # less work than this is not worth waking another thread
CALL_CYCLES = 1e8  # compiled code returns about this often, so that Ctrl-C and deadlines are noticed
_local = threading.local()
NPY_HEADERS = threading.Lock()  # NumPy reads them with `ast`, which fails now and then in the threads of Python 3.11


class OutOfTime(Exception):
    """The team's deadline passed, or the team was stopped."""


@cache
def _system_cores() -> int:
    from joblib import cpu_count  # knows about CPU affinity and container quotas

    return cpu_count()


def usable_cores(n_jobs: int | None = None) -> int:
    """Resolve `n_jobs`. The default obeys OMP_NUM_THREADS, which is how joblib and Dask hand out cores."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _system_cores() + 1 + n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if "distributed.nanny" in sys.modules and multiprocessing.parent_process() is None:
        limit = ""  # starting a LocalCluster writes its workers' limit into this process's environment too
    return min(_system_cores(), int(limit)) if limit.isdigit() and int(limit) else _system_cores()


class Team:
    """Threads that help whoever calls `map` while some are idle, so that nested calls never oversubscribe."""

    def __init__(self, size: int = 1, deadline: float = math.inf) -> None:
        self.size, self.deadline, self.idle, self.is_stopped = size, deadline, size - 1, False
        self._lock = threading.Lock()
        self._pool: ThreadPoolExecutor | None = None

    @contextmanager
    def working(self) -> Iterator["Team"]:
        """Make this the calling thread's team."""
        outer, _local.team = team(), self
        try:
            yield self
        finally:
            _local.team = outer
            if self._pool is not None:
                self._pool.shutdown(wait=False)
                self._pool = None

    def check(self) -> None:
        if self.is_stopped or time.time() > self.deadline:
            raise OutOfTime

    def _count_idle(self, change: int) -> None:
        with self._lock:
            self.idle += change

    def map(self, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        job = _Job(function, items, [None] * len(items))
        try:
            self._work(job)
            if job.helpers:
                self._count_idle(1)
                for helper in job.helpers:  # the list grows while helpers recruit
                    wait([helper])
                self._count_idle(-1)
        except BaseException:  # Ctrl-C: the helpers stop at their next check
            self.is_stopped = self is not _ALONE
            raise
        if job.failures:
            raise job.failures[0]
        return job.results

    def _work(self, job: "_Job") -> None:
        try:
            while not job.failures and (i := next(job.counter)) < len(job.items):
                self.check()
                if self.idle > 0 and i + 1 < len(job.items):
                    self._recruit(job)
                job.results[i] = job.function(job.items[i])
        except Exception as error:
            job.failures.append(error)

    def _recruit(self, job: "_Job") -> None:
        with self._lock:
            if self.idle > 0:
                self.idle -= 1
                self._pool = self._pool or ThreadPoolExecutor(4 * self.size, "dsvm")
                job.helpers.append(self._pool.submit(self._assist, job))

    def _assist(self, job: "_Job") -> None:
        _local.team = self
        try:
            self._work(job)
        except BaseException as error:
            job.failures.append(error)
        self._count_idle(1)


@dataclass
class _Job:
    """It forms no reference cycle, so the arrays that its function holds are freed as soon as it ends."""

    function: Callable[[Any], Any]
    items: Sequence[Any]
    results: list[Any]
    counter: Iterator[int] = field(default_factory=itertools.count)
    helpers: list[Any] = field(default_factory=list)
    failures: list[BaseException] = field(default_factory=list)


_ALONE = Team()


def team() -> Team:
    return getattr(_local, "team", _ALONE)


def share_out(function: Callable[[int, int], Any], n_targets: int, grain: int, cycles: float) -> None:
    """Call `function(start, stop)` on runs of targets, each a multiple of `grain`, with any idle threads' help."""
    calls = cycles / CALL_CYCLES
    if team().idle > 0 and cycles > SHARED_CYCLES:
        calls = max(calls, team().size * min(4, int(cycles / SHARED_CYCLES / 4) + 1))
    size = -(-n_targets // (grain * max(int(calls), 1))) * grain
    team().map(lambda start: function(start, min(start + size, n_targets)), range(0, n_targets, size))


def scratch(name: str, size: int, dtype: Any) -> np.ndarray:
    """This thread's reusable buffer: zero when new, and aligned for vector loads. Fresh memory is slow to touch."""
    key = name + np.dtype(dtype).char
    buffer = getattr(_local, key, None)
    if buffer is None or len(buffer) < size:
        buffer = np.zeros(size + 64, dtype)
        buffer = buffer[-buffer.ctypes.data % 64 // buffer.itemsize :]
        setattr(_local, key, buffer)
    return buffer
