"""How much work goes into judging a model."""

from typing import NamedTuple

TEST_FRACTION = 0.2  # of a run without a config
MOST_NUMBERED_CLASSES = 20  # a target of whole numbers with more values is taken for a quantity
MOST_SCORED_CUTS = 100  # at a time: a scikit-learn scorer takes a millisecond or two for each

IMPORTANCE_SHARE = 0.4  # of the training rows are predicted, over all the columns, which costs less than the fit;
IMPORTANCE_WORK = 2e10  # or this many multiplications, which take about a second
MOST_IMPORTANCE_PREDICTIONS = 50_000
MOST_IMPORTANCE_ROWS = 5000  # a score's noise is then about a point
LEAST_IMPORTANCE_ROWS = 200
MOST_IMPORTANCE_COLUMNS = 1000  # beyond this, one column hardly ever matters, and the least rows cost too much
MOST_SHUFFLES = 5  # of a column, where the test rows are few

PROBED_VECTORS = 500  # of each class, to see whether a model without test rows ever predicts it


class ImportancePlan(NamedTuple):
    n_rows: int
    n_predictions: int  # of a row, for each column

    def shuffles(self, n_sampled: int) -> int:
        return min(max(self.n_predictions // n_sampled, 1), MOST_SHUFFLES)


def plan_importance(n_columns: int, n_train: int, row_work: float) -> ImportancePlan:
    """`row_work` is the multiplications that predicting one row takes."""
    affordable = max(IMPORTANCE_SHARE * n_train, IMPORTANCE_WORK / max(row_work, 1))
    n_predictions = int(min(affordable, MOST_IMPORTANCE_PREDICTIONS)) // n_columns
    return ImportancePlan(min(max(n_predictions, LEAST_IMPORTANCE_ROWS), MOST_IMPORTANCE_ROWS), n_predictions)
