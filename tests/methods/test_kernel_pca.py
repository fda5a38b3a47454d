import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

import dsvm
from dsvm.solver import eigen

RANDOM = np.random.default_rng(0)
X, NEW = (RANDOM.normal(size=(n, 5)) * [2, 1.5, 1, 0.7, 0.3] + 1 for n in (700, 40))


def assert_like_scikit_learn(model, X, new, **settings):
    oracle = decomposition.KernelPCA(**settings, eigen_solver="dense").fit(X)
    assert model.certificate_.converged
    assert model.eigenvalues_ == pytest.approx(oracle.eigenvalues_, rel=1e-9)
    assert model.transform(new) == pytest.approx(oracle.transform(new), abs=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid"])
def test_components_are_scikit_learns(kernel, where):
    model = dsvm.KernelPCA(4, kernel=kernel, partitions=3).fit(X, client=where)
    assert_like_scikit_learn(model, X, NEW, n_components=4, kernel=kernel)


@pytest.mark.parametrize(
    ("rows", "new", "settings"),
    [
        (X, NEW, {}),
        (X, NEW, {"n_components": 8}),
        (X, NEW, {"n_components": 8, "remove_zero_eig": True}),
        (X[:4], NEW, {"n_components": 9, "kernel": "rbf"}),
        (sparse.csr_array(X), sparse.csr_array(NEW), {"n_components": 3, "kernel": "rbf", "gamma": 3}),
        (rbf_kernel(X), rbf_kernel(NEW, X), {"n_components": 3, "kernel": "precomputed"}),
    ],
    ids=["all", "beyond the rank", "zeros removed", "few rows", "sparse and narrow", "precomputed"],
)
def test_edge_cases_are_scikit_learns(rows, new, settings):
    assert_like_scikit_learn(dsvm.KernelPCA(**settings).fit(rows), rows, new, **settings)


def test_residuals_are_the_true_ones_and_a_limit_warns():
    with pytest.warns(ConvergenceWarning, match="residual"):
        model = dsvm.KernelPCA(n_components=3, kernel="rbf", max_iter=3).fit(X)
    V, values = model.eigenvectors_, model.eigenvalues_
    R = KernelCenterer().fit_transform(rbf_kernel(X)) @ V - V * values
    assert model.residuals_ == pytest.approx(np.linalg.norm(R, axis=0) / values[0])
    assert (model.certificate_.converged, model.certificate_.kkt_gap) == (False, model.residuals_.max())


def test_fit_transform_and_lazy_rows(where):
    model = dsvm.KernelPCA(n_components=2, kernel="rbf")
    components = model.fit_transform(X)
    assert model.get_feature_names_out().tolist() == ["kernelpca0", "kernelpca1"]
    lazy = model.fit_transform(da.from_array(X, chunks=(300, 5)), client=where)
    assert lazy.compute(scheduler="synchronous") == pytest.approx(components, abs=1e-6)


def test_restarts_keep_repeated_eigenvalues(monkeypatch):
    monkeypatch.setattr(eigen, "BASIS_CELLS", 0)
    Q = np.linalg.qr(np.c_[np.ones(300), RANDOM.normal(size=(300, 299))])[0][:, 1:]
    K = Q * np.r_[3, 3, 3, np.linspace(2.5, 0, 296)] @ Q.T
    *_, pairs = eigen.krylov_eigenpairs(K.__matmul__, RANDOM.normal(size=(300, 5)), 3, 1e-9)
    assert pairs.products > 4 and pairs.values == pytest.approx([3, 3, 3])
    assert np.abs(K @ pairs.vectors - 3 * pairs.vectors).max() < 1e-8


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_equal_rows_have_no_variance(kernel):
    model = dsvm.KernelPCA(n_components=2, kernel=kernel).fit(np.full((300, 3), 0.7))
    assert model.certificate_.converged and not model.eigenvalues_.any() and not model.transform(X[:, :3]).any()


def test_all_the_components_of_many_rows_are_refused():
    with pytest.raises(dsvm.InputError, match="set n_components"):
        dsvm.KernelPCA().fit(np.tile(X, (8, 1)))
