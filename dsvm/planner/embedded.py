"""When a job gets the embedded cluster, how large that is, and how long it bears with a worker that is in trouble."""

import math
from typing import NamedTuple

from dsvm.planner.machines import Machines
from dsvm.planner.product import entry_work

MOST_THREADS = 8  # in one worker by default: threads share rows and code, but the Python between tiles takes turns
SMALLEST_WORKER_BYTES = 400e6  # with less, its libraries alone bring it to the 80% at which Dask pauses it
FATAL_MEMORY_SHARE = 0.95  # of its limit, as under Dask's nanny: beyond it, the machine itself is at risk

MEASURING_BYTES = 32_000_000  # the rows' size is told by the number of such pieces, without reading any
HELD_COPIES = 3  # of the rows, in a fit: as they are read, as prepared, and in a sample or a band
SWEPT_SHARE = 1 / 4  # of the kernel matrix, that a typical fit computes
WORK_PER_SECOND = 5e10  # multiply-adds on one core
LONG_SECONDS = 30  # from which several processes win back the three seconds that they take to start

LOOK_SECONDS = 0.1  # between two looks at the workers: a runaway allocation gets little further than its limit
FROZEN_SECONDS = 4  # with neither a heartbeat nor processor time: eight of a small cluster's heartbeats
PAUSED_SECONDS = 4  # with nothing running or spilling; Dask collects garbage and looks again ten times a second
START_SECONDS = 180  # importing the libraries from a network disk, on a busy machine
EXIT_SECONDS = 1  # a dismissed worker has only its spilt files to delete

# Workers that each last a while are bad luck, and a long job may outlive any number. Several short lives in a row
# have a cause that a further worker would meet too.
SETTLED_SECONDS = 120
MOST_EARLY_LOSSES = 6


class ClusterSize(NamedTuple):
    workers: int
    threads: int  # of each worker


def needs_cluster(n_rows: int, n_features: int, nbytes: float, local: Machines) -> bool:
    """One process is faster, unless the job is long and the cores are many. But only workers have a memory limit."""
    if HELD_COPIES * nbytes > local.held_bytes:
        return True
    values_per_row = min(n_features, nbytes / 8 / max(n_rows, 1))
    seconds = SWEPT_SHARE * n_rows**2 * entry_work(values_per_row, False, n_features) / WORK_PER_SECOND / local.threads
    return local.threads > MOST_THREADS and seconds > LONG_SECONDS


def cluster_size(cores: int, workers: int | None, threads: int | None) -> ClusterSize:
    """Fill in whichever the user left out, so that all the cores are used."""
    if workers is None:
        workers = math.ceil(cores / MOST_THREADS) if threads is None else max(cores // threads, 1)
    return ClusterSize(workers, threads or max(cores // workers, 1))
