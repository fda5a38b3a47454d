import numpy as np
import pytest

from dsvm.kernels.choice import backend_for
from dsvm.kernels.kernel import Kernel
from dsvm.solver.decomposition import solve
from dsvm.solver.problem import CSvc, EpsilonSvr, Labels, Problem
from dsvm.solver.smo import smo
from dsvm.solver.subproblem import Budget, Subproblem


def variables(formulation, y):
    n = len(y)
    return Problem(formulation).variables(Labels(np.arange(n), y, np.ones(n), np.zeros(n, np.int16), np.arange(n)))


def cubic_regression(outlier, dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    v = variables(EpsilonSvr(1.0, 0.1), X[:, 0] + 0.7 * rng.normal(size=300))
    X[0] *= outlier
    backend, rows = backend_for(Kernel("poly", 0.25, degree=3), X), np.arange(300)
    problem = Subproblem(backend, backend.prepare(X, rows, rows, dtype), v.key >> 1, v, Budget(steps=10**6))
    solve(problem, 1e-3)
    return problem


def test_a_solve_that_rounding_misleads_hands_back():
    assert cubic_regression(1e5, np.float32).budget.spent < 10**4


def test_a_far_outliers_tiny_multiplier_is_not_taken_for_dust():
    """From some distance on, the outlier only asks that the model be flat in its direction."""
    far, nearer = (cubic_regression(outlier, np.float64).v for outlier in (1e5, 1e3))
    assert 0 < np.abs(far.beta[:2]).max() < 1e-12
    assert far.objective() == pytest.approx(nearer.objective(), rel=1e-3)


def test_smo_finds_variables_anywhere_in_a_large_block():
    """Only two rows of the matrix are ever touched, so it takes little memory."""
    n = 17_024
    y = np.zeros(n)
    y[-1] = 1
    v = variables(CSvc(1, 10.0, 10.0), y)
    K = np.zeros((n, n), np.float32)
    K[n - 1, n - 1] = K[n - 2, n - 2] = 1
    change, steps = smo(K, v, np.r_[np.full(n - 2, -1), n - 2, n - 1], 1e-3, 10)
    assert steps == 1 and change[-2:].tolist() == [-1, 1]
