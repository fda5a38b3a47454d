"""Regression with the ε-insensitive, Huber and squared losses."""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.base import RegressorMixin

from dsvm.cascade.door import (
    Tally,
)
from dsvm.estimators.containers import Column, Rows, is_lazy
from dsvm.estimators.inputs import in_memory
from dsvm.estimators.parameters import POSITIVE, RULES
from dsvm.estimators.svm import SVM
from dsvm.model.model import Model
from dsvm.solver.problem import EpsilonSvr, Huber, NuSvr, Problem


@dataclass(kw_only=True, eq=False, repr=False)
class Regressor(RegressorMixin, SVM):
    C: float = 1.0
    _rules = RULES | {"C": POSITIVE}

    def _for_target_scale(self, factor: float) -> dict[str, float]:
        """The parameters that give the same predictions as these would on a target divided by `factor`."""
        return {"C": self.C * factor}

    def score(self, X: Rows, y: Column, sample_weight: Column = None) -> float:
        """R²."""
        if not is_lazy(X):
            return super().score(X, in_memory(y, "y"), in_memory(sample_weight, "weight"))
        from sklearn.metrics import r2_score  # slow to import, and a fit has no need of it

        rows = self._apply_beside_labels(Model.predict, X, y, sample_weight)
        return r2_score(rows.y, rows.X, sample_weight=rows.weight)


@dataclass(kw_only=True, eq=False, repr=False)
class SVR(Regressor):
    """ε-support vector regression, like `sklearn.svm.SVR`."""

    epsilon: float = 0.1
    type = "svr"

    def _problems(self, tally: Tally, classes: np.ndarray | None) -> list[Problem]:
        return [Problem(EpsilonSvr(float(self.C), float(self.epsilon)))]

    def _for_target_scale(self, factor: float) -> dict[str, float]:
        return {"C": self.C * factor, "epsilon": self.epsilon * factor}


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVR(Regressor):
    """ν-support vector regression, like `sklearn.svm.NuSVR`."""

    nu: float = 0.5
    type = "nu-svr"

    def _problems(self, tally: Tally, classes: np.ndarray | None) -> list[Problem]:
        return [Problem(NuSvr(float(self.C), float(self.C * self.nu * tally.weights.sum() / 2)))]


@dataclass(kw_only=True, eq=False, repr=False)
class LeastSquaresSVR(Regressor):
    """Minimises ½‖w‖² + C Σ r²/2 over the residuals r, with an unpenalised intercept."""

    type = "ls-svr"

    def _problems(self, tally: Tally, classes: np.ndarray | None) -> list[Problem]:
        return [Problem(Huber(float(self.C), math.inf))]

    def _for_target_scale(self, factor: float) -> dict[str, float]:
        return {}


@dataclass(kw_only=True, eq=False, repr=False)
class HuberSVR(Regressor):
    """Minimises ½‖w‖² + C Σ h(r), where h is r²/2 up to |r| = `delta` and linear beyond."""

    delta: float = 1.0
    type = "huber-svr"

    def _problems(self, tally: Tally, classes: np.ndarray | None) -> list[Problem]:
        return [Problem(Huber(float(self.C), float(self.delta)))]

    def _for_target_scale(self, factor: float) -> dict[str, float]:
        return {"delta": self.delta * factor}
