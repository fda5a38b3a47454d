import numpy as np
import pytest
from oracle import blobs, curve
from sklearn import svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler

import dsvm

GRID = {"C": [10, 0.1, 1], "gamma": [0.05, 0.5]}
CASES = [
    ("SVC", {}, blobs(900, spread=0.5), GRID, 5, None),
    (
        "SVC",
        {"class_weight": "balanced"},
        blobs(900, classes=4),
        GRID,
        ShuffleSplit(3, test_size=0.5, random_state=0),
        "f1_macro",
    ),
    ("SVC", {}, blobs(600, spread=0.5), [{"kernel": ["linear"], "C": [0.1, 1]}, GRID], GroupKFold(3), "roc_auc"),
    ("NuSVC", {"gamma": 0.2}, blobs(900, classes=3), {"nu": [0.5, 0.7]}, 3, None),
    ("SVR", {}, curve(600), GRID, TimeSeriesSplit(3), "neg_mean_absolute_error"),
    ("NuSVR", {"gamma": 0.2}, curve(600), {"C": [1, 4], "nu": [0.2, 0.6]}, 4, None),
]


@pytest.mark.filterwarnings("ignore:The groups parameter")
@pytest.mark.parametrize("where", ["threads", "cluster"])
@pytest.mark.parametrize(("name", "options", "data", "grid", "cv", "scoring"), CASES)
def test_scores_match_grid_search_over_libsvm(name, options, data, grid, cv, scoring, where, client):
    groups = np.arange(len(data[1])) % 7
    ours = dsvm.SearchCV(getattr(dsvm, name)(partitions=2, **options), grid, cv, scoring)
    ours.fit(*data, groups=groups, client=client if where == "cluster" else False)
    theirs = GridSearchCV(getattr(svm, name)(**options), grid, cv=cv, scoring=scoring).fit(*data, groups=groups)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=2e-3)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=2e-3)
    assert ours.best_estimator_.certificate_.converged
    assert ours.best_params_.items() <= ours.best_estimator_.get_params().items()


def test_target_scaling_comes_from_each_folds_training_rows():
    X, y = curve(400)
    y[:100] *= 8
    y = (y - y.mean()) / y.std()
    ours = dsvm.SearchCV(dsvm.SVR(gamma=0.3), {"C": [0.1, 1]}, KFold(4), target_is_scaled=True).fit(X, y)
    scaled = TransformedTargetRegressor(svm.SVR(gamma=0.3), transformer=StandardScaler())
    theirs = GridSearchCV(scaled, {"regressor__C": [0.1, 1]}, cv=KFold(4)).fit(X, y)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=2e-3)


def test_a_failing_candidate_is_reported_and_the_rest_go_on():
    X, y = blobs(200)[0], np.arange(200) % 5 == 0
    with pytest.warns(FitFailedWarning, match="infeasible"):
        search = dsvm.SearchCV(dsvm.NuSVC(), {"nu": [0.9, 0.2]}).fit(X, y)
    assert search.best_params_ == {"nu": 0.2} and search.cv_results_["rank_test_score"].tolist() == [2, 1]


def test_the_default_grid_says_when_the_best_lies_on_an_edge():
    X = np.random.default_rng(0).normal(size=(500, 2))
    with pytest.warns(UserWarning, match="edge"):
        search = dsvm.SearchCV(dsvm.SVR()).fit(X, np.sin(5 * X[:, 0]))
    assert any("gamma" in note and "larger" in note for note in search.notes_)


def test_probability_scorers_calibrate_within_each_fold():
    X, y = blobs(500, spread=0.5)
    search = dsvm.SearchCV(dsvm.SVC(probability=True, random_state=0), {"C": [1]}, 3, "neg_log_loss").fit(X, y)
    theirs = GridSearchCV(search.estimator, {"C": [1]}, cv=3, scoring="neg_log_loss").fit(X, y)
    assert search.best_score_ == pytest.approx(theirs.best_score_, abs=0.02)


def test_an_interrupted_search_resumes(tmp_path, monkeypatch):
    def interrupt(status):
        if status.phase == "search" and status.done == 6:
            raise KeyboardInterrupt

    X, y = blobs(600, spread=0.5)
    search = dsvm.SearchCV(dsvm.SVC(work_dir=tmp_path, n_jobs=1), GRID)
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, y, progress=interrupt)
    blocks, smo = [], dsvm.solver.subproblem.smo
    monkeypatch.setattr("dsvm.solver.subproblem.smo", lambda *arguments: blocks.append(1) or smo(*arguments))
    search.fit(X, y)
    assert len(blocks) < 30 and not list(tmp_path.glob("checkpoint*"))


@pytest.mark.parametrize("scoring", ["f1", "recall", "average_precision", "neg_brier_score", "f1_macro"])
@pytest.mark.parametrize("names", [["no", "yes"], [2, 4]])
def test_the_later_class_is_the_positive_one(scoring, names):
    X, y = blobs(120, spread=0.5)
    search = dsvm.SearchCV(dsvm.SVC(probability=True, random_state=0), {"C": [1]}, cv=2, scoring=scoring)
    expected = search.fit(X, y).best_score_, search.score(X, y)
    labels = np.array(names)[y]
    assert (search.fit(X, labels).best_score_, search.score(X, labels)) == pytest.approx(expected)
