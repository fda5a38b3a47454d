"""Products between rows that all have weights, in which each entry serves both its target and its source.

The matrix is cut into squares. Each is a task with sums of its own, and those are added up in a fixed order, so the
result does not depend on the threads.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from dsvm.jit import bare
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import add_dots, lanes, lanes_of, load
from dsvm.kernels.sources import Sources
from dsvm.kernels.tiles.sums import Sums, add_tile, clear, hand_over
from dsvm.kernels.tiles.tile import ERASE, WRITE, Coefficients, Tile, pack
from dsvm.planner.product import SQUARES_PER_THREAD, TILE_SOURCES, square_side
from dsvm.threads import scratch, team


class Side(NamedTuple):
    """The rows `W.row` of a matrix. W has a table."""

    rows: Rows
    W: Sources

    def table(self, at: slice) -> np.ndarray:
        return self.W.table.reshape(len(self.W.row), -1)[at]


@bare
def _square(
    formula: Coefficients,
    A: Rows,
    targets: np.ndarray,
    target_weights: np.ndarray,
    B: Rows,
    W: Sources,
    picked: np.ndarray,
    is_diagonal: bool,
    tile: Tile,
    sums: Sums,
    by_lane: np.ndarray,
    on_targets: np.ndarray,
    on_sources: np.ndarray,
) -> int:
    """Of a square on the diagonal, only a triangle is computed. Returns the number of entries."""
    n, stride, entries = lanes(A.data), target_weights.shape[1], 0
    clear(sums, W.columns)
    for first in range(0, len(targets), n):
        used, real = pack(A, targets, first, tile, WRITE), min(n, len(targets) - first)
        for column in range(stride):
            for lane in range(n):
                by_lane[column * n + lane] = target_weights[first + lane, column] if lane < real else 0
        for top in range(first if is_diagonal else 0, len(picked), TILE_SOURCES):
            count = add_tile(formula, B, W, picked, top, len(picked), used, tile, sums)
            in_panel = max(first + n - top, 0) if is_diagonal else 0  # those sources have their terms as targets
            for column in range(0, stride, 2):
                one, other = load(by_lane, column * n), load(by_lane, (column + 1) * n)
                for j in range(in_panel, count):
                    add_dots(on_sources, (top + j) * stride + column, load(tile.values, j * n), one, other)
            entries += real * count
        hand_over(sums, on_targets, first, real)
        pack(A, targets, first, tile, ERASE)
    return entries


def two_sided_product(formula: Coefficients, a: Side, b: Side, cycles: float) -> tuple[np.ndarray, np.ndarray]:
    """K(a, b) @ b.W and K(b, a) @ a.W, with the mass as one more column. An entry takes `cycles`.

    If `a is b`, the two are one, and take half the entries.
    """
    dtype = a.rows.data.dtype
    width = a.W.columns + 1
    n_a, n_b = len(a.W.row), len(b.W.row)
    side = square_side(max(n_a, n_b), cycles)
    most_values = a.rows.most_values(a.W.row)

    def compute(corner: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        top, left = corner
        targets = a.W.row[top : top + side]
        weights = a.table(slice(top, top + side))
        picked = np.arange(left, min(left + side, n_b))
        stride = weights.shape[1]
        buffers = (
            Tile.for_rows(a.rows, most_values),
            Sums.for_columns(a.W.columns, dtype),
            scratch("by lane", stride * lanes_of(dtype), dtype),
        )
        on_targets = np.zeros((len(targets), width))
        on_sources = np.zeros(len(picked) * stride)
        is_diagonal = a is b and top == left
        entries = _square(
            formula, a.rows, targets, weights, b.rows, b.W, picked, is_diagonal, *buffers, on_targets, on_sources
        )
        team().count_entries(entries, dtype.itemsize)
        return on_targets, on_sources.reshape(-1, stride)[:, :width]

    on_a = np.zeros((n_a, width))
    on_b = on_a if a is b else np.zeros((n_b, width))
    corners = ((top, left) for top in range(0, n_a, side) for left in range(top if a is b else 0, n_b, side))
    for wave in iter(lambda: list(islice(corners, SQUARES_PER_THREAD * team().size)), []):
        for (top, left), (on_targets, on_sources) in zip(wave, team().map(compute, wave), strict=True):
            on_a[top : top + side] += on_targets
            on_b[left : left + side] += on_sources
    return on_a, on_b
