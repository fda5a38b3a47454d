"""The matrices on either side of a kernel: the rows that it takes, and the weights that multiply its values."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

Matrix: TypeAlias = Any
"""A NumPy array or a SciPy CSR matrix. SciPy has no types, so a union would check nothing."""


class Weights(NamedTuple):
    """A sparse matrix W as triplets, in order of row."""

    row: np.ndarray
    column: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, row: np.ndarray, value: np.ndarray) -> "Weights":
        """One column, without its zeros."""
        kept = value.nonzero()[0]
        return cls(row[kept], np.zeros(len(kept), np.int64), value[kept])

    @classmethod
    def dense(cls, W: np.ndarray, rows: np.ndarray | None = None) -> "Weights":
        """From a matrix, whose lines are those of the given `rows`."""
        line, column = (np.ascontiguousarray(index) for index in W.nonzero())
        return cls(line if rows is None else rows[line], column, W[line, column].astype(float))

    def take(self, where: np.ndarray | slice) -> "Weights":
        return Weights(self.row[where], self.column[where], self.value[where])

    def renumbered(self, column: np.ndarray) -> "Weights":
        """Move column c to `column[c]`, or drop it where that is negative."""
        moved = column[self.column]
        return self._replace(column=moved).take((moved >= 0).nonzero()[0])
