"""Score a fold with any scikit-learn scorer, from decision values that are already known."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metaestimators import available_if

from dsvm.errors import InputError
from dsvm.estimators.svm import SVM
from dsvm.model.model import Interpreter


def scorer_for(scoring: Any, task: str) -> Callable[..., float]:
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise InputError(f"scoring {scoring!r} is not the name of a scikit-learn scorer, such as 'accuracy' or 'r2'")
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise InputError("scoring must be one scorer or its name")
    return get_scorer(scoring or ("accuracy" if task == "classification" else "r2"))


class FoldModel(Interpreter):
    """Stands in for a fitted estimator. What a scorer passes to it as X are its decision values."""

    def __init__(self, estimator: SVM, classes: Any, recipe: Any, calibrate: Callable[[], np.ndarray]) -> None:
        self.type, self.parameters, self.classes, self.recipe = estimator.type, estimator.parameters(), classes, recipe
        self.__sklearn_tags__, self.classes_, self.calibrate = estimator.__sklearn_tags__, classes, calibrate

    @available_if(lambda self: self.parameters.get("probability", False))
    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        self.sigmoids = self.calibrate()  # only a scorer that asks pays for the inner folds
        return super().predict_proba(values)

    def score(self, scorer: Callable[..., float], rows: Any) -> float:
        y = self.predict(rows.y[:, None]) if self.classes is None else self.classes[rows.y.astype(int)]
        weighted = {} if (rows.weight == 1).all() else {"sample_weight": np.maximum(rows.weight, 0)}
        try:
            return float(scorer(self, rows.X, y, **weighted))
        except (ValueError, AttributeError) as error:
            raise InputError(f"the scorer does not suit this model: {error}") from None
