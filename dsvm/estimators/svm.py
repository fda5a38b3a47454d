"""What the support vector machines share. A subclass supplies only its problems."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from dsvm.cascade import (
    Guess,
    Limits,
    Session,
    Solution,
    Tally,
)
from dsvm.data.blocks import Block
from dsvm.estimators.base import KernelMachine
from dsvm.estimators.support import collect
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.model.expansion import Expansion
from dsvm.model.model import STATISTICS, Model
from dsvm.solver.problem import Problem

REASONS = {
    "max_iter": "it reached max_iter",
    "max_time": "it reached max_time",
    "stalled": "it stopped making progress, which usually means that the feature scale, C, gamma or the degree is too "
    "large for float64: scale the features",
}


@dataclass(frozen=True)
class Outputs:
    """Solved problems as decision functions. `W` is by position."""

    W: Weights
    sides: np.ndarray
    intercept: np.ndarray
    statistics: np.ndarray

    @classmethod
    def of(cls, solution: Solution, problems: Sequence[Problem], which: range) -> "Outputs":
        records, intercept, support = [], np.empty(len(which)), [solution.support[q] for q in which]
        for i, q in enumerate(which):
            found = solution.summaries[q]
            unit, intercept[i], width = problems[q].formulation.scaling(solution.intercepts[q])
            free = int(np.count_nonzero(support[i].is_free()))
            records.append(
                (
                    unit,
                    found.objective,
                    found.norm,
                    free,
                    support[i].size - free,
                    solution.steps[q],
                    width,
                )
            )
        statistics, key = np.array(records, STATISTICS), np.concatenate([v.key for v in support])
        column, order = np.repeat(np.arange(len(which)), [v.size for v in support]), (key >> 1).argsort(kind="stable")
        value = np.concatenate([v.beta for v in support]) / statistics["unit"][column]
        return cls(
            Weights(key[order] >> 1, column[order], value[order]),
            (key[order] & 1).astype(np.int8),
            intercept,
            statistics,
        )


def rescaled(guess: Guess, objective: float, norm: float, ratio: float) -> Guess:
    """A solution after C was multiplied by `ratio`: the best multiple of it that the new bounds allow."""
    best = objective / norm + 0.5 if norm > 0 else ratio
    return Guess(guess.name, guess.beta * (min(max(best, 1), ratio) if math.isfinite(ratio) and ratio > 0 else 1))


def guesses_of(model: Model) -> list[Guess]:
    """Each problem's β."""
    W, order = model.expansion.W, model.expansion.W.column.argsort(kind="stable")
    name, beta = 2 * model.ids[W.row] + model.sides, W.value * model.statistics["unit"][W.column]
    cuts = W.column[order].searchsorted(np.arange(1, len(model.statistics)))
    return [Guess(name[part], beta[part]) for part in np.split(order, cuts)]


def guesses_after(solution: Solution, ratio: float) -> list[Guess]:
    pairs = zip(solution.support, solution.summaries, strict=True)
    return [rescaled(Guess(v.name, v.beta), found.objective, found.norm, ratio) for v, found in pairs]


@dataclass(kw_only=True, eq=False, repr=False)
class SVM(KernelMachine):
    shrinking: bool = True
    cache_size: float = 200
    max_iter: int = -1
    max_time: float | None = None
    warm_start: bool = False

    def _problems(self, tally: Tally, classes: np.ndarray | None) -> list[Problem]:
        """For training rows with this tally. A fold's tally may lack some of the `classes`."""
        raise NotImplementedError

    def _limits(self, began: float) -> Limits:
        steps, seconds = (
            math.inf if self.max_iter < 0 else self.max_iter,
            math.inf if self.max_time is None else self.max_time,
        )
        return Limits(float(self.tol), steps, began + seconds)

    def _warm_guesses(self, classes: np.ndarray | None) -> list[Guess] | None:
        old = self.__dict__.get("model_")
        if not self.warm_start or old is None or not np.array_equal(old.classes, classes):  # type: ignore[arg-type]
            return None
        ratio, records = getattr(self, "C", 1) / old.parameters.get("C", 1), old.statistics
        return [
            rescaled(guess, r["objective"], r["norm"], ratio) for guess, r in zip(guesses_of(old), records, strict=True)
        ]

    def _solve(
        self, session: Session, kernel: Kernel, problems: list[Problem], guesses: list[Guess] | None
    ) -> Solution:
        return session.solve(kernel, problems, self._limits(session.log.began), guesses)

    def _train(self, session: Session) -> Model:
        kernel, classes = self._kernel(session), session.classes
        problems = self._problems(session.statistics.tally, classes)
        solution = self._solve(session, kernel, problems, self._warm_guesses(classes))
        if solution.stop:
            gap = f"the KKT gap is {solution.certificate.kkt_gap:.3g}, above tol={self.tol:g}"
            warnings.warn(f"Solver terminated early: {REASONS[solution.stop]}; {gap}", ConvergenceWarning, stacklevel=4)
        outputs = Outputs.of(solution, problems, range(len(problems)))
        positions = np.unique(outputs.W.row)
        blocks, ids, labels = collect(session, positions)
        W = outputs.W._replace(row=positions.searchsorted(outputs.W.row))
        expansion = Expansion(kernel, session.statistics.sample.X.shape[1], blocks, W, outputs.intercept)
        labels = np.zeros(len(ids), np.int32) if classes is None else labels.astype(np.int32)
        n_rows = session.statistics.n_rows
        return Model(
            self.type,
            self.parameters(),
            expansion,
            ids,
            labels,
            outputs.sides,
            outputs.statistics,
            n_rows,
            solution.certificate,
            classes,
        )

    # scikit-learn's view of the model: support vectors by class, then by row.

    @property
    def _order(self) -> np.ndarray:
        return np.lexsort((self._model.ids, self._model.labels))

    @property
    def _sign(self) -> int:
        """scikit-learn turns a binary classifier round, so that positive means `classes_[1]`."""
        return -1 if self._model.classes is not None and len(self._model.classes) == 2 else 1

    @property
    def _is_sparse(self) -> bool:
        return any(isinstance(block, Block) and sparse.issparse(block.X) for block in self._model.expansion.blocks)

    @property
    def support_(self) -> np.ndarray:
        return self._model.ids[self._order]

    @property
    def support_vectors_(self) -> Any:
        if self._model.expansion.kernel.name == "precomputed":
            return np.empty((0, 0))
        X = self._model.expansion.vectors()[self._order].astype(float)
        return sparse.csr_matrix(X) if sparse.issparse(X) else X

    @property
    def n_support_(self) -> np.ndarray:
        classes = self._model.classes
        return np.bincount(self._model.labels, minlength=1 if classes is None else len(classes)).astype(np.int32)

    @property
    def dual_coef_(self) -> Any:
        """For a support vector of class c, row r holds its coefficient against class r, or r + 1 from c on."""
        model, W, k = self._model, self._model.expansion.W, max(len(self.n_support_), 2)
        (first, second), own = np.triu_indices(k, 1), model.labels[W.row]
        other = first[W.column] + second[W.column] - own
        coefficients = np.zeros((k - 1, len(model.ids)))
        np.add.at(coefficients, (other - (other > own), W.row), self._sign * W.value)
        coefficients = coefficients[:, self._order]
        return sparse.csr_matrix(coefficients) if self._is_sparse else coefficients

    @property
    def intercept_(self) -> np.ndarray:
        return self._sign * self._model.expansion.intercept

    @property
    def coef_(self) -> Any:
        if self._model.expansion.kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        normal = self._sign * self._model.expansion.normal
        return sparse.csr_matrix(normal) if self._is_sparse else normal.toarray() if sparse.issparse(normal) else normal

    @property
    def n_iter_(self) -> Any:
        steps = self._model.statistics["steps"]
        return int(steps[0]) if self._model.classes is None else steps.copy()

    @property
    def fit_status_(self) -> int:
        return int(self.certificate_ is not None and not self.certificate_.converged)

    @property
    def shape_fit_(self) -> tuple[int, int]:
        return self._model.n_rows, self._model.n_inputs

    @property
    def _gamma(self) -> float:
        return self._model.expansion.kernel.gamma

    def _per_output(self, values: np.ndarray) -> Any:
        return values.item() if len(values) == 1 else values.copy()

    @property
    def margin_(self) -> Any:
        """The margin's width 2 / ‖w‖ in feature space; with three or more classes, one for each pair."""
        return self._per_output(self._model.margin)

    @property
    def n_free_support_(self) -> Any:
        """Support vectors strictly between their bounds, which lie on the margin."""
        return self._per_output(self._model.statistics["free"])

    @property
    def n_bounded_support_(self) -> Any:
        return self._per_output(self._model.statistics["bounded"])

    def predict(self, X: Any) -> Any:
        return self._apply("predict", X)
