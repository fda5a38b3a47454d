"""The 16-bit cache: its bound must hold, and a fit that it steers must end as exact as any other."""

import numpy as np
import pytest
from oracle import blobs, curve, scores
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel

import dsvm
from dsvm.data.blocks import Block
from dsvm.estimators.verify import verify
from dsvm.kernels.choice import backend_for
from dsvm.kernels.coarse import CoarseBackend, cached_for_one_problem
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr("dsvm.planner.product.COARSE_LEAST_ROWS", 0)
    monkeypatch.setattr("dsvm.planner.product.COARSE_CYCLES", np.inf)
    monkeypatch.setattr("dsvm.kernels.coarse.COARSE_ROWS", 200)


@pytest.mark.parametrize("room", [1e9, 3e5])
def test_the_bound_holds_and_an_anchor_narrows_it(room):
    X, _ = blobs(700, 60)
    X[1] = X[0]
    random, rows = np.random.default_rng(0), np.arange(700)
    plain = backend_for(Kernel("rbf", 0.01), X)
    A = plain.prepare(X, rows, random.permutation(700), np.float32)
    backend = cached_for_one_problem(plain, A, room)
    beta = random.normal(size=700) * (rows % 3 < 2)

    def bound():
        error = np.zeros(700)
        values = backend.product(A, rows, A, Weights.of(rows, beta), error=error)[:, 0]
        assert (np.abs(values - rbf_kernel(X, gamma=0.01) @ beta) <= error).all()
        return error

    before = bound()
    backend.anchor(rows[:400], Weights.of(rows, beta), 0.0)
    beta += 1e-3 * random.normal(size=700)
    after = bound()
    assert backend.cache.K.dtype == np.uint16 and (after[:400] < before[:400] / 2).all()


@pytest.mark.parametrize("room", [4e9, 1e6])
@pytest.mark.parametrize(("name", "options"), [("SVC", {"C": 100}), ("NuSVC", {}), ("SVR", {}), ("OneClassSVM", {})])
def test_fits_agree_with_libsvm(name, options, room, monkeypatch):
    anchored, anchor = [], CoarseBackend.anchor
    monkeypatch.setattr(CoarseBackend, "anchor", lambda *a: anchored.append(1) or anchor(*a))
    monkeypatch.setattr("dsvm.kernels.cache.LARGEST_CACHE", room)
    monkeypatch.setattr("dsvm.planner.partitions.LEAF_ROWS", 500)
    monkeypatch.setattr("dsvm.planner.solver.LARGEST_WHOLE", 500)
    X, y = curve(1100, 400) if name == "SVR" else blobs(1100, 400, spread=0.1)
    y = None if name == "OneClassSVM" else y
    ours = getattr(dsvm, name)(tol=1e-4, **options).fit(X, y)
    verdict = verify(ours, Block(X, np.arange(1100), y))
    assert anchored and ours.certificate_.converged and verdict.faults == []
    assert ours.certificate_.dual_objective == pytest.approx(verdict.certificate.dual_objective, rel=1e-6)
    theirs = getattr(svm, name)(tol=1e-5, **options).fit(X, y)
    np.testing.assert_allclose(scores(ours, X[:100]), scores(theirs, X[:100]), atol=2e-3)
