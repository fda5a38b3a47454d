"""Wide rows beyond memory, whose kernel matrix goes to disk."""

import numpy as np
import pytest
import zarr
from sklearn import svm

import dsvm
from dsvm.planner.machines import Machines

rng = np.random.default_rng(0)
X = rng.normal(size=(240, 400))
y = X[:, :5].sum(axis=1) + rng.normal(size=len(X))


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(Machines, "local", lambda *_: Machines(1, 2, 1.5e6, 1e5, is_local=True))
    monkeypatch.setattr(Machines, "cluster", lambda *_: Machines(2, 2, 1.5e6, 1e5, is_local=False))
    return zarr.create_array(tmp_path / "X", data=X, chunks=(40, 400))


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize(("name", "target"), [("SVC", y > 0), ("SVC", np.digitize(y, [-1, 1])), ("SVR", y)])
def test_each_entry_is_computed_once_and_the_answer_is_libsvms(name, target, on_cluster, stored, client, tmp_path):
    work = tmp_path / "work"
    ours = getattr(dsvm, name)(tol=1e-6, work_dir=work).fit(stored, target, client=on_cluster and client)
    theirs = getattr(svm, name)(tol=1e-6).fit(X, target)
    assert ours.certificate_.converged and len(ours.run_.partitions) > 3
    assert ours.run_.kernel_entries < 0.7 * len(X) ** 2
    method = "predict" if name == "SVR" else "decision_function"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-4)
    assert not (work / "kernel-matrices").exists()


def test_without_room_on_the_disk_the_rows_are_streamed(stored, monkeypatch):
    monkeypatch.setattr("dsvm.planner.tabulation.DISK_COPIES", 1e12)
    model = dsvm.SVC(tol=1e-6).fit(stored, y > 0)
    assert model.certificate_.converged and model.run_.kernel_entries > len(X) ** 2
