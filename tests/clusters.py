import os
from contextlib import contextmanager
from unittest import mock

from distributed import Client, LocalCluster

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@contextmanager
def local_client(n_workers=2, threads_per_worker=1, memory_limit="2GB", **options):
    with mock.patch.dict(os.environ):  # LocalCluster limits the threads of this process too
        cluster = LocalCluster(
            n_workers=n_workers, threads_per_worker=threads_per_worker, memory_limit=memory_limit, **LOOPBACK | options
        )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client
