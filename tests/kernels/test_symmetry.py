import numpy as np
import pytest

from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.threads import Team

pytestmark = [
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
    pytest.mark.parametrize(
        ("name", "width", "density", "columns"),
        [("rbf", 18, 1, 1), ("rbf", 300, 1, 2), ("rbf", 200, 0.05, 3), ("poly", 9, 1, 1), ("sigmoid", 9, 1, 1)],
    ),
]
N = 1100


@pytest.fixture
def case(name, width, density, columns, dtype, prepared, reference, monkeypatch):
    monkeypatch.setattr("dsvm.planner.product.SYMMETRY_CYCLES", 0)
    monkeypatch.setattr("dsvm.planner.product.MATCHING_CYCLES", 0)
    rng = np.random.default_rng(width)
    X = rng.normal(size=(N, width)) * (rng.random((N, width)) < density)
    W = rng.normal(size=(N, columns)) * (rng.random((N, 1)) < 0.9)
    kernel = Kernel(name, 1 / (width * density), 0.5, 3)
    return *prepared(kernel, X, dtype)[:2], reference(kernel, X), W, rng


def check(out, bound, K, W):
    assert (np.abs(out - K @ W).max(axis=1) <= bound + 1e-10).all()
    assert np.abs(out - K @ W).max() < 1e-5 * (np.abs(K) @ np.abs(W)).max()


def test_targets_that_are_sources_too_share_their_entries(case):
    backend, A, K, W, rng = case
    targets = np.r_[rng.permutation(N)[:1000], 3, 3]  # in any order, and one row for several variables
    order = rng.permutation(N)
    results = []
    for threads in 1, 2:
        bound = np.zeros(len(targets))
        with Team(threads).working() as team:
            results.append(backend.product(A, targets, A.select(order), Weights.dense(W[order]), W.shape[1], 0, bound))
        check(results[-1], bound, K[targets], W)
        assert team.entries < 0.65 * len(targets) * W.any(axis=1).sum()
    np.testing.assert_array_equal(*results)


def test_two_blocks_share_their_entries(case):
    backend, A, K, W, _ = case
    a, b = np.r_[:650, 649], np.arange(650, N)
    a_bound, b_bound = np.zeros(len(a)), np.zeros(len(b))
    with Team(2).working() as team:
        on_a, on_b = backend.cross_product(A, a, W[a], A.select(b), b - 650, W[b], 0, a_bound, b_bound)
    check(on_a, a_bound, K[np.ix_(a, b)], W[b])
    check(on_b, b_bound, K[np.ix_(b, a)], W[a])
    assert team.entries <= len(a) * len(b)
