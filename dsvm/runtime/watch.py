"""Wait for Dask while looking at the workers, so that no wait lasts for ever."""

import asyncio
import concurrent.futures
import itertools
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar, cast

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker
from tornado.platform.asyncio import BaseAsyncIOLoop

from dsvm.errors import RunError
from dsvm.planner import machines as planner
from dsvm.runtime.executor import Done
from dsvm.runtime.roster import Roster
from dsvm.runtime.worker import Reply
from dsvm.threads import Team

T = TypeVar("T")
NO_SCHEDULER = "the connection to the scheduler was lost"


class Upset(Exception):
    """A worker took results with it, or must now be avoided. What was waited for has to be submitted again."""


async def _explained(request: Callable[[], Awaitable[T]]) -> T:
    try:
        return await request()
    except KilledWorker as error:
        raise RunError(f"workers died repeatedly on the task {error.task}; they may need more memory") from None
    except concurrent.futures.CancelledError as error:
        raise Upset from error


async def finished(futures: Sequence[Future]) -> list[Future]:
    """Wait for them all, unless one fails: that one is returned."""
    for future in futures:  # `distributed.wait` needs `as_current`, which changes Dask's global config
        await future.exception(asynchronous=True)
        if future.status in ("error", "cancelled"):
            return [future]
    return []


async def gathered(client: Client, futures: Sequence[Future]) -> list[Reply]:
    """Only the wait can be cancelled. A client shares one fetch among its callers, and would never replace it."""
    return await asyncio.shield(client.gather(await finished(futures) or [*futures], asynchronous=True))


class Watch:
    """A request is a function that calls the client asynchronously. It runs on the client's own event loop."""

    def __init__(self, client: Client, team: Team, deadline: float) -> None:
        self.client = client
        self.team = team
        self.roster = Roster(deadline, parse_timedelta(dask.config.get("distributed.scheduler.worker-ttl") or 0))
        self._lock = threading.Lock()

    def send(self, request: Callable[[], Awaitable[T]]) -> "concurrent.futures.Future[T]":
        if self.client.status != "running":
            raise RunError(NO_SCHEDULER)
        return asyncio.run_coroutine_threadsafe(
            _explained(request), cast(BaseAsyncIOLoop, self.client.loop).asyncio_loop
        )

    def ask_scheduler(self, request: Callable[[], Awaitable[T]]) -> T:
        answer = self.send(request)
        try:
            for _ in range(int(planner.SILENT_SCHEDULER_SECONDS / planner.POLL_SECONDS)):
                with suppress(TimeoutError):
                    return answer.result(planner.POLL_SECONDS)
                self.team.check()
                if self.client.status != "running":
                    break
        except (OSError, RuntimeError):  # the second is Dask's word for a closed pool of connections
            pass
        raise RunError(NO_SCHEDULER)

    def look(self, at_once: bool = False) -> None:
        with self._lock:
            if at_once or time.monotonic() > self.roster.updated + planner.POLL_SECONDS:
                identity = self.ask_scheduler(lambda: self.client.scheduler.identity(n_workers=-1))
                self.roster.update(identity["workers"])

    def await_workers(self) -> None:
        self.look()
        if self.roster.working:
            return
        demand = self.client.submit(int, pure=False)  # an adaptive cluster grows only for tasks
        while not self.roster.working:
            self._pause()
        demand.release()

    def await_holders(self, future: Future) -> None:
        """Only Dask can compute someone else's result again, and it will not while a frozen worker holds it."""
        while self.roster.frozen:
            holders = self.ask_scheduler(lambda: self.client.scheduler.who_has(keys=[future.key]))[future.key]
            if not holders or set(holders) - self.roster.frozen:
                return
            self.roster.insist_on(holders[0])
            self._pause()

    def _pause(self) -> None:
        self.team.check()
        time.sleep(planner.POLL_SECONDS / 5)
        self.look(at_once=True)

    def await_all(self, requests: Sequence[Callable[[], Awaitable[T]]], epoch: int, done: Done[T]) -> None:
        """`epoch` is the roster's when the work was submitted."""
        waiting = dict(zip(map(self.send, requests), itertools.count()))
        try:
            while waiting:
                ended, _ = concurrent.futures.wait(waiting, planner.POLL_SECONDS, concurrent.futures.FIRST_COMPLETED)
                for answer in sorted(ended, key=lambda answer: answer.exception() is not None):
                    done(waiting.pop(answer), answer.result())
                if not ended:
                    self.team.check()
                    self.look(at_once=True)
                    if self.roster.epoch != epoch:
                        raise Upset
        finally:
            for answer in waiting:
                answer.cancel()
