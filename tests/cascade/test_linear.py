"""The linear kernel in linear time. Small problems are sent that way too, so that LIBSVM can be the oracle."""

import warnings

import numpy as np
import pytest
import zarr
from oracle import binary_kkt, blobs, curve, scores
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

import dsvm
from dsvm.data.blocks import Block
from dsvm.estimators.verify import verify
from dsvm.planner import linear as planner


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(planner, "LEAST_ROWS", 600)
    monkeypatch.setattr(planner, "LEAST_SAMPLE", 300)
    monkeypatch.setattr(planner, "LEAST_OF_CLASS", 20)
    monkeypatch.setattr(planner, "LEAST_BAND", 100)
    monkeypatch.setattr(planner, "DRIVER_CYCLES", 3e4)


def words(n=1500, width=3000, seed=0):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((n, width), density=20 / width, format="csr", rng=rng)
    return X, (X @ rng.normal(size=width) + rng.normal(size=n) > 0).astype(int)


def is_verified(model, X, y, weight=None):
    verdict = verify(model, Block(X, np.arange(X.shape[0]), y, weight))
    assert model.certificate_.converged and model.certificate_.exact and model.run_.history[-1].phase == "finishing"
    return verdict.faults == []


@pytest.mark.parametrize("data", [lambda n: blobs(n, spread=0.3), words], ids=["narrow", "wide"])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_every_formulation_agrees_with_libsvm(name, data):
    X, y = data(1500)
    X = X if sparse.issparse(X) or name != "OneClassSVM" else X + 1
    y = y + np.sin(np.arange(len(y))) if name.endswith("SVR") else y
    weight = np.resize([1, 2, 0.5], len(y))
    options = {"kernel": "linear", "tol": 1e-6} | ({"nu": 0.8} if name == "NuSVC" else {})
    ours = getattr(dsvm, name)(**options).fit(X, y, weight)
    theirs = getattr(svm, name)(**options).fit(X, y, weight)
    assert is_verified(ours, X, y, weight)
    assert np.abs(scores(ours, X) - scores(theirs, X)).max() < 2e-3 * np.abs(scores(theirs, X)).max()


@pytest.mark.parametrize("kind", [dsvm.HuberSVR, dsvm.LeastSquaresSVR])
def test_smooth_losses_are_stationary(kind):
    X, y = curve(5000)
    model = kind(kernel="linear", C=3).fit(X, y)
    pulls = 3 * np.clip(y - model.predict(X), -getattr(model, "delta", np.inf), getattr(model, "delta", np.inf))
    assert is_verified(model, X, y)
    assert np.abs(X.T @ pulls - model.coef_[0]).max() < 1e-3 * len(y) and abs(pulls.mean()) < 1e-3


def test_tiny_targets_are_fitted_as_well_as_usual_ones():
    X, y = curve(3000)
    usual, tiny = (dsvm.SVR(kernel="linear", epsilon=0).fit(X, unit * y).score(X, unit * y) for unit in (1, 1e-6))
    assert tiny == pytest.approx(usual, abs=0.01)


def awkward(name):
    X, y = blobs(6000, d=8, spread=0.3)
    rng = np.random.default_rng(1)
    match name:
        case "no signal":  # the normal vector is 0, and a whole class lies on the margin
            return X, (rng.random(len(y)) < 0.2).astype(int), 1
        case "unscaled":
            return X * 10.0 ** np.linspace(-2, 3, 8), y, 1
        case "far from the origin":
            return X + 1e5, y, 1
        case "repeated rows, sorted":
            return np.sign(X[y.argsort()][:, :4]), np.sort(y), 1
        case "rare features":
            return np.column_stack([X, rng.random((len(y), 60)) < 0.001]), y, 10
        case "rare class":
            return X, (X[:, 0] + X[:, 1] > 4.5).astype(int), 1
        case "separable":
            return X + 3 * y[:, None], y, 1e4
        case "tiny C":
            return X, y, 1e-7
    return X.astype(np.float32), y, 1


@pytest.mark.parametrize(
    "name",
    [
        "no signal",
        "unscaled",
        "far from the origin",
        "repeated rows, sorted",
        "rare features",
        "rare class",
        "separable",
        "tiny C",
        "float32",
    ],
)
def test_awkward_data_is_certified(name):
    X, y, C = awkward(name)
    model = dsvm.SVC(kernel="linear", C=C).fit(X, y)
    assert is_verified(model, X, y)
    assert binary_kkt(model, X - X.mean(axis=0, dtype=float), y)[0] <= 1.001e-3


def test_many_rows_of_many_features_are_approached_with_a_diagonal_hessian(monkeypatch):
    monkeypatch.setattr(planner, "WIDEST_HESSIAN", 100)
    monkeypatch.setattr(planner, "CHEAP_HESSIAN", 50)
    X, y = words(6000, 300)
    model = dsvm.SVC(kernel="linear").fit(X, y)
    assert is_verified(model, X, y) and model.run_.rounds > 3


def test_the_primal_dual_steps_take_over_from_a_crawling_level(monkeypatch):
    X, y = blobs(3000, spread=0.3)
    plain = dsvm.SVC(kernel="linear").fit(X, y)
    monkeypatch.setattr(planner, "LEVEL_STEPS", 0)
    model = dsvm.SVC(kernel="linear").fit(X, y)
    assert is_verified(model, X, y) and model.run_.rounds > plain.run_.rounds
    assert model.certificate_.dual_objective == pytest.approx(plain.certificate_.dual_objective, 1e-6)


@pytest.mark.parametrize("kind", [dsvm.SVC, dsvm.NuSVC])
def test_wide_rows_that_do_not_fit_the_band_take_turns(monkeypatch, kind):
    X, y = words()
    monkeypatch.setattr(planner, "BAND_COPIES", 1e12)
    monkeypatch.setattr(planner, "LEAST_JOINING", 600)
    model = kind(kernel="linear").fit(X, y)
    assert is_verified(model, X, y) and model.run_.rounds > 3


def test_classes_folds_and_the_hard_margin():
    X, y = blobs(1800, classes=3, spread=0.7)
    ours = dsvm.SVC(kernel="linear", probability=True, random_state=0, class_weight={0: 2}).fit(X, y)
    theirs = svm.SVC(kernel="linear", class_weight={0: 2}).fit(X, y)
    assert np.allclose(ours.coef_, theirs.coef_, atol=5e-3)
    assert (ours.predict_proba(X).argmax(axis=1) == theirs.predict(X)).mean() > 0.9
    X = X + 9 * y[:, None]
    assert np.allclose(
        dsvm.SVC(kernel="linear", C=np.inf).fit(X, y).coef_, theirs.set_params(C=1e6).fit(X, y).coef_, atol=2e-3
    )


def test_a_store_that_is_read_in_every_pass_on_a_cluster(client, tmp_path, monkeypatch):
    X, y = blobs(4000, spread=0.3)
    stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(500, 5))
    monkeypatch.setattr("dsvm.planner.partitions.LABEL_BYTES", 1e9)
    monkeypatch.setattr("dsvm.planner.partitions.LARGEST_PIECE", 30_000)
    monkeypatch.setattr(planner, "CLUSTER_CYCLES", 3e4)
    model = dsvm.SVC(kernel="linear").fit(stored, y, client=client)
    assert not model.run_.plan.partitions.is_held and len(model.run_.partitions) > 2
    assert binary_kkt(model, X, y)[0] <= 1e-3 and model.certificate_.converged


def test_a_fit_that_is_cut_short_keeps_its_best_function_and_resumes(tmp_path):
    X, y = blobs(6000, spread=0.3)
    whole = dsvm.SVC(kernel="linear").fit(X, y)

    def interrupt(status):
        if status.round == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dsvm.SVC(kernel="linear", work_dir=tmp_path).fit(X, y, progress=interrupt)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        early = dsvm.SVC(kernel="linear", work_dir=tmp_path, max_time=0).fit(X, y)
    assert early.certificate_.kkt_gap == np.inf and np.allclose(early.coef_, whole.coef_, atol=0.1)
    with warnings.catch_warnings(action="error"):
        resumed = dsvm.SVC(kernel="linear", work_dir=tmp_path).fit(X, y)
    assert resumed.run_.rounds < whole.run_.rounds and not list(tmp_path.glob("checkpoint*"))
