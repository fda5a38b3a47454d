"""Products in which targets are sources too, so that an entry serves both of its rows."""

import numpy as np

from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import padded
from dsvm.kernels.tiles.table import tile_table
from dsvm.kernels.tiles.tile import Coefficients
from dsvm.threads import scratch, team

MUTUAL_ROWS, MUTUAL_SOURCES = 128, 768


def mutual_product(
    formula: Coefficients, B: Rows, rows: np.ndarray, w: np.ndarray, count: int, cycles: float
) -> np.ndarray:
    """K(B[rows[:count]], B[rows]) @ w, which computes an entry among the first `count` rows for both of them."""

    def strip(first: int) -> np.ndarray:
        out, stop = np.zeros(count), min(first + MUTUAL_ROWS, count)
        for top in range(first, len(rows), MUTUAL_SOURCES):
            sources = rows[top : top + MUTUAL_SOURCES]
            size = len(sources) * padded(stop - first, B.data.dtype)
            K = scratch("mutual", size, B.data.dtype)[:size].reshape(len(sources), -1)
            tile_table(formula, K, 0, B, rows[first:stop], B, sources, cycles)
            later = K[max(stop - top, 0) : max(count - top, 0), : stop - first]
            out[first:stop] += np.einsum("ji,j->i", K[:, : stop - first], w[top : top + len(sources)])
            out[max(stop, top) :][: len(later)] += np.einsum("ji,i->j", later, w[first:stop])
        return out

    total, firsts, wave = np.zeros(count), range(0, count, MUTUAL_ROWS), 16 * team().size
    for k in range(0, len(firsts), wave):
        total += sum(team().map(strip, firsts[k : k + wave]))
    return total
