"""Fits whose rows fit on every worker."""

import os
import signal

import numpy as np
import pytest
from clusters import local_client
from distributed import get_task_stream
from oracle import binary_kkt, blobs
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

import dsvm
from dsvm.planner.crew import product_shares
from dsvm.planner.product import ProductPlan, StoragePlan

rng = np.random.default_rng(0)
X = rng.normal(size=(60_000, 8))
y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X)) > 0


@pytest.fixture(scope="module")
def objective():
    return dsvm.SVC().fit(X, y).certificate_.dual_objective


def assert_solved(model, objective):
    assert model.run_.plan.partitions.has_crew and model.certificate_.converged
    assert model.certificate_.dual_objective == pytest.approx(objective, rel=1e-6)


def test_a_small_job_is_one_task(client, monkeypatch):
    monkeypatch.setattr("dsvm.planner.crew.VISIT_SECONDS", 60)  # or a worker that is slow to start would get help
    X, y = blobs(500, 6)
    with get_task_stream(client) as stream:
        model = dsvm.SVC().fit(X, y, client=client)
    names = [record["key"][0] for record in stream.data]  # an earlier test's helper may end meanwhile
    driver = [name for name in names if name.startswith("dsvm-solve")][-1].split("-")[-1]
    assert sum(name.endswith(driver) for name in names) == 1
    assert binary_kkt(model, X, y)[0] <= 1e-3
    np.testing.assert_allclose(model.decision_function(X), svm.SVC().fit(X, y).decision_function(X), atol=5e-3)


def test_both_workers_share_the_sweeps_and_the_root(client, objective):
    heard = []
    model = dsvm.SVC().fit(X, y, client=client, progress=heard.append)
    for phase in ("sweep", "root"):
        assert {timing.worker for timing in model.run_.timings if timing.phase == phase} == client.nthreads().keys()
    assert any(status.phase.startswith("band") for status in heard) and model.run_.history
    assert model.run_.kernel_entries > len(X) * len(model.support_) / 2
    assert_solved(model, objective)


def test_a_root_gets_help_when_the_partitions_stay_apart(client, monkeypatch):
    monkeypatch.setattr("dsvm.planner.crew.MEMBER_SECONDS", 1e-9)
    model = dsvm.SVC(partitions=4).fit(X[:12_000], y[:12_000], client=client)
    assert not model.run_.plan.partitions.has_crew and binary_kkt(model, X[:12_000], y[:12_000])[0] <= 1e-3


@pytest.mark.parametrize("victim", ["solve", "help"])
def test_a_member_is_killed(victim, objective):
    def kill(status):
        if status.phase.startswith("sample") and not killed:
            running = client.run(
                lambda dask_worker: (os.getpid(), [task.prefix for task in dask_worker.state.executing])
            )
            killed.extend(pid for pid, prefixes in running.values() if f"dsvm-{victim}" in prefixes)
            for pid in killed:
                os.kill(pid, signal.SIGKILL)

    killed = []
    with local_client() as client:
        model = dsvm.SVC().fit(X, y, client=client, progress=kill)
    assert len(killed) == 1
    assert_solved(model, objective)


def test_an_interrupted_fit_resumes_from_the_leads_last_commit(client, objective, tmp_path):
    def interrupt(status):
        if status.phase.startswith("band"):
            raise KeyboardInterrupt

    model = dsvm.SVC(work_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, client=client, progress=interrupt)
    phases = []
    model.fit(X, y, client=client, progress=lambda status: phases.append(status.phase))
    assert "resuming" in phases and not list(tmp_path.glob("checkpoint*"))
    assert_solved(model, objective)


def test_a_limit_holds_on_the_lead(client):
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = dsvm.SVC(max_time=1e-3).fit(X, y, client=client)
    assert not model.certificate_.converged


def test_folds_that_go_to_different_workers_score_as_they_do_together(client):
    search = dsvm.SearchCV(dsvm.SVC(tol=1e-5), {"C": [0.3, 1, 3]}, cv=3)
    together = search.fit(X[:1500], y[:1500]).cv_results_
    apart = search.fit(X[:1500], y[:1500], client=client).cv_results_
    for fold in range(3):
        np.testing.assert_allclose(apart[f"split{fold}_test_score"], together[f"split{fold}_test_score"], atol=0.0021)


@pytest.mark.parametrize("cycles", [1e5, 1e7, 1e10])
def test_a_products_shares_add_up_and_grow_in_number_with_its_size(cycles):
    plan = ProductPlan("tiles", StoragePlan(8, False, 8), 1, prunes=False, is_expensive=False)
    shares = product_shares(cycles, plan, 1, [2, 1, 1, 1, 1, 1])
    assert sum(shares) == pytest.approx(1) and min(shares) >= 0
    assert len(shares) == {1e5: 1, 1e7: 4, 1e10: 8}[cycles]


def test_a_second_fit_does_not_wait_for_the_first_ones_lead(client, objective):
    def fit_another(status):
        if status.phase.startswith("sample") and not others:
            others.append(dsvm.SVC().fit(X[:500], y[:500], client=client, progress=lambda _: None))

    others = []
    model = dsvm.SVC().fit(X, y, client=client, progress=fit_another)
    leads = [next(t.worker for t in each.run_.timings if t.phase == "survey") for each in (model, *others)]
    assert leads[0] != leads[1]
    assert_solved(model, objective)


def test_an_adaptive_cluster_gets_tasks_to_grow_by():
    with local_client(n_workers=1) as client:
        client.cluster.adapt(minimum=1, maximum=1)
        model = dsvm.SVC().fit(X[:500], y[:500], client=client)
    assert model.certificate_.converged and not model.run_.plan.partitions.has_crew
