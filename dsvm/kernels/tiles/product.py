"""The one hot primitive, K(A, B) @ W, made of tiles."""

import numpy as np

from dsvm.jit import bare
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import lanes, lanes_of
from dsvm.kernels.sources import Sources
from dsvm.kernels.tiles.pruning import Boxes, pick
from dsvm.kernels.tiles.sums import Sums, add_tile, clear, hand_over
from dsvm.kernels.tiles.tile import ERASE, WRITE, Coefficients, Tile, on_tiles, pack
from dsvm.planner.product import SOURCES_PER_PASS, TILE_SOURCES, boxes_pay
from dsvm.threads import scratch


@bare
def _product(
    formula: Coefficients,
    A: Rows,
    targets: np.ndarray,
    B: Rows,
    W: Sources,
    boxes: Boxes,
    work: np.ndarray,
    picked: np.ndarray,
    tile: Tile,
    sums: Sums,
    out: np.ndarray,
) -> int:
    """Returns the number of kernel entries that it computed."""
    n, m, prunes, entries = lanes(A.data), len(W.row), len(boxes.points) > 0, 0
    for j in range(m):
        picked[j] = j
    clear(sums, W.columns)
    for start in range(0, m, m if prunes else SOURCES_PER_PASS):
        for first in range(0, len(targets), n):
            used, real = pack(A, targets, first, tile, WRITE), min(n, len(targets) - first)
            stop = pick(boxes, A.width, tile.panel, m, work, picked) if prunes else min(start + SOURCES_PER_PASS, m)
            for top in range(start, stop, TILE_SOURCES):
                entries += real * add_tile(formula, B, W, picked, top, stop, used, tile, sums)
            hand_over(sums, out, first, real)
            pack(A, targets, first, tile, ERASE)
    return entries


def tile_product(
    formula: Coefficients, A: Rows, targets: np.ndarray, B: Rows, W: Sources, slack: float, cycles: float
) -> np.ndarray:
    """K(A[targets], B) @ W, with the mass as one more column. An entry takes `cycles`.

    With `slack`, RBF terms are dropped that sum to less than that in any row.
    """
    dtype = A.data.dtype
    n = lanes_of(dtype)
    m = len(W.row)
    prunes = slack > 0 and boxes_pay(len(targets), m, n)
    if prunes:
        negligible = slack / (2 * m)
        reach = np.log(W.size / negligible + np.finfo(float).tiny) / formula.gamma
        boxes = Boxes.around(B, W.row, reach)
    else:
        boxes = Boxes.none(dtype)
    out = np.zeros((len(targets), W.columns + 1))

    def run(start: int, stop: int, tile: Tile) -> int:
        work = scratch("work", 2 * (A.width + n) if prunes else 0, dtype)
        picked = scratch("picked", m + 1, np.int64)
        sums = Sums.for_columns(W.columns, dtype)
        return _product(formula, A, targets[start:stop], B, W, boxes, work, picked, tile, sums, out[start:stop])

    on_tiles(run, A, targets, m, cycles)
    return out
