"""With many classes, each pair is solved on its own. The result must be what one cascade of them all would give."""

import numpy as np
import pytest
from oracle import blobs
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold

import dsvm
from dsvm.data.blocks import Block
from dsvm.estimators.containers import as_matrix
from dsvm.estimators.verify import verify
from dsvm.solver.class_pairs import ClassPairs, Side

EXACT = {"tol": 1e-6, "decision_function_shape": "ovo"}


def uneven():
    """Pairs that are their own working set, pairs that grow one, and groups of one class and of several."""
    X, y = blobs(900, 6, classes=30, spread=1.5)
    return X, np.where(y < 8, y, 8 + y % 2 * (y % 3))


def went_by_pairs(model):
    return "pairs" in {timing.phase for timing in model.run_.timings}


def fit(model, *data, **options):
    model.fit(*data, progress=options.pop("progress", lambda _: None), **options)
    assert went_by_pairs(model)
    return model


@pytest.fixture(autouse=True, params=["gram", "on demand", "cascades"])
def route(request, monkeypatch):
    """Of the larger pairs. On the last, they are either too large to try, or their working sets outgrow the room."""
    monkeypatch.setattr("dsvm.planner.pairs.MANY_PROBLEMS", 20)
    monkeypatch.setattr("dsvm.planner.pairs.CHEAP_GRAM_ROWS", 2000 if request.param == "gram" else 40)
    if request.param == "cascades":
        monkeypatch.setattr("dsvm.planner.pairs.GRAM_ROWS", 90)
        monkeypatch.setattr("dsvm.planner.pairs.ON_DEMAND_ROWS", 400)


@pytest.mark.parametrize("route", ["gram"], indirect=True)
def test_pairs_are_in_libsvm_order():
    problems = ClassPairs([[Side(1.0, 1.0)] * 7] * 2, None, [np.zeros(1, np.uint8)] * 2)
    assert [problems[q] for q in range(42)] == list(problems)
    assert [problems.number(*problem.roles) for problem in problems] == [*range(21), *range(21)]


@pytest.mark.parametrize(
    ("name", "options", "container"),
    [
        ("SVC", {"C": 3, "class_weight": {0: 4, 9: 0.3}}, np.asarray),
        ("SVC", {"kernel": "linear", "C": 0.3}, np.asarray),
        ("SVC", {"kernel": "poly", "coef0": 1}, sparse.csr_matrix),
        ("SVC", {"C": 1e-3}, np.asarray),
        ("NuSVC", {"nu": 0.1}, np.asarray),
    ],
)
def test_against_libsvm(name, options, container):
    X, y = uneven()
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    X = container(X)
    ours = fit(getattr(dsvm, name)(**EXACT, **options), X, y, weight)
    theirs = getattr(svm, name)(**EXACT, **options).fit(X, y, weight)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)
    verdict = verify(ours, Block(as_matrix(X), np.arange(len(y)), y, weight))
    assert verdict.faults == [] and ours.certificate_.converged
    assert ours.certificate_.dual_objective == pytest.approx(verdict.certificate.dual_objective, rel=1e-6)
    assert ours.certificate_.kkt_gap == pytest.approx(verdict.certificate.kkt_gap, abs=1e-9)


def test_weightless_rows_a_distant_origin_and_a_given_kernel():
    X, y = uneven()
    weight = np.arange(len(y)) % 5 > 0
    expected = svm.SVC(kernel="linear", **EXACT).fit(X[weight], y[weight]).decision_function(X)
    distant = fit(dsvm.SVC(kernel="linear", **EXACT), X + 1e4, y, weight)
    np.testing.assert_allclose(distant.decision_function(X + 1e4), expected, atol=5e-3)
    given = fit(dsvm.SVC(kernel="precomputed", **EXACT), X @ X.T, y, weight)
    np.testing.assert_allclose(given.decision_function(X @ X.T), expected, atol=5e-3)


@pytest.mark.parametrize("kind", [dsvm.SVC(), dsvm.NuSVC(nu=0.1, gamma=0.5)])
def test_probabilities_are_those_of_one_cascade(kind, monkeypatch):
    X, y = uneven()
    options = {"probability": True, "random_state": 0, "tol": 1e-5}
    by_pairs = fit(kind.set_params(**options), X, y).predict_proba(X)
    monkeypatch.setattr("dsvm.cascade.solvers.goes_by_pairs", lambda *_: False)
    np.testing.assert_allclose(by_pairs, kind.fit(X, y).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("route", ["gram"], indirect=True)
def test_narrow_indices_change_nothing(tmp_path, monkeypatch):
    X, y = blobs(200, 6, classes=40)
    expected = dsvm.SVC(**EXACT).fit(X, y)
    monkeypatch.setattr("dsvm.cascade.pairs.outcome.NARROWED_COEFFICIENTS", 0)
    model = fit(dsvm.SVC(**EXACT), X, y)
    model.save(tmp_path / "model.dsvm")
    assert model.model_.expansion.W.row.dtype == np.int32 and np.array_equal(model.dual_coef_, expected.dual_coef_)
    for each in (model, dsvm.load(tmp_path / "model.dsvm")):
        assert np.array_equal(each.decision_function(X), expected.decision_function(X))


def test_hard_margin():
    X, y = blobs(480, 6, classes=8, spread=4)
    ours, theirs = fit(dsvm.SVC(C=np.inf, **EXACT), X, y), svm.SVC(C=1e9, **EXACT).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)


@pytest.mark.parametrize("classes", [8, 30])
def test_search(classes):
    X, y = blobs(480, 6, classes=classes)
    grid, folds = {"C": [0.5, 4]}, KFold(3)
    ours = dsvm.SearchCV(dsvm.SVC(tol=1e-6), grid, cv=folds).fit(X, y)
    theirs = GridSearchCV(svm.SVC(tol=1e-6, gamma=ours.best_estimator_._gamma), grid, cv=folds).fit(X, y)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=5e-3)


def test_limits_and_a_warm_start(monkeypatch):
    X, y = uneven()
    steps = fit(dsvm.SVC(), X, y).n_iter_.sum()
    assert fit(dsvm.SVC(max_iter=int(1.5 * steps)), X, y).certificate_.converged
    monkeypatch.setattr("dsvm.planner.cascade.LEAST_GRACE_SECONDS", 0)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        stopped = dsvm.SVC(max_time=1e-9).fit(X, y)
    assert not stopped.certificate_.converged and stopped.predict(X).shape == y.shape
    model = dsvm.SVC(max_iter=steps // 2, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert fit(model, X, y).n_iter_.sum() <= steps // 2
    assert fit(model.set_params(max_iter=-1), X, y).certificate_.converged
    assert fit(model, X, y).n_iter_.sum() < steps / 10


def test_an_interrupted_fit_resumes(tmp_path):
    def interrupt(status):
        if status.phase == "pairs" and status.done == status.total - 1:
            raise KeyboardInterrupt

    X, y = uneven()
    whole = fit(dsvm.SVC(n_jobs=1), X, y)
    model = dsvm.SVC(n_jobs=1, work_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, progress=interrupt)
    assert fit(model, X, y).n_iter_.sum() < whole.n_iter_.sum() / 3
    assert model.certificate_.dual_objective == pytest.approx(whole.certificate_.dual_objective, rel=1e-5)


def test_the_pairs_spread_over_a_cluster(client):
    X, y = uneven()
    options = {"probability": True, "random_state": 0, "partitions": 3, **EXACT}
    ours = fit(dsvm.SVC(**options), X, y, client=client)
    assert len({timing.worker for timing in ours.run_.timings if timing.phase == "pairs"}) == 2
    np.testing.assert_allclose(ours.predict_proba(X), dsvm.SVC(**options).fit(X, y).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("route", ["gram"], indirect=True)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_prediction_by_a_table_of_kernel_values(kernel, monkeypatch):
    X, y = blobs(240, 40, classes=40)
    new = blobs(150, 40, classes=40, seed=1)[0]
    X, new = (X @ X.T, new @ X.T) if kernel == "precomputed" else (X, new)
    monkeypatch.setattr("dsvm.planner.prediction.INTERPRETED_CELLS", 72 * 780)
    ours = dsvm.SVC(kernel=kernel, probability=True, **EXACT).fit(X, y)
    theirs = svm.SVC(kernel=kernel, **EXACT).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-3)
    assert (ours.predict(new) == theirs.predict(new)).mean() > 0.99
    assert ours.predict(new[:1]) == ours.predict(new)[0]
    iterated = ours.predict_proba(new)
    monkeypatch.setattr("dsvm.model.pairwise.ELIMINATED_CLASSES", 40)
    np.testing.assert_allclose(iterated, ours.predict_proba(new), atol=1e-10)
