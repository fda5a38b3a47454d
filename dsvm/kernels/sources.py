"""The weights W of a product, arranged by source row for compiled code."""

from typing import NamedTuple

import numpy as np

from dsvm.jit import bare
from dsvm.kernels.rows import Rows, Weights
from dsvm.planner.product import TABLE_ABOVE


class Sources(NamedTuple):
    """W in CSR form, over the rows that have a weight.

    One more column holds each row's share in the rounding error. K times that column is called a target's mass.
    """

    row: np.ndarray
    indptr: np.ndarray
    column: np.ndarray
    value: np.ndarray
    table: np.ndarray  # the same as a flat matrix with an even number of columns; empty if it is mostly zeros
    size: np.ndarray  # each row's largest |weight|, which is its share until `scale_shares`
    columns: int  # without the shares

    @classmethod
    def of(cls, B: Rows, W: Weights, columns: int) -> "Sources":
        return _arrange(W, columns, B.data.dtype, TABLE_ABOVE)

    @classmethod
    def tabled(cls, B: Rows, W: Weights, columns: int) -> "Sources":
        """With a `table`, however many zeros that takes."""
        return _arrange(W, columns, B.data.dtype, 0.0)

    def scale_shares(self, factors: np.ndarray) -> None:
        shares = self.size * factors
        self.value[self.indptr[1:] - 1] = shares
        if len(self.table):
            self.table.reshape(len(self.row), -1)[:, self.columns] = shares


def _arrange(W: Weights, columns: int, dtype: np.dtype, table_above: float) -> Sources:
    n = len(W.row)
    row, indptr, size = np.empty(n, np.int64), np.zeros(n + 1, np.int64), np.zeros(n)
    column, value = np.empty(2 * n, np.int64), np.empty(2 * n, dtype)
    m = _compress(W.row, W.column, W.value, columns, row, indptr, column, value, size)
    used = int(indptr[m])
    stride = (columns + 2) // 2 * 2
    table = np.zeros(m * stride if used > table_above * m * stride else 0, dtype)
    _tabulate(indptr, column, value, stride, table)
    return Sources(row[:m], indptr[: m + 1], column[:used], value[:used], table, size[:m], columns)


@bare
def _compress(
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    share_column: int,
    row: np.ndarray,
    indptr: np.ndarray,
    column: np.ndarray,
    value: np.ndarray,
    size: np.ndarray,
) -> int:
    """From the first three arrays to the last five. Returns the number of sources."""
    n, m, used, weight = len(rows), 0, 0, 0.0
    for k in range(n):
        weight += weights[k]
        is_last = k == n - 1 or rows[k + 1] != rows[k]
        if is_last or columns[k + 1] != columns[k]:  # both variables of a row may weigh on one column
            column[used], value[used], size[m] = columns[k], weight, max(size[m], abs(weight))
            used, weight = used + 1, 0.0
        if is_last:
            column[used], value[used] = share_column, size[m]
            row[m], indptr[m + 1], m, used = rows[k], used + 1, m + 1, used + 1
    return m


@bare
def _tabulate(indptr: np.ndarray, column: np.ndarray, value: np.ndarray, stride: int, table: np.ndarray) -> None:
    for j in range(len(table) // stride):
        for k in range(indptr[j], indptr[j + 1]):
            table[j * stride + column[k]] += value[k]
