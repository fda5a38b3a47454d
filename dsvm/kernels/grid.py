"""Data whose values take at most 256 evenly spaced levels, such as pixels, counts and genotypes, held as bytes.

That loses nothing, and a processor with byte instructions then finds distances four times as fast, in exact integers.
"""

from typing import Any, NamedTuple

import numpy as np

from dsvm.jit import reordered

WIDEST_GRID = 2**31 // 255**2  # a squared distance must fit an int32
OFF_GRID = 4 * 2.0**-24  # of a row's norm: as far as rounding to float32 may have moved it


class Grid(NamedTuple):
    """Each value is low + step × k, for a level k from 0 to 255."""

    low: float
    step: float

    @classmethod
    def learn(cls, X: np.ndarray) -> "Grid | None":
        """A guess from a sample; `pack` checks each row against it."""
        levels = np.unique(X[:: len(X) // 16 + 1])
        if X.shape[1] > WIDEST_GRID or not 1 < len(levels) <= 256:
            return None
        low, span = float(X.min()), float(np.ptp(X))
        steps = round(min(span / np.diff(levels).min(), 256))
        return cls(low, span / steps) if steps < 256 else None

    def pack(self, X: np.ndarray, where: np.ndarray, out: np.ndarray, norms: np.ndarray) -> None:
        """Write `X[where]` into rows of `words` and their squared distances from `low`: infinite if off the grid."""
        _pack(X, where, self.low, self.step, out.view(np.int8), out.view(np.int32), norms)


def words(width: int) -> int:
    """A packed row's length in float32 places: four bytes to each, and then two integers."""
    return -(-width // 4) + 2


@reordered
def _pack(X: Any, where: Any, low: float, step: float, small: Any, whole: Any, norms: Any) -> None:
    """A byte is k - 128. With a·b = Σ kₐ(k_b - 128), as `add_bytes` gives it, the squared distance in levels is

    (Σkₐ² - 256 Σkₐ) + Σk_b² - 2 a·b. The first term and the second end each row.
    """
    for i in range(len(where)):
        row, out, total, squares, missed = X[where[i]], small[i], 0.0, 0.0, 0.0
        for k in range(len(row)):
            exact = (row[k] - low) * (1 / step)
            level = np.rint(min(max(exact, 0.0), 255.0))
            out[k] = np.int32(level) - 128
            total, squares, missed = total + level, squares + level * level, missed + (exact - level) ** 2
        for k in range(len(row), len(out)):
            out[k] = -128
        whole[i, -2], whole[i, -1] = np.int64(squares - 256 * total), np.int64(squares)
        norms[i] = squares * step**2 if missed <= OFF_GRID**2 * squares else np.inf
