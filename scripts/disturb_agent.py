"""What disturb.py has Dask load into each worker: it logs the tasks, and disturbs the run at the ordered moment.

A moment is tied to a task, not to the clock, so that it falls inside the work however busy the machine is.
"""

import asyncio
import json
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from distributed import Worker, WorkerPlugin
from distributed.core import Status

FOLDER_VARIABLE = "DSVM_DISTURB_FOLDER"
ORDER = "order.json"
CLAIM = "claim"
LOG = "events.jsonl"
BALLAST_SHARE = 0.87  # of the memory limit: Dask pauses a worker at 0.8, and it is killed at 0.95


class Order(NamedTuple):
    action: str
    phase: str
    task: int  # how many tasks of the phase begin before it
    delay: float  # seconds after that task begins


class Event(NamedTuple):
    kind: str  # begin, end or strike
    phase: str
    key: str
    pid: int
    time: float


def read_events(folder: Path) -> list[Event]:
    """Without a last line that another worker is still writing."""
    text = (folder / LOG).read_text() if (folder / LOG).exists() else ""
    return [Event(*json.loads(line)) for line in text.split("\n")[:-1]]


class Agent(WorkerPlugin):
    def __init__(self, worker: Worker, folder: Path) -> None:
        self.worker = worker
        self.folder = folder
        self.order = Order(*json.loads((folder / ORDER).read_text())) if (folder / ORDER).exists() else None
        self.ballast = b""

    def log(self, kind: str, key: object) -> str:
        named = re.search(r"dsvm-([^-]+)", str(key))
        phase = named[1] if named else "other"
        with open(self.folder / LOG, "a") as file:
            file.write(json.dumps(Event(kind, phase, str(key), os.getpid(), time.time())) + "\n")
        return phase

    def transition(self, key: object, start: str, finish: str, **_: object) -> None:
        if start == "executing":
            self.log("end", key)
        if finish == "executing":
            phase = self.log("begin", key)
            order = self.order
            if order and phase == order.phase and self.is_due(order):
                self.worker.loop.call_later(order.delay, self.strike, order.action, key)

    def is_due(self, order: Order) -> bool:
        """For one worker only, and only once."""
        begun = [event for event in read_events(self.folder) if (event.kind, event.phase) == ("begin", order.phase)]
        if len(begun) <= order.task:
            return False
        self.order = None
        try:
            (self.folder / CLAIM).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    async def strike(self, action: str, key: object) -> None:
        process = psutil.Process()
        if action == "pause":
            await self.pause(process)
        self.log("strike", key)
        if action == "kill":
            process.kill()
        elif action == "freeze":
            process.suspend()
        elif action == "kill-driver":
            process.parent().kill()

    async def pause(self, process: psutil.Process) -> None:
        """Take memory until Dask's own monitor pauses the worker."""
        manager = self.worker.memory_manager
        self.ballast = b"x" * int(BALLAST_SHARE * manager.memory_limit - process.memory_info().rss)
        self.worker.loop.add_callback(manager.memory_monitor, self.worker)
        while self.worker.status != Status.paused:
            await asyncio.sleep(0.001)


async def dask_setup(worker: Worker) -> None:
    await worker.plugin_add(Agent(worker, Path(os.environ[FOLDER_VARIABLE])), name="disturb")
