"""The start from growing samples. Small caps make a few thousand rows a large job."""

import numpy as np
import pytest
import zarr
from oracle import binary_kkt, blobs, curve, scores
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

import dsvm
from dsvm.cascade.band import mend_band
from dsvm.cascade.gradient import Gradient
from dsvm.data.blocks import Block
from dsvm.estimators.verify import verify
from dsvm.planner.machines import Machines

X, y = blobs(4000, 4, spread=0.6)


@pytest.fixture
def small_caps(monkeypatch):
    monkeypatch.setattr("dsvm.planner.samples.LEAST_ROWS", 1000)
    monkeypatch.setattr("dsvm.planner.samples.LEAST_AT_BOUND", 0)
    monkeypatch.setattr("dsvm.planner.samples.FIRST_ROWS", 300)
    monkeypatch.setattr("dsvm.planner.samples.PROBES", 1000)
    monkeypatch.setattr("dsvm.planner.partitions.LEAF_ROWS", 150)
    monkeypatch.setattr("dsvm.planner.cascade.LOCAL_MUTUAL_CYCLES", 1e4)
    monkeypatch.setattr("dsvm.planner.cascade.MUTUAL_CYCLES", 1e4)


@pytest.fixture(scope="module")
def optimum():
    return binary_kkt(svm.SVC(tol=1e-6).fit(X, y), X, y)[1]


def assert_optimal(model, optimum):
    gap, objective = binary_kkt(model, X, y)
    assert model.run_.plan.samples and model.certificate_.converged
    assert model.certificate_.kkt_gap == pytest.approx(gap, abs=1e-9) and gap <= 1e-3
    assert model.certificate_.dual_objective == pytest.approx(objective, rel=1e-6)
    assert objective == pytest.approx(optimum, rel=1e-6)


FORMS = {
    "binary": ("SVC", {}, lambda: (X, y)),
    "few-support": ("SVC", {"C": 100}, lambda: blobs(4000, 4, spread=4)),
    "poly": ("SVC", {"kernel": "poly", "coef0": 1, "C": 0.1}, lambda: (X, y)),
    "classes": ("SVC", {"decision_function_shape": "ovo"}, lambda: blobs(4500, 4, classes=3, spread=0.7)),
    "nu": ("NuSVC", {"nu": 0.3}, lambda: blobs(4000, 4, spread=1.5)),
    "svr": ("SVR", {}, lambda: curve(3000)),
    "nu-svr": ("NuSVR", {}, lambda: curve(3000)),
    "one-class": ("OneClassSVM", {"nu": 0.2}, lambda: (X, None)),
    "huber": ("HuberSVR", {"delta": 0.05}, lambda: curve(3000)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_formulation_with_bounds(form, small_caps):
    name, options, make = FORMS[form]
    X, y = make()
    ours = getattr(dsvm, name)(tol=1e-5, **options).fit(X, y)
    assert ours.run_.plan.samples and ours.certificate_.converged
    verdict = verify(ours, Block(X, np.arange(len(X)), y))
    assert verdict.faults == []
    assert ours.certificate_.dual_objective == pytest.approx(verdict.certificate.dual_objective, rel=1e-6)
    if hasattr(svm, name):
        theirs = getattr(svm, name)(tol=1e-5, **options).fit(X, y)
        np.testing.assert_allclose(scores(ours, X), scores(theirs, X), atol=5e-3)


@pytest.mark.parametrize(("spread", "pays"), [(0.6, True), (4, False)])
def test_a_pilot_decides_whether_samples_pay(spread, pays, small_caps, monkeypatch):
    monkeypatch.setattr("dsvm.planner.samples.LEAST_AT_BOUND", 300)
    model = dsvm.SVC().fit(*blobs(4000, 4, spread=spread))
    assert model.certificate_.converged and bool(model.run_.plan.samples) == pays


def test_least_squares_has_nothing_to_foretell(small_caps):
    model = dsvm.LeastSquaresSVR().fit(*curve(1500))
    assert not model.run_.plan.samples and model.certificate_.converged


@pytest.mark.parametrize("kind", ["sorted", "rare", "absent from the sample", "heavy", "mostly weightless"])
def test_a_misleading_sample_costs_only_time(kind, small_caps):
    rng = np.random.default_rng(0)
    rows = X[y.argsort()] if kind == "sorted" else X
    labels = {
        "sorted": np.sort(y),
        "rare": X[:, 0] > np.sort(X[:, 0])[-6],
        "absent from the sample": np.arange(4000) == 1,
    }
    labels = labels.get(kind, y)
    weight = {"heavy": np.exp(2 * rng.normal(size=4000)), "mostly weightless": 1.0 * (rng.random(4000) < 0.3)}
    weight = weight.get(kind, np.ones(4000))
    ours = dsvm.SVC(gamma=0.2).fit(rows, labels, weight)
    kept = weight > 0
    theirs = svm.SVC(gamma=0.2, tol=1e-6).fit(rows[kept], labels[kept], weight[kept])
    gap, objective = binary_kkt(ours, rows, labels, weight)
    assert ours.run_.plan.samples and ours.certificate_.converged and gap <= 1e-3
    assert objective == pytest.approx(binary_kkt(theirs, rows[kept], labels[kept], weight[kept])[1], rel=1e-5, abs=1e-4)


def test_folds_start_from_samples_too(small_caps):
    grid = {"gamma": [0.05, 0.3]}
    ours = dsvm.SearchCV(dsvm.SVC(tol=1e-5), grid, cv=3, scoring="roc_auc").fit(X[:2400], y[:2400])
    theirs = GridSearchCV(svm.SVC(tol=1e-5), grid, cv=3, scoring="roc_auc").fit(X[:2400], y[:2400])
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-4)


@pytest.mark.parametrize("feedback_entries", [1, 3])
def test_a_band_on_a_cluster_by_feedback_or_by_one_root(feedback_entries, small_caps, client, optimum, monkeypatch):
    monkeypatch.setattr("dsvm.planner.partitions.leads_per_worker", lambda *_: 0)
    monkeypatch.setattr("dsvm.planner.cascade.NODE_ROWS", 400)
    monkeypatch.setattr("dsvm.planner.cascade.FEEDBACK_ENTRIES", feedback_entries)
    model = dsvm.SVC().fit(X, y, client=client, progress=lambda _: None)
    assert any(timing.phase == "feedback" for timing in model.run_.timings) == (feedback_entries == 1)
    assert model.run_.kernel_entries > 4000 * len(model.support_) / 2
    assert_optimal(model, optimum)


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_rows_beyond_memory_are_trained_in_place(where, small_caps, client, optimum, monkeypatch, tmp_path):
    monkeypatch.setattr(Machines, "local", lambda *_: Machines(1, 2, 8e5, 2e5, is_local=True))
    monkeypatch.setattr(Machines, "cluster", lambda *_: Machines(2, 2, 8e5, 2e5, is_local=False))
    stored = zarr.create_array(tmp_path / "X", data=X, chunks=(500, 4))
    model = dsvm.SVC(work_dir=tmp_path / "work").fit(stored, y, client=client if where == "cluster" else False)
    assert model.run_.plan.partitions.route == "chunks" and not list((tmp_path / "work").glob("partitions*"))
    assert not model.run_.plan.subset(1000).is_held and model.run_.plan.subset(250).is_held
    assert_optimal(model, optimum)


@pytest.mark.parametrize("most_drift", [0, 1e9])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_rows_outside_a_second_band_are_swept_or_get_a_true_bound(n_classes, most_drift, small_caps, monkeypatch):
    monkeypatch.setattr("dsvm.planner.samples.BAND_PER_SUPPORT", 1)  # so that the first band misses rows
    monkeypatch.setattr("dsvm.planner.samples.BAND_PER_FREE", 1)
    monkeypatch.setattr("dsvm.planner.samples.WIDEST_BAND", 1)
    monkeypatch.setattr(
        "dsvm.cascade.samples.mend_band",
        lambda state, gradient, plans: mend_band(state, gradient, [plan._replace(share=0.3) for plan in plans]),
    )
    monkeypatch.setattr("dsvm.planner.samples.LEAST_GROWTH", 2)
    absorb_unseen, outcomes = Gradient.absorb_unseen, []

    def checked(gradient, inner, _):
        outcomes.append(absorb_unseen(gradient, inner, most_drift))
        exact = Gradient(gradient.partitions, gradient.batch)
        exact.sweep(gradient.support, np.float64, 1e-3)
        for site, true_site in zip(gradient.sites(), exact.sites(), strict=True):
            values, error, _ = site.state.get()
            assert (np.abs(values - true_site.state.get().values).max(axis=1) <= error + 1e-9).all()
        return outcomes[-1]

    monkeypatch.setattr(Gradient, "absorb_unseen", checked)
    rows, labels = blobs(6000, 4, classes=n_classes, spread=2.5)
    model = dsvm.SVC(C=10, decision_function_shape="ovo").fit(rows, labels)
    assert outcomes == [most_drift > 0]
    assert model.certificate_.converged and verify(model, Block(rows, np.arange(6000), labels)).faults == []
    reference = svm.SVC(C=10, decision_function_shape="ovo", tol=1e-6).fit(rows, labels)
    assert np.abs(scores(model, rows) - scores(reference, rows)).max() < 1e-2


def interrupt_at(phase):
    def listener(status):
        if status.phase == phase:
            raise KeyboardInterrupt

    return listener


def test_a_stop_before_the_first_sweep_keeps_the_last_sample(small_caps, optimum, tmp_path):
    model = dsvm.SVC(work_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, progress=interrupt_at("band: sweeping"))
    with pytest.warns(ConvergenceWarning, match="max_time"):
        early = dsvm.SVC(work_dir=tmp_path, max_time=0).fit(X, y)
    phases = []
    model.fit(X, y, progress=lambda status: phases.append(status.phase))
    assert "resuming" in phases and "sample: leaves" not in phases
    assert_optimal(model, optimum)
    assert not early.certificate_.converged and len(early.support_) < len(model.support_) / 3
    assert np.mean(early.predict(X) == model.predict(X)) > 0.93


@pytest.mark.parametrize("max_iter", [1, 300, 700])
def test_a_limit_on_steps_claims_nothing(max_iter, small_caps):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = dsvm.SVC(max_iter=max_iter).fit(X, y)
    assert not model.certificate_.converged and model.n_iter_.sum() <= max_iter
    assert np.isfinite(model.decision_function(X)).all()


def test_a_mid_sized_job_keeps_to_its_budget_of_sweeps_and_foretells_its_support():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 6))
    y = X[:, 0] + X[:, 1] * X[:, 2] + 1.3 * rng.normal(size=len(X)) > 0
    seen = []
    model = dsvm.SVC(gamma=0.1).fit(X, y, progress=seen.append)
    assert model.certificate_.converged
    assert 0.7 < model.run_.kernel_entries / (len(X) * len(model.support_)) < 1.7
    forecast = next(status for status in seen if status.expected_support)
    assert forecast.expected_support == pytest.approx(len(model.support_), rel=0.2) and forecast.expected_seconds > 0
    assert "about" in str(forecast)
