"""Cross-validate candidates on one partitioning, each starting from its neighbour's solution."""

import itertools
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sklearn.base import clone

from dsvm.cascade.door import Guess, PairSolution
from dsvm.data.blocks import Block
from dsvm.errors import InputError
from dsvm.estimators.classifiers import Classifier
from dsvm.estimators.folds import Folds
from dsvm.estimators.kernel_choice import kernel_for
from dsvm.estimators.regressors import Regressor
from dsvm.estimators.search.candidates import chains
from dsvm.estimators.search.many_classes import fold_models
from dsvm.estimators.search.scoring import Scorer, StandIn
from dsvm.estimators.solutions import STOP_REASONS, Solved, guesses_after
from dsvm.estimators.svm import SVM
from dsvm.kernels.kernel import Kernel
from dsvm.model.expansion import Expansion
from dsvm.model.model import Parameters
from dsvm.planner.prediction import MANY_OUTPUTS
from dsvm.solver.problem import Problem

if TYPE_CHECKING:
    from dsvm.data.preprocessing.recipe import Recipe


class Trial(NamedTuple):
    scores: np.ndarray  # by fold; NaN if it failed
    fit_seconds: float = 0.0
    score_seconds: float = 0.0
    error: str = ""

    @classmethod
    def join(cls, parts: Sequence["Trial"]) -> "Trial":
        """Of the same candidate on several sets of folds."""
        scores = np.concatenate([part.scores for part in parts])
        errors = [part.error for part in parts if part.error]
        if errors:
            return cls(np.full(len(scores), np.nan), error=errors[0])
        return cls(scores, sum(part.fit_seconds for part in parts), sum(part.score_seconds for part in parts))


class _Solved(NamedTuple):
    solution: Solved
    C: float


@dataclass
class CrossValidation:
    """Tries candidates in turn. A failure is recorded, and the next one starts from the last success."""

    estimator: SVM
    folds: Folds
    scorer: Scorer
    recipe: "Recipe | None"
    target_is_scaled: bool
    _last: _Solved | None = None

    def try_all(self, candidates: Sequence[Parameters]) -> list[Trial]:
        """Chains of candidates that share a kernel run side by side, and on a large cluster so do their folds."""
        session = self.folds.session
        groups = chains(candidates)
        allowed = self.estimator.max_time is None  # an executor has only one deadline
        parts = [self.folds]
        if allowed and self.estimator.max_iter < 0 and session.parts_folds(len(groups)):
            parts = [self.folds.alone(fold) for fold in range(len(self.folds))]
        count = session.log.counting("search", len(candidates))
        trials: list[dict[int, Trial]] = [{} for _ in candidates]
        lock = threading.Lock()

        def try_chain(job: tuple[list[int], int]) -> None:
            chain, part = job
            own = replace(self, folds=replace(parts[part], session=session.quiet(len(groups) * len(parts))))
            for i in chain:
                trial = own._try(candidates[i])
                with lock:
                    trials[i][part] = trial
                    if len(trials[i]) == len(parts):
                        count(i, None)

        session.side_by_side(try_chain, list(itertools.product(groups, range(len(parts)))), allowed)
        return [Trial.join([own[part] for part in range(len(parts))]) for own in trials]

    def _try(self, candidate: Parameters) -> Trial:
        try:
            return self._trial(clone(self.estimator).set_params(**candidate))
        except (InputError, ArithmeticError) as error:
            return Trial(np.full(len(self.folds), np.nan), error=str(error))

    def _trial(self, estimator: SVM) -> Trial:
        session = self.folds.session
        began = session.log.began = time.time()  # `max_time` is for each candidate
        C = estimator.parameters().get("C", 1.0)
        estimator._check_against(session)
        kernel = kernel_for(estimator, session)
        problems = self.folds.problems([each._problems for each in self._for_each_fold(estimator)])
        guesses = None if self._last is None else guesses_after(self._last.solution, C / self._last.C)
        solution = estimator._solve(session, kernel, problems, guesses)
        if solution.stop:
            raise InputError(f"did not converge: {STOP_REASONS[solution.stop]}")
        # Pairs are solved anew in less time than it takes to hand each one its guess.
        self._last = None if isinstance(solution, PairSolution) else _Solved(solution, C)
        solved = time.time()

        scores = []
        for fold, (rows, expansion) in enumerate(self._held_out(kernel, problems, solution)):
            calibrate = partial(self._sigmoids, estimator, kernel, solution, fold)
            model = StandIn(estimator, session.classes, self.recipe, calibrate, expansion)
            scores.append(model.score(self.scorer, rows.X, model.targets(np.asarray(rows.y)), rows.weight))
        return Trial(np.array(scores), solved - began, time.time() - solved)

    def _held_out(
        self, kernel: Kernel, problems: Sequence[Problem], solution: Solved
    ) -> Iterable[tuple[Block, Expansion | None]]:
        """Each fold's test rows. Without an expansion, they hold their decision values."""
        if isinstance(solution, PairSolution) and len(problems) >= MANY_OUTPUTS * len(self.folds):
            return fold_models(self.folds, kernel, problems, solution)
        return [(rows, None) for rows in self.folds.held_out(kernel, problems, solution)]

    def _for_each_fold(self, estimator: SVM) -> list[SVM]:
        """A target that was scaled over all rows is treated as if each fold had scaled its own."""
        variance = self.folds.session.statistics.tally.y.variance
        if not (self.target_is_scaled and variance and isinstance(estimator, Regressor)):
            return [estimator] * len(self.folds)
        factors = [(tally.y.variance / variance) ** 0.5 or 1.0 for tally in self.folds.tallies]
        return [clone(estimator).set_params(**estimator._for_target_scale(factor)) for factor in factors]

    def _sigmoids(self, estimator: SVM, kernel: Kernel, solution: Solved, fold: int) -> np.ndarray:
        assert isinstance(estimator, Classifier)
        per_fold = len(solution.steps) // len(self.folds)

        def guesses() -> list[Guess]:
            supports = solution.support[fold * per_fold : (fold + 1) * per_fold]
            return [Guess(support.name, support.beta) for support in supports]

        return estimator._calibrate(self.folds.session, kernel, guesses, self.folds.train[fold]).sigmoids
