import errno
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import joblib
import numpy as np
import pytest
import zarr
from clusters import local_client
from oracle import binary_kkt, blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score

import dsvm
from dsvm.data.location import Location
from dsvm.data.lock import locked

X, y = blobs(4000, 6, spread=0.5)


@pytest.fixture(scope="module")
def undisturbed():
    return dsvm.SVC(partitions=8).fit(X, y)


@pytest.fixture
def own_client():
    """A new cluster for each kill, so that no test waits for Dask to restart the last one's worker."""
    with local_client() as client:
        yield client


def once(phase, action, done=0):
    """A progress callback that acts when the fit first reaches `phase`."""

    def listener(status):
        if status.phase == phase and status.done >= done and not listener.acted:
            listener.acted = True
            action()

    listener.acted = False
    return listener


def assert_same(model, undisturbed):
    gap, objective = binary_kkt(model, X, y)
    assert model.certificate_.converged and gap <= 1e-3
    assert objective == pytest.approx(undisturbed.certificate_.dual_objective, rel=1e-5)


@pytest.mark.parametrize(
    ("phase", "kind"),
    [(phase, "zarr") for phase in ("reading", "partitioning", "leaves", "merging", "sweeping", "rounds", "checking")]
    + [("rounds", "numpy"), ("leaves", "numpy"), ("rounds", "dask")],
)
def test_a_worker_is_killed(phase, kind, own_client, undisturbed, tmp_path, monkeypatch):
    def kill():
        held = own_client.has_what()
        pids = own_client.run(os.getpid)
        os.kill(pids[max(pids, key=lambda worker: len(held.get(worker, ())))], signal.SIGKILL)

    monkeypatch.setattr("dsvm.planner.cascade.NODE_ROWS", 1000)
    data = {
        "numpy": X,
        "dask": da.from_array(X, (500, 6)),
        "zarr": zarr.create_array(tmp_path / "X", data=X, chunks=(500, 6)),
    }
    model = dsvm.SVC(partitions=8, work_dir=tmp_path / "work" if kind == "zarr" else None)
    model.fit(data[kind], y, client=own_client, progress=(listener := once(phase, kill, done=phase == "leaves")))
    assert listener.acted
    assert_same(model, undisturbed)


def test_workers_arrive_late(undisturbed, tmp_path):
    with local_client(n_workers=0) as client:
        threading.Timer(0.5, client.cluster.scale, [1]).start()
        grow = once("partitioning", lambda: (client.cluster.scale(2), client.wait_for_workers(2)))
        stored = zarr.create_array(tmp_path / "X", data=X, chunks=(500, 6))
        model = dsvm.SVC(partitions=8, work_dir=tmp_path / "work").fit(stored, y, client=client, progress=grow)
    assert len({timing.worker for timing in model.run_.timings}) == 2
    assert_same(model, undisturbed)


def test_a_worker_that_arrives_in_the_middle_of_a_solve_gets_work(undisturbed, monkeypatch):
    monkeypatch.setattr("dsvm.planner.cascade.NODE_ROWS", 500)
    with local_client(n_workers=1) as client:
        [first] = client.nthreads()
        grow = once("rounds", lambda: (client.cluster.scale(2), client.wait_for_workers(2)))
        model = dsvm.SVC(partitions=8).fit(X, y, client=client, progress=grow)
    assert "feedback" in {timing.phase for timing in model.run_.timings if timing.worker != first}
    assert_same(model, undisturbed)


def test_every_worker_is_lost_once_the_solve_is_over(undisturbed):
    """What follows the solve needs the rows too: collecting the support vectors, and the calibration."""

    def kill_when_solved(status):
        if status.kkt_gap <= 1e-3 and not killed:
            killed.extend(client.run(os.getpid).values())
            os.kill(killed[0], signal.SIGKILL)

    killed = []
    options = {"probability": True, "random_state": 0, "partitions": 2}
    with local_client(n_workers=1) as client:
        model = dsvm.SVC(**options).fit(X, y, client=client, progress=kill_when_solved)
    assert killed
    assert_same(model, undisturbed)
    np.testing.assert_allclose(model.predict_proba(X), dsvm.SVC(**options).fit(X, y).predict_proba(X), atol=0.01)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(("phase", "done", "leaves_left"), [("leaves", 5, 3), ("merging", 0, 0), ("checking", 0, 0)])
def test_a_resumed_fit_does_not_redo_finished_work(phase, done, leaves_left, undisturbed, tmp_path):
    model = dsvm.SVC(partitions=8, work_dir=tmp_path, n_jobs=1)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, progress=once(phase, interrupt, done))
    model.fit(X, y, progress=lambda _: None)
    assert sum(timing.phase == "leaf" for timing in model.run_.timings) == leaves_left
    assert model.n_iter_ < undisturbed.n_iter_ * (0.05 if phase == "checking" else 1)
    assert not list(tmp_path.glob("checkpoint*"))
    assert_same(model, undisturbed)


def test_a_checkpoint_serves_only_its_own_problem(tmp_path):
    def resumes(X, y, **options):
        phases = []
        with pytest.warns(ConvergenceWarning):
            dsvm.SVC(work_dir=tmp_path, max_iter=50, **options).fit(X, y, progress=lambda s: phases.append(s.phase))
        return "resuming" in phases

    changed = X.copy()
    changed[77, 3] += 1e-9
    assert not resumes(X, y, gamma=1)
    assert resumes(X, y, gamma=1, tol=1e-4, partitions=3)
    assert not resumes(X, y, gamma=1, C=2) and not resumes(X, y, gamma=2)
    assert not resumes(changed, y, gamma=1) and not resumes(X, 1 - y, gamma=1)


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch, undisturbed):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.warns(ConvergenceWarning):
        dsvm.SVC(work_dir=tmp_path, max_iter=500).fit(X, y)
    [checkpoint] = tmp_path.glob("checkpoint*")
    before = checkpoint.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(dsvm.RunError, match="No space left"):
        patch.setattr(os, "fsync", full)
        dsvm.SVC(work_dir=tmp_path).fit(X, y)
    assert [path.read_bytes() for path in tmp_path.glob("checkpoint*")] == [before]
    assert_same(dsvm.SVC(work_dir=tmp_path).fit(X, y), undisturbed)


@pytest.mark.parametrize("remote", [False, True])
def test_two_runs_cannot_share_a_folder(remote, tmp_path, s3):
    folder = s3 / "work" if remote else Location.of(tmp_path)
    with locked(folder), pytest.raises(dsvm.InputError, match="another run"):
        joblib.Parallel(2, backend="threading")([joblib.delayed(dsvm.SVC(work_dir=folder).fit)(X, y)])


def test_workers_must_match_and_see_the_data(client, monkeypatch, tmp_path):
    from dsvm.runtime.cluster import ClusterExecutor

    with pytest.raises(dsvm.InputError, match="cannot see"):
        ClusterExecutor(client, patience=60).check_paths([Location.of(tmp_path / "elsewhere")])
    monkeypatch.setattr(dsvm, "__version__", "0.0.1")
    with pytest.raises(dsvm.InputError, match="0.0.1 here"):
        dsvm.SVC().fit(X, y, client=client)


def test_fits_side_by_side_leave_the_default_scheduler_alone(client):
    with ThreadPoolExecutor(4) as pool:
        fits = [pool.submit(dsvm.SVC(C=C, partitions=3).fit, X, y, client=client) for C in (1, 2, 4, 8)]
        while not all(fit.done() for fit in fits):
            assert dask.config.get("scheduler", None) is None
            time.sleep(0.001)
    assert all(fit.result().certificate_.converged for fit in fits)


def test_the_active_client_is_used_except_inside_a_task(client):
    with client.as_current():
        model = dsvm.SVC(partitions=2).fit(X, y, progress=lambda _: None)
        assert model.run_.timings[0].worker.startswith("tcp://")
        with joblib.parallel_config("dask"):
            assert np.mean(cross_val_score(dsvm.SVC(partitions=2), X, y, cv=4, n_jobs=2)) > 0.6
