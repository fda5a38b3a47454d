"""`GridSearchCV` for dsvm's estimators, at the cost of a few fits."""

import copy
import threading
import time
import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from dsvm.cascade import (
    Session,
)
from dsvm.data.blocks import is_source
from dsvm.errors import InputError
from dsvm.estimators.folds import Folds
from dsvm.estimators.svm import SVM
from dsvm.kernels.maps import FeatureMap
from dsvm.model.model import TASKS
from dsvm.selection.scoring import scorer_for
from dsvm.selection.trials import Chain, Trial, chains


def _delegated(name: str) -> Any:
    def method(self: "SearchCV", X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X)

    method.__name__, method.__doc__ = name, f"`best_estimator_.{name}`."
    return available_if(lambda self: hasattr(getattr(self, "best_estimator_", self.estimator), name))(method)


class SearchCV(MetaEstimatorMixin, BaseEstimator):
    """Cross-validate every combination in `grid`, then fit the best on all rows.

    `cv` and `scoring` are as in `GridSearchCV`. Set `target_is_scaled` if y was standardised over all rows: each fold
    is then solved as if y had been standardised over its own training rows.
    """

    def __init__(
        self, estimator: Any, grid: Any = None, cv: Any = 5, scoring: Any = None, target_is_scaled: bool = False
    ) -> None:
        self.estimator, self.grid, self.cv, self.scoring = estimator, grid, cv, scoring
        self.target_is_scaled = target_is_scaled

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        client: Any = None,
        progress: Any = None,
    ) -> Self:
        if not isinstance(self.estimator, SVM) or TASKS[self.estimator.type] == "unsupervised":
            raise InputError("a search needs one of dsvm's classifiers or regressors")
        best, self.scorer_ = clone(self.estimator), scorer_for(self.scoring, TASKS[self.estimator.type])
        copies = self.cv if isinstance(self.cv, int) else 5
        with best._session(X, y, sample_weight, client, progress, max(copies, 1)) as (session, features):
            candidates = self._candidates(session)
            recipe = getattr(X, "recipe", None) if is_source(X) else None
            self._record(candidates, self._try(session, candidates, *self._splits(session, groups), recipe))
            began = session.log.began = time.time()
            best.set_params(**self.best_params_)._fit_in(session, features)
        self.best_estimator_, self.refit_time_ = best, time.time() - began
        return self

    def _candidates(self, session: Session) -> list[dict[str, Any]]:
        estimator, grid = self.estimator, self.grid
        if grid is None:
            grid = {"nu": [0.1, 0.3, 0.5]} if estimator.type == "nu-svc" else {"C": [0.1, 1.0, 10.0, 100.0]}
            kernel = clone(estimator).set_params(gamma="scale")._kernel(session)
            if kernel.name in ("rbf", "poly", "sigmoid"):
                grid["gamma"] = [float(f"{kernel.gamma * factor:.3g}") for factor in (1 / 16, 1 / 4, 1, 4)]
        try:
            candidates = list(ParameterGrid(grid))
        except (TypeError, ValueError) as error:
            raise InputError(f"the grid must map each parameter to a list of values: {error}") from None
        for candidate in candidates:
            if unknown := set(candidate) - set(estimator.get_params(deep=False)):
                raise InputError(f"Invalid parameter {min(unknown)!r} in the grid for {type(estimator).__name__}")
            if "kernel" in candidate and any(
                isinstance(k, FeatureMap) for k in (candidate["kernel"], estimator.kernel)
            ):
                raise InputError("a string or Fisher kernel changes the rows themselves: run one search for each")
        return candidates

    def _splits(self, session: Session, groups: Any) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each fold's training and test rows, as packed bits."""
        rows: Any = session.labels()
        y = rows.y if session.classes is None else session.classes[rows.y.astype(int)]

        def bits(index: np.ndarray) -> np.ndarray:
            marked = np.zeros(rows.ids[-1] + 1, bool)
            marked[rows.ids[index]] = True
            return np.packbits(marked)

        try:
            splits = check_cv(self.cv, y, classifier=is_classifier(self.estimator)).split(rows.X, y, groups)
            train, test = zip(*((bits(train), bits(test)) for train, test in splits), strict=True)
        except ValueError as error:
            raise InputError(f"the rows cannot be split into folds: {error}") from None
        return list(train), list(test)

    def _try(
        self, session: Session, candidates: list[dict[str, Any]], train: Any, test: Any, recipe: Any
    ) -> list[Trial]:
        folds, trials, lock = Folds(session, train, test), dict[int, Trial](), threading.Lock()
        count, groups = session.log.counting("search", len(candidates)), chains(candidates)

        def run(indices: list[int]) -> None:
            own = copy.copy(folds)
            own.session = session.quiet(len(groups))
            chain = Chain(self.estimator, own, self.scorer_, recipe, self.target_is_scaled)
            for i in indices:
                trials[i] = chain.trial(candidates[i])
                with lock:
                    count(i, None)

        allowed = self.estimator.max_time is None  # an executor has only one deadline
        session.side_by_side(run, groups, allowed)
        return [trials[i] for i in range(len(candidates))]

    def _record(self, candidates: list[dict[str, Any]], trials: list[Trial]) -> None:
        scores, names = np.array([trial.scores for trial in trials]), sorted({name for c in candidates for name in c})
        means, self.n_splits_ = scores.mean(axis=1), scores.shape[1]
        if np.isnan(means).all():
            raise InputError(f"every candidate failed; the first: {trials[0].error or 'its score is not a number'}")
        results: dict[str, Any] = {"params": candidates}
        for name in names:
            results[f"param_{name}"] = column = np.ma.masked_all(len(candidates), object)
            for i in (i for i, candidate in enumerate(candidates) if name in candidate):
                column[i] = candidates[i][name]
        results |= {f"split{k}_test_score": column for k, column in enumerate(scores.T)}
        self.cv_results_ = results | {
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": rankdata(np.where(np.isnan(means), np.inf, -means), "min").astype(np.int32),
            "mean_fit_time": np.array([trial.fit_seconds for trial in trials]) / self.n_splits_,
            "mean_score_time": np.array([trial.score_seconds for trial in trials]) / self.n_splits_,
            "error": [trial.error for trial in trials],
        }
        self.best_index_ = int(np.nanargmax(means))
        self.best_params_, self.best_score_ = candidates[self.best_index_], float(means[self.best_index_])
        self.notes_ = [f"{c} failed: {trial.error}" for c, trial in zip(candidates, trials, strict=True) if trial.error]
        for note in self.notes_:
            warnings.warn(note, FitFailedWarning, stacklevel=3)
        for name, value in self.best_params_.items():
            tried = sorted({c[name] for c in candidates if isinstance(c.get(name), Real)})
            if len(tried) > 2 and value in (tried[0], tried[-1]):
                way = "smaller" if value == tried[0] else "larger"
                self.notes_.append(f"the best {name}, {value:g}, lies on an edge of the grid: try {way} values")
                if self.grid is None:
                    warnings.warn(self.notes_[-1], stacklevel=3)

    predict, decision_function = _delegated("predict"), _delegated("decision_function")
    predict_proba, predict_log_proba = _delegated("predict_proba"), _delegated("predict_log_proba")

    @property
    def classes_(self) -> np.ndarray:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.best_estimator_.n_features_in_

    def score(self, X: Any, y: Any) -> float:
        check_is_fitted(self)
        return self.scorer_(self.best_estimator_, X, y)
