"""`GridSearchCV` for dsvm's estimators, at the cost of a few fits."""

import time
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from dsvm.cascade.door import ClientChoice, Session
from dsvm.data.blocks import is_source
from dsvm.errors import InputError
from dsvm.estimators.base import Listener, raw_values
from dsvm.estimators.containers import Column, Predicted, Rows, is_lazy
from dsvm.estimators.folds import Folds, Marks
from dsvm.estimators.inputs import TrainingRows, in_memory
from dsvm.estimators.kernel_choice import kernel_for
from dsvm.estimators.search.candidates import Grid, candidates_of
from dsvm.estimators.search.results import Results
from dsvm.estimators.search.scoring import Scorer, StandIn, scorer_for, with_positive_class
from dsvm.estimators.search.trials import CrossValidation
from dsvm.estimators.splits import study_folds
from dsvm.estimators.svm import SVM
from dsvm.estimators.training import Columns
from dsvm.model.model import TASKS

Splitter: TypeAlias = int | BaseCrossValidator | Iterable[tuple[np.ndarray, np.ndarray]]
DEFAULT_FOLDS = 5


class _Outcome(NamedTuple):
    results: Results
    scorer: Scorer
    best: SVM
    refit_seconds: float


def _delegated(name: str) -> Callable[["SearchCV", Rows], Predicted]:
    def method(self: "SearchCV", X: Rows) -> Predicted:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X)

    method.__name__ = name
    method.__doc__ = f"`best_estimator_.{name}`."
    return available_if(lambda self: hasattr(getattr(self, "best_estimator_", self.estimator), name))(method)


class SearchCV(MetaEstimatorMixin, BaseEstimator):
    """Cross-validate every combination in `grid`, then fit the best on all rows.

    `cv` and `scoring` are as in `GridSearchCV`. Set `target_is_scaled` if y was standardised over all rows: each fold
    is then solved as if y had been standardised over its own training rows.
    """

    def __init__(
        self,
        estimator: SVM,
        grid: Grid | None = None,
        cv: Splitter = DEFAULT_FOLDS,
        scoring: str | Scorer | None = None,
        target_is_scaled: bool = False,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.cv = cv
        self.scoring = scoring
        self.target_is_scaled = target_is_scaled

    def __sklearn_tags__(self) -> Tags:
        return self.estimator.__sklearn_tags__()

    def fit(
        self,
        X: TrainingRows,
        y: Column = None,
        *,
        groups: Column = None,
        sample_weight: Column = None,
        client: ClientChoice = None,
        progress: Listener | None = None,
    ) -> Self:
        """If it fails, the results of an earlier search stay as they were."""
        if not isinstance(self.estimator, SVM) or TASKS[self.estimator.type] == "unsupervised":
            raise InputError("a search needs one of dsvm's classifiers or regressors")
        any_scorer = scorer_for(self.scoring, TASKS[self.estimator.type])
        recipe = getattr(X, "recipe", None) if is_source(X) else None
        copies = max(self.cv if isinstance(self.cv, int) else DEFAULT_FOLDS, self.estimator._copies)
        training = self.estimator._training(X, y, sample_weight, client, progress)._replace(
            copies=copies, groups=groups
        )

        def search(session: Session, columns: Columns) -> _Outcome:
            candidates = candidates_of(self.estimator, self.grid, session)
            session.partition(kernel_for(self.estimator, session), copies, self.estimator.basis)
            scorer = with_positive_class(any_scorer, session.classes, session.settings.study.positive)
            folds = self._folds(session, in_memory(columns.groups, "groups"))
            validation = CrossValidation(self.estimator, folds, scorer, recipe, self.target_is_scaled)
            results = Results(candidates, validation.try_all(candidates))
            began = session.log.began = time.time()
            best = clone(self.estimator).set_params(**results.best)
            best._adopt(best._fit_in(session, columns))
            return _Outcome(results, scorer, best, time.time() - began)

        outcome = training.run(search)
        for note in outcome.results.failures():
            warnings.warn(note, FitFailedWarning, stacklevel=2)
        if self.grid is None:
            for note in outcome.results.edges():
                warnings.warn(note, stacklevel=2)
        self._adopt(outcome)
        return self

    def _folds(self, session: Session, groups: Column) -> Folds:
        if session.settings.study.ties_rows and isinstance(self.cv, int):
            return study_folds(session, self.cv)
        rows = session.labels()
        y = np.asarray(rows.y)
        if session.classes is not None:
            y = session.classes[y.astype(int)]

        def marks(index: np.ndarray) -> Marks:
            is_marked = np.zeros(rows.ids[-1] + 1, bool)
            is_marked[rows.ids[index]] = True
            return np.packbits(is_marked)

        try:
            splits = check_cv(self.cv, y, classifier=is_classifier(self.estimator)).split(rows.X, y, groups)
            train, test = zip(*((marks(train), marks(test)) for train, test in splits), strict=True)
        except ValueError as error:
            raise InputError(f"the rows cannot be split into folds: {error}") from None
        return Folds.of(session, list(train), list(test))

    def _adopt(self, outcome: _Outcome) -> None:
        results = outcome.results
        self.best_estimator_ = outcome.best
        self.best_index_ = results.best_index
        self.best_params_ = results.best
        self.best_score_ = float(results.means[results.best_index])
        self.cv_results_ = results.table()
        self.n_splits_ = results.n_folds
        self.notes_ = results.failures() + results.edges()
        self.refit_time_ = outcome.refit_seconds
        self.scorer_ = outcome.scorer

    predict = _delegated("predict")
    decision_function = _delegated("decision_function")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")

    @property
    def classes_(self) -> np.ndarray:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.best_estimator_.n_features_in_

    def score(self, X: Rows, y: Column) -> float:
        check_is_fitted(self)
        best = self.best_estimator_
        if not is_lazy(X):
            return self.scorer_(best, X, in_memory(y, "y"))
        rows = best._apply_beside_labels(raw_values, X, y, None)
        model = best.model_
        return StandIn(best, model.classes, model.recipe, lambda: model.sigmoids).score(
            self.scorer_, rows.X, rows.y, None
        )
