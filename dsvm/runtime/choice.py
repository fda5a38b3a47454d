"""Choose the executor. Dask is imported only if the caller has a client."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, TypeAlias

from dsvm.runtime.executor import Executor
from dsvm.runtime.local import LocalExecutor
from dsvm.threads import Team, usable_cores

if TYPE_CHECKING:
    from distributed import Client

ClientChoice: TypeAlias = "Client | Literal[False] | None"
"""A Dask client, None for the active one if there is any, or False for this process."""


def find_client(choice: ClientChoice) -> "Client | None":
    """Inside a Dask task no client counts as active, so that a fit there cannot deadlock."""
    if choice is not None or "distributed" not in sys.modules:
        return choice or None
    from dsvm.runtime.cluster import active_client

    return active_client()


@contextmanager
def open_executor(
    choice: ClientChoice = None, n_jobs: int | None = None, patience: float | None = None
) -> Iterator[Executor]:
    """After `patience` seconds, a cluster that has no working worker is no longer waited for."""
    client = find_client(choice)
    if client is None:
        local = LocalExecutor(Team(usable_cores(n_jobs)))
        with local.team.working():
            yield local
    else:
        from dsvm.runtime.cluster import ClusterExecutor

        with ClusterExecutor(client, math.inf if patience is None else patience).working() as executor:
            yield executor
