import numpy as np
import pytest

from dsvm.kernels.blocks import BlasBackend
from dsvm.kernels.choice import backend_for


@pytest.fixture
def prepared():
    """The planner's back end for all of X, the rows, and their numbers."""

    def prepare(kernel, X, dtype):
        everything = np.arange(X.shape[0])
        backend = backend_for(kernel, X)
        return backend, backend.prepare(X, everything, everything, dtype), everything

    return prepare


@pytest.fixture
def reference(prepared):
    """The kernel matrix of X in float64, by the plain back end."""

    def matrix(kernel, X):
        chosen, A, rows = prepared(kernel, X, np.float64)
        return BlasBackend(kernel, chosen.preparation, chosen.plan).gram(A, rows)[:, : len(rows)].copy()

    return matrix
