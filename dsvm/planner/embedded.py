"""How large the embedded cluster is, and how long it bears with a worker that is in trouble."""

import math
from typing import NamedTuple

MOST_THREADS = 8  # in one worker by default: threads share rows and code, but the Python between tiles takes turns
SMALLEST_WORKER_BYTES = 400e6  # with less, its libraries alone bring it to the 80% at which Dask pauses it
FATAL_MEMORY_SHARE = 0.95  # of its limit, as under Dask's nanny: beyond it, the machine itself is at risk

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


def cluster_size(cores: int, workers: int | None, threads: int | None) -> ClusterSize:
    """Fill in whichever the user left out, so that all the cores are used."""
    if workers is None:
        workers = math.ceil(cores / MOST_THREADS) if threads is None else max(cores // threads, 1)
    return ClusterSize(workers, threads or max(cores // workers, 1))
