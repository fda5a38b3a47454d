"""The scores of a two-class model that speak of its positive class."""

import numpy as np

from dsvm.jobs.ranking import Ranking

CURVE_POINTS = 200
CURVE_DIGITS = 5
CALIBRATION_BINS = 10


def positive_scores(confusion: np.ndarray, ranking: Ranking, positive: int) -> dict[str, object]:
    """As scikit-learn's, which are 0 where they would divide by it. `ranking` is of the second class."""
    n_right = confusion[positive, positive]
    n_actual = confusion[positive].sum()
    n_predicted = confusion[:, positive].sum()
    scores: dict[str, object] = {
        "f1": 2 * n_right / max(n_actual + n_predicted, 1),
        "average_precision": 0.0,
        "precision": n_right / max(n_predicted, 1),
        "recall": n_right / max(n_actual, 1),
        "positive_share": n_actual / confusion.sum(),
    }
    if not n_actual:
        return scores
    by_score = ranking.counts() if positive else ranking.counts()[::-1, ::-1]
    negatives, positives = by_score.cumsum(axis=0).T
    precision = positives / (positives + negatives)
    recall = positives / n_actual
    scores["average_precision"] = np.diff(recall, prepend=0) @ precision
    evenly = np.unique(recall.searchsorted(np.linspace(0, 1, CURVE_POINTS)))
    curve = {"recall": recall[evenly].round(CURVE_DIGITS), "precision": precision[evenly].round(CURVE_DIGITS)}
    return scores | {"precision_recall": curve}


class Reliability:
    """The rows in even bins of the second class's probability, with the sum of that and how many are of the class."""

    def __init__(self) -> None:
        self.sums = np.zeros((3, CALIBRATION_BINS))

    def add(self, probability: np.ndarray, is_second: np.ndarray) -> None:
        bins = np.minimum((probability * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        self.sums += [np.bincount(bins, weights, CALIBRATION_BINS) for weights in (None, probability, is_second)]

    def curve(self, positive: int) -> dict[str, np.ndarray]:
        rows, predicted, observed = self.sums[:, self.sums[0] > 0]
        curve = {"rows": rows.astype(int), "predicted": predicted / rows, "observed": observed / rows}
        if positive:
            return curve
        return {key: (values if key == "rows" else 1 - values)[::-1] for key, values in curve.items()}
