"""The worker's side of a task."""

import io
import math
import pickle
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import distributed
from dask.sizeof import sizeof

from dsvm.runtime.parcels import Input
from dsvm.runtime.tasks import Timing
from dsvm.threads import Team

FORGOTTEN_SECONDS = 24 * 3600  # after its last task, a driver's account is dropped


class Order(NamedTuple):
    """What the tasks of a batch have in common. Times are on the driver's clock."""

    driver: str
    batch: int
    sharers: int  # tasks among which a worker's threads are divided
    sent: float
    deadline: float
    is_gathered: bool
    is_timed: bool = True  # a crew's members are not, since the lead times what each does


class Reply(NamedTuple):
    """A result on its way to the driver. It carries the news of those tasks too whose results stay on the worker."""

    value: object
    timings: list[Timing]
    kernel_entries: int


@dataclass
class _Account:
    """What this process knows of one driver."""

    clock_offset: float = math.inf  # ours less the driver's, plus the shortest delay that a task has had
    last_used: float = math.inf
    timings: list[Timing] = field(default_factory=list)
    kernel_entries: int = 0
    teams: "weakref.WeakSet[Team]" = field(default_factory=weakref.WeakSet)


_accounts: dict[str, _Account] = {}
_lock = threading.Lock()


class _Unpacker(pickle.Unpickler):
    def __init__(self, payload: bytes, inputs: Sequence[object]) -> None:
        super().__init__(io.BytesIO(payload))
        self.inputs = inputs

    def persistent_load(self, number: int) -> Input[object]:
        return Input(number, self.inputs[number])


def account_of(driver: str, sent: float) -> _Account:
    """The driver's clock read `sent` some time ago."""
    now = time.monotonic()
    with _lock:
        if driver not in _accounts:
            for name in [name for name, old in _accounts.items() if old.last_used < now - FORGOTTEN_SECONDS]:
                del _accounts[name]
        account = _accounts.setdefault(driver, _Account())
        account.last_used = now
        account.clock_offset = min(account.clock_offset, now - sent)
    return account


def _admit(order: Order, threads: int) -> tuple[_Account, Team]:
    account = account_of(order.driver, order.sent)
    team = Team(max(1, threads // order.sharers), order.deadline + account.clock_offset)
    with _lock:
        account.teams.add(team)
    return account, team


def perform(packed_order: bytes, phase: str, payload: bytes, inputs: Sequence[object]) -> object:
    order: Order = pickle.loads(packed_order)
    worker = distributed.get_worker()
    account, team = _admit(order, worker.state.nthreads)
    call: Callable[[], object] = _Unpacker(payload, inputs).load()
    began = time.perf_counter()
    with team.working():
        value = call()
    timing = Timing(phase, order.batch, worker.address, time.perf_counter() - began, sizeof(value))
    with _lock:
        if order.is_timed:
            account.timings.append(timing)
        account.kernel_entries += team.entries
        if not order.is_gathered:
            return value
        reply = Reply(value, account.timings, account.kernel_entries)
        account.timings = []
        account.kernel_entries = 0
    return reply


def stop(driver: str) -> None:
    """End that driver's running tasks at their next check."""
    with _lock:
        for team in _accounts.pop(driver, _Account()).teams:
            team.is_stopped = True
