"""`basis=m`, against LIBSVM's linear kernel on Nyström features that NumPy computes."""

import dataclasses

import numpy as np
import pytest
from oracle import blobs, curve, gram, scores
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import KFold, cross_val_score

import dsvm
from dsvm.data.blocks import Block
from dsvm.data.location import Location
from dsvm.estimators.verify import verify
from dsvm.model.libsvm import export_libsvm


def features(model, X):
    centres = model.support_vectors_
    return np.linalg.solve(np.linalg.cholesky(gram(model, centres, centres)), gram(model, centres, X)).T


def faults(model, X, y):
    verdict = verify(model, Block(X, np.arange(X.shape[0]), y))
    assert not verdict.certificate.exact
    return verdict.faults


@pytest.mark.parametrize("n", [100, 1500], ids=["all in the band", "approached"])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_the_model_is_the_optimum_on_its_centres(name, n, tmp_path):
    X, y = curve(n)
    y = (y > 0).astype(int) if name.endswith("SVC") else y
    model = getattr(dsvm, name)(gamma=0.5, basis=30, tol=1e-9).fit(X, y)
    F = features(model, X)
    theirs = getattr(svm, name)(kernel="linear", tol=1e-6).fit(F, y)
    assert len(model.support_) == 30 and model.certificate_.converged and not model.certificate_.exact
    assert np.abs(scores(model, X) - scores(theirs, F)).max() < 1e-3 * np.abs(scores(theirs, F)).max()
    model.save(tmp_path / "model.dsvm")
    loaded = dsvm.load(tmp_path / "model.dsvm")
    assert loaded.basis == 30 and loaded.certificate_ == model.certificate_ and faults(loaded, X, y) == []


def test_least_squares_is_ridge_regression_on_the_features():
    X, y = curve(3000)
    model = dsvm.LeastSquaresSVR(C=5, gamma=0.5, basis=40).fit(X, y)
    F = features(model, X)
    F -= F.mean(axis=0)
    w = np.linalg.solve(F.T @ F + np.eye(40) / 5, F.T @ y)
    assert np.abs(model.predict(X) - (F @ w + y.mean())).max() < 1e-3 and faults(model, X, y) == []


@pytest.mark.parametrize(
    "options",
    [{"gamma": 60}, {"kernel": "poly", "coef0": 1}, {"kernel": "linear"}, {"gamma": 1e-3, "C": 1e3}, {"basis": 300}],
    ids=["pruned", "poly", "linear", "nearly singular", "sampled Hessian"],
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_other_kernels_are_certified(options, container):
    X, y = curve(5000)
    X, y = container(X), (y > 0).astype(int)
    model = dsvm.SVC(**{"basis": 60} | options).fit(X, y)
    assert model.certificate_.converged and len(model.support_) <= model.basis and faults(model, X, y) == []


def test_a_basis_as_large_as_the_data_gives_the_exact_function():
    X, y = blobs(150, spread=0.5)
    ours = dsvm.SVC(basis=1000, tol=1e-6).fit(X, y)
    assert np.allclose(ours.decision_function(X), svm.SVC(tol=1e-6).fit(X, y).decision_function(X), atol=1e-4)


def test_a_precomputed_kernel():
    X, y = blobs(700, spread=0.5)
    plain = dsvm.SVC(basis=20).fit(X, y)
    K = gram(plain, X, X)
    given = dsvm.SVC(kernel="precomputed", basis=20).fit(K, y)
    assert faults(given, K, y) == [] and given.score(K, y) == pytest.approx(plain.score(X, y), abs=0.02)


def test_the_chosen_centres_beat_random_ones():
    X, y = curve(4000, d=8)
    model = dsvm.SVR(gamma=0.1, basis=60).fit(X, y)
    F = Nystroem(gamma=0.1, n_components=60, random_state=0).fit_transform(X)
    assert 1 - model.score(X, y) < 0.9 * (1 - dsvm.SVR(kernel="linear").fit(F, y).score(F, y))


def test_many_classes_give_an_ordinary_model(tmp_path):
    X, y = blobs(480, classes=8, spread=2)
    model = dsvm.SVC(basis=40, probability=True, random_state=0).fit(X, y)
    assert model.n_support_.sum() == 40 and model.n_support_.all() and faults(model, X, y) == []
    assert model.score(X, y) > dsvm.SVC().fit(X, y).score(X, y) - 0.02
    export_libsvm(model.model_, Location.of(tmp_path / "model.txt"), False)
    assert np.allclose(dsvm.load(tmp_path / "model.txt").predict_proba(X), model.predict_proba(X))


def test_a_search_scores_each_fold_as_a_fit_on_its_rows_would():
    X, y = curve(900)
    search = dsvm.SearchCV(dsvm.SVR(gamma=0.5), {"basis": [3, 40, None]}, cv=KFold(3)).fit(X, y)
    separate = [cross_val_score(dsvm.SVR(gamma=0.5, basis=m), X, y, cv=KFold(3)).mean() for m in (3, 40, None)]
    assert search.cv_results_["mean_test_score"] == pytest.approx(separate, abs=2e-3)


def test_a_cluster_reaches_the_same_optimum(client):
    X, y = curve(6000)
    here = dsvm.SVC(basis=40).fit(X, y > 0)
    there = dsvm.SVC(basis=40, partitions=3).fit(X, y > 0, client=client)
    assert there.certificate_.converged and faults(there, X, y > 0) == []
    assert there.certificate_.dual_objective == pytest.approx(here.certificate_.dual_objective, 1e-2)


def test_verify_notices_other_coefficients_other_labels_and_compression():
    X, y = blobs(1500, spread=0.5)
    model = dsvm.SVC(basis=20).fit(X, y)
    assert faults(model, X, np.where(np.arange(len(y)) < 30, 1 - y, y))
    assert "compressed" in faults(model.compress(5), X, y)[0]
    expansion = model.model_.expansion
    model.model_.expansion = dataclasses.replace(expansion, W=expansion.W._replace(value=1.01 * expansion.W.value))
    assert any("do not follow" in fault for fault in faults(model, X, y))


def test_an_interrupted_fit_resumes_on_the_same_centres(tmp_path):
    X, y = curve(6000)
    whole = dsvm.SVR(basis=40).fit(X, y)

    def interrupt(status):
        if status.round == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dsvm.SVR(basis=40, work_dir=tmp_path).fit(X, y, progress=interrupt)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        early = dsvm.SVR(basis=40, work_dir=tmp_path, max_time=0).fit(X, y)
    assert np.array_equal(early.support_, whole.support_) and early.score(X, y) > whole.score(X, y) - 0.01
    assert dsvm.SVR(basis=40, work_dir=tmp_path).fit(X, y).run_.rounds < whole.run_.rounds


@pytest.mark.parametrize(
    ("options", "words"),
    [({"kernel": "sigmoid", "basis": 9}, "definite"), ({"basis": 0}, "above 0"), ({"basis": 2}, "3 classes")],
)
def test_refusals(options, words):
    with pytest.raises(dsvm.InputError, match=words):
        dsvm.SVC(**options).fit(*blobs(90, classes=3))
