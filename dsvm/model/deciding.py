"""Values that are only as exact as a label needs: a cheap estimate for most rows, and float64 for those near a tie."""

from typing import NamedTuple

import numpy as np

from dsvm.data.blocks import Matrix
from dsvm.model.expansion import Expansion
from dsvm.model.vectors import Estimate
from dsvm.planner.prediction import DIRECT_ROWS, MOST_DOUBTFUL, PROBED_ROWS, probe_of


class Boundary(NamedTuple):
    """Where a label changes."""

    n_classes: int
    cut: float = 0.0  # of a model with one output

    def is_near(self, estimate: Estimate) -> np.ndarray:
        """For each row. Votes are counted by compiled code, which a few rows do not repay."""
        if self.n_classes > 2 and len(estimate.values) > DIRECT_ROWS:
            from dsvm.model.votes import is_vote_open

            return is_vote_open(estimate, self.n_classes)
        return ~(np.abs(estimate.values - self.cut).min(axis=1) > estimate.error)  # so is NaN


def _decides_most(expansion: Expansion, X: Matrix, boundary: Boundary) -> bool:
    probe = expansion.estimate(X[probe_of(X.shape[0])])
    return probe is not None and bool(boundary.is_near(probe).mean() <= MOST_DOUBTFUL)


def deciding_values(expansion: Expansion, X: Matrix, boundary: Boundary) -> np.ndarray:
    """[row, output], with the labels of the float64 product."""
    is_worth_it = expansion.can_estimate(X) and (X.shape[0] < PROBED_ROWS or _decides_most(expansion, X, boundary))
    estimate = expansion.estimate(X) if is_worth_it else None
    if estimate is None:
        return expansion(X)
    doubtful = boundary.is_near(estimate).nonzero()[0]
    if len(doubtful):
        estimate.values[doubtful] = expansion(X[doubtful])
    return estimate.values
