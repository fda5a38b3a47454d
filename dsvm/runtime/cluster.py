"""The executor on Dask futures.

Every call goes through `_surviving`, which is the one answer to a worker that dies, freezes or is paused: forget the
results that went with it, and try again. `lineage.py` knows how to make those again that are still needed.
"""

import pickle
import threading
import time
import uuid
import warnings
import weakref
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar, cast

import distributed
from distributed import Client, Future
from distributed.worker import thread_state

import dsvm
from dsvm.data.location import Location
from dsvm.errors import InputError, RunError
from dsvm.planner import machines as planner
from dsvm.planner.machines import Machines
from dsvm.runtime import worker
from dsvm.runtime.executor import Done, Executor
from dsvm.runtime.lineage import Call, Origin, Placement, Remote, pack, trace
from dsvm.runtime.tasks import Ref, Task, task
from dsvm.runtime.watch import Upset, Watch
from dsvm.threads import Team, team

T = TypeVar("T")


def active_client() -> Client | None:
    with suppress(ValueError):
        return None if hasattr(thread_state, "execution_state") else distributed.default_client()
    return None


def _entrance() -> Callable[..., object]:
    def enter(order: bytes, phase: str, payload: bytes, inputs: list[object]) -> object:  # travels by value
        return __import__("dsvm.runtime.worker").runtime.worker.perform(order, phase, payload, inputs)

    return enter


def _inspector() -> Callable[..., tuple[str, list[bool]]]:
    def inspect(locations: list[tuple[str, dict[str, object]]]) -> tuple[str, list[bool]]:  # travels by value
        try:
            import dsvm
            from dsvm.data.location import Location
        except ImportError:
            return "not installed", []
        return dsvm.__version__, [Location(*location).exists() for location in locations]

    return inspect


def _call_all(calls: Sequence[Callable[[], T]]) -> list[T]:
    return team().map(lambda call: call(), calls)


class ClusterExecutor(Executor):
    def __init__(self, client: Client, patience: float) -> None:
        super().__init__(Team(planner.SIDE_BY_SIDE))
        self.client = client
        self._name = uuid.uuid4().hex[:12]
        self._watch = Watch(client, self.team, time.monotonic() + patience)
        self._remotes: weakref.WeakSet[Remote[object]] = weakref.WeakSet()
        self._allowed: list[str] | None = None
        self._epoch = 0  # of the roster, when lost results were last forgotten
        self._lock = threading.RLock()  # solves that run side by side share the results
        self._kernel_entries = 0
        self.check_paths([])

    @contextmanager
    def working(self) -> Iterator["ClusterExecutor"]:
        stream = self.client.scheduler_comm
        interval, stream.interval = stream.interval, planner.BATCHING_SECONDS
        try:
            with self.team.working():
                yield self
        except BaseException:
            with suppress(Exception):
                self._watch.send(partial(self._on_workers, worker.stop, self._name)).result(2 * planner.POLL_SECONDS)
            raise
        finally:
            stream.interval = interval

    @property
    def machines(self) -> Machines:
        self._watch.await_workers()
        members = self._watch.roster.working.values()
        return Machines.cluster([(member.memory_limit, member.threads) for member in members] or [(None, 1)])

    @property
    def kernel_entries(self) -> int:
        return self._kernel_entries

    def set_deadline(self, deadline: float) -> None:
        super().set_deadline(deadline)
        if deadline < float("inf"):
            self._watch.roster.deadline = deadline

    def run(self, tasks: Sequence[Task[T]], done: Done[T] | None = None, spread: bool = False) -> list[T]:
        if len(tasks) > 1 and not done and self.machines.workers == 1:  # there is nothing for the scheduler to decide
            return self.run([task(tasks[0].phase, _call_all, [each.call for each in tasks])])[0]
        calls = [pack(each) for each in tasks]
        results: dict[int, T] = {}

        def attempt() -> None:
            left = [i for i in range(len(calls)) if i not in results]
            with self._lock:
                epoch = self._epoch
                inputs = self._futures([origin for i in left for origin in calls[i].inputs])
                futures = dict(zip(left, self._submit([calls[i] for i in left], inputs, True, spread), strict=True))
            groups = [[i] for i in left] if done else [left]

            def receive(group: int, replies: list[worker.Reply]) -> None:
                for i, reply in zip(groups[group], replies, strict=True):
                    results[i] = cast(T, self._open(reply))
                    if done:
                        done(i, results[i])

            gather = partial(self.client.gather, asynchronous=True)
            self._watch.await_all([partial(gather, [futures[i] for i in group]) for group in groups], epoch, receive)

        if tasks:
            self._surviving(attempt)
        return [results[i] for i in range(len(tasks))]

    def start(self, tasks: Sequence[Task[T]], spread: bool = False) -> list[Ref[T]]:
        calls = [pack(each) for each in tasks]
        remotes = [Remote[T](call) for call in calls]

        def attempt() -> None:
            with self._lock:
                inputs = self._futures([origin for call in calls for origin in call.inputs])
                for remote, future in zip(remotes, self._submit(calls, inputs, False, spread), strict=True):
                    self._keep(remote.origin, future)

        if tasks:
            self._surviving(attempt)
        return [*remotes]

    def wait(self, refs: Sequence[Ref[object]]) -> None:
        async def finished(futures: list[Future]) -> None:
            for future in futures:  # `distributed.wait` needs `as_current`, which changes Dask's global config
                await future.exception(asynchronous=True)
            failed = [future for future in futures if future.status in ("error", "cancelled")]
            await self.client.gather(failed[:1], asynchronous=True)

        def attempt() -> None:
            with self._lock:
                epoch = self._epoch
                futures = self._futures([ref.origin for ref in refs if isinstance(ref, Remote)])
            self._watch.await_all([partial(finished, list(futures.values()))], epoch, lambda *_: None)

        self._surviving(attempt)

    def place(self, makers: Sequence[Callable[[], T]]) -> list[Ref[T]]:
        """Each is sent when a task first needs it."""
        return [Remote[T](Placement(make, seat)) for seat, make in enumerate(makers)]

    def borrow(self, future: "Future[T]") -> Ref[T]:
        return Remote[T](future)

    def check_paths(self, locations: Sequence[Location]) -> None:
        def judge(_: int, replies: dict[str, tuple[str, list[bool]] | Exception]) -> None:
            for address, reply in replies.items():
                if isinstance(reply, Exception):  # the worker has just left
                    continue
                version, is_seen = reply
                if version != dsvm.__version__:
                    raise InputError(f"dsvm is {dsvm.__version__} here but {version} on worker {address}")
                if not all(is_seen):
                    place = locations[is_seen.index(False)]
                    raise InputError(f"worker {address} cannot see {place}: use a shared file system or object storage")

        def attempt() -> None:
            self._watch.await_workers()
            request = partial(self._on_workers, _inspector(), [(place.url, place.options) for place in locations])
            self._watch.await_all([request], self._epoch, judge)

        self._surviving(attempt)

    def _surviving(self, attempt: Callable[[], None]) -> None:
        for upsets in range(planner.MOST_UPSETS):
            self.team.check()
            self._watch.look(at_once=upsets > 0)
            if upsets or self._epoch != self._watch.roster.epoch:
                self._forget_lost()
            with suppress(Upset, CancelledError):
                return attempt()
            time.sleep(upsets * planner.POLL_SECONDS / 2)
        raise RunError("workers keep leaving, or one has taken with it some input that had been scattered to it")

    def _forget_lost(self) -> None:
        """Keep the results that lie on working workers alone. A copy elsewhere might be the one that Dask asks for."""
        with self._lock:
            self._epoch = self._watch.roster.epoch
            self._allowed = self._watch.roster.allowed
            keys = [remote.future.key for remote in self._remotes if remote.future is not None]
            holders = self._watch.ask_scheduler(lambda: self.client.scheduler.who_has(keys=keys))
            for remote in self._remotes:
                if remote.future is not None:
                    places = set(holders.get(remote.future.key, ()))
                    if remote.future.cancelled() or not places or places - self._watch.roster.working.keys():
                        remote.future = None

    def _futures(self, wanted: Sequence[Origin]) -> dict[Origin, Future]:
        """Submit whatever they lack. Results that are needed only on the way last as long as the tasks that do."""
        futures, lacking = trace(wanted)
        for origin in lacking:
            if isinstance(origin.recipe, Call):
                [futures[origin]] = self._submit([origin.recipe], futures, is_gathered=False, spread=False)
            elif isinstance(origin.recipe, Placement):
                futures[origin] = self._scatter(origin.recipe)
            else:
                self._watch.await_holders(origin.recipe)
                futures[origin] = origin.recipe
            self._keep(origin, futures[origin])
        return {origin: futures[origin] for origin in wanted}

    def _keep(self, origin: Origin, future: Future) -> None:
        remote = origin.holder()
        if remote is not None:
            remote.future = future
            self._remotes.add(remote)

    def _submit(
        self, calls: Sequence[Call], inputs: dict[Origin, Future], is_gathered: bool, spread: bool
    ) -> list[Future]:
        batch = next(self._batches)
        members = self._watch.roster.working
        solves = self.team.size - self.team.idle
        sharers = -(-len(calls) * solves // max(len(members), 1))
        order = pickle.dumps(
            worker.Order(self._name, batch, sharers, time.monotonic(), self.team.deadline, is_gathered)
        )
        keys = [(f"dsvm-{call.phase}-{self._name}", batch, i) for i, call in enumerate(calls)]
        arguments = [(order, call.phase, call.payload, [inputs[origin] for origin in call.inputs]) for call in calls]
        seats = [
            address for _, address in sorted((k, a) for a, member in members.items() for k in range(member.threads))
        ]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if not spread or len(calls) == 1 or len(members) < 2 or self._allowed is not None:
                columns = zip(*arguments, strict=True)
                return self.client.map(_entrance(), *columns, key=keys, pure=False, workers=self._allowed)
            submit = partial(self.client.submit, _entrance(), pure=False, allow_other_workers=True)
            return [submit(*arguments[i], key=key, workers=[seats[i % len(seats)]]) for i, key in enumerate(keys)]

    def _scatter(self, placement: Placement) -> Future:
        async def scatter(value: object, address: str) -> list[Future]:
            try:
                return await self.client.scatter([value], [address], hash=False, timeout=1, asynchronous=True)
            except (OSError, KeyError) as error:  # the worker has just left
                raise Upset from error

        self._watch.await_workers()
        addresses = sorted(self._watch.roster.working)
        request = partial(scatter, placement.make(), addresses[placement.seat % len(addresses)])
        futures: list[Future] = []
        self._watch.await_all([request], self._epoch, lambda _, found: futures.extend(found))
        return futures[0]

    def _on_workers(self, function: Callable[..., T], *arguments: object) -> Awaitable[dict[str, T | Exception]]:
        workers = list(self._watch.roster.working)
        return self.client._run(function, *arguments, workers=workers, on_error="return")

    def _open(self, reply: worker.Reply) -> object:
        with self._lock:
            self.timings += reply.timings
            self._kernel_entries += reply.kernel_entries
        return reply.value
