"""The two Dask tasks of a crew, its lead and a helper, and how a worker lets them and the driver reach the lead."""

import asyncio
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import cloudpickle
import distributed
from dask.typing import Key
from distributed import Worker
from distributed.comm import Comm, connect
from distributed.worker import thread_state
from tornado.platform.asyncio import BaseAsyncIOLoop

from dsvm.planner import crew as planner
from dsvm.planner.machines import Machines
from dsvm.runtime import worker as accounts
from dsvm.runtime.crew import Answer, Crew
from dsvm.runtime.executor import HELPING, Work
from dsvm.runtime.mailbox import Mailbox
from dsvm.runtime.parcels import Request, Unpacker
from dsvm.runtime.tasks import Ref, Timing
from dsvm.threads import Team, team


class Outcome(NamedTuple):
    value: object
    news: list[object]
    timings: list[Timing]


@dataclass
class _Post:
    """Where one lead is found. It outlasts the lead, for a helper or a driver that comes late."""

    mailbox: Mailbox
    crew: Crew | None
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)


_posts: dict[str, _Post] = {}


def _loop_of(worker: Worker) -> asyncio.AbstractEventLoop:
    return cast(BaseAsyncIOLoop, worker.loop).asyncio_loop


def greet(worker: Worker, driver: str, sent: float) -> None:
    """Prepare a worker for a driver, whose clock read `sent` a moment ago."""
    worker.handlers.update(dsvm_join=_join, dsvm_visit=_visit)
    accounts.account_of(driver, sent)


async def _join(comm: Comm, name: str, address: str, threads: int) -> None:
    """A helper's connection, for as long as it lasts."""
    while name not in _posts and not comm.closed():  # the lead is still waiting for its inputs
        await asyncio.sleep(planner.JOINING_SECONDS)
    crew = _posts[name].crew if name in _posts else None
    if crew is not None:
        await crew.employ(comm, address, threads)
    comm.abort()


async def _visit(name: str, working: list[str], stops: bool) -> bytes | None:
    """The driver's call for the news. None says that the lead has not begun."""
    post = _posts.get(name)
    if post is None:
        return None
    if post.crew is not None:
        post.crew.keep_only(working)
        if stops:
            post.crew.team.is_stopped = True
            await post.has_ended.wait()
    return pickle.dumps(post.mailbox.collect())


async def _watch(worker: Worker, key: Key, own: Team, may_leave: Callable[[], bool] = lambda: False) -> None:
    """Dask cannot interrupt a task whose driver has given it up, or has died."""
    while key in worker.state.tasks and worker.state.tasks[key].state == "executing":
        if may_leave():
            return
        await asyncio.sleep(planner.WATCH_SECONDS)
    own.is_stopped = True


def lead(name: str, machines: Machines, work: Work[object], driver: str, sent: float) -> Outcome:
    worker = distributed.get_worker()
    greet(worker, driver, sent)  # it may have been restarted at the same address
    loop = _loop_of(worker)
    crew = Crew(team(), machines, worker.address, loop)
    mailbox = Mailbox(sent + accounts.account_of(driver, sent).clock_offset)
    post = _posts[name] = _Post(mailbox, crew)
    watching = asyncio.run_coroutine_threadsafe(_watch(worker, thread_state.key, crew.team), loop)
    try:
        return Outcome(work(crew, mailbox), mailbox.collect(), _condensed(crew.timings))
    finally:
        watching.cancel()
        loop.call_soon_threadsafe(_end, name, post)


def _condensed(timings: list[Timing]) -> list[Timing]:
    """Too many are added up by phase and worker."""
    if len(timings) <= planner.MOST_TIMINGS:
        return timings
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for timing in timings:
        totals[timing.phase, timing.worker] += timing.seconds
    return [Timing(phase, 0, worker, seconds, 0) for (phase, worker), seconds in totals.items()]


def _end(name: str, post: _Post) -> None:
    assert post.crew is not None
    post.crew.dismiss()
    post.crew = None
    post.has_ended.set()
    asyncio.get_running_loop().call_later(planner.LAST_NEWS_SECONDS, _posts.pop, name, None)


def assist(name: str, address: str, inputs: Sequence[Ref[object]]) -> None:
    """Do what the lead at that address asks, until it ends or this worker has other tasks waiting."""
    worker = distributed.get_worker()
    own = team()
    unpacker = Unpacker(inputs)
    watch = _watch(worker, thread_state.key, own, lambda: _is_needed_elsewhere(worker, unpacker.is_in_use))

    async def serve_while_watched() -> None:
        watching = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(watch, _loop_of(worker)))
        serving = asyncio.ensure_future(_serve(worker, name, address, unpacker, own))
        await asyncio.wait([watching, serving], return_when=asyncio.FIRST_COMPLETED)
        watching.cancel()
        serving.cancel()
        with suppress(OSError, asyncio.CancelledError):
            await serving

    asyncio.run(serve_while_watched())  # on this thread, so that no message has to change threads
    own.entries = 0  # the lead has counted them


def _is_needed_elsewhere(worker: Worker, is_employed: bool) -> bool:
    """Once it is employed, another crew's helper does not count, or the two would take turns."""
    return any(not is_employed or not waiting.prefix.startswith(f"dsvm-{HELPING}") for waiting in worker.state.ready)


async def _serve(worker: Worker, name: str, address: str, unpacker: Unpacker, own: Team) -> None:
    comm = await connect(address, **worker.connection_args)
    try:
        await comm.write(
            {"op": "dsvm_join", "name": name, "address": worker.address, "threads": own.size, "reply": False}
        )
        while True:
            answer = _answer(pickle.loads(await comm.read()), unpacker, own)
            if own.is_stopped:
                return
            await comm.write(cloudpickle.dumps(answer))
    finally:
        await comm.close()


def _answer(request: Request, unpacker: Unpacker, own: Team) -> Answer:
    def timed(call: Callable[[], object]) -> tuple[object, float]:
        began = time.perf_counter()
        return call(), time.perf_counter() - began

    own.deadline = time.monotonic() + request.seconds_left
    before = own.entries
    try:
        return Answer(own.map(timed, unpacker.calls(request)), own.entries - before)
    except Exception as error:
        return Answer([], own.entries - before, error)
