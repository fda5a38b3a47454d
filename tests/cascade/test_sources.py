import os
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import zarr
from clusters import local_client
from oracle import binary_kkt, blobs
from sklearn.exceptions import ConvergenceWarning

import dsvm
from dsvm import memory
from dsvm.cascade import sweep
from dsvm.cascade.batch import Batch
from dsvm.data.block_files import write_block
from dsvm.data.blocks import Block
from dsvm.data.location import Location
from dsvm.kernels.choice import backend_for
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.partitions.partition import Stored
from dsvm.planner.machines import Machines
from dsvm.planner.partitions import task_bytes
from dsvm.runtime.tasks import Ready
from dsvm.solver.problem import CSvc, Problem

X, y = blobs(3000, 6, spread=0.6)


@pytest.fixture(scope="module")
def optimum():
    return binary_kkt(dsvm.SVC(tol=1e-6).fit(X, y), X, y)[1]


@pytest.fixture
def store(tmp_path):
    group = zarr.open_group(tmp_path / "data.zarr")
    return group.create_array("X", data=X, chunks=(400, 4)), group.create_array("y", data=y, chunks=(1000,))


def assert_optimal(model, optimum):
    gap, objective = binary_kkt(model, X, y)
    assert model.certificate_.converged and gap <= 1e-3 and objective == pytest.approx(optimum, rel=1e-5)
    assert model._gamma == pytest.approx(1 / (6 * X.var())) and (model.support_vectors_ == X[model.support_]).all()


@pytest.mark.parametrize("where", ["threads", "cluster"])
@pytest.mark.parametrize("partitioning", ["locality", "chunks"])
@pytest.mark.parametrize("kind", ["zarr", "dask", "frame"])
def test_lazy_containers(kind, partitioning, where, store, client, optimum):
    table = dd.from_pandas(pd.DataFrame(X, columns=list("abcdef")).assign(y=y), npartitions=4)
    data = {"zarr": store, "dask": (da.from_array(X, (700, 2)), y), "frame": (table[list("abcdef")], table.y)}[kind]
    model = dsvm.SVC(partitions=5, partitioning=partitioning).fit(*data, client=client if where == "cluster" else False)
    assert_optimal(model, optimum)
    lazy = model.decision_function(data[0])
    assert isinstance(lazy, da.Array) and lazy.shape == (3000,)
    expected = -model.model_.values(X)[:, 0]
    np.testing.assert_allclose(lazy.compute(scheduler=client if where == "cluster" else "threads"), expected)


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_little_memory_means_blocks_everywhere(where, store, client, optimum, monkeypatch, tmp_path):
    monkeypatch.setattr(Machines, "local", lambda *_: Machines(1, 2, 8e5, 1e5, is_local=True))
    monkeypatch.setattr(Machines, "cluster", lambda *_: Machines(2, 2, 8e5, 1e5, is_local=False))
    monkeypatch.setattr("dsvm.planner.partitions.MESSAGE_SHARE", 0.04)
    monkeypatch.setattr("dsvm.estimators.support.MOST_HELD_VECTOR_BYTES", 1000)
    model = dsvm.SVC().fit(*store, client=client if where == "cluster" else False)
    assert max(model.run_.partitions) < 500 and not isinstance(model.model_.expansion.blocks[0], Block)
    assert_optimal(model, optimum)
    model.save(tmp_path / "m")
    assert (dsvm.load(tmp_path / "m").predict(X) == model.predict(X)).all()


@pytest.mark.parametrize("partitions", [64, 256])
def test_many_partitions_need_few_rounds(partitions, store, optimum):
    model = dsvm.SVC(partitions=partitions).fit(*store)
    assert len(model.run_.partitions) > partitions * 0.8 and model.run_.rounds <= 4
    assert_optimal(model, optimum)


def test_a_lone_worker_gets_a_batch_as_one_task(store, optimum):
    with local_client(1, 2) as client:
        model = dsvm.SVC(partitions=6).fit(*store, client=client, progress=lambda _: None)
    surveys = [timing.batch for timing in model.run_.timings if timing.phase == "survey"]
    assert len(surveys) == len(set(surveys)) > 0
    assert_optimal(model, optimum)


@pytest.mark.parametrize(("limit", "is_bound"), [("max\n", False), ("123000000\n", True)])
def test_a_container_limits_the_memory_in_process(limit, is_bound, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(memory, "CONTAINER_LIMITS", [tmp_path / "memory.max", tmp_path / "missing"])
    assert memory.local_memory.__wrapped__() == (123e6 if is_bound else psutil.virtual_memory().total)


def test_a_named_work_dir_is_reused(store, tmp_path):
    def written():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "work").glob("partitions-*/**/*")}

    dsvm.SVC(partitions=4, work_dir=tmp_path / "work").fit(*store)
    before = written()
    assert dsvm.SVC(C=3, partitions=4, work_dir=tmp_path / "work").fit(*store).certificate_.converged
    assert before and written() == before


@pytest.mark.parametrize("victim", ["checkpoint-*", "partitions-*/partitions.json", "partitions-*/1/X/c*"])
@pytest.mark.parametrize("harm", ["cut", "lost"])
def test_damaged_work_files_are_written_again(victim, harm, store, optimum, tmp_path):
    with pytest.warns(ConvergenceWarning):
        dsvm.SVC(partitions=4, work_dir=tmp_path / "work", max_iter=200).fit(*store)
    [path] = (tmp_path / "work").glob(victim)
    path.unlink() if harm == "lost" else os.truncate(path, path.stat().st_size // 2)
    assert_optimal(dsvm.SVC(partitions=4, work_dir=tmp_path / "work").fit(*store), optimum)


def test_a_chunk_that_no_worker_can_hold_is_refused(store, monkeypatch):
    monkeypatch.setattr(Machines, "local", lambda *_: Machines(1, 1, 4e3, 4e3, is_local=True))
    with pytest.raises(dsvm.InputError, match="smaller chunks"):
        dsvm.SVC().fit(*store)


def test_free_space_is_checked_before_partitioning(store, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1000}))
    with pytest.raises(dsvm.RunError, match="partitioning: chunks"):
        dsvm.SVC(work_dir=tmp_path / "work").fit(*store)


def test_work_dir_on_object_storage(store, s3, optimum):
    assert_optimal(dsvm.SVC(partitions=3, work_dir=s3 / "work").fit(*store), optimum)


def test_a_task_stays_within_its_projection(tmp_path):
    (rows, labels), everything, kernel = blobs(20_000, 100), np.arange(20_000), Kernel("rbf", 0.01)
    write_block(place := Location.of(tmp_path / "0"), Block(rows.astype(np.float32), everything, labels))
    backend, some = backend_for(kernel, rows[:500]), everything[:2000].copy()
    message = backend.prepare(rows, some, some, np.float64), Weights.of(some, np.ones(2000))
    site = sweep.Site(Ready(Stored(place, np.arange(2), 0)), Batch(backend, [Problem(CSvc(0, 1, 1))]), None, {})
    arguments = site, Ready(message)
    sweep.sweep(*arguments, np.float64, 0)
    tracemalloc.start()
    sweep.sweep(*arguments, np.float64, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 8e6 < peak <= task_bytes(20_000, 400, backend.row_bytes(np.float64), 1, 0)
