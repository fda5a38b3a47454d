import numpy as np
import pytest

from dsvm import threads
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.threads import Team, scratch


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("width", "density"), [(5, 1), (300, 0.05), (3000, 0.005)])
def test_an_overflow_leaves_no_trace_in_the_next_product(width, density, dtype, prepared):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, width)) * (rng.random((200, width)) < density)

    def compute(kernel, X, columns):
        backend, A, rows = prepared(kernel, X, dtype)
        W = np.ones((len(X), columns))
        return backend.product(A, rows, A, Weights.dense(W), columns), backend.gram(A, rows).copy()

    before = compute(Kernel("rbf", 0.1), X[:150], 3)
    assert not np.isfinite(compute(Kernel("poly", degree=21), X * 1e18, 2)[0]).all()
    for old, new in zip(before, compute(Kernel("rbf", 0.1), X[:150], 3), strict=True):
        np.testing.assert_array_equal(new, old)
        assert np.isfinite(new).all()  # in the padding too, which SMO reads


def test_large_buffers_are_freed_when_the_outermost_team_ends():
    with Team().working():
        small = scratch("small", 1000, float)
        with Team().working():
            large = scratch("large", int(threads.KEPT_SCRATCH_BYTES), np.int8)
        assert scratch("large", 1, np.int8) is large
    assert scratch("small", 1, float) is small and len(scratch("large", 1, np.int8)) < 1000
