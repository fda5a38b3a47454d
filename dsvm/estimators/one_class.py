"""Novelty detection."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import OutlierMixin

from dsvm.cascade.door import (
    Tally,
)
from dsvm.estimators.containers import Predicted, Rows
from dsvm.estimators.svm import SVM
from dsvm.model.model import Model
from dsvm.solver.problem import OneClass, Problem


@dataclass(kw_only=True, eq=False, repr=False)
class OneClassSVM(OutlierMixin, SVM):
    """Like `sklearn.svm.OneClassSVM`: about a share `nu` of the training rows fall outside, and are predicted -1."""

    nu: float = 0.5
    type = "one-class"

    def _problems(self, tally: Tally, classes: np.ndarray | None) -> list[Problem]:
        return [Problem(OneClass(float(self.nu * tally.weights.sum())))]

    @property
    def offset_(self) -> np.ndarray:
        return -self.intercept_

    def decision_function(self, X: Rows) -> Predicted:
        return self._apply(Model.decision_function, X)

    def score_samples(self, X: Rows) -> Predicted:
        return self.decision_function(X) + self.offset_[0]
