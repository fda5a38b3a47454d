"""A certificate means the same wherever the data lies, and however small the problem's numbers are."""

import numpy as np
import pytest
from oracle import blobs, curve, scores
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import dsvm
from dsvm.data.blocks import Block
from dsvm.estimators.verify import verify


@pytest.mark.parametrize("offset", [1e3, 6e6, 1e8])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR"])
def test_a_linear_model_far_from_the_origin_is_the_centred_one(name, container, offset, tmp_path):
    X, y = curve(300) if name == "SVR" else blobs(300, 3, classes=3, spread=2)
    options = {"kernel": "linear", "tol": 1e-4} | ({} if name == "SVR" else {"decision_function_shape": "ovo"})
    far = container(X + offset)
    model = getattr(dsvm, name)(partitions=3, **options).fit(far, y)
    assert model.certificate_.converged and verify(model, Block(far, np.arange(300), y)).faults == []
    model.save(tmp_path / "model")
    expected = scores(getattr(dsvm, name)(**options).fit(X, y), X)
    np.testing.assert_allclose(scores(dsvm.load(tmp_path / "model"), far), expected, atol=2e-3)


def test_nothing_is_claimed_of_an_intercept_that_float64_cannot_hold():
    X, y = blobs(300, 3, spread=2)
    with pytest.warns(ConvergenceWarning, match="feature scale"):
        assert not dsvm.SVC(kernel="linear").fit(X + 1e14, y).certificate_.converged


@pytest.mark.parametrize("partitions", [1, 4])
def test_a_tiny_nu_leaves_only_support_vectors_outside(partitions):
    X = np.random.default_rng(0).normal(size=(1500, 5))
    model = dsvm.OneClassSVM(nu=1e-5, partitions=partitions).fit(X)
    values = model.decision_function(X)
    assert model.certificate_.converged and values.min() > -0.01 * model.offset_[0]
    assert np.count_nonzero(values < 0) <= len(model.support_) < 150


@pytest.mark.parametrize("factor", [1e-5, 1e-9])
def test_tiny_targets_give_the_same_function_in_their_units(factor):
    X, y = curve(400)
    tiny = dsvm.SVR(C=factor, epsilon=0.1 * factor).fit(X, factor * y)
    assert tiny.certificate_.converged
    np.testing.assert_allclose(tiny.predict(X) / factor, dsvm.SVR(tol=1e-5).fit(X, y).predict(X), atol=0.02)


def test_tiny_weights_give_the_model_of_their_ratios():
    X, y = blobs(400, spread=1.5)
    tiny = dsvm.NuSVC(nu=0.3).fit(X, y, np.full(400, 1e-7))
    assert tiny.certificate_.converged
    np.testing.assert_allclose(scores(tiny, X), scores(dsvm.NuSVC(nu=0.3, tol=1e-6).fit(X, y), X), atol=0.02)
