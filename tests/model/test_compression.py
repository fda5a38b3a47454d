import numpy as np
import pytest
from oracle import blobs, curve, gram, scores
from scipy import sparse

import dsvm
from dsvm.data.location import Location
from dsvm.model.libsvm import export_libsvm


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kind", [dsvm.SVC, dsvm.NuSVC, dsvm.SVR, dsvm.LeastSquaresSVR, dsvm.OneClassSVM])
def test_a_tenth_of_the_vectors_give_nearly_the_same_function(kind, container):
    X, y = curve(1500)
    y = y > 0 if kind in (dsvm.SVC, dsvm.NuSVC) else y
    model = kind(gamma=0.1).fit(container(X), y)
    before = scores(model, X)
    small = model.compress(basis=50)
    assert type(small) is kind and len(small.support_) == 50 and set(small.support_) <= set(model.support_)
    assert np.std(scores(small, X) - before) < 0.03 * np.std(before)
    assert model.certificate_.exact and not small.certificate_.exact and not small.certificate_.converged
    assert np.array_equal(scores(model, X), before)


def test_the_chosen_centres_beat_the_projection_on_random_ones():
    X, y = curve(2000, d=8)
    model = dsvm.SVR(gamma=0.1).fit(X, y)
    centres = X[model.support_[:100]]
    alpha = np.linalg.solve(gram(model, centres, centres), model.predict(centres) - model.intercept_)
    projected = gram(model, X, centres) @ alpha + model.intercept_
    before = model.predict(X)
    assert np.std(model.compress(100).predict(X) - before) < 0.6 * np.std(projected - before)


def test_many_classes_keep_the_layout_that_files_and_libsvm_need(tmp_path):
    X, y = blobs(900, d=3, classes=4)
    model = dsvm.SVC(gamma=0.1, probability=True, random_state=0).fit(X, y)
    small = model.compress(basis=80)
    assert small.n_support_.sum() == 80 and np.abs(small.predict_proba(X) - model.predict_proba(X)).mean() < 0.002
    small.save(tmp_path / "small.dsvm")
    export_libsvm(small.model_, Location.of(tmp_path / "small.txt"), False)
    assert not dsvm.load(tmp_path / "small.dsvm").certificate_.exact
    for name in ("small.dsvm", "small.txt"):
        assert np.allclose(dsvm.load(tmp_path / name).decision_function(X), small.decision_function(X))


def test_nothing_is_lost_where_few_vectors_span_the_model():
    X, y = blobs(400, spread=0.5)
    linear = dsvm.SVC(kernel="linear").fit(X, y)
    small = linear.compress(basis=20)
    assert len(small.support_) == X.shape[1] and np.allclose(small.coef_, linear.coef_)
    assert linear.compress(basis=400).certificate_ == linear.certificate_


@pytest.mark.parametrize(
    ("kernel", "basis", "words"),
    [("sigmoid", 9, "definite"), ("rbf", 0, "above 0"), ("rbf", 2.5, "whole"), ("rbf", 2, "3 classes")],
)
def test_refusals(kernel, basis, words):
    model = dsvm.SVC(kernel=kernel).fit(*blobs(90, classes=3))
    with pytest.raises(dsvm.InputError, match=words):
        model.compress(basis)
