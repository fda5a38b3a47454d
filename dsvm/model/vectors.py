"""A model's support vectors and coefficients, as each way of computing its sums takes them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dsvm.data.blocks import Block, Matrix, Piece, load
from dsvm.kernels.matrices import Weights
from dsvm.planner.models import sample_of


class Estimate(NamedTuple):
    values: np.ndarray  # [row, output]
    error: np.ndarray  # [row]: how far any of its values may be from what the float64 product gives


class Vectors(NamedTuple):
    """`W.row` counts through the `blocks`, which are read when needed if they are `Piece`s."""

    blocks: Sequence[Block | Piece]
    W: Weights
    n_outputs: int

    def parts(self) -> Iterator[tuple[Block, Weights]]:
        """Each block with its own coefficients."""
        first = 0
        for block in map(load, self.blocks):
            at = slice(*self.W.row.searchsorted((first, first + len(block))))
            yield block, Weights(self.W.row[at] - first, self.W.column[at].copy(), self.W.value[at].copy())
            first += len(block)

    def sample(self) -> Matrix:
        X = load(self.blocks[0]).X
        return X[sample_of(X.shape[0])]
