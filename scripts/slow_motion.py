"""Measure scale-out on a small machine, with a real Dask cluster in slow motion. It needs Linux and an idle machine.

    python scripts/slow_motion.py DATA.npz 'dsvm.SVC(C=1, gamma=0.05)' --workers 0 4 8 16 --results runs.json

DATA holds X and y. The scheduler, the driver and each one-thread worker is a process, and all are held to the same
small share of a core. Wall time times that share is the time on a cluster with a core for each, with scheduling,
copying and waiting really paid. The network is loopback, which flatters; the caches are shared, which does not.
No workers means one plain thread at full speed.
"""

import argparse
import asyncio
import json
import logging
import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import dask
import distributed
import numpy as np
import psutil
from threadpoolctl import threadpool_limits

import dsvm

CORES_USED = 0.85  # the rest is for the throttle itself
LOOK_SECONDS = 0.004
SAVINGS_SECONDS, IDLE_SAVINGS_SECONDS = 0.016, 0.0005  # of unused time that a process may spend later
COMPILING_ROWS, WARMING_ROWS = 80_000, 6000  # enough to take a large job's paths, and to start a cluster's
PLACE = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
HOUSEKEEPING = {  # timers do not slow down, so they would take much of each share
    "admin.tick.interval": "2s",
    "admin.tick.limit": "1h",
    "admin.system-monitor.interval": "20s",
    "admin.system-monitor.gil.enabled": False,
    "admin.low-level-log-length": 0,
    "comm.timeouts.connect": "20m",
    "comm.timeouts.tcp": "20m",
    "scheduler.worker-ttl": "2h",
    "scheduler.work-stealing-interval": "2s",
    "scheduler.active-memory-manager.interval": "30s",
    "worker.profile.enabled": False,
    "worker.memory.monitor-interval": "5s",
}


def cpu_seconds(pid: int) -> float:
    """To the nanosecond, where /proc counts hundredths."""
    return time.clock_gettime(-8 * (pid + 1) + 2)


class Allowance:
    """One process's CPU time, which accrues at a `share` of the wall time."""

    def __init__(self, pid: int, share: float) -> None:
        self.pid = pid
        self.share = share
        self.first = self.used = cpu_seconds(pid)
        self.left = 0.0
        self.is_stopped = False

    def settle(self, elapsed: float) -> None:
        spent = cpu_seconds(self.pid) - self.used
        self.used += spent
        is_idle = not spent and not self.is_stopped
        self.left = min(self.left + self.share * elapsed - spent, IDLE_SAVINGS_SECONDS if is_idle else SAVINGS_SECONDS)
        if self.is_stopped != (self.left < 0):
            self.is_stopped = self.left < 0
            os.kill(self.pid, signal.SIGSTOP if self.is_stopped else signal.SIGCONT)


def throttle(pids: Sequence[int], share: float, is_done: Callable[[], bool]) -> list[float]:
    """Returns each process's CPU seconds."""
    allowances = [Allowance(pid, share) for pid in pids]
    last = time.monotonic()
    while not is_done():
        time.sleep(LOOK_SECONDS)
        elapsed = time.monotonic() - last
        last += elapsed
        for allowance in allowances:
            allowance.settle(elapsed)
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
    return [allowance.used - allowance.first for allowance in allowances]


def serve(kind: Callable[..., Any], **options: Any) -> None:
    async def main() -> None:
        async with kind(**PLACE, **options) as server:
            await server.finished()

    asyncio.run(main())


class Job:
    def __init__(self, data: Path, estimator: str) -> None:
        with np.load(data) as arrays:
            self.X, self.y = arrays["X"], arrays["y"]
        self.estimator = estimator

    def fit(self, most_rows: int | None = None, **options: Any) -> dict[str, Any]:
        step = len(self.y) // most_rows + 1 if most_rows else 1
        estimator = eval(self.estimator, {"dsvm": dsvm})
        getattr(estimator, "estimator", estimator).set_params(n_jobs=1)
        fitted = estimator.fit(self.X[::step], self.y[::step], **options)
        model = getattr(fitted, "best_estimator_", fitted)
        return {"converged": model.certificate_.converged, "objective": model.certificate_.dual_objective}


def drive(job: Job, scheduler_file: str, workers: int, pipe: Connection) -> None:
    with distributed.Client(scheduler_file=scheduler_file, timeout=600) as client:
        client.wait_for_workers(workers)
        job.fit(WARMING_ROWS)
        pipe.send(None)
        pipe.recv()
        pipe.send(job.fit())
        pipe.recv()


def on_cluster(job: Job, workers: int) -> dict[str, Any]:
    """The processes are forks of this one, so they have the compiled code already."""
    share = min(CORES_USED * len(os.sched_getaffinity(0)) / (workers + 2), 1)
    fork = multiprocessing.get_context("fork").Process
    pipe, theirs = multiprocessing.Pipe()
    with tempfile.TemporaryDirectory() as folder:
        common = {"scheduler_file": f"{folder}/scheduler.json", "local_directory": folder}
        worker = common | {"nthreads": 1, "memory_limit": "4GB"}
        processes = [
            fork(target=drive, args=(job, common["scheduler_file"], workers, theirs)),
            fork(target=serve, args=(distributed.Scheduler,), kwargs=common | {"port": 0}),
            *(fork(target=serve, args=(distributed.Worker,), kwargs=worker) for _ in range(workers)),
        ]
        try:
            for process in processes:
                process.start()
                theirs.close()
            pipe.recv()
            sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
            began = time.monotonic()
            pipe.send(None)
            driver, scheduler, *each = throttle([process.pid for process in processes], share, pipe.poll)
            seconds = share * (time.monotonic() - began)
            sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - sent
            times = {"driver": driver, "scheduler": scheduler, "busiest_worker": max(each), "all_workers": sum(each)}
            return {"seconds": seconds, **times, "network_gb": sent / 1e9, **pipe.recv()}
        finally:
            for process in reversed(processes):
                process.kill()
                process.join()


def alone(job: Job) -> dict[str, Any]:
    began = time.monotonic()
    found = job.fit(client=False)
    return {"seconds": time.monotonic() - began, **found}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("estimator", help="a Python expression")
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 4, 8, 16])
    parser.add_argument("--results", type=Path, help="a file to which a line of JSON is added for each run")
    options = parser.parse_args()
    threadpool_limits(1)
    logging.getLogger("distributed").setLevel(logging.WARNING)
    dask.config.set({f"distributed.{key}": value for key, value in HOUSEKEEPING.items()})
    job = Job(options.data, options.estimator)
    job.fit(min(COMPILING_ROWS, len(job.y) // 2), client=False)
    for workers in options.workers:
        found = on_cluster(job, workers) if workers else alone(job)
        line = json.dumps({"data": options.data.stem, "rows": len(job.y), "workers": workers, **found})
        print(line, flush=True)
        if options.results:
            with options.results.open("a") as file:
                print(line, file=file)


if __name__ == "__main__":
    main()
