"""Regions of feature space, which rows are routed to."""

from dataclasses import dataclass

import numpy as np

from dsvm.data.blocks import Block
from dsvm.kernels.locality import Sketch


@dataclass(frozen=True)
class Split:
    """The top of such a tree, learnt from a sample, which routes rows to regions.

    It splits at the mean, not the median: a median would cut through the equal values of a one-hot column at random.
    """

    column: int = 0
    threshold: float = 0.0
    children: tuple["Split", ...] = ()

    @classmethod
    def learn(cls, Z: np.ndarray, regions: int) -> "Split":
        if regions == 1 or len(Z) < 2:
            return cls()
        with np.errstate(all="ignore"):
            column = int(Z.var(axis=0).argmax())
            left = Z[:, column] < (threshold := float(Z[:, column].mean()))
        if left.all() or not left.any():
            return cls()
        share = min(max(round(regions * left.mean()), 1), regions - 1)
        return cls(column, threshold, (cls.learn(Z[left], share), cls.learn(Z[~left], regions - share)))

    def route(self, Z: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        """The `rows` of each region."""
        if not self.children:
            return [rows]
        left = Z[rows, self.column] < self.threshold
        return self.children[0].route(Z, rows[left]) + self.children[1].route(Z, rows[~left])

    def deal(self, sketch: Sketch, block: Block) -> list[Block]:
        return [block.take(rows) for rows in self.route(sketch.of(block.X), np.arange(len(block)))]
