import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.gaussian_process.kernels import Matern as TheirMatern

import dsvm
from dsvm.kernels import Formula
from dsvm.kernels.kernel import Kernel


class Matern(Formula):
    is_radial = True

    def values(self, x, kernel):
        r = np.sqrt(3 * kernel.gamma * x)
        return (1 + r) * np.exp(-r)

    def is_definite(self, kernel):
        return True


@pytest.fixture
def matern(monkeypatch):
    monkeypatch.setitem(Formula.known, "matern", Matern())


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize(("width", "density", "offset"), [(4, 1, 1e6), (60, 0.1, 0)])
def test_a_new_formula_trains_is_certified_saves_and_loads(width, density, offset, partitions, matern, tmp_path):
    rng = np.random.default_rng(0)
    near = rng.normal(size=(600, width)) * (rng.random((600, width)) < density)
    y = near[:, :4].sum(axis=1) + 0.3 * rng.normal(size=600) > 0
    X = sparse.csr_array(near) if density < 1 else near + offset
    ours = dsvm.SVC(kernel="matern", gamma=0.25, tol=1e-6, partitions=partitions).fit(X, y)
    theirs = svm.SVC(kernel=TheirMatern(length_scale=2, nu=1.5), tol=1e-6).fit(near, y)
    assert ours.certificate_.converged and 0 <= ours.certificate_.relative_duality_gap < 1e-5
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(near), atol=1e-4)
    ours.save(tmp_path / "model.dsvm")
    np.testing.assert_array_equal(dsvm.load(tmp_path / "model.dsvm").decision_function(X), ours.decision_function(X))


def test_a_model_of_an_unknown_formula_says_what_to_import(matern, tmp_path, monkeypatch):
    dsvm.SVC(kernel="matern").fit([[0], [1]], [0, 1]).save(tmp_path / "model.dsvm")
    monkeypatch.delitem(Formula.known, "matern")
    with pytest.raises(dsvm.InputError, match="unknown kernel 'matern': import the module"):
        dsvm.load(tmp_path / "model.dsvm")


def test_a_kernel_takes_its_formula_to_the_workers():
    assert b"Gaussian" in pickle.dumps(Kernel("rbf"))


def test_only_a_formula_is_known_to_be_definite():
    assert Kernel("rbf").is_definite and Kernel("poly", coef0=1, degree=3).is_definite
    unknown = Kernel("poly", coef0=-1, degree=2), Kernel("sigmoid"), Kernel("precomputed"), Kernel("callable")
    assert not any(kernel.is_definite for kernel in unknown)


@pytest.mark.parametrize("name", ["rbf", "precomputed"])
def test_a_built_in_name_cannot_be_taken(name):
    with pytest.raises(dsvm.InputError, match="one of dsvm's own"):
        type("Other", (Matern,), {"name": name})


def test_columns_that_training_never_saw_count_in_a_new_formulas_distances(matern):
    X = np.random.default_rng(0).normal(size=(50, 5))
    expansion = dsvm.SVC(kernel="matern", gamma=0.25).fit(X[:, :3], X[:, 0] > 0).model_.expansion
    K = TheirMatern(length_scale=2, nu=1.5)(X, np.pad(expansion.vectors(), ((0, 0), (0, 2))))
    np.testing.assert_allclose(expansion(X)[:, 0], K @ expansion.W.value + expansion.intercept, atol=1e-7)
