import numba
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.kernels.simd import IS_FUSED, exp2, lanes, load, store

ROUNDOFF = 2.0**-24


@numba.njit
def powers_of_two(x):
    for at in range(0, len(x), lanes(x)):
        store(x, at, exp2(load(x, at)))
    return x


def test_exp2_is_as_good_as_the_bound_assumes():
    x = np.r_[np.linspace(-0.5, 0.5, 2**21), np.linspace(-79, 1, 2**16)].astype(np.float32)
    relative = powers_of_two(x.copy()) / np.exp2(x.astype(float)) - 1
    assert np.abs(relative).max() < (2 if IS_FUSED else 3) * ROUNDOFF


@pytest.mark.parametrize(("width", "density"), [(1, 1), (3, 1), (18, 1), (300, 1), (100, 0.1)])
@pytest.mark.parametrize("distance", [0, 3, 20, 100, 1e4, 1e7])
def test_the_rbf_bound_holds_where_no_error_cancels(width, density, distance, prepared):
    """Tight clusters, far from the centre, of copies of few rows whose weights have one sign."""
    rng = np.random.default_rng(width)
    used = rng.random(width) < density
    X = (rng.normal(size=(300, width)) * used) / used.sum() ** 0.5
    X[::3] += distance * used / used.sum() ** 0.5
    backend, A, rows = prepared(Kernel("rbf", 0.7), X, np.float32)
    K = np.exp(-0.7 * cdist(X, X, "sqeuclidean"))
    for source in range(12):
        copies, bound = A.select(np.full(500, source)), np.zeros(300)
        out = backend.product(A, rows, copies, Weights.of(np.arange(500), np.full(500, 0.1)), error=bound)
        assert (np.abs(out[:, 0] - 50 * K[source]) <= bound).all()


def test_the_rbf_bound_is_a_few_dozen_roundoffs(prepared):
    X = np.random.default_rng(0).normal(size=(500, 18))
    backend, A, rows = prepared(Kernel("rbf", 1 / 18), X, np.float32)
    bound = np.zeros(500)
    mass = backend.product(A, rows, A, Weights.of(rows, np.ones(500)), error=bound)[:, 0]
    assert np.median(bound / mass) < 65 * ROUNDOFF
