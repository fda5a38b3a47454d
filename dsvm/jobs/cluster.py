"""Where a job's tasks run: in this process, on the active client, on someone's scheduler, or on an embedded cluster."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from dsvm.jobs.config import Cluster
from dsvm.planner.embedded import MEASURING_BYTES, ClusterSize, cluster_size, needs_cluster

if TYPE_CHECKING:
    from distributed import Client

    from dsvm.data.blocks import Source

Workforce: TypeAlias = "Client | Literal[False]"
"""As the estimators' `client`: False means this process's threads."""


class Connect(Protocol):
    def __call__(self, training_rows: "Source | None" = None, /) -> Workforce:
        """Waits until there are workers. Where the settings leave it open, the rows decide whether to start any."""


def embedded_size(settings: Cluster) -> ClusterSize:
    from dsvm.threads import usable_cores

    return cluster_size(usable_cores(), settings.workers, settings.threads_per_worker)


def surrounding_workforce(settings: Cluster) -> "Workforce | None":
    """If the settings name no cluster: the caller's active client, or False inside a Dask task. Otherwise None."""
    if settings.is_named or "distributed" not in sys.modules:
        return None
    from distributed.worker import thread_state

    from dsvm.runtime.cluster import active_client

    return False if hasattr(thread_state, "execution_state") else active_client()


@contextmanager
def open_cluster(settings: Cluster) -> Iterator[Connect]:
    """The workers of an embedded cluster that was asked for start while the caller goes on to import and to read.

    Dask is imported only if it is needed, and after the workers have begun their own imports.
    """
    surrounding = surrounding_workforce(settings)
    with ExitStack() as stack:
        if surrounding is not None:
            yield lambda _=None: surrounding
        elif settings.is_external:
            from dsvm.jobs.connection import dask_silenced, joined

            stack.enter_context(dask_silenced())
            client = stack.enter_context(joined(settings.address, settings.scheduler_file))
            yield lambda _=None: client
        elif settings.is_embedded:
            wait = _embed(settings, stack)
            yield lambda _=None: wait()
        else:
            yield lambda rows=None: _embed(settings, stack)() if rows and is_embedded_for(settings, rows) else False


def is_embedded_for(settings: Cluster, training_rows: "Source") -> bool:
    """Whether a job on these rows starts an embedded cluster."""
    from dsvm.runtime.local import LocalExecutor
    from dsvm.threads import Team, usable_cores

    if settings.is_named:
        return settings.is_embedded
    nbytes = MEASURING_BYTES * len(training_rows.pieces(MEASURING_BYTES))
    machines = LocalExecutor(Team(usable_cores())).machines
    return needs_cluster(training_rows.n_rows, training_rows.n_features, nbytes, machines)


def _embed(settings: Cluster, stack: ExitStack) -> "Callable[[], Client]":
    from dsvm.jobs.supervisor import Supervisor

    size = embedded_size(settings)
    supervisor = Supervisor()
    stack.callback(supervisor.stop)
    supervisor.start(size.workers)

    from dsvm.jobs.connection import dask_silenced
    from dsvm.jobs.embedded import embedded_cluster

    stack.enter_context(dask_silenced())
    return stack.enter_context(embedded_cluster(supervisor, size, settings.memory_per_worker))
