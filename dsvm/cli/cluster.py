"""Starting the embedded Dask cluster, or joining someone else's."""

import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from typing import Any

from dsvm.cli.config import Cluster
from dsvm.data.location import Location
from dsvm.errors import InputError, RunError

CONNECT_SECONDS, START_SECONDS = 5, 180
MOST_THREADS = 8  # in one worker by default: threads share rows and code, but the Python between tiles takes turns
EMBEDDED: dict[str, Any] = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,  # it makes every large temporary page-fault
    "distributed.admin.low-level-log-length": 0,  # these logs hold on to the last 1,000 messages, arrays and all
    "distributed.scheduler.http.routes": [],  # HTTP has no authentication, so its ports serve nothing
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


def embedded_size(settings: Cluster, n_jobs: int | None = None) -> tuple[int, int]:
    """Workers, and threads for each."""
    from dsvm.threads import usable_cores

    cores, threads = usable_cores(n_jobs), settings.threads_per_worker
    workers = settings.workers or (max(cores // threads, 1) if threads else -(-cores // MOST_THREADS))
    return workers, threads or max(cores // workers, 1)


def _restore_environment(saved: dict[str, str]) -> None:
    for name in os.environ.keys() - saved.keys():
        del os.environ[name]
    os.environ.update(saved)


def _embed(settings: Cluster, stack: ExitStack) -> Callable[[], Any]:
    import dask
    from distributed import Client, LocalCluster

    workers, threads = embedded_size(settings)
    stack.callback(_restore_environment, dict(os.environ))  # Dask sets the workers' variables in this process
    stack.enter_context(dask.config.set(EMBEDDED))
    os.environ["PYTHONWARNINGS"] = "ignore"  # the workers', and the tracker's about a killed driver's semaphores
    resource_tracker.ensure_running()
    # Workers inherit the mask, so Ctrl-C reaches the driver alone. They exit by themselves if it is killed.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        cluster = LocalCluster(
            n_workers=0,
            threads_per_worker=threads,
            memory_limit=settings.memory_per_worker or 1 / workers,
            host="127.0.0.1",
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL + 1,
            preload=["dsvm.cli.worker"],
        )
        stack.callback(_close, cluster)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    client = Client(cluster, direct_to_workers=True)  # before there are workers, or it would wait for them
    stack.callback(_close, client)
    cluster.scale(workers)

    def ready() -> Any:
        try:
            client.wait_for_workers(workers, START_SECONDS)
        except TimeoutError:
            raise RunError("the embedded cluster's workers did not start; --in-process needs none") from None
        from dsvm.runtime.cluster import BATCHING_SECONDS

        for stream in list(cluster.scheduler.stream_comms.values()):
            stream.interval = BATCHING_SECONDS
        return client

    return ready


def _join(settings: Cluster, stack: ExitStack) -> Callable[[], Any]:
    from distributed import Client

    if settings.scheduler_file and not os.path.isfile(settings.scheduler_file):
        raise InputError(f"the scheduler file {settings.scheduler_file} does not exist; start the scheduler first")
    try:
        client = Client(settings.address, scheduler_file=settings.scheduler_file, timeout=CONNECT_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        place = Location(settings.address or str(settings.scheduler_file))
        raise InputError(f"cannot reach the scheduler at {place}: {place.redact(error)}") from None
    stack.callback(_close, client)
    return lambda: client


def _close(thing: Any) -> None:
    with suppress(Exception):  # the work is over either way, and workers do not outlive this process
        thing.close(timeout=5)


@contextmanager
def open_cluster(settings: Cluster) -> Iterator[Callable[[], Any]]:
    """Yield a function that waits for the client, which is False in process. Workers start in the meantime."""
    if settings.in_process:
        yield lambda: False
        return
    with ExitStack() as stack:
        import distributed

        logger = logging.getLogger(distributed.__name__)  # dsvm explains failures itself, once
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL + 1)
        logging.getLogger("asyncio").setLevel(logging.CRITICAL + 1)  # an interrupted gather logs each of its futures
        yield (_join if settings.is_external else _embed)(settings, stack)
