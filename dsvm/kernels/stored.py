"""Work on kernel values that lie in memory."""

from functools import partial

import numpy as np

from dsvm.jit import reordered, step
from dsvm.kernels.simd import LEVELS, lanes, lanes_of, transpose
from dsvm.planner.product import READ_CYCLES, STRIP
from dsvm.threads import share_out


@step
def turn(
    source: np.ndarray, offset: int, pitch: int, rows: int, columns: int, out: np.ndarray, at: int, out_pitch: int
) -> None:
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


@reordered
def _add_rows(
    K: np.ndarray, rows: np.ndarray, w: np.ndarray, first: int, out: np.ndarray, start: int, stop: int
) -> None:
    for left in range(first + start, first + stop, STRIP):
        at = slice(left, min(left + STRIP, first + stop))
        total = out[at]
        for j in range(0, len(rows), 4):  # four streams hide the memory's latency
            a, b, c, d = K[rows[j], at], K[rows[j + 1], at], K[rows[j + 2], at], K[rows[j + 3], at]
            p, q, r, s = w[j], w[j + 1], w[j + 2], w[j + 3]
            for i in range(len(total)):
                total[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]


def add_rows(K: np.ndarray, rows: np.ndarray, w: np.ndarray, first: int, stop: int) -> np.ndarray:
    """w @ K[rows, :stop] in float64; zero before the column `first`."""
    spare = -len(rows) % 4
    rows = np.concatenate([rows, rows[:1].repeat(spare)])
    w = np.concatenate([w / LEVELS if K.dtype == np.uint16 else w, np.zeros(spare)])
    out = np.zeros(stop)
    cycles = READ_CYCLES * len(rows) * (stop - first)
    share_out(partial(_add_rows, K, rows, w, first, out), stop - first, lanes_of(K.dtype), cycles)
    return out
