import numpy as np
import pytest
from oracle import binary_kkt, blobs, curve, dense, scores
from scipy import sparse
from sklearn import svm
from sklearn.model_selection import GridSearchCV

import dsvm
from dsvm.cascade import loop
from dsvm.data.blocks import Block
from dsvm.estimators.containers import as_matrix
from dsvm.estimators.verify import verify
from dsvm.kernels.cache import CachedBackend
from dsvm.kernels.preparation import Preparation

FORMS = {
    "binary": ("SVC", {"C": 2}, lambda: blobs(240, 8)),
    "multiclass": ("SVC", {"decision_function_shape": "ovo"}, lambda: blobs(240, 8, classes=4)),
    "nu": ("NuSVC", {"nu": 0.5}, lambda: blobs(240, 8)),
    "nu-multiclass": ("NuSVC", {"nu": 0.61, "decision_function_shape": "ovo"}, lambda: blobs(240, 8, classes=3)),
    "svr": ("SVR", {}, lambda: curve(240, 8)),
    "nu-svr": ("NuSVR", {"nu": 0.4}, lambda: curve(240, 8)),
    "one-class": ("OneClassSVM", {"nu": 0.3}, lambda: (curve(240, 8)[0] + 0.5, None)),
}


@pytest.mark.parametrize("partitions", [1, 5])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("form", FORMS)
def test_decision_values(form, kernel, container, weighted, partitions):
    name, options, make = FORMS[form]
    (X, y), rng = make(), np.random.default_rng(1)
    X = container(X if container is np.asarray else np.hstack([X * (rng.random(X.shape) < 0.7), np.zeros((240, 20))]))
    weight = rng.uniform(0.5, 2, 240) if weighted else None
    options = options | {"kernel": kernel, "gamma": 0.1, "coef0": 0.5, "tol": 1e-5}
    ours = getattr(dsvm, name)(partitions=partitions, **options).fit(X, y, weight)
    assert ours.certificate_.converged and ours.certificate_.kkt_gap <= 1e-5
    verdict = verify(ours, Block(as_matrix(X), np.arange(240), None if form == "one-class" else y, weight))
    assert verdict.faults == []
    assert verdict.certificate.dual_objective == pytest.approx(ours.certificate_.dual_objective, rel=1e-6, abs=1e-8)
    if kernel == "sigmoid":
        assert ours.certificate_.relative_duality_gap is None
    else:
        theirs = getattr(svm, name)(**options).fit(X, y, weight)
        np.testing.assert_allclose(scores(ours, X), scores(theirs, X), atol=2e-3)


@pytest.mark.parametrize("form", FORMS)
def test_every_formulation_on_a_cluster(form, client):
    name, options, make = FORMS[form]
    X, y = make()
    ours = getattr(dsvm, name)(partitions=4, tol=1e-5, **options).fit(X, y, client=client, progress=lambda _: None)
    theirs = getattr(svm, name)(tol=1e-5, **options).fit(X, y)
    assert ours.certificate_.converged
    assert all(timing.worker.startswith("tcp://127.0.0.1") for timing in ours.run_.timings)
    np.testing.assert_allclose(scores(ours, X), scores(theirs, X), atol=2e-3)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_fitted_attributes(form, container):
    name, options, make = FORMS[form]
    X, y = make()
    X, options = container(X), options | {"tol": 1e-6}
    for kernel, attributes in {
        "rbf": "support_ support_vectors_ n_support_ dual_coef_ intercept_",
        "linear": "coef_",
    }.items():
        ours, theirs = (getattr(module, name)(kernel=kernel, **options).fit(X, y) for module in (dsvm, svm))
        for attribute in attributes.split():
            a, b = getattr(ours, attribute), getattr(theirs, attribute)
            assert sparse.issparse(a) == sparse.issparse(b)
            np.testing.assert_allclose(dense(a), dense(b), atol=1e-3, err_msg=attribute)


@pytest.mark.parametrize("seed", range(40))
def test_random_problems(seed, monkeypatch):
    """Small caps make these small problems take every path: working sets, merges, feedback and a capped root."""
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("dsvm.planner.cascade.NODE_ROWS", int(rng.choice([64, 200, 10_000])))
    monkeypatch.setattr("dsvm.planner.solver.BLOCK", int(rng.choice([48, 1024])))
    X, y = blobs(int(rng.integers(20, 700)), int(rng.integers(2, 12)), seed=seed, spread=rng.uniform(0.2, 1.5))
    options = {"kernel": str(rng.choice(["linear", "poly", "rbf"])), "C": 10 ** rng.uniform(-2, 1), "coef0": 1.0}
    ours = dsvm.SVC(partitions=int(rng.integers(1, 12)), **options).fit(X, y)
    gap, objective = binary_kkt(ours, X, y)
    assert ours.certificate_.converged and gap <= 1e-3
    assert ours.certificate_.kkt_gap == pytest.approx(max(gap, 0), abs=1e-9)
    assert ours.certificate_.dual_objective == pytest.approx(objective, rel=1e-6)
    best = binary_kkt(svm.SVC(tol=1e-6, **options).fit(X, y), X, y)[1]
    assert objective == pytest.approx(best, rel=1e-5)
    assert objective / (1 - ours.certificate_.relative_duality_gap) >= best * (1 - 1e-9)
    objectives = np.array([status.objective for status in ours.run_.history])
    assert (np.diff(objectives) >= -1e-5 * objective).all()  # between checks they are float32 estimates


@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_string_labels_and_class_weights(shape):
    X, y = blobs(300, 4, classes=5)
    y = np.array(["pear", "apple", "fig", "<b>", "date"])[y]
    for class_weight in ({"apple": 3, "fig": 0.2}, "balanced"):
        options = {"class_weight": class_weight, "decision_function_shape": shape, "tol": 1e-6}
        ours, theirs = (module.SVC(**options).fit(X[20:], y[20:]) for module in (dsvm, svm))
        assert (ours.predict(X) == theirs.predict(X)).all()
        np.testing.assert_allclose(ours.class_weight_, theirs.class_weight_)
        np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("partitions", [1, 3])
def test_precomputed_and_callable_kernels(partitions):
    X, y = blobs(200, 4, classes=3)
    expected = svm.SVC(kernel="poly", gamma=1, coef0=1, degree=2, tol=1e-6).fit(X, y).decision_function(X[:50])

    def kernel(A, B):
        return (A @ B.T + 1) ** 2

    model = dsvm.SVC(kernel="precomputed", tol=1e-6, partitions=partitions).fit(kernel(X, X), y)
    np.testing.assert_allclose(model.decision_function(kernel(X[:50], X)), expected, atol=1e-3)
    model = dsvm.SVC(kernel=kernel, tol=1e-6, partitions=partitions).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X[:50]), expected, atol=1e-3)


def test_nu_svc_applies_class_weight_as_sample_weights():
    X, y = blobs(200, classes=3)
    ours = dsvm.NuSVC(nu=0.3, class_weight={0: 2, 2: 0.7}, tol=1e-6).fit(X, y)
    theirs = svm.NuSVC(nu=0.3, tol=1e-6).fit(X, y, np.array([2, 1, 0.7])[y])
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)


def test_infeasible_nu_names_the_largest_that_works():
    X, y = blobs(200)[0], np.arange(200) < 30
    with pytest.raises(ValueError, match=r"infeasible.*0\.3\b"):
        dsvm.NuSVC(nu=0.5).fit(X, y)
    assert dsvm.NuSVC(nu=0.3, partitions=3).fit(X, y).certificate_.converged


@pytest.fixture
def caches(monkeypatch):
    """Small caps make a thousand wide rows enough for a cache. Lists the back ends that got one."""
    monkeypatch.setattr("dsvm.planner.partitions.LEAF_ROWS", 100)
    monkeypatch.setattr("dsvm.planner.solver.BLOCK", 48)
    monkeypatch.setattr("dsvm.solver.growth.FEW", 16)
    found, caching = [], CachedBackend.around
    monkeypatch.setattr(CachedBackend, "around", lambda *a: found.append(caching(*a)) or found[-1])
    return found


@pytest.mark.parametrize("room", [1e9, 5e5])
@pytest.mark.parametrize("partitions", [None, 2])
@pytest.mark.parametrize("form", ["SVC rbf", "SVC poly", "NuSVC rbf", "SVR rbf", "NuSVR rbf", "OneClassSVM rbf"])
def test_wide_rows_with_cached_kernel_values(form, partitions, room, caches, monkeypatch):
    """The smaller room cannot hold every support vector."""
    monkeypatch.setattr("dsvm.kernels.cache.LARGEST_CACHE", room)
    name, kernel = form.split()
    X, y = curve(1000, 500) if "SVR" in name else blobs(1000, 500, spread=0.1)
    y = None if name == "OneClassSVM" else y
    ours = getattr(dsvm, name)(kernel=kernel, partitions=partitions, tol=1e-4).fit(X, y)
    assert ours.certificate_.converged and verify(ours, Block(X, np.arange(1000), y)).faults == []
    assert any(found.cache.used for found in caches)
    theirs = getattr(svm, name)(kernel=kernel, tol=1e-5).fit(X, y)
    np.testing.assert_allclose(scores(ours, X), scores(theirs, X), atol=2e-3)


def test_folds_share_one_cache(caches):
    (X, y), grid = blobs(900, 400, spread=0.08), {"C": [0.5, 4]}
    ours = dsvm.SearchCV(dsvm.SVC(tol=1e-6), grid, cv=3, scoring="roc_auc").fit(X, y)
    theirs = GridSearchCV(svm.SVC(tol=1e-6), grid, cv=3, scoring="roc_auc").fit(X, y)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-4)
    assert caches[0].cache.used > 600  # more than one fold trains on


@pytest.mark.parametrize("where", ["threads", "cluster"])
@pytest.mark.parametrize("stray", [False, True])
@pytest.mark.parametrize("levels", [2, 200])
def test_rows_on_a_grid_and_one_that_the_sample_missed(levels, stray, where, client, any_grid, monkeypatch):
    X, y = blobs(700, 160, spread=0.2)
    X = np.clip(np.round((X / 6 + 0.5) * (levels - 1)), 0, levels - 1) / (levels - 1)
    X[333, :40] += 0.777 * stray
    preparations, solve = [], loop.solve
    monkeypatch.setattr(
        loop,
        "solve",
        lambda state, start: preparations.append(state.batch.backend.preparation) or solve(state, start),
    )
    learn = Preparation.learn
    monkeypatch.setattr(Preparation, "learn", lambda kernel, sample, *more: learn(kernel, sample[:300], *more))
    ours = dsvm.SVC(partitions=3).fit(X, y, client=client if where == "cluster" else False)
    gap, objective = binary_kkt(ours, X, y)
    assert (preparations[0].grid is None) == stray and ours.certificate_.kkt_gap == pytest.approx(gap, abs=1e-9)
    assert objective == pytest.approx(binary_kkt(svm.SVC(tol=1e-6).fit(X, y), X, y)[1], rel=1e-5)
