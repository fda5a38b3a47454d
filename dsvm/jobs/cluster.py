"""Where a job's tasks run: in this process, on the active client, on someone's scheduler, or on an embedded cluster."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Literal, TypeAlias

from dsvm.jobs.config import Cluster
from dsvm.planner.embedded import ClusterSize, cluster_size

if TYPE_CHECKING:
    from distributed import Client

Workforce: TypeAlias = "Client | Literal[False]"
"""As the estimators' `client`: False means this process's threads."""

Connect: TypeAlias = Callable[[], Workforce]
"""Waits until there are workers."""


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
def open_cluster(settings: Cluster, embed_by_default: bool) -> Iterator[Connect]:
    """An embedded cluster's workers start while the caller goes on, so import and read before connecting.

    Dask is imported only if it is needed, and after the workers have begun their own imports.
    """
    surrounding = surrounding_workforce(settings)
    with ExitStack() as stack:
        if surrounding is not None:
            yield lambda: surrounding
        elif settings.is_external:
            from dsvm.jobs.connection import dask_silenced, joined

            stack.enter_context(dask_silenced())
            client = stack.enter_context(joined(settings.address, settings.scheduler_file))
            yield lambda: client
        elif settings.is_sized or (embed_by_default and not settings.in_process):
            yield _embed(settings, stack)
        else:
            yield lambda: False


def _embed(settings: Cluster, stack: ExitStack) -> Connect:
    from dsvm.jobs.supervisor import Supervisor

    size = embedded_size(settings)
    supervisor = Supervisor()
    stack.callback(supervisor.stop)
    supervisor.start(size.workers)

    from dsvm.jobs.connection import dask_silenced
    from dsvm.jobs.embedded import embedded_cluster

    stack.enter_context(dask_silenced())
    return stack.enter_context(embedded_cluster(supervisor, size, settings.memory_per_worker))
