import dataclasses
import os
import pickle
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from oracle import binary_kkt, blobs, curve, scores
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils._test_common.instance_generator import _get_expected_failed_checks
from sklearn.utils.estimator_checks import estimator_checks_generator

import dsvm
from dsvm.data.blocks import Block
from dsvm.estimators.verify import verify

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def scikit_learn_checks():
    """Those that scikit-learn's own SVMs fail are left out."""
    for name in [*NAMES, "HuberSVR", "LeastSquaresSVR"]:
        excused = _get_expected_failed_checks(getattr(svm, name, svm.SVR)())
        for estimator, check in estimator_checks_generator(getattr(dsvm, name)()):
            check_name = getattr(check, "func", check).__name__
            if check_name not in excused:
                yield pytest.param(estimator, check, id=f"{name}-{check_name}")


@pytest.mark.parametrize(("estimator", "check"), list(scikit_learn_checks()))
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_parameters_and_defaults_are_scikit_learns(name):
    theirs = getattr(svm, name)().get_params()
    assert not hasattr(getattr(dsvm, name)(**theirs).fit(*blobs(40)), "predict_proba")
    assert theirs.keys() <= getattr(dsvm, name)().get_params().keys()
    assert all(getattr(getattr(dsvm, name)(), key) == theirs[key] for key in theirs.keys() - {"probability"})


def test_pipeline_search_clone_and_pickle():
    X, y = blobs(200, classes=3)
    searches = [
        GridSearchCV(make_pipeline(StandardScaler(), m.SVC()), {"svc__C": [0.1, 5]}, n_jobs=2) for m in (dsvm, svm)
    ]
    ours, theirs = (clone(search).fit(X, y) for search in searches)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert (pickle.loads(pickle.dumps(ours)).decision_function(X) == ours.decision_function(X)).all()


def test_data_frames_keep_their_names():
    X, y = blobs(80, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "pieces"])
    model = dsvm.SVC().fit(frame, pd.Series(y).map({0: "no", 1: "yes"}))
    assert model.feature_names_in_.tolist() == ["a", "b", "pieces"] and set(model.predict(frame)) == {"no", "yes"}
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["pieces", "b", "a"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": -1}, "'C'"),
        ({"kernel": "rfb"}, "'kernel'"),
        ({"gamma": "big"}, "'gamma'"),
        ({"class_weight": {7: 1}}, "7"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        dsvm.SVC(**options).fit(*blobs(30))


def test_a_weight_for_a_class_that_the_rows_lack_is_ignored():
    X, y = blobs(90, classes=3)
    expected = svm.SVC(gamma=0.2, class_weight={1: 2}, tol=1e-6).fit(X[y < 2], y[y < 2]).decision_function(X)
    model = dsvm.SVC(gamma=0.2, class_weight={1: 2, 2: 5}, tol=1e-6)
    np.testing.assert_allclose(model.fit(X[y < 2], y[y < 2]).decision_function(X), expected, atol=1e-4)
    model.set_params(class_weight={2: 5}).fit(X, y, np.array([1, 2, 0])[y])
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-4)


def test_rows_as_dicts_are_read_by_name():
    X, y = blobs(40, 2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = dsvm.SVR().fit(frame, y)
    other_order = frame[["b", "a"]].assign(unused="word")
    for rows in (other_order.to_dict("records"), other_order.to_dict("list")):
        assert (model.predict(rows) == model.predict(frame)).all()
    assert model.predict(other_order.to_dict("records")[3]) == model.predict(frame[3:4])
    with pytest.raises(dsvm.InputError, match="lacks 'b'"):
        model.predict({"a": 1.0})
    with pytest.raises(dsvm.InputError, match="no column names"):
        model.fit(X, y).predict({"a": 1.0, "b": 2.0})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: dsvm.SearchCV(model, {"C": [1, 2]}, cv=2)])
def test_a_failed_refit_leaves_the_old_model_whole(wrap):
    X, y = blobs(60, 2)
    inner = dsvm.SVC()
    model = wrap(inner).fit(pd.DataFrame(X, columns=["a", "b"]), y)
    before = dict(vars(model))
    wider = np.hstack([X, X])
    for rows, labels in [(wider, 0 * y), (wider.tolist(), y / 3), (wider * np.nan, y)]:
        with pytest.raises(ValueError):
            model.fit(rows, labels)
    with pytest.raises((ConvergenceWarning, dsvm.InputError), match="max_iter"):
        inner.max_iter = 1
        model.fit(wider, y)
    inner.max_iter = before.get("max_iter")
    assert vars(model).keys() == before.keys() and all(vars(model)[name] is before[name] for name in before)


def test_only_a_cache_size_that_was_given_is_a_bound(tmp_path):
    for model, bound in [(dsvm.SVC(), None), (dsvm.SVC(cache_size=200), 200 * 2**20)]:
        model.fit(*blobs(30)).save(tmp_path / "model")
        copies = [clone(model), pickle.loads(pickle.dumps(model)), dsvm.load(tmp_path / "model")]
        assert [each._cache_bytes for each in [model, *copies, *map(clone, copies)]] == [bound] * 7


@pytest.mark.parametrize("partitions", [1, 4])
@pytest.mark.parametrize("limit", [{"max_iter": 200}, {"max_iter": 1}, {"max_time": 0}])
def test_a_limit_gives_a_usable_unconverged_model(limit, partitions):
    X, y = blobs(2000, spread=0.5)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = dsvm.SVC(partitions=partitions, **limit).fit(X, y)
    assert (
        not model.certificate_.converged and model.fit_status_ == 1 and model.n_iter_.sum() <= limit.get("max_iter", 0)
    )
    assert model.certificate_.kkt_gap >= binary_kkt(model, X, y)[0] - 1e-9
    assert np.isfinite(model.decision_function(X)).all()


def test_a_deadline_inside_a_sweep_claims_nothing(monkeypatch):
    def out_of_time(*_):
        raise dsvm.threads.OutOfTime

    monkeypatch.setattr("dsvm.cascade.sweep.sweep", out_of_time)
    X, y = blobs(2000)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = dsvm.SVC(partitions=4, max_time=100).fit(X, y)
    assert model.certificate_.kkt_gap == np.inf and model.score(X, y) > svm.SVC().fit(X, y).score(X, y) - 0.02


def test_ctrl_c_ends_a_fit():
    def interrupt(status):
        if status.phase == "leaves" and not status.done:
            threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGINT]).start()

    model, handler = dsvm.SVC(C=1e4, partitions=4), signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*blobs(60_000, spread=0.1), progress=interrupt)
    signal.signal(signal.SIGINT, handler)
    assert not hasattr(model, "support_") and model.fit(*blobs(50)).certificate_.converged


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize(
    ("name", "change"),
    [("SVC", {"C": 1.3}), ("SVC", {"C": 0.8}), ("NuSVC", {"nu": 0.45}), ("SVR", {"tol": 1e-6}), ("NuSVR", {})],
)
def test_warm_start(name, change, partitions):
    X, y = curve(900) if name.endswith("R") else blobs(900, classes=3, spread=0.5)
    warm = getattr(dsvm, name)(warm_start=True, gamma=0.3, tol=1e-5, partitions=partitions)
    warm.fit(*((X, y) if change else (X[:880], y[:880]))).set_params(**change).fit(X, y)
    cold = clone(warm).fit(X, y)
    np.testing.assert_allclose(warm.model_.values(X), cold.model_.values(X), atol=1e-3)
    assert np.sum(warm.n_iter_) < np.sum(cold.n_iter_)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
def test_probabilities_are_as_good_as_libsvms(name, classes):
    X, y = blobs(1600, classes=classes, spread=0.7)
    ours, theirs = (getattr(m, name)(probability=True, random_state=0).fit(X[:800], y[:800]) for m in (dsvm, svm))
    p, q = ours.predict_proba(X[800:]), theirs.predict_proba(X[800:])
    np.testing.assert_allclose(p.sum(axis=1), 1)
    assert np.abs(p - q).mean() < 0.015 and log_loss(y[800:], p) < log_loss(y[800:], q) + 0.01


def test_held_out_rows_do_not_leak_into_probabilities():
    X, y = blobs(400, 20, spread=0)
    model = dsvm.SVC(C=100, gamma=0.2, probability=True, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert np.abs(model.predict_proba(blobs(400, 20, seed=1, spread=0)[0]) - 0.5).max() < 0.2


def test_verify_finds_other_data_and_a_changed_model():
    X, y = blobs(300)
    model, ids = dsvm.SVC().fit(X, y), np.arange(300)
    assert verify(model, Block(X, ids, y)).faults == []
    moved, flipped = X.copy(), y.copy()
    moved[model.support_[0]] += 1e-5
    flipped[np.setdiff1d(ids, model.support_)[0]] ^= 1
    assert "not rows of this data" in verify(model, Block(moved, ids, y)).faults[0]
    assert "KKT gap" in verify(model, Block(X, ids, flipped)).faults[0]
    assert "300 rows" in verify(model, Block(X, ids, y).take(slice(200))).faults[0]
    expansion = model.model_.expansion
    model.model_.expansion = dataclasses.replace(expansion, intercept=expansion.intercept + 0.01)
    assert "intercept" in verify(model, Block(X, ids, y)).faults[0]


def test_verify_holds_the_intercept_to_the_scale_of_the_problem():
    X, _ = blobs(300)
    model, rows = dsvm.OneClassSVM(nu=1e-5).fit(X), Block(X, np.arange(300))
    assert verify(model, rows).faults == []
    model.model_.expansion.intercept *= 1.2
    assert abs(model.intercept_) < model.tol and "intercept" in verify(model, rows).faults[0]


def test_large_batches_are_pruned_without_changing_values():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 2))
    model = dsvm.SVC(gamma=500).fit(X, rng.integers(3, size=4000))
    np.testing.assert_allclose(model.model_.values(X)[:500], model.model_.values(X[:500]), atol=1e-11)
    assert scores(model, X).shape == (4000, 3)
