"""How much work goes into judging a model."""

from typing import NamedTuple

TEST_FRACTION = 0.2  # of a run without a config
MOST_NUMBERED_CLASSES = 20  # a target of whole numbers with more values is taken for a quantity
MOST_SCORED_CUTS = 100  # at a time: a scikit-learn scorer takes a millisecond or two for each

IMPORTANCE_PREDICTIONS = 40_000  # rows, over all the columns: about what testing a mid-sized table costs anyway
IMPORTANCE_TERMS = 2e10  # those rows times the model's coefficients, of which many classes have millions
MOST_IMPORTANCE_ROWS = 5000  # a score's noise is then about a point
LEAST_IMPORTANCE_ROWS = 100
MOST_IMPORTANCE_COLUMNS = 1000  # beyond this, one column hardly ever matters, and the least rows cost too much
MOST_SHUFFLES = 5  # of a column, where the test rows are few

PROBED_VECTORS = 500  # of each class, to see whether a model without test rows ever predicts it


class ImportancePlan(NamedTuple):
    n_rows: int
    n_columns: int
    n_predictions: int

    def shuffles(self, n_sampled: int) -> int:
        return min(max(self.n_predictions // (self.n_columns * n_sampled), 1), MOST_SHUFFLES)


def plan_importance(n_columns: int, n_coefficients: int) -> ImportancePlan:
    n_predictions = min(IMPORTANCE_PREDICTIONS, int(IMPORTANCE_TERMS / max(n_coefficients, 1)))
    n_rows = min(max(n_predictions // n_columns, LEAST_IMPORTANCE_ROWS), MOST_IMPORTANCE_ROWS)
    return ImportancePlan(n_rows, n_columns, n_predictions)
