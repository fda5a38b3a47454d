"""Data whose values take at most 256 evenly spaced levels, such as pixels, counts and flags, held as bytes or bits.

That loses nothing, and a processor with instructions for them finds distances several times as fast, in exact integers.
"""

from typing import Any, NamedTuple

import numpy as np

from dsvm.jit import reordered
from dsvm.kernels.integers import HAS_BITS, HAS_BYTES
from dsvm.kernels.pruning import WIDEST_PRUNED

WIDEST_GRID = 2**31 // 255**2  # a squared distance must fit an int32
OFF_GRID = {1: 1e-14, 8: 4 * 2.0**-24}  # by bits, of a row's norm. Of many levels, some were rounded to float32


class Grid(NamedTuple):
    """Each value is low + step × k, for a level k of 1 or 8 bits."""

    low: float
    step: float
    bits: int

    @classmethod
    def learn(cls, X: np.ndarray) -> "Grid | None":
        """A guess from a sample; `pack` checks each row against it. Narrow bytes gain less than pruning would."""
        levels = np.unique(X[:: len(X) // 16 + 1])
        if X.shape[1] > WIDEST_GRID or not 1 < len(levels) <= 256:
            return None
        low, high = float(X.min()), float(X.max())
        steps = round(min((high - low) / float(np.diff(levels).min()), 256))
        if steps == 1 and HAS_BITS:
            return cls(low, high - low, 1)
        return cls(low, (high - low) / steps, 8) if steps < 256 and HAS_BYTES and X.shape[1] > WIDEST_PRUNED else None

    def words(self, width: int) -> int:
        """A packed row's length in 32-bit words. Two integers follow the levels."""
        return -(-width * self.bits // 32) + 2

    def pack(self, X: np.ndarray, where: np.ndarray, out: np.ndarray, norms: np.ndarray) -> None:
        """Write `X[where]` into rows of `words`, and their squared distances from `low`: infinite if off the grid."""
        whole, width = out.view(np.int32), X.shape[1]
        packed = whole if self.bits == 8 else np.empty((len(where), self._replace(bits=8).words(width)), np.int32)
        _pack(
            X,
            where,
            self.low,
            self.step,
            (2.0**self.bits - 1, OFF_GRID[self.bits]),
            packed.view(np.int8),
            packed,
            norms,
        )
        if self.bits == 1:  # then the distance is Σkₐ + Σk_b - 2 a·b, as `add_bits` gives it
            whole[:, -3], whole[:, -2:] = 0, packed[:, -1:]
            out.view(np.uint8)[:, : -(-width // 8)] = np.packbits(packed.view(np.uint8)[:, :width] & 1, axis=1)


@reordered
def _pack(X: Any, where: Any, low: float, step: float, limits: Any, small: Any, whole: Any, norms: Any) -> None:
    """A byte is k - 128. With a·b = Σ kₐ(k_b - 128), as `add_bytes` gives it, the squared distance in levels is

    (Σkₐ² - 256 Σkₐ) + Σk_b² - 2 a·b. The first term and the second end each row.
    """
    top, allowed = limits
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
