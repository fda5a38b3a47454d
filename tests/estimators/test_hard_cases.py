import gc
import os
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from oracle import binary_kkt, blobs, curve
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import dsvm
from dsvm.cascade.batch import Batch
from dsvm.model.pairwise import class_scores


def fit_honestly(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    messages = [str(w.message) for w in caught if w.category is ConvergenceWarning]
    assert model.certificate_.converged == (not messages) == (model.certificate_.kkt_gap <= model.tol)
    assert all("feature scale" in message for message in messages)
    return model


@pytest.mark.parametrize("gamma", [1.0, "scale"])
def test_two_rows_with_a_huge_feature(gamma):
    model = fit_honestly(dsvm.SVC(kernel="poly", degree=2, gamma=gamma), np.array([[1, 1e5], [2, 1e5]]), [0, 1])
    assert np.isfinite(model.intercept_).all()


def test_iris_with_a_huge_polynomial_ends():
    X, y = load_iris(return_X_y=True)
    assert fit_honestly(dsvm.SVC(kernel="poly", degree=8, gamma=4000), X, y).score(X, y) > 0.9


@pytest.mark.parametrize("partitions", [1, 3])
def test_overflow_is_an_error(partitions):
    X, y = blobs(60, 20)
    with pytest.raises(ValueError, match="overflow.*scale"):
        dsvm.SVC(kernel="poly", degree=30, gamma=10, partitions=partitions).fit(X + 15, y)


def test_one_noisy_feature_of_degree_four_converges():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1))
    y = X[:, 0] + rng.normal(size=2000) > 0
    model = dsvm.SVC(kernel="poly", degree=4, C=100).fit(X, y)
    assert model.certificate_.converged and binary_kkt(model, X, y)[0] <= 1.001e-3


@pytest.mark.parametrize("partitions", [1, 4])
def test_huge_c_holds_in_float64(partitions):
    X, y = blobs(1500, 4, spread=0.5)
    model = dsvm.SVC(C=1e5, gamma=1e-3, partitions=partitions).fit(X, y)
    assert model.certificate_.converged and binary_kkt(model, X, y)[0] <= 1.001e-3


def test_float32_points_far_from_the_origin():
    X = (np.random.default_rng(0).random((400, 3)) + 500).astype(np.float32)
    y = np.sin(9 * X[:, 0]) > X[:, 1] - 500.5
    far, near = (dsvm.SVC(gamma=5, tol=1e-6, partitions=2).fit(Z, y).decision_function(Z) for Z in (X, X - 500))
    np.testing.assert_allclose(far, near, atol=1e-5)


@pytest.mark.parametrize("partitions", [1, 4])
def test_equal_rows_with_opposite_labels(partitions):
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(600, 2)).astype(float), rng.integers(2, size=600)
    gap, objective = binary_kkt(dsvm.SVC(partitions=partitions).fit(X, y), X, y)
    assert gap <= 1e-3 and objective == pytest.approx(binary_kkt(svm.SVC().fit(X, y), X, y)[1], rel=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_targets_inside_the_tube(container, kernel, tmp_path):
    X, y = curve(80)
    dsvm.SVR(epsilon=10, kernel=kernel, partitions=2).fit(container(X), y).save(tmp_path / "m")
    model = dsvm.load(tmp_path / "m")
    assert model.certificate_.converged and len(model.support_) == 0 == model.support_vectors_.shape[0]
    np.testing.assert_allclose(model.predict(container(X)), (y.max() + y.min()) / 2)


def test_intercept_when_no_multiplier_is_free():
    X, y = blobs(100)
    ours, theirs = (module.SVC(C=1e-4).fit(X, y) for module in (dsvm, svm))
    assert ours.n_free_support_ == 0 and ours.n_bounded_support_ == 100
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-9)


@pytest.mark.parametrize("partitioning", ["locality", "chunks"])
@pytest.mark.parametrize("positives", [3, 400])
def test_rows_sorted_by_label(partitioning, positives):
    X, y = blobs(800)[0], np.arange(800) < positives
    X[y] += 1
    model = dsvm.SVC(partitions=8, partitioning=partitioning).fit(X, y)
    assert binary_kkt(model, X, y)[1] == pytest.approx(binary_kkt(svm.SVC(tol=1e-6).fit(X, y), X, y)[1], rel=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_hard_margin(kernel):
    X, y = blobs(300, 2)
    X[y == 1, 0] += X[y == 0, 0].max() - X[y == 1, 0].min() + 0.05
    model = dsvm.SVC(C=np.inf, kernel=kernel, tol=1e-5, partitions=3).fit(X, y)
    assert model.certificate_.converged and model.n_bounded_support_ == 0
    expected = svm.SVC(C=1e9, kernel=kernel, tol=1e-5).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X), atol=2e-3)
    if kernel == "linear":
        assert model.margin_ == pytest.approx(2 / np.linalg.norm(expected.coef_), rel=1e-3)
    X[1], y[1] = X[0], 1 - y[0]
    for data in ((X, y), blobs(500, 2, spread=0.3)):
        with pytest.raises(ValueError, match="not separable"):
            dsvm.SVC(C=np.inf, kernel=kernel).fit(*data)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_weights_delete_and_repeat_rows(name):
    X, y = blobs(150, classes=3)
    weight = np.random.default_rng(0).integers(1, 4, 150) * (np.arange(150) >= 20)
    weighted = getattr(dsvm, name)(gamma=0.3, tol=1e-7, partitions=2).fit(X, y, weight)
    repeated = getattr(dsvm, name)(gamma=0.3, tol=1e-7).fit(X.repeat(weight, axis=0), y.repeat(weight))
    np.testing.assert_allclose(weighted.model_.values(X), repeated.model_.values(X), atol=1e-5)
    assert weighted.support_.min() >= 20 and (X[weighted.support_] == weighted.support_vectors_).all()


def test_class_weights_follow_the_labels_in_calibration_too():
    X, y = blobs(300, classes=3, spread=0.6)
    options = {"probability": True, "random_state": 0, "tol": 1e-6}
    plain = dsvm.SVC(class_weight={0: 5, 1: 1, 2: 0.5}, **options).fit(X, y)
    renamed = dsvm.SVC(class_weight={"z": 5, "a": 1, "m": 0.5}, **options).fit(X, np.array(["z", "a", "m"])[y])
    np.testing.assert_allclose(renamed.predict_proba(X)[:, [2, 0, 1]], plain.predict_proba(X), atol=1e-4)


def test_the_first_row_does_not_decide_signs():
    X, y = blobs(200, classes=3)
    first, other = (dsvm.SVC(tol=1e-7).fit(X[order], y[order]) for order in (y.argsort(), (-y).argsort()))
    assert first.classes_.tolist() == other.classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(first.decision_function(X), other.decision_function(X), atol=1e-5)


def test_tied_votes():
    X, y = blobs(200, 2, classes=5, spread=0.1)
    model, grid = dsvm.SVC(gamma=3).fit(X, y), np.random.default_rng(0).normal(size=(3000, 2))
    votes = class_scores(model.model_.values(grid), 5, break_ties=False)
    assert ((votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1).any()
    assert (model.predict(grid) == votes.argmax(axis=1)).all()
    assert (model.set_params(break_ties=True).predict(grid) == model.decision_function(grid).argmax(axis=1)).all()


def test_untidy_csr_and_single_rows():
    X, y = blobs(120, 30)
    X[np.abs(X) < 1.5] = 0
    untidy = sparse.csr_array(X[:, ::-1])
    untidy = sparse.csr_array(
        (untidy.data, 29 - untidy.indices.astype(np.int64), untidy.indptr.astype(np.int64)), X.shape
    )
    before, model = untidy.indices.copy(), dsvm.SVC(tol=1e-8).fit(untidy, y)
    expected = dsvm.SVC(tol=1e-8).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(untidy), expected, atol=1e-6)
    assert [model.decision_function(X[[i]])[0] for i in range(9)] == model.decision_function(X)[:9].tolist()
    assert (untidy.indices == before).all()


@pytest.mark.parametrize("y", [np.linspace(0, 1, 40_000), np.arange(40_000)])
def test_a_numeric_target_is_refused(y):
    with pytest.raises(ValueError, match="regression"):
        dsvm.SVC().fit(np.zeros((40_000, 1)), y)


def fit_wide_rows_and_refit(kernel):
    X = sparse.random_array((200, 1_000_000), density=2e-5, format="csr", random_state=0)
    y, (small, labels) = np.arange(200) % 2, blobs(30)
    model = dsvm.SVC(kernel=kernel, gamma=0.1, n_jobs=2).fit(X, y)
    assert model.score(X, y) == 1 and model.fit(small, labels).score(small, labels) > 0.5
    tracemalloc.start()
    model.fit(X, y).predict(X)
    assert tracemalloc.get_traced_memory()[1] < 100e6
    held = []
    for _ in range(5):
        assert all(model.fit(small, labels).certificate_.converged for _ in range(100))
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    assert np.diff(held).min() < 10_000  # a leak shows in every stretch; a table that grows once does not


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_wide_sparse_rows_are_never_made_dense_and_refits_leak_nothing(kernel):
    """In a process of its own: tracemalloc counts every thread, and the suite's scheduler logs as time passes."""
    code = f"import runpy; runpy.run_path({__file__!r})['fit_wide_rows_and_refit']({kernel!r})"
    search_path = os.pathsep.join(filter(None, sys.path))
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": search_path}, check=True)


def test_read_only_arrays():
    X, y = blobs(100)
    weight = np.ones(100)
    X.flags.writeable = y.flags.writeable = weight.flags.writeable = False
    assert dsvm.SVC(partitions=2).fit(X, y, weight).score(X, y) == svm.SVC().fit(X, y).score(X, y)


def test_a_new_process_gives_identical_values(tmp_path):
    X, y = blobs(100)
    model = dsvm.SVC(gamma=1 / 3).fit(X, y)
    model.save(tmp_path / "m")
    np.save(tmp_path / "X.npy", X)
    code = "import dsvm, numpy as np; np.save('out.npy', dsvm.load('m').decision_function(np.load('X.npy')))"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert (np.load(tmp_path / "out.npy") == model.decision_function(X)).all()


def test_a_fit_frees_its_partitions_without_the_garbage_collector():
    X, y = blobs(3000, spread=0.5)
    dsvm.SVC(partitions=4).fit(X, y)  # compiling leaves cycles of its own
    gc.collect()
    gc.disable()
    try:
        before = sum(type(thing) is Batch for thing in gc.get_objects())
        assert dsvm.SVC(partitions=4).fit(X, y).run_.rounds
        assert sum(type(thing) is Batch for thing in gc.get_objects()) == before
    finally:
        gc.enable()
