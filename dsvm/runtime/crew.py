"""The executor of a task that leads a crew: helper tasks on other workers, which have the same inputs.

A step through the scheduler costs some milliseconds for each worker. Between a lead and its helpers, on Dask's own
connections, it costs a tenth of that. The lead never depends on a helper: what one leaves undone is done by the rest.
"""

import asyncio
import pickle
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar, cast

from distributed.comm import Comm

from dsvm.planner import crew as planner
from dsvm.planner.machines import Machines
from dsvm.runtime.executor import Done
from dsvm.runtime.local import LocalExecutor
from dsvm.runtime.parcels import Derived, Known, Packer
from dsvm.runtime.tasks import Ref, Task, Timing
from dsvm.threads import Team

T = TypeVar("T")


class Answer(NamedTuple):
    """A helper's, to one request."""

    results: list[tuple[object, float]]  # each with its seconds
    kernel_entries: int
    failure: BaseException | None = None


@dataclass(eq=False)
class _Batch(Generic[T]):
    number: int
    tasks: Sequence[Task[T]]
    done: Done[T] | None
    waiting: deque[int]
    results: dict[int, T] = field(default_factory=dict)
    answers: "queue.SimpleQueue[tuple[_Claim, str, bytes | BaseException] | None]" = field(
        default_factory=queue.SimpleQueue
    )  # None says that a claim was given back
    lock: threading.Lock = field(default_factory=threading.Lock)


class _Claim(NamedTuple):
    batch: _Batch[object]
    numbers: list[int]


@dataclass(eq=False)
class _Helper:
    comm: Comm
    address: str
    threads: int
    known: Known = field(default_factory=dict)
    claims: "asyncio.Queue[_Claim | None]" = field(default_factory=asyncio.Queue)  # None dismisses it


class Crew(LocalExecutor):
    """The coroutines run on the worker's event loop, and everything else on the lead's threads."""

    def __init__(self, team: Team, machines: Machines, address: str, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(team, machines)
        self._address = address
        self._loop = loop
        self._packer = Packer()
        self._lock = threading.Lock()
        self._open: list[_Batch[object]] = []
        self._helpers: set[_Helper] = set()
        self._idle: list[_Helper] = []
        self._is_over = False

    def run(self, tasks: Sequence[Task[T]], done: Done[T] | None = None, spread: bool = False) -> list[T]:
        """The first task is the lead's own."""
        if len(tasks) < 2 or tasks[0].phase in planner.LIGHT_PHASES:
            return super().run(tasks, done)
        batch = _Batch(next(self._batches), tasks, done, deque(range(1, len(tasks))))
        self._post(cast(_Batch[object], batch))
        try:
            self.team.map(lambda thread: self._work(batch, None if thread else 0), range(self.team.size))
            while len(batch.results) < len(tasks):
                self._receive(batch, planner.WAKING_SECONDS)
                self._work(batch)
        finally:
            with self._lock:
                self._open.remove(cast(_Batch[object], batch))
        return [batch.results[i] for i in range(len(tasks))]

    def derive(self, tasks: Sequence[Task[T]], spread: bool = False) -> list[Ref[T]]:
        return [Derived(each.call) for each in tasks]

    def add_constant(self, value: object) -> None:
        self._packer.add_constant(value)

    @property
    def idle_helpers(self) -> list[int]:
        return [helper.threads for helper in reversed(self._idle)]

    def _worker_name(self) -> str:
        return self._address

    def _post(self, batch: _Batch[object]) -> None:
        claims = []
        with self._lock:
            self._open.append(batch)
            while self._idle and batch.waiting:
                helper = self._idle.pop()  # the last to finish, whose caches are warm
                claims.append((helper, self._claim(batch, helper)))
        if claims:
            self._loop.call_soon_threadsafe(self._hand_out, claims)

    def _hand_out(self, claims: Sequence[tuple[_Helper, _Claim | None]]) -> None:
        for helper, claim in claims:
            helper.claims.put_nowait(claim)

    def _claim(self, batch: _Batch[object], helper: _Helper) -> _Claim:
        """A task for each of its threads, if that leaves enough for the others."""
        fair = -(-len(batch.tasks) * helper.threads // self.machines.threads)
        return _Claim(batch, [batch.waiting.popleft() for _ in range(min(helper.threads, fair, len(batch.waiting)))])

    def _work(self, batch: _Batch[T], first: int | None = None) -> None:
        i = self._next(batch) if first is None else first
        while i is not None:
            self._finish(batch, i, self._timed(batch.tasks[i], batch.number))
            self._receive(batch)
            i = self._next(batch)

    def _next(self, batch: _Batch[T]) -> int | None:
        self.team.check()
        with self._lock:
            return batch.waiting.popleft() if batch.waiting else None

    def _finish(self, batch: _Batch[T], i: int, result: T) -> None:
        with batch.lock:
            batch.results[i] = result
            if batch.done:
                batch.done(i, result)

    def _receive(self, batch: _Batch[T], patience: float = 0) -> None:
        """Take in the helpers' answers, after waiting that long for the first."""
        while True:
            try:
                arrival = batch.answers.get(timeout=patience)
            except queue.Empty:
                return
            patience = 0
            if arrival is None:
                continue
            claim, address, packed = arrival
            answer: Answer = pickle.loads(packed) if isinstance(packed, bytes) else Answer([], 0, packed)
            self.team.count_entries(answer.kernel_entries, itemsize=4)
            if answer.failure is not None:
                raise answer.failure
            for i, (result, seconds) in zip(claim.numbers, answer.results, strict=True):
                self.timings.append(Timing(batch.tasks[i].phase, batch.number, address, seconds, 0))
                self._finish(batch, i, cast(T, result))

    async def employ(self, comm: Comm, address: str, threads: int) -> None:
        """Give work to the helper at the other end, until it or the crew is gone."""
        helper = _Helper(comm, address, threads)
        self._helpers.add(helper)
        claim = None if self._is_over else self._more(helper) or await helper.claims.get()
        try:
            while claim is not None:
                packed = await self._ask(helper, claim)
                finished, claim = claim, self._more(helper)  # it counts as idle before the lead hears of it
                finished.batch.answers.put((finished, address, packed))
                del finished, packed
                claim = claim or (None if self._is_over else await helper.claims.get())
        except OSError:
            assert claim is not None
            with self._lock:
                claim.batch.waiting.extendleft(claim.numbers)
            claim.batch.answers.put(None)
        finally:
            self._helpers.remove(helper)

    def _more(self, helper: _Helper) -> _Claim | None:
        with self._lock:
            for batch in reversed(self._open):  # an inner one holds up the lead
                if batch.waiting:
                    return self._claim(batch, helper)
            self._idle.append(helper)
        return None

    async def _ask(self, helper: _Helper, claim: _Claim) -> bytes | BaseException:
        calls: list[Callable[[], object]] = [claim.batch.tasks[i].call for i in claim.numbers]
        try:
            request = self._packer.request(calls, helper.known, self.team.deadline - time.monotonic())
        except Exception as error:
            return error
        await helper.comm.write(pickle.dumps(request))
        return cast(bytes, await helper.comm.read())

    def keep_only(self, addresses: Collection[str]) -> None:
        """Stop waiting for helpers on any other worker."""
        for helper in self._helpers:
            if helper.address not in addresses:
                helper.comm.abort()

    def dismiss(self) -> None:
        self._is_over = True
        self.keep_only(())
        self._hand_out([(helper, None) for helper in self._helpers])
