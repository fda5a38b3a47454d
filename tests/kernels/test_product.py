import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

from dsvm.cascade.locality import Sketch
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.threads import Team


def prepared(kernel, X, dtype):
    everything = np.arange(X.shape[0])
    return kernel.frame(X).rows(X, everything, everything, dtype), everything


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize(("width", "density"), [(1, 1), (7, 1), (130, 1), (60, 0.1), (700, 0.1), (9000, 0.01)])
def test_product_and_gram_match_the_formula(name, width, density, dtype):
    rng = np.random.default_rng(width)
    X = sparse.random_array((203, width), density=density, format="csr", rng=rng, data_sampler=rng.normal)
    kernel, W = Kernel(name, 1 / (width * density), 0.5, 3), rng.normal(size=(203, 3)) * (rng.random((203, 3)) < 0.7)
    K = pairwise_kernels(X, metric=name, filter_params=True, gamma=kernel.gamma, coef0=0.5, degree=3)
    A, rows = prepared(kernel, X if width > 1000 else X.toarray(), dtype)
    assert A.is_sparse == (density < 1)
    atol = np.abs(K).max() * (1e-4 if dtype == np.float32 else 1e-12)
    with Team(2).working():
        out = kernel.product(A, rows[::2].copy(), A, Weights.dense(W), 3, error=(bound := np.zeros(102)))
        np.testing.assert_allclose(kernel.gram(A, rows)[:, :203], K, atol=atol)
    np.testing.assert_allclose(out, K[::2] @ W, atol=atol)
    if name != "linear" and dtype == np.float32:
        assert (np.abs(out - K[::2] @ W).max(axis=1) <= bound).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pruning_drops_less_than_its_slack(dtype):
    rng = np.random.default_rng(0)
    X, w = rng.random((6000, 3)), rng.normal(size=6000) * 30
    X = X[Sketch.learn(X).order(X)]
    kernel = Kernel("rbf", 200.0)
    kernel = kernel.suited_to(kernel.frame(X[::7]))
    A, rows = prepared(kernel, X, dtype)
    out = kernel.product(A, rows, A, Weights.of(rows, w), slack=1e-3, error=(bound := np.zeros(6000)))
    error = np.abs(out[:, 0] - np.exp(-200 * cdist(X, X, "sqeuclidean")) @ w)
    assert kernel.prunes and error.max() > 1e-11
    assert (error <= np.maximum(bound, 1e-3)).all()


@pytest.mark.parametrize("width", [3, 40, 5000])
def test_rows_of_huge_norm_keep_their_distances(width):
    rng = np.random.default_rng(0)
    X = np.zeros((90, width))
    X[:, :3] = rng.normal(size=(90, 3))
    X[::3, 0] += 1e7
    kernel = Kernel("rbf", 0.5)
    A, rows = prepared(kernel, sparse.csr_array(X), np.float64)
    np.testing.assert_allclose(kernel.gram(A, rows)[:, :90], np.exp(-cdist(X, X, "sqeuclidean") / 2), atol=1e-8)


@pytest.mark.parametrize("room", [1e9, 60_000])
@pytest.mark.parametrize(("name", "density"), [("rbf", 1), ("sigmoid", 1), ("rbf", 0.2)])
def test_a_cache_changes_no_value(name, density, room):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 600)) * (rng.random((300, 600)) < density)
    plain = Kernel(name, 1 / 600, 0.5)
    twice = np.sort(np.r_[:300, :300:3])  # as in regression, some rows stand for two variables
    A = prepared(plain, X, np.float32)[0].select(twice)
    K = pairwise_kernels(X[twice], metric=name, filter_params=True, gamma=1 / 600, coef0=0.5)
    kernel = plain.caching(A, room)
    with Team(2).working():
        for _ in range(4):
            rows, W = np.sort(rng.permutation(400)[:150]), rng.normal(size=(400, 2)) * (rng.random((400, 2)) < 0.15)
            out = kernel.product(A, rows, A, Weights.dense(W), 2, error=(bound := np.zeros(150)))
            assert (np.abs(out - K[rows] @ W).max(axis=1) <= bound).all() and bound.max() < 0.01
            np.testing.assert_allclose(kernel.gram(A, rows)[:, :150], K[np.ix_(rows, rows)], atol=1e-5)
    assert 0 < kernel.cache.used * kernel.cache.K[0].nbytes <= room
