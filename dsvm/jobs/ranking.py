"""The order of any number of scored rows, in bounded memory."""

import numpy as np

FIRST_DROPPED_BITS = 32  # of a float64's 52: scores that differ only beyond these are noise apart
MORE_DROPPED_BITS = 2


class Ranking:
    """The negatives and positives at each score. Beyond `most` distinct scores, their last bits are dropped."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.dropped_bits = 0
        self.size = 0
        self.parts = [np.empty((0, 3))]  # [score, negatives, positives]

    def add(self, scores: np.ndarray, is_positive: np.ndarray) -> None:
        self.parts.append(np.column_stack([scores, ~is_positive, is_positive]))
        self.size += len(scores)
        if self.size > 2 * self.most:
            self._merge()

    def _merge(self) -> np.ndarray:
        table = np.concatenate(self.parts)
        while True:
            bits = table[:, 0].copy().view(np.int64) >> self.dropped_bits << self.dropped_bits
            scores, place = np.unique(bits.view(np.float64), return_inverse=True)
            counts = [np.bincount(place, column, len(scores)) for column in table.T[1:]]
            table = np.column_stack([scores, *counts])
            if len(table) <= self.most:
                self.parts = [table]
                self.size = len(table)
                return table
            self.dropped_bits = max(self.dropped_bits + MORE_DROPPED_BITS, FIRST_DROPPED_BITS)

    def counts(self) -> np.ndarray:
        """[score, (negatives, positives)], from the highest score down."""
        return self._merge()[::-1, 1:]

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates; NaN if either side is absent."""
        negatives, positives = np.vstack([[0, 0], self.counts().cumsum(axis=0)]).T
        return negatives / negatives[-1], positives / positives[-1]
