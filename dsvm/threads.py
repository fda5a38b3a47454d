"""Share the cores among nested pieces of work, and stop them all promptly."""

import itertools
import math
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
SHARED_CYCLES = 6e5  # less work than this is not worth waking another thread
CALL_CYCLES = 1e8  # compiled code returns about this often, so that Ctrl-C and deadlines are noticed
RUNS_PER_THREAD = 4  # of one piece of work, so that a thread that starts late holds nobody up
KEPT_SCRATCH_BYTES = 16e6  # stay with a thread between fits, so that small fits and short tasks touch no fresh page
ALIGNMENT = 64  # bytes in the widest register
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
        self.size = size
        self.deadline = deadline  # on this machine's `time.monotonic`
        self.idle = size - 1
        self.is_stopped = False
        self.entries = 0  # of kernel matrices, that these threads have computed
        self.float64_entries = 0  # among them
        self._lock = threading.Lock()
        self._pool: ThreadPoolExecutor | None = None

    @contextmanager
    def working(self) -> Iterator["Team"]:
        """Make this the calling thread's team. Afterwards its helpers end, and large scratch buffers are freed."""
        outer = _local.team
        _local.team = self
        try:
            yield self
        finally:
            _local.team = outer
            if self._pool is not None:
                self._pool.shutdown(wait=False)
                self._pool = None
            if outer is _ALONE and _local.scratch_bytes > KEPT_SCRATCH_BYTES:
                _trim_scratch()

    def resize(self, size: int) -> None:
        """While no `map` is running."""
        self._count_idle(size - self.size)
        self.size = size
        self._pool = None  # its threads end when it is collected

    def check(self) -> None:
        if self.is_stopped or time.monotonic() > self.deadline:
            raise OutOfTime

    def count_entries(self, count: int, itemsize: int) -> None:
        with self._lock:
            self.entries += count
            if itemsize == 8:
                self.float64_entries += count

    def _count_idle(self, change: int) -> None:
        with self._lock:
            self.idle += change

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        job = _Job(function, items)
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
        return [job.results[i] for i in range(len(items))]

    def _work(self, job: "_Job[Item, Result]") -> None:
        try:
            for i in job.counter:
                if job.failures or i >= len(job.items):
                    return
                self.check()
                if self.idle > 0 and i + 1 < len(job.items):
                    self._recruit(job)
                job.results[i] = job.function(job.items[i])
        except Exception as error:
            job.failures.append(error)

    def _recruit(self, job: "_Job[Item, Result]") -> None:
        with self._lock:
            if self.idle > 0:
                self.idle -= 1
                # A thread that waits for its own helpers counts as idle, so nested calls need more than `size`.
                self._pool = self._pool or ThreadPoolExecutor(4 * self.size, "dsvm")
                job.helpers.append(self._pool.submit(self._assist, job))

    def _assist(self, job: "_Job[Item, Result]") -> None:
        _local.team = self
        try:
            self._work(job)
        except BaseException as error:
            job.failures.append(error)
        self._count_idle(1)


@dataclass
class _Job(Generic[Item, Result]):
    """It forms no reference cycle, so the arrays that its function holds are freed as soon as it ends."""

    function: Callable[[Item], Result]
    items: Sequence[Item]
    results: dict[int, Result] = field(default_factory=dict)
    counter: Iterator[int] = field(default_factory=itertools.count)
    helpers: list[Future[None]] = field(default_factory=list)
    failures: list[BaseException] = field(default_factory=list)


_ALONE = Team()


class _Local(threading.local):
    def __init__(self) -> None:
        self.team = _ALONE
        self.scratch: dict[tuple[str, np.dtype], np.ndarray] = {}
        self.scratch_bytes = 0


_local = _Local()


def team() -> Team:
    return _local.team


def share_out(function: Callable[[int, int], Result], n_targets: int, grain: int, cycles: float) -> list[Result]:
    """Call `function(start, stop)` on runs of targets, each a multiple of `grain`, with any idle threads' help."""
    calls = cycles / CALL_CYCLES
    if team().idle > 0 and cycles > SHARED_CYCLES:
        calls_each = min(RUNS_PER_THREAD, int(cycles / SHARED_CYCLES / RUNS_PER_THREAD) + 1)
        calls = max(calls, team().size * calls_each)
    size = -(-n_targets // (grain * max(int(calls), 1))) * grain
    return team().map(lambda start: function(start, min(start + size, n_targets)), range(0, n_targets, size))


@cache
def _thread_pools() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _BlasLimit:
    """The limit is the whole process's, so the first caller sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limit = ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limit.close()


single_threaded_blas = _BlasLimit().held


def scratch(name: str, size: int, dtype: DTypeLike) -> np.ndarray:
    """This thread's reusable buffer, aligned for vector loads. Fresh memory is slow to touch.

    It is zero when new, and otherwise holds whatever its last user left, NaN included: write before reading.
    """
    key = name, np.dtype(dtype)
    buffer = _local.scratch.get(key)
    if buffer is None or len(buffer) < size:
        buffer = np.zeros(size + ALIGNMENT, dtype)
        buffer = buffer[-buffer.ctypes.data % ALIGNMENT // buffer.itemsize :]
        _local.scratch[key] = buffer
        _local.scratch_bytes = sum(kept.nbytes for kept in _local.scratch.values())
    return buffer


def _trim_scratch() -> None:
    """Free this thread's largest buffers."""
    buffers = _local.scratch
    while _local.scratch_bytes > KEPT_SCRATCH_BYTES:
        largest = max(buffers, key=lambda key: buffers[key].nbytes)
        _local.scratch_bytes -= buffers.pop(largest).nbytes
