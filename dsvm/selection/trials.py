"""Cross-validate candidates on one partitioning, each starting from its neighbour's solution."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from dsvm.cascade import (
    Guess,
)
from dsvm.errors import InputError
from dsvm.estimators.folds import Folds
from dsvm.estimators.svm import REASONS, SVM, guesses_after
from dsvm.selection.scoring import FoldModel

NEIGHBOURLY = ("C", "nu", "epsilon", "delta")  # changing these leaves the kernel as it is


class Trial(NamedTuple):
    scores: np.ndarray  # by fold; NaN if it failed
    fit_seconds: float = 0.0
    score_seconds: float = 0.0
    error: str = ""


def chains(candidates: Sequence[dict[str, Any]]) -> list[list[int]]:
    """Candidates that share a kernel, from the most regularised to the least."""
    groups: dict[str, list[int]] = {}
    for i, candidate in enumerate(candidates):
        groups.setdefault(repr([item for item in candidate.items() if item[0] not in NEIGHBOURLY]), []).append(i)

    def place(i: int) -> list[float]:
        values = (candidates[i].get(name, 0) for name in ("epsilon", "delta", "nu", "C"))
        return [
            sign * v if isinstance(v, int | float | np.number) else 0
            for sign, v in zip((-1, 1, -1, 1), values, strict=True)
        ]

    return [sorted(group, key=place) for group in groups.values()]


@dataclass
class Chain:
    """Tries candidates in turn. A failure is recorded, and the next one starts from the last success."""

    estimator: SVM
    folds: Folds
    scorer: Callable[..., float]
    recipe: Any
    target_is_scaled: bool
    last: tuple[Any, float] | None = None  # a solution and its C

    def trial(self, candidate: dict[str, Any]) -> Trial:
        try:
            return self._trial(clone(self.estimator).set_params(**candidate))
        except (InputError, ArithmeticError) as error:
            return Trial(np.full(len(self.folds.train), np.nan), error=str(error))

    def _trial(self, estimator: Any) -> Trial:
        began, folds, session = time.time(), self.folds, self.folds.session
        C = estimator.parameters().get("C", 1.0)
        by_fold = [estimator] * len(folds.train)
        if self.target_is_scaled and (overall := session.statistics.tally.y.variance):
            factors = [(tally.y.variance / overall) ** 0.5 or 1.0 for tally in folds.tallies]
            by_fold = [clone(estimator).set_params(**estimator._for_target_scale(factor)) for factor in factors]
        kernel, problems = estimator._kernel(session), folds.problems(by_fold)
        session.log.began = began  # `max_time` is for each candidate
        solution = estimator._solve(
            session, kernel, problems, self.last and guesses_after(self.last[0], C / self.last[1])
        )
        if solution.stop:
            raise InputError(f"did not converge: {REASONS[solution.stop]}")
        self.last, fitted, scores, count = (solution, C), time.time(), [], len(problems) // len(by_fold)
        for fold, (bits, rows) in enumerate(zip(folds.train, folds.held_out(kernel, problems, solution), strict=True)):
            guesses = [Guess(v.name, v.beta) for v in solution.support[fold * count : (fold + 1) * count]]
            calibrate = partial(lambda *arguments: estimator._calibrate(*arguments)[0], session, kernel, guesses, bits)
            scores.append(FoldModel(estimator, session.classes, self.recipe, calibrate).score(self.scorer, rows))
        return Trial(np.array(scores), fitted - began, time.time() - fitted)
