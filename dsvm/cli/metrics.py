"""Test metrics that add up batch by batch, in bounded memory. `interpret` runs on the workers, `add` on the driver."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from dsvm.data.cells import listing
from dsvm.errors import InputError
from dsvm.model import pairwise
from dsvm.model.model import Model

MOST_SCORES, ROC_POINTS, RESIDUAL_POINTS = 1 << 20, 200, 1000


def describe_unseen(labels: Iterable[Any], classes: Any) -> str:
    unseen, known = [str(label) for label in labels], [str(name) for name in classes]
    return (
        f"training never saw the label(s) {listing(unseen)}, only {listing(known)}. If they are spelt differently, "
        f'rename them with data.labels, such as {{"{unseen[0]}": "{known[0]}"}}'
    )


def check_labels(train: Any, test: Any) -> None:
    """Refuse test rows that share no class with the training rows."""
    known, found = (
        sorted({name for rows in source.scan(with_rows=False) for name in np.unique(rows.y).tolist()})
        for source in (train, test)
    )
    if known and found and not {*known} & {*found}:
        raise InputError(f"{test.data.name}: {describe_unseen(found, known)}")


class Ranking:
    """The negatives and positives at each score. Beyond `most` distinct scores, their last bits are dropped."""

    def __init__(self, most: int) -> None:
        self.most, self.dropped, self.size = most, 0, 0
        self.parts = [np.empty((0, 3))]

    def add(self, scores: np.ndarray, is_positive: np.ndarray) -> None:
        self.parts.append(np.column_stack([scores, ~is_positive, is_positive]))
        self.size += len(scores)
        if self.size > 2 * self.most:
            self._merge()

    def _merge(self) -> np.ndarray:
        table = np.concatenate(self.parts)
        while True:
            rounded = (table[:, 0].copy().view(np.int64) >> self.dropped << self.dropped).view(np.float64)
            scores, place = np.unique(rounded, return_inverse=True)
            table = np.column_stack([scores, *(np.bincount(place, table[:, i], len(scores)) for i in (1, 2))])
            if len(table) <= self.most:
                self.parts, self.size = [table], len(table)
                return table
            self.dropped = max(self.dropped + 2, 32)

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates; NaN if either side is absent."""
        counts = np.vstack([[0, 0], self._merge()[::-1, 1:].cumsum(axis=0)])
        return counts[:, 0] / counts[-1, 0], counts[:, 1] / counts[-1, 1]


class Classification:
    """With three or more classes, ROC AUC is the mean over each class against the rest."""

    def __init__(self, model: Model) -> None:
        assert model.classes is not None
        self.index, k = {name: i for i, name in enumerate(model.classes.tolist())}, len(model.classes)
        self.confusion, self.unseen = np.zeros((k, k), np.int64), Counter[str]()
        self.rankings = {i: Ranking(max(MOST_SCORES // k, 1 << 14)) for i in ([1] if k == 2 else range(k))}

    @staticmethod
    def interpret(model: Model, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        assert model.classes is not None
        k = len(model.classes)
        return y, model.predict(values), -values if k == 2 else pairwise.class_scores(values, k, break_ties=True)

    def _numbers(self, labels: np.ndarray) -> np.ndarray:
        names, codes = np.unique(labels, return_inverse=True)
        return np.array([self.index.get(name, -1) for name in names.tolist()])[codes]

    def add(self, y: np.ndarray, predicted: np.ndarray, scores: np.ndarray) -> None:
        true = self._numbers(y)
        seen = true >= 0
        self.unseen.update(map(str, y[~seen].tolist()))
        np.add.at(self.confusion, (true[seen], self._numbers(predicted)[seen]), 1)
        for column, (i, ranking) in zip(scores[seen].T, self.rankings.items(), strict=True):
            ranking.add(column, true[seen] == i)

    @np.errstate(invalid="ignore")
    def result(self) -> dict[str, Any]:
        right, rows = self.confusion.diagonal(), self.confusion.sum()
        recall, curves = right / self.confusion.sum(axis=1), [ranking.curve() for ranking in self.rankings.values()]
        areas = np.array([np.trapezoid(tpr, fpr) if rows else np.nan for fpr, tpr in curves])
        result = {
            "rows": rows,
            "accuracy": right.sum() / rows,
            "balanced_accuracy": np.nansum(recall) / np.isfinite(recall).sum(),
            "roc_auc": np.nansum(areas) / np.isfinite(areas).sum(),
            "classes": [str(name) for name in self.index],
            "precision": right / self.confusion.sum(axis=0),
            "recall": recall,
            "confusion": self.confusion,
            "unseen_labels": dict(self.unseen.most_common()),
        }
        if len(curves) == 1 and np.isfinite(areas[0]):
            fpr, tpr = curves[0]
            evenly = np.unique((fpr + tpr).searchsorted(np.linspace(0, 2, ROC_POINTS)))
            result["roc"] = {"fpr": fpr[evenly].round(5), "tpr": tpr[evenly].round(5)}
        return result


class Regression:
    """In the target's raw units."""

    def __init__(self, model: Model) -> None:
        self.sums, self.origin = np.zeros(5), np.nan
        self.random, self.sample = np.random.default_rng(0), np.empty((0, 3))

    @staticmethod
    def interpret(model: Model, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        return y if model.recipe is None else model.recipe.restore_target(y), model.predict(values)

    def add(self, y: np.ndarray, predicted: np.ndarray) -> None:
        self.origin = self.origin if self.sums[0] else y.mean()  # sums of squares about it lose no digits
        error, centred = predicted - y, y - self.origin
        self.sums += len(y), error @ error, np.abs(error).sum(), centred.sum(), centred @ centred
        sample = np.vstack([self.sample, np.column_stack([self.random.random(len(y)), predicted, y])])
        self.sample = sample[sample[:, 0].argsort()[:RESIDUAL_POINTS]]

    @np.errstate(invalid="ignore", divide="ignore")
    def result(self) -> dict[str, Any]:
        rows, squares, absolute, total, spread = self.sums
        return {
            "rows": int(rows),
            "rmse": np.sqrt(squares / rows),
            "mae": absolute / rows,
            "r2": 1 - squares / (spread - total**2 / rows),
            "residuals": {"predicted": self.sample[:, 1], "actual": self.sample[:, 2]},
        }


class Novelty:
    def __init__(self, model: Model) -> None:
        self.rows = self.outliers = 0

    @staticmethod
    def interpret(model: Model, values: np.ndarray, y: None) -> tuple[np.ndarray, ...]:
        return (model.predict(values),)

    def add(self, predicted: np.ndarray) -> None:
        self.rows, self.outliers = self.rows + len(predicted), self.outliers + int((predicted < 0).sum())

    def result(self) -> dict[str, Any]:
        return {"rows": self.rows, "outliers": self.outliers, "outlier_share": self.outliers / max(self.rows, 1)}


METRICS: dict[str, Any] = {"classification": Classification, "regression": Regression, "unsupervised": Novelty}
