"""Data whose values take at most 256 evenly spaced levels, such as pixels, counts and flags, held as bytes or bits.

That loses nothing, and a processor with instructions for them finds distances several times as fast, in exact integers.
"""

from typing import NamedTuple

import numpy as np

from dsvm.jit import reordered
from dsvm.planner.product import LEVEL_ROWS, packed_words

MOST_LEVELS = 256
WIDEST_GRID = 2**31 // 255**2  # a squared distance must fit an int32
OFF_GRID = {1: 1e-14, 8: 4 * 2.0**-24}  # by bits, of a row's norm. Of many levels, some were rounded to float32


class Grid(NamedTuple):
    """Each value is low + step × k, for a whole k below `levels`."""

    low: float
    step: float
    levels: int

    @classmethod
    def learn(cls, X: np.ndarray) -> "Grid | None":
        """A guess from a sample; `pack` checks each row against it."""
        seen = np.unique(X[:: len(X) // LEVEL_ROWS + 1])
        if X.shape[1] > WIDEST_GRID or not 1 < len(seen) <= MOST_LEVELS:
            return None
        low, high = float(X.min()), float(X.max())
        steps = round(min((high - low) / float(np.diff(seen).min()), MOST_LEVELS))
        return cls(low, (high - low) / steps, steps + 1) if steps < MOST_LEVELS else None

    def pack(self, X: np.ndarray, where: np.ndarray, bits: int, out: np.ndarray, norms: np.ndarray) -> None:
        """Write `X[where]` as packed rows, and their squared distances from `low`: infinite if off the grid."""
        width = X.shape[1]
        words = out.view(np.int32)
        as_bytes = words if bits == 8 else np.empty((len(where), packed_words(width, 8)), np.int32)
        _pack(X, where, self, 2.0**bits - 1, OFF_GRID[bits], as_bytes.view(np.int8), as_bytes, norms)
        if bits == 1:  # then the distance is Σkₐ + Σk_b - 2 a·b, as `add_bits` gives it
            words[:, -3] = 0
            words[:, -2:] = as_bytes[:, -1:]
            out.view(np.uint8)[:, : -(-width // 8)] = np.packbits(as_bytes.view(np.uint8)[:, :width] & 1, axis=1)


@reordered
def _pack(
    X: np.ndarray,
    where: np.ndarray,
    grid: Grid,
    top: float,
    allowed: float,
    small: np.ndarray,
    whole: np.ndarray,
    norms: np.ndarray,
) -> None:
    """A byte is k - 128. With a·b = Σ kₐ(k_b - 128), as `add_bytes` gives it, the squared distance in levels is

    (Σkₐ² - 256 Σkₐ) + Σk_b² - 2 a·b. The first term and the second end each row.
    """
    low, step = grid.low, grid.step
    for i in range(len(where)):
        row, out, total, squares, missed = X[where[i]], small[i], 0.0, 0.0, 0.0
        for k in range(len(row)):
            exact = (row[k] - low) * (1 / step)
            level = np.rint(min(max(exact, 0.0), top))
            out[k] = np.int32(level) - 128
            total, squares, missed = total + level, squares + level * level, missed + (exact - level) ** 2
        for k in range(len(row), len(out)):
            out[k] = -128
        whole[i, -2], whole[i, -1] = np.int64(squares - 256 * total), np.int64(squares)
        norms[i] = squares * step**2 if missed <= allowed**2 * squares else np.inf
