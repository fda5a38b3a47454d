"""Real processes: the embedded cluster, signals, and a cluster that was started apart."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

# The command line, pausing for good once it has written a checkpoint, so that a signal always finds it mid-run.
PAUSING = """
import sys, time
from dsvm.cascade.checkpoint import Checkpoint
from dsvm.cli import main

def write_and_pause(self, snapshot, write=Checkpoint.write):
    write(self, snapshot)
    if not paused:
        paused.append(print("paused", flush=True))
        time.sleep(600)

paused, Checkpoint.is_due, Checkpoint.write = [], lambda self: True, write_and_pause
sys.exit(main())
"""
MODEL = {"C": 10, "gamma": 4, "partitions": 4}


@contextmanager
def python(*arguments, **options):
    """In a process group of its own, as under a shell."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen([sys.executable, *map(str, arguments)], text=True, process_group=0, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.1)
    return False


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_help_imports_no_heavy_library():
    with python("-X", "importtime", "-m", "dsvm", "--help") as process:
        out, err = process.communicate()
    assert "evaluate" in out and not any(name in err for name in ("numpy", "pydantic", "dask", "yaml"))


def test_a_small_job_imports_neither_dask_nor_what_scikit_learn_never_uses(configure, tmp_path):
    (tmp_path / "rows.svm").write_text("1 1:0.5\n-1 1:2\n1 1:0.1\n-1 1:3\n")
    config = configure(cluster=None)
    data = "--set", f"data={{train: {tmp_path / 'rows.svm'}}}"
    with python("-X", "importtime", "-m", "dsvm", "train", config, *data) as process:
        _, err = process.communicate()
    imported = {line.rpartition("|")[2].strip() for line in err.splitlines()}
    assert process.returncode == 0 and "sklearn.base" in imported
    assert not imported & {"distributed", "dask", "scipy.stats"}


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_no_process_and_resumes(cli, configure, number, status):
    config = configure(model=MODEL, cluster={"in_process": False})
    undisturbed = cli("train", config, "--in-process", "--set", "output=other", "--json").json
    with python("-c", PAUSING, "train", config, "--quiet") as process:
        assert process.stdout.readline() == "paused\n", process.stderr.read()
        family = [(driver := psutil.Process(process.pid)), *driver.children(recursive=True)]
        listening = [c.laddr.ip for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
        assert len(family) > 1 and set(listening) == {"127.0.0.1"}
        assert cli("train", config, "--in-process").is_refusal("another run")
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        _, err = process.communicate(timeout=120)
        assert process.returncode == status and wait_until(lambda: all(map(has_ended, family)))
    assert err == ("" if number == signal.SIGKILL else "dsvm: interrupted; run the same command to resume\n")
    resumed = cli("train", config, "--in-process", "--json")
    assert "resuming from the last checkpoint" in resumed.err
    objectives = [summary["certificate"]["dual_objective"] for summary in (resumed.json, undisturbed)]
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-5)


def test_the_embedded_cluster_is_encrypted_and_silent(cli, configure):
    config = configure(model=MODEL, cluster={"workers": 2, "memory_per_worker": "1GB"})
    with python("-m", "dsvm", "train", config, "--quiet", "--json") as process:
        out, err = process.communicate(timeout=300)  # every descendant holds the pipes open
    assert (process.returncode, err) == (0, "")
    assert all(part["worker"].startswith("tls://127.0.0.1:") for part in json.loads(out)["run"]["time"])


def test_a_scheduler_and_a_worker_that_were_started_apart(cli, configure):
    shared = "--scheduler-file", "scheduler.json", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as stack:
        for role in (("scheduler", "--port", "0"), ("worker", "--nthreads", "1", "--no-nanny")):
            stack.enter_context(python("-m", "dask", *role, *shared, "--no-dashboard", stderr=subprocess.DEVNULL))
        assert wait_until(lambda: Path("scheduler.json").exists() and Path("scheduler.json").stat().st_size)
        summary = cli("train", configure(model=MODEL, cluster={"scheduler_file": "scheduler.json"}), "--json").json
    assert summary["certificate"]["converged"] and summary["run"]["time"][0]["worker"].startswith("tcp://127.0.0.1:")


def test_a_closed_pipe_is_no_error(cli, configure):
    cli("train", configure())
    reader, writer = os.pipe()
    os.close(reader)
    with python("-m", "dsvm", "info", "run", stdout=writer) as process:
        os.close(writer)
        assert process.communicate()[1] == "" and process.returncode == 0
