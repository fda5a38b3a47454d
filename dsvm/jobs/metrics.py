"""Test metrics that add up batch by batch, in bounded memory."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dsvm.data.columns import listing
from dsvm.data.moments import Moments
from dsvm.jobs.ranking import Ranking
from dsvm.jobs.two_classes import CURVE_DIGITS, CURVE_POINTS, Reliability, positive_scores
from dsvm.model import pairwise
from dsvm.model.model import Model

MOST_SCORES = 1 << 20  # that the rankings of all classes keep apart
LEAST_CLASS_SCORES = 1 << 14  # however many classes there are
RESIDUAL_POINTS = 1000
NOTHING = np.empty(0)


class Batch(NamedTuple):
    predicted: np.ndarray
    actual: np.ndarray = NOTHING
    scores: np.ndarray = NOTHING  # [row, ranked class]


def describe_unseen(labels: Iterable[object], classes: Iterable[object]) -> str:
    unseen = [str(label) for label in labels]
    known = [str(name) for name in classes]
    return (
        f"training never saw the label(s) {listing(unseen)}, only {listing(known)}. If they are spelt differently, "
        f'rename them with data.labels, such as {{"{unseen[0]}": "{known[0]}"}}'
    )


class Metrics(ABC):
    def __init__(self, model: Model) -> None:
        self.classes = [] if model.classes is None else model.classes.tolist()
        self.unseen = Counter[str]()  # rows left out, by their label

    @staticmethod
    @abstractmethod
    def interpret(model: Model, values: np.ndarray, y: np.ndarray | None) -> Batch:
        """On the workers."""

    @abstractmethod
    def add(self, batch: Batch) -> None:
        """On the driver."""

    @abstractmethod
    def result(self) -> dict[str, object]: ...

    def never_predicted(self) -> list[str]:
        """The classes that some rows have, and none was given."""
        return []

    def describe_unseen(self) -> str:
        return describe_unseen(dict(self.unseen.most_common()), self.classes)


class Classification(Metrics):
    """With three or more classes, ROC AUC is the mean over each class against the rest."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        n_classes = len(self.classes)
        self.numbers = {name: i for i, name in enumerate(self.classes)}
        self.confusion = np.zeros((n_classes, n_classes), np.int64)
        ranked = [1] if n_classes == 2 else range(n_classes)
        self.rankings = {i: Ranking(max(MOST_SCORES // n_classes, LEAST_CLASS_SCORES)) for i in ranked}

    @staticmethod
    def interpret(model: Model, values: np.ndarray, y: np.ndarray | None) -> Batch:
        assert model.classes is not None and y is not None
        n_classes = len(model.classes)
        scores = -values if n_classes == 2 else pairwise.class_scores(values, n_classes, break_ties=True)
        return Batch(model.predict(values), y, scores)

    def _numbered(self, labels: np.ndarray) -> np.ndarray:
        """-1 for a label that is no class."""
        names, codes = np.unique(labels, return_inverse=True)
        return np.array([self.numbers.get(name, -1) for name in names.tolist()])[codes]

    def add(self, batch: Batch) -> None:
        actual = self._numbered(batch.actual)
        is_seen = actual >= 0
        self.unseen.update(map(str, batch.actual[~is_seen].tolist()))
        np.add.at(self.confusion, (actual[is_seen], self._numbered(batch.predicted)[is_seen]), 1)
        for scores, (i, ranking) in zip(batch.scores[is_seen].T, self.rankings.items(), strict=True):
            ranking.add(scores, actual[is_seen] == i)

    def never_predicted(self) -> list[str]:
        is_absent = (self.confusion.sum(axis=1) > 0) & (self.confusion.sum(axis=0) == 0)
        return [str(self.classes[i]) for i in np.flatnonzero(is_absent)]

    @np.errstate(invalid="ignore")
    def result(self) -> dict[str, object]:
        right = self.confusion.diagonal()
        rows = self.confusion.sum()
        recall = right / self.confusion.sum(axis=1)
        curves = [ranking.curve() for ranking in self.rankings.values()]
        areas = np.array([np.trapezoid(tpr, fpr) if rows else np.nan for fpr, tpr in curves])
        result: dict[str, object] = {
            "rows": rows,
            "accuracy": right.sum() / rows,
            "baseline_accuracy": self.confusion.sum(axis=1).max() / rows,
            "balanced_accuracy": _mean_of_known(recall),
            "roc_auc": _mean_of_known(areas),
            "classes": [str(name) for name in self.classes],
            "precision": right / self.confusion.sum(axis=0),
            "recall": recall,
            "confusion": self.confusion,
            "unseen_labels": dict(self.unseen.most_common()),
            "never_predicted": self.never_predicted(),
        }
        if len(curves) == 1 and np.isfinite(areas[0]):
            fpr, tpr = curves[0]
            evenly = np.unique((fpr + tpr).searchsorted(np.linspace(0, 2, CURVE_POINTS)))
            result["roc"] = {"fpr": fpr[evenly].round(CURVE_DIGITS), "tpr": tpr[evenly].round(CURVE_DIGITS)}
        return result


class TwoClasses(Classification):
    """It leads with the positive class: the one given, or else the recipe's, or else the rarer in these rows."""

    def __init__(self, model: Model, positive: int | None) -> None:
        super().__init__(model)
        self.model = model
        self.positive = model.recipe.positive if positive is None and model.recipe else positive
        self.reliability = Reliability()

    def add(self, batch: Batch) -> None:
        super().add(batch)
        if self.model.sigmoids is not None:
            actual = self._numbered(batch.actual)
            is_seen = actual >= 0
            self.reliability.add(self.model.predict_proba(-batch.scores[is_seen])[:, 1], actual[is_seen] == 1)

    @np.errstate(invalid="ignore")
    def result(self) -> dict[str, object]:
        n_first, n_second = self.confusion.sum(axis=1)
        rarer = 0 if n_first < n_second else 1
        positive = rarer if self.positive is None else self.positive
        scores = {"positive": str(self.classes[positive])} | positive_scores(self.confusion, self.rankings[1], positive)
        if self.model.sigmoids is not None:
            scores["calibration"] = self.reliability.curve(positive)
        return scores | {key: value for key, value in super().result().items() if key not in scores}


def _mean_of_known(values: np.ndarray) -> float:
    """As `np.nanmean`, without its warning when none is known."""
    return np.nansum(values) / np.isfinite(values).sum()


class Regression(Metrics):
    """In the target's raw units."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.targets = Moments(0, 0.0, 0.0)
        self.squared_error = np.float64(0)
        self.absolute_error = np.float64(0)
        self.random = np.random.default_rng(0)
        self.sample = np.empty((0, 3))  # [lot, predicted, actual]: the lowest lots stay

    @staticmethod
    def interpret(model: Model, values: np.ndarray, y: np.ndarray | None) -> Batch:
        assert y is not None
        return Batch(model.predict(values), y if model.recipe is None else model.recipe.restore_target(y))

    def add(self, batch: Batch) -> None:
        error = batch.predicted - batch.actual
        self.squared_error += error @ error
        self.absolute_error += np.abs(error).sum()
        actual = batch.actual.astype(float)
        self.targets += Moments(len(actual), float(actual.mean()), float(actual.var()) * len(actual))
        drawn = np.column_stack([self.random.random(len(error)), batch.predicted, batch.actual])
        sample = np.vstack([self.sample, drawn])
        self.sample = sample[sample[:, 0].argsort()[:RESIDUAL_POINTS]]

    @np.errstate(invalid="ignore", divide="ignore")
    def result(self) -> dict[str, object]:
        rows = int(self.targets.count)
        return {
            "rows": rows,
            "rmse": np.sqrt(self.squared_error / rows),
            "mae": self.absolute_error / rows,
            "r2": 1 - self.squared_error / rows / self.targets.variance,
            "residuals": {"predicted": self.sample[:, 1], "actual": self.sample[:, 2]},
        }


class Novelty(Metrics):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.rows = 0
        self.outliers = 0

    @staticmethod
    def interpret(model: Model, values: np.ndarray, y: np.ndarray | None) -> Batch:
        return Batch(model.predict(values))

    def add(self, batch: Batch) -> None:
        self.rows += len(batch.predicted)
        self.outliers += int((batch.predicted < 0).sum())

    def result(self) -> dict[str, object]:
        return {"rows": self.rows, "outliers": self.outliers, "outlier_share": self.outliers / max(self.rows, 1)}


def metrics_for(model: Model, positive: int | None = None) -> Metrics:
    if model.classes is not None:
        return TwoClasses(model, positive) if len(model.classes) == 2 else Classification(model)
    return Regression(model) if model.task == "regression" else Novelty(model)
