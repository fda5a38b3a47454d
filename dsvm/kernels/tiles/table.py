"""Fill a block of the kernel matrix with tiles."""

import numpy as np

from dsvm.jit import bare
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import full, lanes, load, store
from dsvm.kernels.stored import turn
from dsvm.kernels.tiles.tile import ERASE, WRITE, Coefficients, Tile, evaluate, on_tiles, pack
from dsvm.planner.product import TILE_SOURCES


@bare
def fill_panels(
    formula: Coefficients,
    K: np.ndarray,
    stride: int,
    A: Rows,
    targets: np.ndarray,
    B: Rows,
    sources: np.ndarray,
    is_mirrored: bool,
    start: int,
    stop: int,
    tile: Tile,
) -> int:
    """The columns `start:stop` of the flat K. Returns the number of entries that it computed."""
    n, entries = lanes(A.data), 0
    last_panel, has_padding = len(targets) // n * n, len(targets) % n > 0
    for first in range(start, stop, n):
        used, real = pack(A, targets, first, tile, WRITE), min(n, len(targets) - first)
        for row in range(first, first + real if is_mirrored and has_padding else 0):  # mirroring never reaches it
            store(K, row * stride + last_panel, full(K, 0))
        for top in range(first if is_mirrored else 0, len(sources), TILE_SOURCES):
            size = min(TILE_SOURCES, len(sources) - top)
            for j in range(size):
                tile.chosen[j] = sources[top + j]
            evaluate(formula, B, size, used, tile)
            for j in range(size):
                store(K, (top + j) * stride + first, load(tile.values, j * n))
            if is_mirrored:
                skipped = min(max(first + n - top, 0), size)
                turn(tile.values, skipped * n, n, size - skipped, real, K, first * stride + top + skipped, stride)
            entries += size * real
        pack(A, targets, first, tile, ERASE)
    return entries


def tile_table(
    formula: Coefficients,
    K: np.ndarray,
    column: int,
    A: Rows,
    targets: np.ndarray,
    B: Rows,
    sources: np.ndarray,
    cycles: float,
) -> None:
    """See `Backend.fill`. An entry takes `cycles`."""
    flat = K.reshape(-1)[column:]

    def run(start: int, stop: int, tile: Tile) -> int:
        return fill_panels(formula, flat, K.shape[1], A, targets, B, sources, sources is targets, start, stop, tile)

    on_tiles(run, A, targets, len(sources), cycles)
