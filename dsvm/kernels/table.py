"""Tables of kernel values: filling them with tiles, and the products that read them."""

from functools import partial
from typing import Any

import numpy as np

from dsvm.jit import bare, reordered, step
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import lanes, load, padded, store, transpose
from dsvm.kernels.tile import CHUNK, Formula, Tile, evaluate, on_tiles, pack
from dsvm.threads import scratch, share_out, team

READ_CYCLES = 0.5  # for a stored entry
STRIP = 4096  # targets whose sums stay in the first-level cache
MUTUAL_ROWS, MUTUAL_SOURCES = 128, 768


@step
def turn(source: Any, offset: int, pitch: int, rows: int, columns: int, out: Any, at: int, out_pitch: int) -> None:
    """Transpose a block of one flat matrix into another. The last squares overlap their neighbours."""
    side = lanes(source) // 4
    if rows < side or columns < side:
        for k in range(columns):
            for i in range(rows):
                out[at + k * out_pitch + i] = source[offset + i * pitch + k]
        return
    for left in range(0, columns, side):
        for top in range(0, rows, side):
            i, k = min(top, rows - side), min(left, columns - side)
            transpose(source, offset + i * pitch + k, pitch, out, at + k * out_pitch + i, out_pitch)


@bare
def _table(formula: Formula, A: Rows, targets: Any, span: Any, B: Rows, sources: Any, tile: Tile, K: Any) -> int:
    """`span` is the targets' start and stop, K's stride, and whether to mirror a square. Returns the entries."""
    n, (start, stop, stride, mirrored), entries = lanes(A.data), span, 0
    for first in range(start, stop, n):
        used, real = pack(A, targets, first, tile, False), min(n, len(targets) - first)
        for top in range(first if mirrored else 0, len(sources), CHUNK):
            size = min(CHUNK, len(sources) - top)
            for j in range(size):
                tile.chosen[j] = sources[top + j]
            evaluate(formula, B, size, used, tile)
            for j in range(size):
                store(K, (top + j) * stride + first, load(tile.values, j * n))
            if mirrored:
                skipped = min(max(first + n - top, 0), size)
                turn(tile.values, skipped * n, n, size - skipped, real, K, first * stride + top + skipped, stride)
            entries += size * real
        pack(A, targets, first, tile, True)
    return entries


def padded_scratch(name: str, rows: int, columns: int, dtype: Any) -> np.ndarray:
    """A matrix whose rows are whole vectors. It is valid until this thread next asks for that name."""
    stride = padded(columns, dtype)
    return scratch(name, rows * stride, dtype)[: rows * stride].reshape(rows, stride)


def tile_table(formula: Formula, A: Rows, targets: Any, B: Rows, sources: Any, K: np.ndarray, column: int = 0) -> None:
    """Fill K, from a `column` on, with K(B[sources], A[targets]). Each row is padded to whole vectors."""
    mirrored, flat = sources is targets, K.reshape(-1)[column:]

    def run(start: int, stop: int, tile: Tile) -> None:
        _table(formula, A, targets, (start, stop, K.shape[1], int(mirrored)), B, sources, tile, flat)

    on_tiles(run, A, targets, len(sources))


@reordered
def _add_rows(K: np.ndarray, rows: np.ndarray, w: np.ndarray, first: int, out: Any, start: int, stop: int) -> None:
    for left in range(first + start, first + stop, STRIP):
        at = slice(left, min(left + STRIP, first + stop))
        total = out[at]
        for j in range(0, len(rows), 4):  # four streams hide the memory's latency
            a, b, c, d = K[rows[j], at], K[rows[j + 1], at], K[rows[j + 2], at], K[rows[j + 3], at]
            p, q, r, s = w[j], w[j + 1], w[j + 2], w[j + 3]
            for i in range(len(total)):
                total[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]


def add_rows(K: np.ndarray, rows: np.ndarray, w: np.ndarray, first: int, stop: int) -> np.ndarray:
    """w @ K[rows, :stop] in float64, for a stored K; zero before the column `first`."""
    spare, out = -len(rows) % 4, np.zeros(stop)
    rows, w = np.concatenate([rows, rows[:1].repeat(spare)]), np.concatenate([w, np.zeros(spare)])
    cycles = READ_CYCLES * len(rows) * (stop - first)
    share_out(partial(_add_rows, K, rows, w, first, out), stop - first, 64, cycles)
    return out


def mutual_product(formula: Formula, B: Rows, rows: np.ndarray, w: np.ndarray, count: int) -> np.ndarray:
    """K(B[rows[:count]], B[rows]) @ w, which computes an entry among the first `count` rows for both of them."""

    def strip(first: int) -> np.ndarray:
        out, stop = np.zeros(count), min(first + MUTUAL_ROWS, count)
        for top in range(first, len(rows), MUTUAL_SOURCES):
            sources = rows[top : top + MUTUAL_SOURCES]
            K = padded_scratch("mutual", len(sources), stop - first, B.data.dtype)
            tile_table(formula, B, rows[first:stop], B, sources, K)
            later = K[max(stop - top, 0) : max(count - top, 0), : stop - first]
            out[first:stop] += np.einsum("ji,j->i", K[:, : stop - first], w[top : top + len(sources)])
            out[max(stop, top) :][: len(later)] += np.einsum("ji,i->j", later, w[first:stop])
        return out

    total, firsts, wave = np.zeros(count), range(0, count, MUTUAL_ROWS), 16 * team().size
    for k in range(0, len(firsts), wave):
        total += sum(team().map(strip, firsts[k : k + wave]))
    return total
