"""The embedded cluster: a scheduler in this process, on loopback and under TLS, with supervised worker processes."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import dask
from dask.utils import parse_bytes
from distributed import Client, LocalCluster, Scheduler, SchedulerPlugin
from distributed.core import Status
from distributed.system import MEMORY_LIMIT

from dsvm.errors import RunError
from dsvm.jobs.connection import close_quietly
from dsvm.jobs.supervisor import Supervisor
from dsvm.jobs.worker import Introduction
from dsvm.jobs.worker_process import Sighting
from dsvm.planner.embedded import LOOK_SECONDS, ClusterSize
from dsvm.planner.machines import BATCHING_SECONDS

NO_HTTP = {"distributed.scheduler.http.routes": ()}  # HTTP has no authentication, so its port serves nothing
NO_MESSAGE_LOGS = {"distributed.admin.low-level-log-length": 0}  # they keep the last 1,000 messages, arrays and all
_configuring = threading.Lock()  # Dask's configuration is global, and jobs may start in several threads


class _Roll(SchedulerPlugin):
    """Receives each worker, and tells when they are all there."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.is_over = threading.Event()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        scheduler.stream_comms[worker].interval = BATCHING_SECONDS
        if len(scheduler.workers) >= self.workers:
            self.is_over.set()


class _Watch(threading.Thread):
    """Shows the supervisor what the scheduler sees. If it gives up, closing the client ends whatever waits on it."""

    def __init__(self, supervisor: Supervisor, client: Client, introduction: Introduction, roll: _Roll) -> None:
        super().__init__(name="dsvm-supervisor", daemon=True)
        self.supervisor = supervisor
        self.client = client
        self.cluster = client.cluster
        self.introduction = introduction
        self.roll = roll
        self.failure: RunError | None = None
        self._stopping = threading.Event()

    def run(self) -> None:
        try:
            while not self._stopping.wait(LOOK_SECONDS):
                self.supervisor.look(self.cluster.sync(self._sightings), self.introduction)
        except Exception as error:
            is_explained = isinstance(error, RunError)
            self.failure = RunError(str(error) if is_explained else f"cannot keep the workers running: {error}")
            self.roll.is_over.set()
            close_quietly(self.client)

    async def _sightings(self) -> dict[str, Sighting]:
        """On the scheduler's own loop."""
        return {
            worker.name: Sighting(
                last_heartbeat=worker.last_seen,
                is_paused=worker.status == Status.paused,
                running_tasks=len(worker.executing),
                spilled_bytes=worker.metrics.get("spilled_bytes", {}).get("disk", 0),
            )
            for worker in self.cluster.scheduler.workers.values()
        }

    def wait_for_workers(self) -> Client:
        self.roll.is_over.wait()
        if self.failure:
            raise self.failure
        return self.client

    def stop(self) -> None:
        self._stopping.set()
        self.join()


@contextmanager
def embedded_cluster(
    supervisor: Supervisor, size: ClusterSize, memory_per_worker: str | None
) -> Iterator[Callable[[], Client]]:
    """A scheduler for workers that are already starting. Yield a function that waits for them."""
    roll = _Roll(size.workers)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(NO_MESSAGE_LOGS))
        with _configuring, dask.config.set(NO_HTTP):
            cluster = LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                security=True,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "plugins": [roll]},
                silence_logs=logging.CRITICAL + 1,
            )
        stack.callback(close_quietly, cluster)
        stack.callback(supervisor.stop)  # first, or the scheduler would wait for a frozen worker to say goodbye
        client = Client(cluster, direct_to_workers=True, set_as_default=False)
        stack.callback(close_quietly, client)
        introduction = Introduction(
            scheduler=cluster.scheduler_address,
            certificate=cluster.security.tls_worker_cert,
            key=cluster.security.tls_worker_key,
            threads=size.threads,
            memory_limit=_memory_limit(memory_per_worker, size.workers),
        )
        supervisor.introduce(introduction)
        watch = _Watch(supervisor, client, introduction, roll)
        watch.start()
        stack.callback(watch.stop)
        try:
            yield watch.wait_for_workers
        except Exception:
            if watch.failure:  # what the job saw of it is only a closed connection
                raise watch.failure from None
            raise


def _memory_limit(memory_per_worker: str | None, workers: int) -> int:
    return min(parse_bytes(memory_per_worker), MEMORY_LIMIT) if memory_per_worker else MEMORY_LIMIT // workers
