"""The executor on Dask futures.

Every call goes through `_surviving`, which is the one answer to a worker that dies, freezes or is paused: forget the
results that went with it, and try again. `lineage.py` knows how to make those again that are still needed.
"""

import math
import pickle
import threading
import time
import uuid
import warnings
import weakref
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import distributed
from dask.typing import Key
from distributed import Client, Future, Worker
from distributed.worker import thread_state

import dsvm
from dsvm.data.location import Location
from dsvm.errors import InputError, RunError
from dsvm.planner import machines as planner
from dsvm.planner.machines import Machines
from dsvm.runtime import members, worker
from dsvm.runtime.executor import HELPING, Done, Errand, Executor
from dsvm.runtime.lineage import Call, Origin, Placement, Remote, pack, trace
from dsvm.runtime.scattering import scatter
from dsvm.runtime.supervision import Seats, Supervision
from dsvm.runtime.tasks import Ref, Task, task
from dsvm.runtime.watch import Upset, Watch, finished, gathered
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
    def inspect(  # travels by value
        version: str, driver: str, sent: float, locations: list[tuple[str, dict[str, object]]], dask_worker: "Worker"
    ) -> tuple[str, list[bool]]:
        try:
            import dsvm
        except ImportError:
            return "not installed", []
        if dsvm.__version__ != version:
            return dsvm.__version__, []
        from dsvm.data.location import Location
        from dsvm.runtime.members import greet

        greet(dask_worker, driver, sent)
        return version, [Location(*location).exists() for location in locations]

    return inspect


def _call_all(calls: Sequence[Callable[[], T]]) -> list[T]:
    return team().map(lambda call: call(), calls)


@contextmanager
def _large_graphs() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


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
        self._greeted: set[str] = set()
        self._seats = Seats(self._watch, self.team, self._name)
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
        working = self._watch.roster.working.values()
        machines = Machines.cluster([(member.memory_limit, member.threads) for member in working] or [(None, 1)])
        is_adaptive = getattr(getattr(self.client.cluster, "_adaptive", None), "periodic_callback", None) is not None
        return replace(machines, least_bytes=0) if is_adaptive else machines  # it grows for tasks, and a crew has few

    @property
    def kernel_entries(self) -> int:
        return self._kernel_entries

    def set_deadline(self, deadline: float) -> None:
        super().set_deadline(deadline)
        if deadline < math.inf:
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

            gather = partial(gathered, self.client)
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

    def delegate(self, errand: Errand[T]) -> T:
        outcomes: list[members.Outcome] = []
        if errand.deadline < math.inf:
            self._watch.roster.deadline = errand.deadline

        def attempt() -> None:
            self._watch.await_workers()
            name = uuid.uuid4().hex
            with self._seats.taken(name, errand.seconds) as addresses:
                self._greet(addresses)
                machines = self.machines.as_crew()
                call = pack(
                    task(errand.phase, members.lead, name, machines, errand.work(), self._name, time.monotonic())
                )
                remotes = [cast(Remote[object], origin.holder()) for origin in call.inputs]
                helping = pack(task(HELPING, members.assist, name, addresses[0], remotes))
                with self._lock:
                    inputs = self._futures(call.inputs, addresses)

                def submit(address: str) -> Future:
                    self._greet([address])
                    is_lead = address == addresses[0]
                    return self._submit_member(call if is_lead else helping, inputs, address, is_lead)

                reply = Supervision(self._watch, self._seats, name, errand, submit).see_through(addresses)
            outcomes.append(cast(members.Outcome, self._open(reply)))

        self._surviving(attempt, errand.progress)
        value, news, timings = outcomes[0]
        batches: dict[int, int] = defaultdict(self._batches.__next__)
        with self._lock:
            self.timings += [timing._replace(batch=batches[timing.batch]) for timing in timings]
        for each in news:
            errand.hear(each)
        return cast(T, value)

    def _greet(self, addresses: Sequence[str]) -> None:
        if not self._greeted.issuperset(addresses):
            self.check_paths([])

    def wait(self, refs: Sequence[Ref[object]]) -> None:
        async def succeeded(futures: list[Future]) -> None:
            await gathered(self.client, await finished(futures))

        def attempt() -> None:
            with self._lock:
                epoch = self._epoch
                futures = self._futures([ref.origin for ref in refs if isinstance(ref, Remote)])
            self._watch.await_all([partial(succeeded, list(futures.values()))], epoch, lambda *_: None)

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
                self._greeted.add(address)
                if not all(is_seen):
                    place = locations[is_seen.index(False)]
                    raise InputError(f"worker {address} cannot see {place}: use a shared file system or object storage")

        def attempt() -> None:
            self._watch.await_workers()
            places = [(place.url, place.options) for place in locations]
            request = partial(self._on_workers, _inspector(), dsvm.__version__, self._name, time.monotonic(), places)
            self._watch.await_all([request], self._epoch, judge)

        self._surviving(attempt)

    def _surviving(self, attempt: Callable[[], None], progress: Callable[[], float] = lambda: 0) -> None:
        upsets = 0
        while upsets < planner.MOST_UPSETS:
            before = progress()
            self.team.check()
            self._watch.look(at_once=upsets > 0)
            if upsets or self._epoch != self._watch.roster.epoch:
                self._forget_lost()
            with suppress(Upset, CancelledError):
                return attempt()
            time.sleep(upsets * planner.POLL_SECONDS / 2)
            upsets = 1 if progress() > before else upsets + 1
        raise RunError(
            "workers died repeatedly, so they may need more memory; or one has taken with it some input that had been "
            "scattered to it"
        )

    def _forget_lost(self) -> None:
        """Keep the results that lie on working workers alone. A copy elsewhere might be the one that Dask asks for."""
        with self._lock:
            self._epoch = self._watch.roster.epoch
            self._allowed = self._watch.roster.allowed
            self._greeted &= self._watch.roster.working.keys()
            keys = [remote.future.key for remote in self._remotes if remote.future is not None]
            holders = self._watch.ask_scheduler(lambda: self.client.scheduler.who_has(keys=keys))
            for remote in self._remotes:
                if remote.future is not None:
                    places = set(holders.get(remote.future.key, ()))
                    if remote.future.cancelled() or not places or places - self._watch.roster.working.keys():
                        remote.future = None

    def _futures(self, wanted: Sequence[Origin], addresses: Sequence[str] = ()) -> dict[Origin, Future]:
        """Submit whatever they lack. Results that are needed only on the way last as long as the tasks that do."""
        futures, lacking = trace(wanted)
        placements = {origin: origin.recipe for origin in lacking if isinstance(origin.recipe, Placement)}
        futures |= zip(placements, scatter(self._watch, list(placements.values()), addresses), strict=True)
        for origin in lacking:
            if isinstance(origin.recipe, Call):
                [futures[origin]] = self._submit([origin.recipe], futures, is_gathered=False, spread=False)
            elif isinstance(origin.recipe, Future):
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
        keys, arguments = self._orders(calls, inputs, is_gathered)
        working = self._watch.roster.working
        seats = [
            address for _, address in sorted((k, a) for a, member in working.items() for k in range(member.threads))
        ]
        with _large_graphs():
            if not spread or len(calls) == 1 or len(working) < 2 or self._allowed is not None:
                columns = zip(*arguments, strict=True)
                return self.client.map(_entrance(), *columns, key=keys, pure=False, workers=self._allowed)
            submit = partial(self.client.submit, _entrance(), pure=False, allow_other_workers=True)
            return [submit(*arguments[i], key=key, workers=[seats[i % len(seats)]]) for i, key in enumerate(keys)]

    def _submit_member(self, call: Call, inputs: dict[Origin, Future], address: str, is_lead: bool) -> Future:
        [key], [arguments] = self._orders([call], inputs, is_gathered=is_lead, is_timed=False)
        with _large_graphs():
            return self.client.submit(_entrance(), *arguments, key=key, pure=False, workers=[address], priority=is_lead)

    def _orders(
        self, calls: Sequence[Call], inputs: dict[Origin, Future], is_gathered: bool, is_timed: bool = True
    ) -> tuple[list[Key], list[tuple[bytes, str, bytes, list[Future]]]]:
        """Each task's key, and its arguments for `worker.perform`."""
        batch = next(self._batches)
        solves = self.team.size - self.team.idle
        sharers = -(-len(calls) * solves // max(len(self._watch.roster.working), 1))
        order = pickle.dumps(
            worker.Order(self._name, batch, sharers, time.monotonic(), self.team.deadline, is_gathered, is_timed)
        )
        keys: list[Key] = [(f"dsvm-{call.phase}-{self._name}", batch, i) for i, call in enumerate(calls)]
        return keys, [(order, call.phase, call.payload, [inputs[origin] for origin in call.inputs]) for call in calls]

    def _on_workers(self, function: Callable[..., T], *arguments: object) -> Awaitable[dict[str, T | Exception]]:
        workers = list(self._watch.roster.working)
        return self.client._run(function, *arguments, workers=workers, on_error="return")

    def _open(self, reply: worker.Reply) -> object:
        with self._lock:
            self.timings += reply.timings
            self._kernel_entries += reply.kernel_entries
        return reply.value
