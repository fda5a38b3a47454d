"""The weights W of a product, arranged by source row for compiled code."""

from typing import NamedTuple

import numpy as np

from dsvm.jit import compiled
from dsvm.kernels.rows import Rows, Weights
from dsvm.planner.product import TABLE_ABOVE


class Sources(NamedTuple):
    """W in CSR form, over the rows that have a weight. One more column holds each one's share in the rounding error."""

    row: np.ndarray
    indptr: np.ndarray
    column: np.ndarray
    value: np.ndarray
    table: np.ndarray  # the same as a flat matrix with an even number of columns; empty if it is mostly zeros
    size: np.ndarray  # each source's largest |weight|
    typical: float  # the sources' mean squared norm

    @classmethod
    def of(cls, B: Rows, W: Weights, columns: int) -> "Sources":
        return _arrange(W, columns, B.norms, B.data[:0])


@compiled
def _arrange(W: Weights, columns: int, norms: np.ndarray, like: np.ndarray) -> Sources:
    n, m, used, weight, typical = len(W.row), 0, 0, 0.0, 1e-300
    source, indptr, size = np.empty(n, np.int64), np.zeros(n + 1, np.int64), np.zeros(n)
    column, value = np.empty(2 * n, np.int64), np.empty(2 * n, like.dtype)
    for k in range(n):
        typical += norms[W.row[k]] / n
    for k in range(n):
        weight += W.value[k]
        is_last = k == n - 1 or W.row[k + 1] != W.row[k]
        if is_last or W.column[k + 1] != W.column[k]:  # both variables of a row may weigh on one column
            column[used], value[used], size[m] = W.column[k], weight, max(size[m], abs(weight))
            used, weight = used + 1, 0.0
        if is_last:
            column[used], value[used] = columns, size[m] * max(norms[W.row[k]] / typical, 1)
            source[m], indptr[m + 1], m, used = W.row[k], used + 1, m + 1, used + 1
    stride = (columns + 2) // 2 * 2
    table = np.zeros(m * stride if used > TABLE_ABOVE * m * stride else 0, like.dtype)
    for j in range(len(table) // stride):
        for k in range(indptr[j], indptr[j + 1]):
            table[j * stride + column[k]] += value[k]
    return Sources(source[:m], indptr[: m + 1], column[:used], value[:used], table, size[:m], typical)
