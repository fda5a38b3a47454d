"""The second half of K(A, B) @ W: weigh the kernel values, and bound what float32 did to the sums."""

from typing import Any, NamedTuple

import numpy as np

from dsvm.jit import compiled, step
from dsvm.kernels.grid import OFF_GRID
from dsvm.kernels.rows import Rows, Weights
from dsvm.kernels.simd import full, lanes, load, store
from dsvm.kernels.tile import BAND, CHUNK, RBF, SIGMOID, Formula

TABLE_ABOVE = 0.35  # the density of W above which it is faster to multiply by its zeros too
SUMMED = 4 * CHUNK  # terms added up in the tile's precision before the total moves to float64
NO_BOUND = 1e30
ROUNDOFF = 2.0**-24


class Terms(NamedTuple):
    """W in CSR form, over the source rows that have a weight. One more column holds each one's share in the error."""

    source: np.ndarray
    indptr: np.ndarray
    column: np.ndarray
    value: np.ndarray
    table: np.ndarray  # the same as a flat matrix with an even number of columns; empty if it is mostly zeros
    size: np.ndarray  # each source's largest |weight|
    typical: float  # the sources' mean squared norm

    @classmethod
    def of(cls, B: Rows, W: Weights, columns: int) -> "Terms":
        return cls(*_terms(W, columns, B.norms, B.data[:0]))

    def error(self, formula: Formula, A: Rows, targets: np.ndarray, B: Rows, mass: np.ndarray) -> Any:
        """How far each target's sums may be from their float64 values. `mass` is the product's last column.

        Each rounding in a·b moves it by up to u|a||b|; the formula and the sums add roundings of their own.
        """
        in_dot = 10 + (B.most_values(self.source) if B.is_sparse else min(B.width, BAND) + B.width // BAND)
        if B.bits:  # packed rows have exact distances, but may have moved onto their grid
            in_dot = 7 + int(4 * OFF_GRID[B.bits] / ROUNDOFF)
        in_sum = 20 + (CHUNK + 4 if len(self.table) else SUMMED)
        if formula.kind == RBF:  # a source's share is raised by the factor by which its norm exceeds the typical one
            exponent = formula.gamma * (A.norms[targets] + self.typical)
            return ROUNDOFF * mass * (in_sum + in_dot * exponent) + 2.0**-79 * self.size.sum()
        dot = formula.gamma * np.sqrt(A.norms[targets] * self.typical)  # at most, against a typical source
        base, larger = dot + abs(formula.coef0), np.sqrt(np.maximum(B.norms[self.source] / self.typical, 1))
        if formula.kind == SIGMOID:
            return ROUNDOFF * (in_sum * self.size.sum() + (in_dot * dot + 4 * base) * (self.size @ larger))
        degree = formula.degree
        with np.errstate(over="ignore", invalid="ignore"):
            in_power = degree * (in_dot * dot + 6 * base) * base ** max(degree - 1, 0)
            return np.fmin(ROUNDOFF * (in_sum * base**degree + in_power) * (self.size @ larger**degree), NO_BOUND)


@compiled
def _terms(W: Weights, columns: int, norms: np.ndarray, like: np.ndarray) -> tuple[Any, ...]:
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
    return source[:m], indptr[: m + 1], column[:used], value[:used], table, size[:m], typical


@step
def weigh(W: Terms, picked: np.ndarray, first: int, count: int, values: np.ndarray, sums: Any, columns: int) -> None:
    """Add `values[j]`, times the weights of the source `picked[first + j]`, to `sums[column]`."""
    n, stride = lanes(values), np.uint64((columns + 2) // 2 * 2)
    if not len(W.table):
        for j in range(count):
            K, source = load(values, j * n), picked[first + j]
            for k in range(np.uint64(W.indptr[source]), np.uint64(W.indptr[source + 1])):
                store(sums, W.column[k] * n, load(sums, W.column[k] * n) + K * W.value[k])
        return
    for column in range(0, columns + 1, 2):
        one = other = full(sums, 0)
        for j in range(count):
            K, at = load(values, j * n), np.uint64(picked[first + j]) * stride + np.uint64(column)
            one, other = one + K * W.table[at], other + K * W.table[at + np.uint64(1)]
        store(sums, column * n, load(sums, column * n) + one)
        store(sums, (column + 1) * n, load(sums, (column + 1) * n) + other)
