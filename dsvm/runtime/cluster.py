"""The executor on Dask futures.

Every task that leaves its result on a worker is a pure function of rows and of numbers that the driver sent, so Dask
can recompute it when a worker dies. The results of solves go back to the driver and are never replayed.
"""

import logging
import math
import time
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import distributed
from distributed.worker import thread_state

import dsvm
from dsvm.errors import InputError, RunError
from dsvm.runtime.executor import Executor, Lost, Ref, Task, Timing
from dsvm.threads import Team, team

logger = logging.getLogger("dsvm")
WORKER_BYTES = 260e6  # an idle worker with dsvm's libraries loaded
SIDE_BY_SIDE = 4  # drivers that may feed the cluster at once
BATCHING_SECONDS = 1e-3  # for which Dask may hold a message back. Its default of 10 ms would be paid in every round
UNLIMITED_BYTES = 4e9  # assumed of a worker that has no memory limit
_teams: "weakref.WeakKeyDictionary[Team, str]" = weakref.WeakKeyDictionary()  # of the tasks running in this process


def active_client() -> Any:
    with suppress(ValueError):
        return None if hasattr(thread_state, "execution_state") else distributed.default_client()


def _perform(token: str, sharers: int, deadline: float, function: Callable[..., Any], *arguments: Any) -> Any:
    own = Team(max(1, distributed.get_worker().state.nthreads // sharers), deadline - time.time() + time.monotonic())
    _teams[own] = token
    with own.working():
        return function(*arguments)


def _call_all(calls: list[list[Any]]) -> list[Any]:
    return team().map(lambda call: call[0](*call[1:]), calls)


def _stop(token: str) -> None:
    for running, owner in list(_teams.items()):
        if owner == token:
            running.is_stopped = True


def _inspector() -> Callable[..., Any]:
    def inspect(locations: list[tuple[str, dict[str, Any]]]) -> tuple[str, list[bool]]:  # travels by value
        try:
            import dsvm
            from dsvm.data.location import Location
        except ImportError:
            return "not installed", []
        return dsvm.__version__, [Location(*location).exists() for location in locations]

    return inspect


class ClusterExecutor(Executor):
    is_local = False

    def __init__(self, client: Any) -> None:
        super().__init__(SIDE_BY_SIDE)
        self.client, self.token, self.deadline, self.began = client, uuid.uuid4().hex[:12], math.inf, time.time()
        if not client.nthreads():
            logger.warning("waiting for a worker to join the cluster")
        self._threads = client.nthreads()
        if not self._threads:
            waiting = client.submit(int, key=f"dsvm-wait-{self.token}")  # an adaptive cluster grows only for tasks
            waiting.result()
            self._threads = client.nthreads()
        self.check_paths([])
        client.get_task_stream(start=self.began)  # the scheduler records tasks from the first request on

    @contextmanager
    def working(self) -> Iterator["ClusterExecutor"]:
        stream = self.client.scheduler_comm
        interval, stream.interval = stream.interval, BATCHING_SECONDS
        try:
            with self.team.working():
                yield self
        except BaseException:
            with suppress(Exception):
                self.client.run(_stop, self.token, on_error="ignore", callback_timeout=3)
            raise
        finally:
            stream.interval = interval

    @property
    def slots(self) -> int:
        return max(1, sum(self._threads.values()))

    @property
    def workers(self) -> int:
        return max(1, len(self._threads))

    def memory(self) -> tuple[float, float]:
        """Dask pauses a worker at 80% of its limit. Running tasks get half of what is left below 70%."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        rooms = [
            (max(0.7 * (w["memory_limit"] or UNLIMITED_BYTES) - WORKER_BYTES, 40e6), w["nthreads"]) for w in workers
        ]
        rooms = rooms or [(UNLIMITED_BYTES / 2, 1)]
        return min(room / 2 / threads for room, threads in rooms), sum(room / 2 for room, _ in rooms)

    def set_deadline(self, deadline: float) -> None:
        self.deadline = deadline

    def check_paths(self, locations: Sequence[Any]) -> None:
        replies = self.client.run(_inspector(), [(place.url, place.options) for place in locations], on_error="return")
        for worker, reply in replies.items():
            if isinstance(reply, Exception):  # the worker has just left
                continue
            if reply[0] != dsvm.__version__:
                raise InputError(f"dsvm is {dsvm.__version__} here but {reply[0]} on worker {worker}")
            for place, seen in zip(locations, reply[1], strict=True):
                if not seen:
                    raise InputError(f"worker {worker} cannot see {place}: use a shared file system or object storage")

    def start(self, tasks: Sequence[Task], done: Callable[[int, Any], None] | None = None) -> list[Ref]:
        batch = next(self.batches)
        self.team.check()
        drivers = self.team.size - self.team.idle
        settings = self.token, -(-len(tasks) * drivers // self.workers), self.deadline
        seats, futures = sorted((k, w) for w, threads in self._threads.items() for k in range(threads)), []
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            for i, (phase, function, arguments, spread) in enumerate(tasks):
                options: dict[str, Any] = {"key": (f"dsvm-{phase}-{self.token}", batch, i)}
                if spread and len(tasks) > 1 and seats:
                    options |= {"workers": [seats[i % len(seats)][1]], "allow_other_workers": True}
                futures.append(self.client.submit(_perform, *settings, function, *arguments, **options))
        return futures

    def run(self, tasks: Sequence[Task], done: Callable[[int, Any], None] | None = None) -> list[Any]:
        if len(tasks) > 1 and self.workers == 1 and not done:  # there is nothing for the scheduler to decide
            calls = [[task.function, *task.arguments] for task in tasks]
            return self.run([Task(tasks[0].phase, _call_all, (calls,))])[0]
        futures = self.start(tasks)
        with self._explained():
            if done:
                self._threads = self.client.nthreads() or self._threads
                order = {future.key: i for i, future in enumerate(futures)}
                for future in distributed.as_completed(futures, loop=self.client.loop):
                    done(order[future.key], future.result())
            return self.client.gather(futures)

    def wait(self, refs: Sequence[Ref]) -> None:
        with self._explained(), self.client.as_current():
            distributed.wait(refs)
            self.client.gather([ref for ref in refs if ref.status == "error"])
        self._threads = self.client.nthreads() or self._threads

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker as error:
            raise RunError(f"workers died repeatedly on the task {error.task}; they may need more memory") from None
        except CancelledError as error:
            if self.client.status != "running" or "scheduler" in str(getattr(error, "reason", "")):
                raise RunError("the connection to the scheduler was lost") from None
            raise Lost from error

    def place(self, make: Callable[[], Any]) -> Ref:
        return self.client.scatter([make()], hash=False)[0]

    def adopt(self, piece: Any) -> Ref:
        return self.client.compute(piece.delayed) if hasattr(piece, "delayed") else piece

    def timings(self) -> list[Timing]:
        found = []
        for record in self.client.get_task_stream(start=self.began - 60):
            key = record["key"]
            if isinstance(key, tuple | list) and str(key[0]).endswith(self.token):
                seconds = sum(s["stop"] - s["start"] for s in record["startstops"] if s["action"] == "compute")
                found.append(Timing(key[0].split("-")[1], key[1], record["worker"], seconds, record.get("nbytes") or 0))
        return found
