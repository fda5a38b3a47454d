"""The one hot primitive, K(A, B) @ W, made of tiles."""

from typing import NamedTuple

import numpy as np

from dsvm.jit import bare, step
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import full, lanes, lanes_of, load, store
from dsvm.kernels.sources import Sources
from dsvm.kernels.tiles.pruning import Boxes, bound, shortfall
from dsvm.kernels.tiles.tile import Coefficients, Tile, evaluate, on_tiles, pack
from dsvm.planner.product import SUMMED, TILE_SOURCES
from dsvm.threads import scratch


class Buffers(NamedTuple):
    sums: np.ndarray  # [column, lane]
    work: np.ndarray  # the box of a panel, and two vectors of distances from it
    picked: np.ndarray  # the sources that matter to a panel


@step
def weigh(
    W: Sources, picked: np.ndarray, first: int, count: int, values: np.ndarray, sums: np.ndarray, columns: int
) -> None:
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


@step
def _pick(boxes: Boxes, width: int, panel: np.ndarray, m: int, work: np.ndarray, picked: np.ndarray) -> int:
    """List the sources that can matter to the packed targets."""
    n, count, near = lanes(panel), 0, 2 * width
    bound(panel, width, work)
    for group in range((m + n - 1) // n):
        if group % n == 0:
            shortfall(work, width, boxes.low, boxes.high, group // n, work, near)
        if work[near + group % n] < 0:
            shortfall(work, width, boxes.points, boxes.points, group, work, near + n)
            for lane in range(min(n, m - group * n)):
                picked[np.uint64(count)] = group * n + lane
                count += work[np.uint64(near + n + lane)] < 0
    return count


@bare
def _product(
    formula: Coefficients,
    A: Rows,
    targets: np.ndarray,
    B: Rows,
    W: Sources,
    boxes: Boxes,
    tile: Tile,
    buffers: Buffers,
    out: np.ndarray,
) -> int:
    """Returns the number of kernel entries that it computed."""
    sums, work, picked = buffers
    n, m, columns, entries = lanes(A.data), len(W.row), out.shape[1] - 1, 0
    for j in range(m):
        picked[j] = j
    for column in range(columns + 2):
        store(sums, column * n, full(sums, 0))
    for first in range(0, len(targets), n):
        used = pack(A, targets, first, tile, False)
        count = _pick(boxes, A.width, tile.panel, m, work, picked) if len(boxes.points) else m
        for start in range(0, count, TILE_SOURCES):
            size = min(TILE_SOURCES, count - start)
            for j in range(size):
                tile.chosen[j] = W.row[np.uint64(picked[start + j])]
            evaluate(formula, B, size, used, tile)
            weigh(W, picked, start, size, tile.values, sums, columns)
            if start + size == count or (sums.itemsize == 4 and (start + size) % SUMMED == 0):
                for column in range(columns + 1):
                    for lane in range(n):
                        if first + lane < len(targets):
                            out[first + lane, column] += sums[column * n + lane]
                        sums[column * n + lane] = 0
        pack(A, targets, first, tile, True)
        entries += count * min(n, len(targets) - first)
    return entries


def tile_product(
    formula: Coefficients, A: Rows, targets: np.ndarray, B: Rows, W: Sources, columns: int, slack: float, cycles: float
) -> np.ndarray:
    """K(A[targets], B) @ W, with the sources' share in the error as one more column. An entry takes `cycles`.

    With `slack`, RBF terms are dropped that sum to less than that in any row.
    """
    dtype = A.data.dtype
    n = lanes_of(dtype)
    m = len(W.row)
    prunes = slack > 0 and min(m, len(targets)) > 2 * n  # fewer do not repay their boxes
    if prunes:
        negligible = slack / (2 * m)
        reach = np.log(W.size / negligible + np.finfo(float).tiny) / formula.gamma
        boxes = Boxes.around(B, W.row, reach)
    else:
        boxes = Boxes.none(dtype)
    out = np.zeros((len(targets), columns + 1))

    def run(start: int, stop: int, tile: Tile) -> int:
        buffers = Buffers(
            scratch("sums", (columns + 2) * n, dtype),
            scratch("work", 2 * (A.width + n) if prunes else 0, dtype),
            scratch("picked", m + 1, np.int64),
        )
        return _product(formula, A, targets[start:stop], B, W, boxes, tile, buffers, out[start:stop])

    on_tiles(run, A, targets, m, cycles)
    return out
