"""Between the cascade's solutions and a model's coefficients: one way for the model, and back for a warm start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from dsvm.cascade.door import Guess, PairSolution, Solution
from dsvm.kernels.rows import Weights
from dsvm.model.model import STATISTICS, Model
from dsvm.solver.problem import Problem
from dsvm.solver.variables import Variables

Solved: TypeAlias = Solution | PairSolution
STOP_REASONS = {
    "max_iter": "it reached max_iter",
    "max_time": "it reached max_time",
    "stalled": "it stopped making progress, which usually means that the feature scale, C, gamma or the degree is too "
    "large for float64: scale the features",
}


@dataclass(frozen=True)
class DecisionFunctions:
    """One for each solved problem. The rows of `W` are positions in the partitions."""

    W: Weights
    sides: np.ndarray  # for each entry of W: which of its row's two variables it is
    intercept: np.ndarray
    statistics: np.ndarray

    @classmethod
    def of(cls, solution: Solved, problems: Sequence[Problem]) -> Self:
        if isinstance(solution, PairSolution):
            return cls._of_pairs(solution)
        records = []
        intercept = np.empty(len(problems))
        for q, problem in enumerate(problems):
            summary = solution.summaries[q]
            unit, intercept[q], width = problem.formulation.scaling(solution.intercepts[q])
            n_free = int(np.count_nonzero(solution.support[q].is_free()))
            n_bounded = solution.support[q].size - n_free
            records.append((unit, summary.objective, summary.norm, n_free, n_bounded, solution.steps[q], width))
        statistics = np.array(records, STATISTICS)

        keys = np.concatenate([support.key for support in solution.support])  # 2 x position + side
        columns = np.repeat(np.arange(len(problems)), [support.size for support in solution.support])
        values = np.concatenate([support.beta for support in solution.support]) / statistics["unit"][columns]
        order = (keys >> 1).argsort(kind="stable")
        keys = keys[order]
        W = Weights(keys >> 1, columns[order], values[order])
        return cls(W, (keys & 1).astype(np.int8), intercept, statistics)

    @classmethod
    def _of_pairs(cls, solution: PairSolution) -> Self:
        outcomes = solution.outcomes
        statistics = outcomes[["unit", "objective", "norm", "n_free", "n_bounded", "steps", "width"]].astype(STATISTICS)
        W = solution.coefficients()
        return cls(W, np.zeros(len(W.row), np.int8), outcomes["intercept"].copy(), statistics)


def guesses_of(model: Model) -> list[Guess]:
    """Each problem's β."""
    W = model.expansion.W
    names = 2 * model.ids[W.row] + model.sides
    beta = W.value * model.statistics["unit"][W.column]
    order = W.column.argsort(kind="stable")
    cuts = W.column[order].searchsorted(np.arange(1, len(model.statistics)))
    return [Guess(names[entries], beta[entries]) for entries in np.split(order, cuts)]


def rescaled(guess: Guess, objective: float, norm: float, ratio: float) -> Guess:
    """A solution after C was multiplied by `ratio`: the best multiple of it that the new bounds allow."""
    if ratio == 1 or not (math.isfinite(ratio) and ratio > 0):
        return guess
    # The objective of t·β is t·(objective + norm / 2) - t²·norm / 2.
    best = objective / norm + 0.5 if norm > 0 else ratio
    return Guess(guess.name, guess.beta * min(max(best, 1), ratio))


def guesses_after(solution: Solved, ratio: float) -> list[Guess]:
    """Where to start when C has been multiplied by `ratio`."""
    supports: Sequence[Variables | Guess] = solution.support
    return [
        rescaled(Guess(support.name, support.beta), summary.objective, summary.norm, ratio)
        for support, summary in zip(supports, solution.summaries, strict=True)
    ]
