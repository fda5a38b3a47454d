"""Choosing where a two-class model cuts its decision values, from those of held-out training rows."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from dsvm.data.blocks import Block
from dsvm.errors import InputError
from dsvm.planner.validation import MOST_SCORED_CUTS

Goal: TypeAlias = str | Mapping[str, float]
"""The name of a scikit-learn scorer, or the least `recall` or `precision`."""

# The four cells of a confusion matrix. With their counts as weights, they stand for all the rows before a scorer.
_ACTUAL = np.array([1, 0, 1, 0])
_PREDICTED = np.array([1, 1, 0, 0])


class _Cuts(NamedTuple):
    """From the highest to the lowest, with the weight of the positive and of the negative rows above each."""

    score: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray


class _Echo(ClassifierMixin, BaseEstimator):
    """Predicts what it is given, and has no decision values."""

    classes_ = np.array([0, 1])

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


def check_goal(goal: Goal, n_classes: int) -> None:
    if n_classes != 2:
        raise InputError(f"a threshold is for two classes, and there are {n_classes:,}")
    if isinstance(goal, str):
        _scorer_of_counts(goal)


def _scorer_of_counts(name: str) -> Callable[[np.ndarray], float]:
    """A function of the true and false positives and the false and true negatives. It refuses an unfit name at once."""
    from sklearn.metrics import get_scorer  # slow to import, and a plain fit has no need of it

    try:
        scorer = get_scorer(name)
        scorer(_Echo(), _PREDICTED, _ACTUAL, sample_weight=np.ones(len(_ACTUAL)))
    except (ValueError, AttributeError, TypeError):
        raise InputError(
            f"threshold {name!r} is not the name of a scikit-learn scorer of predicted classes, such as f1 or "
            "balanced_accuracy. {recall: 0.9} and {precision: 0.9} are the other forms"
        ) from None
    return lambda counts: scorer(_Echo(), _PREDICTED, _ACTUAL, sample_weight=counts)


def choose_threshold(goal: Goal, held_out: Block, positive: int | None) -> float:
    """For `Model.threshold`. `held_out` has the model's raw values for X, and class numbers for y.

    `positive` is the number of the class that the goal speaks of. By default it is the rarer.
    """
    weight = np.asarray(held_out.weight)
    has_weight = weight > 0
    y = np.asarray(held_out.y)[has_weight]
    if positive is None:
        positive = 0 if (y == 0).sum() < (y == 1).sum() else 1
    is_positive = y == positive
    if is_positive.all() or not is_positive.any():
        raise InputError("a threshold cannot be chosen, since the rows that the folds hold out are all of one class")
    sign = 1 if positive else -1  # a decision value speaks for the second class, and a raw value for the first
    cuts = _cuts(-sign * held_out.X[has_weight, 0], is_positive, weight[has_weight])
    best = _best_scoring(cuts, goal) if isinstance(goal, str) else _best_reaching(cuts, goal)
    return sign * float(cuts.score[best])


def _cuts(scores: np.ndarray, is_positive: np.ndarray, weight: np.ndarray) -> _Cuts:
    """Each lies halfway from a score to the next lower one, so that rounding moves no row across it."""
    negated, place = np.unique(-scores, return_inverse=True)
    next_lower = np.append(negated[1:], negated[-1] + 1)
    positives = np.bincount(place, np.where(is_positive, weight, 0)).cumsum()
    negatives = np.bincount(place, np.where(is_positive, 0, weight)).cumsum()
    return _Cuts(-(negated + next_lower) / 2, positives, negatives)


def _best_scoring(cuts: _Cuts, name: str) -> int:
    """Only a cut just below a positive row can be the best. Of many, some are tried, and then those near the best."""
    score = _scorer_of_counts(name)
    above = np.column_stack([cuts.positives, cuts.negatives])
    counts = np.hstack([above, above[-1] - above])
    candidates = np.flatnonzero(np.diff(cuts.positives, prepend=0) > 0)
    while True:
        step = -(-len(candidates) // MOST_SCORED_CUTS)
        best = step * int(np.argmax([score(counts[cut]) for cut in candidates[::step]]))
        if step == 1:
            return int(candidates[best])
        candidates = candidates[max(best - step, 0) : best + step]


def _best_reaching(cuts: _Cuts, goal: Mapping[str, float]) -> int:
    """The cut that reaches the one, and is best by the other."""
    recall = cuts.positives / cuts.positives[-1]
    precision = cuts.positives / (cuts.positives + cuts.negatives)
    if "recall" in goal:
        return int(np.where(recall >= goal["recall"], precision, -1).argmax())
    if precision.max() < goal["precision"]:
        raise InputError(
            f"no threshold reaches a precision of {goal['precision']:g}: on held-out rows, the best is "
            f"{precision.max():.3f}"
        )
    return int(np.where(precision >= goal["precision"], recall, -1).argmax())
