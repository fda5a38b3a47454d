"""The embedded cluster's care of its workers. tests/scripts disturbs whole runs."""

import os
import time

import psutil
import pytest

from dsvm import RunError
from dsvm.jobs.cluster import open_cluster
from dsvm.jobs.config import Cluster
from dsvm.planner import embedded as limits
from dsvm.planner.embedded import needs_cluster
from dsvm.planner.machines import Machines
from dsvm.runtime.choice import open_executor
from dsvm.runtime.tasks import task

ONE_WORKER = Cluster(workers=1, threads_per_worker=1, memory_per_worker="600MB")


def test_a_frozen_or_paused_worker_is_replaced_but_not_one_that_is_only_silent(monkeypatch, caplog):
    def hold_the_interpreter():
        """No heartbeat gets out meanwhile."""
        import sys

        interval = sys.getswitchinterval()
        sys.setswitchinterval(60)
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            pass
        sys.setswitchinterval(interval)
        return os.getpid()

    def take_memory(dask_worker):
        dask_worker.ballast = b"x" * int(0.87 * 600e6 - psutil.Process().memory_info().rss)

    def is_paused():
        return [worker["status"] for worker in client.scheduler_info()["workers"].values()] != ["running"]

    def next_worker():
        return client.submit(os.getpid, pure=False).result(120)

    monkeypatch.setattr(limits, "FROZEN_SECONDS", 1)
    monkeypatch.setattr(limits, "PAUSED_SECONDS", 1)
    with open_cluster(ONE_WORKER) as connect:
        client = connect()
        first = next_worker()
        assert client.submit(hold_the_interpreter).result(120) == first

        psutil.Process(first).suspend()
        second = next_worker()
        client.run(take_memory)
        while not is_paused() and psutil.pid_exists(second):
            time.sleep(0.02)
        third = next_worker()
        psutil.Process(third).suspend()  # closing must not wait for it
    assert len({first, second, third}) == 3 and not any(map(psutil.pid_exists, (first, second, third)))
    assert "worker 1, which was frozen" in caplog.text and "worker 2, which stayed paused" in caplog.text


def test_workers_that_cannot_start_are_quoted(monkeypatch, tmp_path):
    (tmp_path / "asyncio.py").write_text("raise ImportError('a broken install')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RunError, match=r"keep dying.*a broken install"), open_cluster(ONE_WORKER) as connect:
        connect()


def test_workers_that_keep_running_out_of_memory_end_the_wait_for_a_task(monkeypatch):
    with (
        pytest.raises(RunError, match="keep dying.*memory_per_worker"),
        open_cluster(ONE_WORKER) as connect,
        open_executor(connect()) as executor,
    ):
        monkeypatch.setattr(limits, "FATAL_MEMORY_SHARE", 0.001)
        executor.run([task("sleep", time.sleep, 600)])


@pytest.mark.parametrize(
    ("n_rows", "cores", "is_needed"), [(30_000, 64, False), (5e6, 8, False), (5e6, 64, True), (2e7, 2, True)]
)
def test_only_long_jobs_on_many_cores_and_large_rows_need_it(n_rows, cores, is_needed):
    assert needs_cluster(n_rows, 50, 400 * n_rows, Machines.local(cores, cores, 32e9)) == is_needed
