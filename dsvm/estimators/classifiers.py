"""C-SVC and ν-SVC, one against one."""

import dataclasses
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from dsvm.cascade import (
    Guess,
    Session,
    Solution,
    Tally,
)
from dsvm.data.blocks import Block
from dsvm.errors import InputError
from dsvm.estimators.folds import Folds
from dsvm.estimators.hard_margin import solve_hard_margin
from dsvm.estimators.svm import REASONS, SVM, guesses_of
from dsvm.kernels.kernel import Kernel
from dsvm.model.model import Model
from dsvm.model.pairwise import fit_sigmoid, pairs
from dsvm.solver.problem import CSvc, Formulation, NuSvc, Problem

CALIBRATION_FOLDS = 5


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierMixin, SVM):
    probability: bool = False
    class_weight: Any = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None

    @property
    def _calibrates(self) -> bool:
        """scikit-learn's default is the word "deprecated", which arrives here by way of `get_params`."""
        return bool(self.probability) and self.probability != "deprecated"

    def _class_weights(self, tally: Tally, classes: np.ndarray) -> np.ndarray:
        weights = np.ones(len(classes))
        if self.class_weight == "balanced":
            weights[classes.searchsorted(tally.classes)] = tally.counts.sum() / (len(tally.classes) * tally.counts)
        elif self.class_weight:
            names = classes.tolist()
            if (unknown := [name for name in self.class_weight if name not in names]) and set(names) - set(
                self.class_weight
            ):
                raise InputError(f"class_weight names {unknown}, but the classes are {names[:20]}")
            weights[:] = [self.class_weight.get(name, 1) for name in names]
        return weights

    def _pair(self, first: int, class_weights: tuple[float, float], totals: tuple[float, float]) -> Formulation:
        """`totals` are the two classes' sample weights, times their class weights."""
        raise NotImplementedError

    def _check_totals(self, totals: np.ndarray) -> None:
        """Refuse parameters that these class totals make infeasible."""

    def _problems(self, tally: Tally, classes: Any, checked: bool = True) -> list[Problem]:
        weights, totals = self._class_weights(tally, classes), np.zeros(len(classes))
        totals[classes.searchsorted(tally.classes)] = tally.weights
        if checked:
            self._check_totals((totals * weights)[totals > 0])
        w, t = weights.tolist(), (totals * weights).tolist()
        return [
            Problem(self._pair(i, (w[i], w[j]), (t[i], t[j])), (i, j) if len(w) > 2 else (0,)) for i, j in pairs(len(w))
        ]

    def _session(self, X: Any, y: Any, weight: Any, client: Any, progress: Any, copies: int = 1) -> Any:
        return super()._session(X, y, weight, client, progress, max(copies, CALIBRATION_FOLDS * self._calibrates))

    def _train(self, session: Session) -> Model:
        model = super()._train(session)
        model.class_weight = self._class_weights(session.statistics.tally, np.asarray(model.classes))
        if self._calibrates:
            with session.log.aside("calibrating"):
                model.sigmoids, stop = self._calibrate(session, model.expansion.kernel, guesses_of(model))
            if stop and model.certificate and model.certificate.converged:
                warnings.warn(f"a calibration fold ended early: {REASONS[stop]}", ConvergenceWarning, stacklevel=4)
                model.certificate = dataclasses.replace(model.certificate, converged=False)
        return model

    def _calibrate(
        self, session: Session, kernel: Kernel, guesses: list[Guess], within: Any = None
    ) -> tuple[np.ndarray, str]:
        """Platt scaling on held-out values, of the rows `within` marks. Folds start from the full solution's β.

        Each is solved to `tol`, so its held-out rows leave no trace. Also returns why they stopped early, if they did.
        """
        seed = self.random_state
        n = 8 * len(within) if within is not None else session.n_ids
        seed = 0 if seed is None and self.work_dir is not None else seed  # a resumed fit needs the same folds
        fold = check_random_state(seed).permutation(np.resize(np.arange(CALIBRATION_FOLDS, dtype=np.int8), n))
        marks = [np.packbits(fold == k) for k in range(CALIBRATION_FOLDS)]
        within = np.uint8(255) if within is None else within
        folds = Folds(session, [~bits & within for bits in marks], [bits & within for bits in marks])
        problems = folds.problems([self] * CALIBRATION_FOLDS, checked=False)
        solution = self._solve(session, kernel, problems, guesses * CALIBRATION_FOLDS)
        rows: Any = Block.join(folds.held_out(kernel, problems, solution))
        members = [
            ((rows.y == c) & (rows.weight > 0)).nonzero()[0] for c in range(len(session.statistics.tally.classes))
        ]
        both = ((q, i, np.concatenate([members[i], members[j]])) for q, (i, j) in enumerate(pairs(len(members))))
        return np.array(
            [fit_sigmoid(rows.X[at, q], rows.y[at] == i, rows.weight[at]) for q, i, at in both]
        ), solution.stop

    @property
    def classes_(self) -> Any:
        return self._model.classes

    @property
    def class_weight_(self) -> Any:
        return np.ones(len(self.classes_)) if self._model.class_weight is None else self._model.class_weight

    @property
    def probA_(self) -> np.ndarray:
        return np.empty(0) if self._model.sigmoids is None else self._model.sigmoids[:, 0]

    @property
    def probB_(self) -> np.ndarray:
        return np.empty(0) if self._model.sigmoids is None else self._model.sigmoids[:, 1]

    def predict(self, X: Any) -> Any:
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'")
        return super().predict(X)

    def decision_function(self, X: Any) -> Any:
        return self._apply("decision_function", X)

    def _has_probabilities(self) -> bool:
        if not self._calibrates:
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        if self._model.sigmoids is None:
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return self._apply("predict_proba", X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Any:
        return np.log(self.predict_proba(X))


@dataclass(kw_only=True, eq=False, repr=False)
class SVC(Classifier):
    """C-support vector classification, like `sklearn.svm.SVC`. `C=inf` is the hard margin."""

    C: float = 1.0
    type = "svc"

    def _pair(self, first: int, class_weights: tuple[float, float], totals: tuple[float, float]) -> Formulation:
        return CSvc(first, *(float(self.C * weight) if weight else 0.0 for weight in class_weights))

    def _solve(
        self, session: Session, kernel: Kernel, problems: list[Problem], guesses: list[Guess] | None
    ) -> Solution:
        if math.isinf(self.C):
            return solve_hard_margin(session, kernel, problems, self._limits(session.log.began))
        return super()._solve(session, kernel, problems, guesses)


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVC(Classifier):
    """ν-support vector classification, like `sklearn.svm.NuSVC`, except that `class_weight` takes effect."""

    nu: float = 0.5
    type = "nu-svc"

    def _check_totals(self, totals: np.ndarray) -> None:
        if self.nu > (largest := 2 * totals.min() / (totals.min() + totals.max())) * (1 + 1e-12):
            shown = math.floor(largest * 1e6 + 1e-6) / 1e6
            raise InputError(f"specified nu is infeasible: with these class sizes the largest feasible nu is {shown:g}")

    def _pair(self, first: int, class_weights: tuple[float, float], totals: tuple[float, float]) -> Formulation:
        return NuSvc(first, *class_weights, float(min(self.nu * sum(totals) / 2, *totals)))
