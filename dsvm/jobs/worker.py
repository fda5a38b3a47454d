"""The program of an embedded worker: `python -m dsvm.jobs.worker`.

Its standard input brings one line of JSON, the `Introduction`, and then stays open for as long as the worker is wanted.
So the worker ends with its driver, however the driver ends.
"""

import asyncio
import gc
import json
import logging
import os
import shutil
import signal
import sys
import threading
from concurrent.futures import Future
from importlib import import_module
from typing import NamedTuple

PRELOADED = (
    "dsvm.runtime.cluster",
    "dsvm.cascade.session",
    "dsvm.data.preprocessing.sources",
    "pandas",
    "numba.np.arraymath",
)
DASK_SETTINGS = {
    "distributed.admin.low-level-log-length": 0,  # these logs hold on to the last 1,000 messages, arrays and all
    "distributed.worker.http.routes": [],  # HTTP has no authentication, so its port serves nothing
    "distributed.worker.profile.enabled": False,
}


class Introduction(NamedTuple):
    """What a worker needs to join its cluster. The keys travel through a pipe, and never lie in a file."""

    scheduler: str
    certificate: str
    key: str
    threads: int
    memory_limit: int


def _listen_to_driver(introduction: Future[Introduction], spill_folders: list[str]) -> None:
    try:
        introduction.set_result(Introduction(*json.loads(sys.stdin.buffer.readline())))
        sys.stdin.buffer.read()
        for folder in spill_folders:
            shutil.rmtree(folder, ignore_errors=True)
    finally:
        os._exit(0)


def _preload() -> None:
    """Meanwhile the driver is busy with its own imports and with the data."""
    gc.disable()
    for name in PRELOADED:
        import_module(name)
    gc.freeze()  # the libraries' objects never die, and walking them slows every collection
    gc.enable()


async def _serve(name: str, introduction: Introduction, spill_folders: list[str]) -> None:
    import dask
    from distributed import Security, Worker

    dask.config.set(DASK_SETTINGS)
    security = Security(
        require_encryption=True,
        tls_ca_file=introduction.certificate,
        tls_worker_cert=introduction.certificate,
        tls_worker_key=introduction.key,
    )
    worker = Worker(
        introduction.scheduler,
        name=name,
        nthreads=introduction.threads,
        memory_limit=introduction.memory_limit,
        security=security,
        protocol="tls://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    spill_folders.append(worker.local_directory)
    async with worker:
        await worker.finished()


def main(name: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C to all the processes; it is the driver's
    logging.disable()  # standard error holds only what ends the process, so that the driver can quote it
    introduction: Future[Introduction] = Future()
    spill_folders: list[str] = []
    threading.Thread(target=_listen_to_driver, args=(introduction, spill_folders), daemon=True).start()
    _preload()
    asyncio.run(_serve(name, introduction.result(), spill_folders))
    os._exit(0)  # an orderly exit would wait for the tasks' threads


if __name__ == "__main__":
    main(sys.argv[1])
