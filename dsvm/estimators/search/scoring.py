"""Score with any scikit-learn scorer, from decision values that are already known."""

import copy
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metaestimators import available_if

from dsvm.errors import InputError
from dsvm.estimators.svm import SVM
from dsvm.model.expansion import Expansion
from dsvm.model.model import Interpreter

if TYPE_CHECKING:
    from dsvm.data.preprocessing.recipe import Recipe

Scorer: TypeAlias = Callable[..., float]
"""`scorer(estimator, X, y, sample_weight=...)`, as in scikit-learn."""


def scorer_for(scoring: str | Scorer | None, task: str) -> Scorer:
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise InputError(f"scoring {scoring!r} is not the name of a scikit-learn scorer, such as 'accuracy' or 'r2'")
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise InputError("scoring must be one scorer or its name")
    return get_scorer(scoring or ("accuracy" if task == "classification" else "r2"))


def with_positive_class(scorer: Scorer, classes: np.ndarray | None, positive: int | None) -> Scorer:
    """Two-class scorers such as `f1` assume the label 1. They get the class `positive`, or else the later one."""
    if classes is None or len(classes) != 2 or (positive is None and 1 in classes.tolist()):
        return scorer
    label = classes.tolist()[1 if positive is None else positive]
    metric = getattr(scorer, "_score_func", None)
    options = getattr(scorer, "_kwargs", {})
    if metric is None or "pos_label" not in inspect.signature(metric).parameters:
        return scorer
    if "pos_label" in options or options.get("average", "binary") != "binary":
        return scorer
    scorer = copy.copy(scorer)
    vars(scorer)["_kwargs"] = options | {"pos_label": label}  # scikit-learn has no public way to add one
    return scorer


class StandIn(Interpreter):
    """Takes a fitted estimator's place before a scorer.

    What the scorer passes to it as X are its decision values, or else the rows from which its `expansion` gives them.
    """

    def __init__(
        self,
        estimator: SVM,
        classes: np.ndarray | None,
        recipe: "Recipe | None",
        calibrate: Callable[[], np.ndarray | None],
        expansion: Expansion | None = None,
    ) -> None:
        self.type = estimator.type
        self.parameters = estimator.parameters()
        self.classes = self.classes_ = classes
        self.recipe = recipe
        self.__sklearn_tags__ = estimator.__sklearn_tags__
        self._calibrate = calibrate
        self._expansion = expansion
        self._has_probabilities = hasattr(estimator, "predict_proba")

    def _apply(self, interpret: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> np.ndarray:
        return interpret(X) if self._expansion is None else self._expansion.in_batches(interpret, X)

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self._apply(super().predict, values)

    def decision_function(self, values: np.ndarray) -> np.ndarray:
        return self._apply(super().decision_function, values)

    @available_if(lambda self: self._has_probabilities)
    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        self.sigmoids = self._calibrate()  # only a scorer that asks pays for the inner folds
        return self._apply(super().predict_proba, values)

    def targets(self, y: np.ndarray) -> np.ndarray:
        """The caller's labels or units, from the class numbers or scaled targets that the partitions hold."""
        return self.predict(y[:, None]) if self.classes is None else self.classes[y.astype(int)]

    def score(self, scorer: Scorer, values: np.ndarray, y: np.ndarray | None, weight: np.ndarray | None) -> float:
        options = {} if weight is None or (weight == 1).all() else {"sample_weight": np.maximum(weight, 0)}
        try:
            return float(scorer(self, values, y, **options))
        except (ValueError, AttributeError) as error:
            raise InputError(f"the scorer does not suit this model: {error}") from None
