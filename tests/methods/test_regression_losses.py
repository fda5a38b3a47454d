import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import huber
from sklearn.metrics.pairwise import rbf_kernel

import dsvm

RANDOM = np.random.default_rng(0)
X, NEW, WEIGHT = RANDOM.normal(size=(300, 3)), RANDOM.normal(size=(50, 3)), RANDOM.uniform(0.2, 3, 300)
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 5 + 20 * (RANDOM.random(300) < 0.1)
K = rbf_kernel(X, gamma=0.5)


def test_least_squares_solves_the_linear_system(where):
    system = np.block([[K + np.diag(1 / (4 * WEIGHT)), np.ones((300, 1))], [np.ones(300), 0]])
    *beta, intercept = np.linalg.solve(system, [*Y, 0])
    model = dsvm.LeastSquaresSVR(C=4, gamma=0.5, tol=1e-7, partitions=3).fit(X, Y, WEIGHT, client=where)
    assert model.certificate_.converged
    assert model.certificate_.dual_objective == pytest.approx(Y @ beta / 2)
    assert model.predict(NEW) == pytest.approx(rbf_kernel(NEW, X, gamma=0.5) @ beta + intercept, abs=1e-5)


def test_huber_minimises_its_primal(where):
    values, vectors = np.linalg.eigh(K)
    features = np.c_[vectors * np.sqrt(values.clip(0)), np.ones(300)]

    def primal(w):
        r, penalised = features @ w - Y, np.append(w[:-1], 0)
        loss, slope = 4 * WEIGHT @ huber(0.3, r), 4 * WEIGHT * r.clip(-0.3, 0.3)
        return penalised @ penalised / 2 + loss, penalised + slope @ features

    best = minimize(primal, np.zeros(301), jac=True, method="L-BFGS-B", options={"ftol": 1e-15, "gtol": 1e-8})
    model = dsvm.HuberSVR(C=4, delta=0.3, gamma=0.5, tol=1e-7, partitions=3).fit(X, Y, WEIGHT, client=where)
    assert model.certificate_.converged
    assert model.certificate_.dual_objective == pytest.approx(best.fun)
    assert model.predict(X) == pytest.approx(features @ best.x, abs=1e-4)


def test_huber_resists_outliers():
    truth = np.sin(2 * NEW[:, 0]) + NEW[:, 1] + 5
    robust, plain = (kind(C=4).fit(X, Y).predict(NEW) - truth for kind in (dsvm.HuberSVR, dsvm.LeastSquaresSVR))
    assert np.linalg.norm(robust) < np.linalg.norm(plain) / 3
