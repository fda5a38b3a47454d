"""What the machines offer, and how long to wait for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

WORKER_BYTES = 260e6  # an idle worker with dsvm's libraries loaded
UNLIMITED_BYTES = 4e9  # assumed of a worker that has no memory limit
USABLE_SHARE = 0.7  # of a worker's limit: Dask pauses it at 0.8
LEAST_USABLE_BYTES = 40e6

BATCHING_SECONDS = 1e-3  # for which Dask may hold a message back. Its default of 10 ms would be paid in every round
SCATTERED_BYTES = 128e6  # that are on their way from the driver at once, and so in the scheduler's memory
SIDE_BY_SIDE = 4  # solves that may feed a cluster at once; more only contend for the driver
POLL_SECONDS = 0.5  # between two looks at the workers. Each is a round trip to the scheduler
IDLE_SECONDS = 10  # twenty heartbeats. A worker that is silent or paused for so long gets no more of our tasks
TTL_SHARE = 1 / 30  # of Dask's `worker-ttl`, if that is more: whoever raises it expects slow workers
HEARTBEAT_SECONDS_PER_WORKER = 0.05  # on top of that, since Dask spaces heartbeats out on large clusters
STALL_SECONDS = 25  # with only such workers left. A restart takes less, and a full worker will not empty itself
LATE_STALL_SECONDS = 5  # the same once `max_time` has passed, also with no workers at all
SILENT_SCHEDULER_SECONDS = 120  # someone else's large graph can occupy it for a minute
MOST_UPSETS = 10  # lost workers in one batch of tasks. More means that they will not stay, or an input is gone


@dataclass(frozen=True)
class Machines:
    workers: int  # processes
    threads: int  # in all
    task_bytes: float  # that one task may use
    held_bytes: float  # that all the results may use together
    is_local: bool  # tasks share the driver's memory
    core_share: float = 1.0  # of this machine's cores. Those that a fit leaves to others take their memory with them
    least_bytes: float = 0.0  # that a crew may use on the smallest worker of a cluster
    is_crew: bool = False  # every worker has all the rows, and one of them runs the solve

    @property
    def worker_bytes(self) -> float:
        """For rows and tasks together."""
        return (self.held_bytes + self.threads * self.task_bytes) / self.workers

    @property
    def shares_rows(self) -> bool:
        """Any task may name any row, and nothing has to be sent."""
        return self.workers == 1 or self.is_crew

    def as_crew(self, sharers: int = 1) -> "Machines":
        """What one of so many crews gets."""
        workers = math.ceil(self.workers / sharers)
        threads = math.ceil(self.threads / sharers)
        return replace(self, workers=workers, threads=threads, held_bytes=self.least_bytes / 2, is_crew=True)

    @classmethod
    def local(cls, threads: int, cores: int, memory: float) -> "Machines":
        """Half of the memory is for rows and a quarter for running tasks, which leaves the caller its data."""
        return cls(1, threads, memory / 4 / threads, memory / 2, True, min(threads / cores, 1))

    @classmethod
    def cluster(cls, workers: Sequence[tuple[float | None, int]]) -> "Machines":
        """From each worker's memory limit and threads. Running tasks and results each get half of what is usable."""
        threads = [count for _, count in workers]
        limits = [limit or UNLIMITED_BYTES for limit, _ in workers]
        halves = [max(USABLE_SHARE * limit - WORKER_BYTES, LEAST_USABLE_BYTES) / 2 for limit in limits]
        task_bytes = min(half / count for half, count in zip(halves, threads, strict=True))
        return cls(len(workers), sum(threads), task_bytes, sum(halves), False, least_bytes=2 * min(halves))
