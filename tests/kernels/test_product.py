import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

from dsvm.kernels.blocks import BlasBackend
from dsvm.kernels.cache import CachedBackend
from dsvm.kernels.choice import backend_for
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.locality import Sketch
from dsvm.kernels.rows import Weights
from dsvm.threads import Team

SHAPES = [(1, 1), (7, 1), (130, 1), (60, 0.1), (700, 0.1), (9000, 0.01)]


def random_rows(width, density):
    rng = np.random.default_rng(width)
    X = sparse.random_array((203, width), density=density, format="csr", rng=rng, data_sampler=rng.normal)
    return X if width > 1000 else X.toarray()


@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize(("width", "density"), SHAPES)
def test_the_reference_agrees_with_scikit_learn(name, width, density, prepared, reference, monkeypatch):
    monkeypatch.setattr(BlasBackend, "block_rows", 90)
    X, kernel = random_rows(width, density), Kernel(name, 1 / (width * density), 0.5, 3)
    K = pairwise_kernels(X, metric=name, filter_params=True, gamma=kernel.gamma, coef0=0.5, degree=3)
    atol = np.abs(K).max() * 1e-12
    chosen, A, rows = prepared(kernel, X, np.float64)
    W = np.random.default_rng(0).normal(size=(203, 2))
    with Team(2).working() as team:
        np.testing.assert_allclose(reference(kernel, X), K, atol=atol)
        out = BlasBackend(kernel, chosen.preparation, chosen.plan).product(A, rows[::2], A, Weights.dense(W), 2)
    np.testing.assert_allclose(out, K[::2] @ W, atol=atol)
    assert team.entries == team.float64_entries == (203 + 102) * 203


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize(("width", "density"), SHAPES)
def test_product_and_gram_match_the_reference(name, width, density, dtype, prepared, reference):
    rng = np.random.default_rng(width)
    X = random_rows(width, density)
    kernel, W = Kernel(name, 1 / (width * density), 0.5, 3), rng.normal(size=(203, 3)) * (rng.random((203, 3)) < 0.7)
    K = reference(kernel, X)
    backend, A, rows = prepared(kernel, X, dtype)
    assert A.is_sparse == (density < 1)
    atol = np.abs(K).max() * (1e-4 if dtype == np.float32 else 1e-12)
    with Team(2).working():
        out = backend.product(A, rows[::2].copy(), A, Weights.dense(W), 3, error=(bound := np.zeros(102)))
        np.testing.assert_allclose(backend.gram(A, rows)[:, :203], K, atol=atol)
    np.testing.assert_allclose(out, K[::2] @ W, atol=atol)
    if dtype == np.float32:
        assert (np.abs(out - K[::2] @ W).max(axis=1) <= bound).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pruning_drops_less_than_its_slack(dtype, prepared):
    rng = np.random.default_rng(0)
    X, w = rng.random((6000, 3)), rng.normal(size=6000) * 30
    X = X[Sketch.learn(X).order(X)]
    kernel = Kernel("rbf", 200.0)
    backend, A, rows = prepared(kernel, X, dtype)
    out = backend.product(A, rows, A, Weights.of(rows, w), slack=1e-3, error=(bound := np.zeros(6000)))
    error = np.abs(out[:, 0] - np.exp(-200 * cdist(X, X, "sqeuclidean")) @ w)
    assert backend.plan.prunes and error.max() > 1e-11
    assert (error <= np.maximum(bound, 1e-3)).all()


@pytest.mark.parametrize("width", [3, 40, 5000])
def test_rows_of_huge_norm_keep_their_distances(width, prepared, reference):
    rng = np.random.default_rng(0)
    X = np.zeros((90, width))
    X[:, :3] = rng.normal(size=(90, 3))
    X[::3, 0] += 1e7
    kernel = Kernel("rbf", 0.5)
    backend, A, rows = prepared(kernel, sparse.csr_array(X), np.float64)
    for K in reference(kernel, sparse.csr_array(X)), backend.gram(A, rows)[:, :90]:
        np.testing.assert_allclose(K, np.exp(-cdist(X, X, "sqeuclidean") / 2), atol=1e-8)


@pytest.mark.parametrize("room", [1e9, 60_000])
@pytest.mark.parametrize(("name", "density"), [("rbf", 1), ("sigmoid", 1), ("rbf", 0.2)])
def test_a_cache_changes_no_value(name, density, room, prepared):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 600)) * (rng.random((300, 600)) < density)
    plain, A, _ = prepared(Kernel(name, 1 / 600, 0.5), X, np.float32)
    twice = np.sort(np.r_[:300, :300:3])  # as in regression, some rows stand for two variables
    A = A.select(twice)
    K = pairwise_kernels(X[twice], metric=name, filter_params=True, gamma=1 / 600, coef0=0.5)
    backend = CachedBackend.around(plain, A, room)
    with Team(2).working():
        for _ in range(4):
            rows, W = np.sort(rng.permutation(400)[:150]), rng.normal(size=(400, 2)) * (rng.random((400, 2)) < 0.15)
            out = backend.product(A, rows, A, Weights.dense(W), 2, error=(bound := np.zeros(150)))
            assert (np.abs(out - K[rows] @ W).max(axis=1) <= bound).all() and bound.max() < 0.01
            np.testing.assert_allclose(backend.gram(A, rows)[:, :150], K[np.ix_(rows, rows)], atol=1e-5)
    cache = backend.cache
    order = np.unique(cache.places(np.arange(400)), return_index=True)[1]
    np.testing.assert_allclose(cache.K[: cache.used, :300], K[np.ix_(order[: cache.used], order)], atol=1e-5)
    assert 0 < backend.cache.used * backend.cache.K[0].nbytes <= room


@pytest.mark.parametrize("stored", [np.float32, np.float64])
@pytest.mark.parametrize(("levels", "width"), [(2, 31), (2, 64), (2, 777), (3, 130), (256, 201), (256, 3000)])
def test_packed_rows_match_the_formula(levels, width, stored, any_grid, prepared):
    rng = np.random.default_rng(width)
    X = (rng.integers(levels, size=(203, width)) / (levels - 1) * 1.3 - 0.4).astype(stored)
    X[0], X[1] = X.min(), X.max()
    kernel, W = Kernel("rbf", 3 / width), rng.normal(size=(203, 2))
    backend, A, rows = prepared(kernel, X, np.float32)
    K = np.exp(-kernel.gamma * cdist(X.astype(float), X.astype(float), "sqeuclidean"))
    assert A.bits == (1 if levels == 2 else 8) and np.isfinite(A.norms).all()
    np.testing.assert_allclose(backend.gram(A, rows)[:, :203], K, atol=5e-7)
    out = backend.product(A, rows, A.select(rows), Weights.dense(W), 2, error=(bound := np.zeros(203)))
    assert (np.abs(out - K @ W).max(axis=1) <= bound).all() and bound.max() < 1e-2


@pytest.mark.parametrize("stray", [0.5, -1, 256, 1 + 1e-4])
@pytest.mark.parametrize("levels", [2, 256])
def test_a_row_off_the_grid_is_marked(levels, stray, any_grid):
    X, rows = np.random.default_rng(0).integers(levels, size=(50, 200)).astype(float), np.arange(50)
    backend = backend_for(Kernel("rbf"), X)
    X[7], X[7, 3] = 0, stray
    assert backend.preparation.grid and np.isinf(backend.prepare(X, rows, rows, np.float32).norms).nonzero()[
        0
    ].tolist() == [7]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 40])
def test_more_sources_than_one_pass_takes(columns, dtype, prepared):
    rng = np.random.default_rng(0)
    X, n = rng.normal(size=(5000, 5)), 5000
    W = Weights(np.arange(n), rng.integers(columns, size=n), rng.normal(size=n))
    backend, A, rows = prepared(Kernel("rbf", 0.2), X, dtype)
    with Team().working() as team:
        out = backend.product(A, rows[:70], A, W, columns, error=(bound := np.zeros(70)))
    exact = np.exp(-0.2 * cdist(X[:70], X, "sqeuclidean")) @ sparse.csr_array((W.value, (W.row, W.column)))
    assert (np.abs(out - exact).max(axis=1) <= bound + 1e-12).all() and bound.max() < 0.05
    assert team.entries == 70 * n and team.float64_entries == (team.entries if dtype == np.float64 else 0)


def test_the_linear_kernel_is_centred_only_if_allowed_and_far_out():
    rng = np.random.default_rng(0)
    near, rows = rng.normal(size=(100, 3)), np.arange(100)
    far = near + [1e6, 0, -3e7]
    assert backend_for(Kernel("linear"), far).centre is None
    assert backend_for(Kernel("linear"), near + 1, centre_linear=True).centre is None
    assert backend_for(Kernel("rbf"), far, centre_linear=True).centre is None
    backend = backend_for(Kernel("linear"), far, centre_linear=True)
    moved = far - backend.centre
    assert np.abs(moved).max() < 5
    K = backend.gram(backend.prepare(far, rows, rows, np.float64), rows)[:, :100]
    np.testing.assert_allclose(K, moved @ moved.T, atol=1e-12)
