"""Weigh a tile's values and add them up, in short chains so that float32 loses little.

A run of terms is summed in registers, a tile's runs in `partial`, and the tiles in float64.
"""

from typing import NamedTuple

import numpy as np

from dsvm.jit import inlined
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import add_widened, full, lanes, lanes_of, load, store
from dsvm.kernels.sources import Sources
from dsvm.kernels.tiles.tile import Coefficients, Tile, evaluate
from dsvm.planner.product import RUN, SUMMED, TILE_SOURCES
from dsvm.threads import scratch


class Sums(NamedTuple):
    """One thread's sums for one panel, as [column, lane]."""

    partial: np.ndarray
    total: np.ndarray  # float64

    @classmethod
    def for_columns(cls, columns: int, dtype: np.dtype) -> "Sums":
        size = (columns + 2) * lanes_of(dtype)
        return cls(scratch("partial", size, dtype), scratch("total", size, np.float64))


def longest_chain(W: Sources) -> int:
    """The most roundings that a term meets on its way to float64."""
    return RUN + TILE_SOURCES // RUN - 1 if len(W.table) else SUMMED


@inlined
def clear(sums: Sums, columns: int) -> None:
    for i in range(np.uint64((columns + 2) * lanes(sums.partial))):
        sums.partial[i] = sums.total[i] = 0


@inlined
def _weigh(W: Sources, picked: np.ndarray, first: int, count: int, values: np.ndarray, partial: np.ndarray) -> None:
    """Add `values[j]`, times the weights of the source `picked[first + j]`, to `partial[column]`."""
    n, stride = lanes(values), np.uint64((W.columns + 2) // 2 * 2)
    if not len(W.table):
        for j in range(count):
            K, source = load(values, j * n), picked[first + j]
            for k in range(np.uint64(W.indptr[source]), np.uint64(W.indptr[source + 1])):
                store(partial, W.column[k] * n, load(partial, W.column[k] * n) + K * W.value[k])
        return
    length = RUN if values.itemsize == 4 else TILE_SOURCES
    for column in range(0, W.columns + 1, 2):
        for run in range(0, count, length):
            one = other = full(partial, 0)
            for j in range(run, min(run + length, count)):
                K, at = load(values, j * n), np.uint64(picked[np.uint64(first + j)]) * stride + np.uint64(column)
                one, other = one + K * W.table[at], other + K * W.table[at + np.uint64(1)]
            store(partial, column * n, load(partial, column * n) + one)
            store(partial, (column + 1) * n, load(partial, (column + 1) * n) + other)


@inlined
def add_tile(
    formula: Coefficients,
    B: Rows,
    W: Sources,
    picked: np.ndarray,
    first: int,
    stop: int,
    used: int,
    tile: Tile,
    sums: Sums,
) -> int:
    """Add the terms of the next few sources in `picked[first:stop]`, and leave their values in the tile.

    Returns how many they were.
    """
    count = min(TILE_SOURCES, stop - first)
    for j in range(np.uint64(count)):
        tile.chosen[j] = W.row[np.uint64(picked[np.uint64(first) + j])]
    evaluate(formula, B, count, used, tile)
    _weigh(W, picked, first, count, tile.values, sums.partial)
    is_due = sums.partial.itemsize == 4 and (len(W.table) > 0 or (first + count) % SUMMED == 0)
    if is_due or first + count == stop:
        n = lanes(tile.values)
        for at in range(0, (W.columns + 1) * n, n):
            add_widened(sums.total, at, load(sums.partial, at))
            store(sums.partial, at, full(sums.partial, 0))
    return count


@inlined
def hand_over(sums: Sums, out: np.ndarray, first: int, count: int) -> None:
    """Move the totals of the first `count` lanes to the rows of `out` from `first` on."""
    n, width = np.uint64(lanes(sums.partial)), np.uint64(out.shape[1])
    for column in range(width):
        for lane in range(np.uint64(count)):
            out[np.uint64(first) + lane, column] += sums.total[column * n + lane]
    for at in range(0, np.int64(width * n), lanes(sums.total)):
        store(sums.total, at, full(sums.total, 0))
