"""An embedded worker as the driver sees it: a process to start, examine and end.

Dask's nanny would do much of this. But it starts workers by importing the user's script again, writes their
environment into the driver's, and leaves a paused worker as it is and a frozen one for five minutes.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from dsvm.data.location import Location
from dsvm.jobs.worker import Introduction
from dsvm.planner import embedded as limits

ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",  # tasks share out the cores themselves
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "1",  # Dask expects its workers to hash alike
}
WAITING_FOR_THE_MACHINE = psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP
SIGKILL = 9  # the `signal` module has it on POSIX only
MEMORY_ADVICE = "raise cluster.memory_per_worker, or use fewer workers"


class Sighting(NamedTuple):
    """What the scheduler knows of a worker."""

    last_heartbeat: float
    is_paused: bool
    running_tasks: int
    spilled_bytes: int


class _Stillness:
    """For how long some signs of life have not changed.

    It counts looks, not the clock's seconds, so that a job that was suspended as a whole loses no worker.
    """

    def __init__(self) -> None:
        self.signs: object = None
        self.looks = 0

    def seconds(self, signs: object, is_excused: bool) -> float:
        self.looks = 0 if is_excused or signs != self.signs else self.looks + 1
        self.signs = signs
        return self.looks * limits.LOOK_SECONDS


class WorkerProcess:
    """It starts importing at once, and joins a cluster when it is introduced to one."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.began = time.monotonic()
        self.has_joined = False
        self._unjoined = _Stillness()
        self._silence = _Stillness()
        self._pause = _Stillness()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  (closed by `end`)
        self._process = psutil.Popen(
            [sys.executable, "-P", "-W", "ignore", "-m", "dsvm.jobs.worker", name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            env=ENVIRONMENT | os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )

    def introduce(self, introduction: Introduction) -> None:
        with suppress(OSError):  # it has died already, which the next look finds
            self._process.stdin.write(json.dumps(introduction).encode() + b"\n")
            self._process.stdin.flush()

    def fault(self, sighting: Sighting | None, memory_limit: int) -> str | None:
        """Why this worker must be replaced, as the end of a sentence; None if it is well. Call it once each look."""
        if self._process.poll() is not None:
            return self._cause_of_death()
        try:
            usage = self._process.as_dict(["status", "cpu_times", "memory_info"])
        except psutil.NoSuchProcess:
            return None
        if usage["memory_info"] and usage["memory_info"].rss > limits.FATAL_MEMORY_SHARE * memory_limit:
            return f"ran out of its {memory_limit / 1e6:,.0f} MB of memory: {MEMORY_ADVICE}"

        # On a busy machine a healthy worker may miss any number of heartbeats, but then it is waiting for its turn.
        signs = usage["cpu_times"], sighting and sighting.last_heartbeat
        if self._silence.seconds(signs, usage["status"] in WAITING_FOR_THE_MACHINE) > limits.FROZEN_SECONDS:
            return "was frozen"
        if sighting is None:
            seconds = self._unjoined.seconds(self.has_joined, is_excused=False)
            if self.has_joined:  # if that is because it is dying, the cause of death says more
                return "was dropped by the scheduler" if seconds > limits.EXIT_SECONDS else None
            return "did not start" if seconds > limits.START_SECONDS else None
        self.has_joined = True

        # A pause ends by itself only if a running task or spilling frees some memory.
        may_recover = not sighting.is_paused or sighting.running_tasks > 0
        if self._pause.seconds(sighting.spilled_bytes, may_recover) > limits.PAUSED_SECONDS:
            return f"stayed paused near its {memory_limit / 1e6:,.0f} MB of memory: {MEMORY_ADVICE}"
        return None

    def _cause_of_death(self) -> str:
        status = self._process.returncode
        if status < 0:
            hint = " (as when the machine runs out of memory)" if status == -SIGKILL else ""
            return f"was killed by signal {-status}{hint}"
        self._errors.seek(0)
        last_line = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        quoted = f" ({Location('').redact(Exception(last_line))})" if last_line else ""
        return f"exited with status {status}{quoted}"

    def dismiss(self) -> None:
        """Ask it to clear up and exit."""
        with suppress(OSError):
            self._process.stdin.close()

    def end(self, patience: float = 0.0) -> None:
        """Kill it, unless it exits within so many seconds."""
        self.dismiss()
        with suppress(psutil.TimeoutExpired):
            self._process.wait(patience)
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        with suppress(psutil.TimeoutExpired):
            self._process.wait(limits.EXIT_SECONDS)
        self._errors.close()
