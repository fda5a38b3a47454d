"""The votes of many rows, from a decision value for each pair of classes, and whether an error could change them."""

import numpy as np

from dsvm.jit import bare, reordered
from dsvm.model.vectors import Estimate


@reordered
def count(values: np.ndarray, votes: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(values)):
        first_pair = 0
        for i in range(votes.shape[1]):
            later_votes = votes[row, i + 1 :]
            later_sums = sums[row, i + 1 :]
            own = values[row, first_pair:]
            wins = total = 0.0
            for j in range(len(later_votes)):
                win = 1.0 if own[j] > 0 else 0.0
                wins += win
                total += own[j]
                later_votes[j] += 1 - win
                later_sums[j] -= own[j]
            votes[row, i] += wins
            sums[row, i] += total
            first_pair += len(later_votes)


@bare
def _mark(values: np.ndarray, error: np.ndarray, wins: np.ndarray, losses: np.ndarray, out: np.ndarray) -> None:
    """`wins` and `losses` count each class's certain ones."""
    n_classes = len(wins)
    for row in range(len(values)):
        for i in range(n_classes):
            wins[i] = losses[i] = 0
        pair = np.uint64(0)
        leader = 0
        for i in range(n_classes):
            won = lost = 0
            for j in range(np.uint64(i + 1), np.uint64(n_classes)):
                is_won = values[row, pair] > error[row]
                is_lost = values[row, pair] < -error[row]
                won += is_won
                lost += is_lost
                wins[j] += is_lost
                losses[j] += is_won
                pair += np.uint64(1)
            wins[i] += won
            losses[i] += lost
            leader = i if wins[i] > wins[leader] else leader
        out[row] = False
        for i in range(n_classes):
            out[row] |= i != leader and n_classes - 1 - losses[i] >= wins[leader]


def is_vote_open(estimate: Estimate, n_classes: int) -> np.ndarray:
    """For each row: whether no class is certain to have more votes than every other."""
    out = np.empty(len(estimate.values), bool)
    wins, losses = np.empty((2, n_classes), np.int64)
    _mark(np.ascontiguousarray(estimate.values), estimate.error, wins, losses, out)
    return out
