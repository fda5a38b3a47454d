"""C-SVC and ν-SVC, one against one."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from dsvm.cascade.door import Calibration, Guess, Session, Tally
from dsvm.errors import InputError
from dsvm.estimators.calibration import CALIBRATION_FOLDS, random_folds, sigmoids_of
from dsvm.estimators.containers import Column, Predicted, Rows, is_lazy
from dsvm.estimators.folds import Folds, Marks
from dsvm.estimators.hard_margin import solve_hard_margin
from dsvm.estimators.inputs import in_memory
from dsvm.estimators.parameters import Seed
from dsvm.estimators.solutions import STOP_REASONS, Solved, guesses_of
from dsvm.estimators.svm import SVM
from dsvm.estimators.thresholds import Goal, check_goal, choose_threshold
from dsvm.estimators.training import warn_unconverged
from dsvm.kernels.kernel import Kernel
from dsvm.model.model import Model
from dsvm.solver.class_pairs import ClassPairs, Side, pair_formulation
from dsvm.solver.problem import Problem

MOST_CLASSES_SHOWN = 20
NU_ROUNDING = 1e-12  # relative: a ν computed as the largest feasible one must pass
NU_DIGITS = 1e6  # the largest feasible ν is shown rounded down to six decimals, so that it can be copied


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierMixin, SVM):
    probability: bool = False
    class_weight: dict[Hashable, float] | str | None = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Seed = None
    threshold: Goal | None = None

    @property
    def _calibrates(self) -> bool:
        """scikit-learn's default is the word "deprecated", which arrives here by way of `get_params`."""
        return bool(self.probability) and self.probability != "deprecated"

    @property
    def _copies(self) -> int:
        return CALIBRATION_FOLDS if self._calibrates or self.threshold else 1

    def _check_against(self, session: Session) -> None:
        self._check_class_weight(session)
        if self.threshold is not None:
            check_goal(self.threshold, len(session.statistics.tally.classes))

    def _check_class_weight(self, session: Session) -> None:
        """A sample may lack a class that has a weight. Only weights that fit no label at all are a mistake."""
        super()._check_against(session)
        if not isinstance(self.class_weight, dict) or not self.class_weight:
            return
        classes = np.asarray(session.classes).tolist()
        has_unlisted_rows = session.statistics.tally.counts.sum() < session.statistics.n_rows  # they weigh nothing
        if not has_unlisted_rows and not any(name in classes for name in self.class_weight):
            raise InputError(
                f"class_weight names {list(self.class_weight)}, but the classes are {classes[:MOST_CLASSES_SHOWN]}"
            )

    def _class_weights(self, tally: Tally, classes: np.ndarray) -> np.ndarray:
        weights = np.ones(len(classes))
        if isinstance(self.class_weight, dict):
            weights[:] = [self.class_weight.get(name, 1) for name in classes.tolist()]
        elif self.class_weight == "balanced":
            weights[classes.searchsorted(tally.classes)] = tally.counts.sum() / (len(tally.classes) * tally.counts)
        return weights

    @property
    def _nu(self) -> float | None:
        return None

    def _bound(self, class_weight: float) -> float:
        """On the multiplier of a row of weight 1."""
        return class_weight

    def _check_totals(self, totals: Sequence[float]) -> None:
        """Refuse parameters that the totals of the classes that are present make infeasible."""

    def _sides(self, tally: Tally, classes: np.ndarray | None) -> list[Side]:
        assert classes is not None
        weights = self._class_weights(tally, classes)
        totals = np.zeros(len(classes))
        totals[classes.searchsorted(tally.classes)] = tally.weights
        return list(map(Side, map(self._bound, weights.tolist()), (totals * weights).tolist()))

    def _pair_problems(self, sides: Sequence[Side]) -> Sequence[Problem]:
        if len(sides) == 2:
            return [Problem(pair_formulation(0, sides[0], sides[1], self._nu))]
        return ClassPairs([sides], self._nu)

    def _problems(self, tally: Tally, classes: np.ndarray | None) -> Sequence[Problem]:
        sides = self._sides(tally, classes)
        present = np.asarray(classes).searchsorted(tally.classes).tolist()
        self._check_totals([sides[number].total for number in present])
        return self._pair_problems(sides)

    def _calibration_problems(self, tally: Tally, classes: np.ndarray | None) -> Sequence[Problem]:
        """Unchecked, since a random fold may make a feasible ν infeasible."""
        return self._pair_problems(self._sides(tally, classes))

    def _train(self, session: Session) -> Model:
        model = super()._train(session)
        model.class_weight = self._class_weights(session.statistics.tally, np.asarray(model.classes))
        if self._calibrates or self.threshold:
            with session.log.aside("calibrating"):
                stop = self._learn_from_folds(session, model)
            if stop and model.certificate and model.certificate.converged:
                warn_unconverged(f"a calibration fold ended early: {STOP_REASONS[stop]}")
                model.certificate = dataclasses.replace(model.certificate, converged=False)
        return model

    def _learn_from_folds(self, session: Session, model: Model) -> str:
        """Give the model its sigmoids and its threshold. Returns why a fold ended early, if one did."""
        kernel = model.expansion.kernel
        if self.threshold is None:
            calibration = self._calibrate(session, kernel, partial(guesses_of, model))
            model.sigmoids = calibration.sigmoids
            return calibration.stop
        folds = self._calibration_folds(session, None)
        problems = folds.problems([self._calibration_problems] * len(folds))
        held_out = self._held_out(folds, kernel, problems, guesses_of(model))
        model.threshold = choose_threshold(self.threshold, held_out.rows, session.settings.study.positive)
        if self._calibrates:
            model.sigmoids = sigmoids_of(held_out.rows, n_classes=2)
        return held_out.stop

    def _calibration_folds(self, session: Session, within: Marks | None) -> Folds:
        seed = self.random_state
        if seed is None and self.work_dir is not None:
            seed = 0  # a resumed fit needs the same folds
        return random_folds(session, check_random_state(seed), within)

    def _calibrate(
        self, session: Session, kernel: Kernel, guesses: Callable[[], list[Guess]], within: Marks | None = None
    ) -> Calibration:
        """The folds may start from the full solution's β. Each is solved to `tol`, so held-out rows leave no trace."""
        folds = self._calibration_folds(session, within)
        problems = folds.problems([self._calibration_problems] * len(folds))
        if self.basis is None and session.solvers.goes_by_pairs(problems) and math.isfinite(self._bound(1)):
            return session.solvers.calibrate_pairs(kernel, problems, self._limits(session.log.began), folds.test)
        held_out = self._held_out(folds, kernel, problems, guesses())
        return Calibration(sigmoids_of(held_out.rows, len(session.statistics.tally.classes)), held_out.stop)

    @property
    def classes_(self) -> np.ndarray:
        return np.asarray(self._model.classes)

    @property
    def class_weight_(self) -> np.ndarray:
        return np.ones(len(self.classes_)) if self._model.class_weight is None else self._model.class_weight

    @property
    def threshold_(self) -> float:
        """Of two classes, the second is predicted where `decision_function` is at least this."""
        return self._model.threshold

    @property
    def probA_(self) -> np.ndarray:
        return np.empty(0) if self._model.sigmoids is None else self._model.sigmoids[:, 0]

    @property
    def probB_(self) -> np.ndarray:
        return np.empty(0) if self._model.sigmoids is None else self._model.sigmoids[:, 1]

    def predict(self, X: Rows) -> Predicted:
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'")
        return super().predict(X)

    def decision_function(self, X: Rows) -> Predicted:
        return self._apply(Model.decision_function, X)

    def _has_probabilities(self) -> bool:
        if not self._calibrates:
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Rows) -> Predicted:
        if self._model.sigmoids is None:
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return self._apply(Model.predict_proba, X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Rows) -> Predicted:
        return np.log(self.predict_proba(X))

    def score(self, X: Rows, y: Column, sample_weight: Column = None) -> float:
        """The accuracy."""
        if not is_lazy(X):
            return super().score(X, in_memory(y, "y"), in_memory(sample_weight, "weight"))
        from sklearn.metrics import accuracy_score  # slow to import, and a fit has no need of it

        rows = self._apply_beside_labels(Model.predict, X, y, sample_weight)
        return accuracy_score(rows.y, rows.X, sample_weight=rows.weight)


@dataclass(kw_only=True, eq=False, repr=False)
class SVC(Classifier):
    """C-support vector classification, like `sklearn.svm.SVC`. `C=inf` is the hard margin."""

    C: float = 1.0
    type = "svc"

    def _bound(self, class_weight: float) -> float:
        return float(self.C * class_weight) if class_weight else 0.0  # inf x 0 would be NaN

    def _solve(
        self, session: Session, kernel: Kernel, problems: Sequence[Problem], guesses: Sequence[Guess] | None
    ) -> Solved:
        if math.isinf(self.C):
            return solve_hard_margin(session, kernel, problems, self._limits(session.log.began))
        return super()._solve(session, kernel, problems, guesses)


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVC(Classifier):
    """ν-support vector classification, like `sklearn.svm.NuSVC`, except that `class_weight` takes effect."""

    nu: float = 0.5
    type = "nu-svc"

    def _check_totals(self, totals: Sequence[float]) -> None:
        largest = 2 * min(totals) / (min(totals) + max(totals)) if max(totals) else 0.0
        if self.nu > largest * (1 + NU_ROUNDING):
            shown = math.floor((largest + NU_ROUNDING) * NU_DIGITS) / NU_DIGITS
            raise InputError(f"specified nu is infeasible: with these class sizes the largest feasible nu is {shown:g}")

    @property
    def _nu(self) -> float:
        return self.nu
