"""Kernel values between one vector's worth of target rows and a short list of source rows.

The targets are packed into a panel, one vector per feature. A source row then costs one multiply-add per value that it
holds, whether it is dense or sparse, and the results stay in the first-level cache.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dsvm.jit import FALSE, TRUE, inlined, step
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import (
    VECTOR_BYTES,
    WIDE,
    Lanes,
    exp2,
    full,
    lanes,
    lanes_of,
    largest,
    load,
    smaller,
    store,
    transpose,
)
from dsvm.kernels.tiles.integers import add_bits, add_bytes, distance
from dsvm.planner.product import BAND, PANEL_ENTRIES, REMOTE_EXPONENT, TILE_SOURCES, WIDEST_PANEL, WIDEST_WIPED
from dsvm.threads import scratch, share_out, team

RBF, POLYNOMIAL, SIGMOID = range(3)
WRITE, ERASE = FALSE, TRUE
LOG2_E = math.log2(math.e)
SATURATED = 40  # tanh is 1 from here on, and exp(2 x) still fits a float32
TINY = 1e-300  # stands in for a γ of zero
DEPTH = 6 if WIDE else 2  # dense source rows whose sums fit in the registers together


class Coefficients(NamedTuple):
    """A kernel, for compiled code."""

    kind: int
    gamma: float
    coef0: float
    degree: int


class Tile(NamedTuple):
    """One thread's buffers. `panel`, `slot` and `point` are all zero between uses.

    They are cleared by assignment, in the compiled call that filled them, so neither NaN nor Ctrl-C can leave a trace.
    """

    panel: np.ndarray  # [slot, lane]
    slot: np.ndarray  # where each feature lies in a narrowed panel; slot 0 stays zero
    point: np.ndarray  # a source row, by slot
    norms: np.ndarray  # [lane]
    values: np.ndarray  # [source, lane]
    chosen: np.ndarray  # the source rows to evaluate; while packing, where the targets begin

    @classmethod
    def for_rows(cls, rows: Rows, most_values: int) -> "Tile":
        dtype = rows.data.dtype
        n = lanes_of(dtype)
        narrowed = rows.is_sparse and rows.width > WIDEST_PANEL
        slots = min(rows.width, n * most_values) + 1 if narrowed else rows.width
        return cls(
            scratch("panel", slots * n, dtype),
            scratch("slot", rows.width if narrowed else 0, np.uint32),
            scratch("point", slots, dtype),
            scratch("norms", n, dtype),
            scratch("tile", (TILE_SOURCES + DEPTH) * n, dtype),
            scratch("chosen", max(TILE_SOURCES + DEPTH, n), np.int64),
        )


def on_tiles(
    function: Callable[[int, int, Tile], int], A: Rows, targets: np.ndarray, n_sources: int, entry_cycles: float
) -> None:
    """Call `function(start, stop, tile)` on runs of targets, with each thread's own buffers. It returns its entries."""
    most_values = A.most_values(targets) if A.width > WIDEST_PANEL else A.width

    def run(start: int, stop: int) -> None:
        team().count_entries(function(start, stop, Tile.for_rows(A, most_values)), A.data.itemsize)

    cycles = len(targets) * (n_sources + PANEL_ENTRIES) * entry_cycles
    share_out(run, len(targets), lanes_of(A.data.dtype), cycles)


@step
def pack(A: Rows, targets: np.ndarray, first: int, tile: Tile, erase: bool) -> int:
    """Put `targets[first:]` in the panel, the last in any spare lanes, or take them out. Returns the slots used."""
    n, narrowed = np.uint64(lanes(A.data)), A.is_sparse and A.width > WIDEST_PANEL
    used = 1 if narrowed else A.width
    if erase and not narrowed and (not A.is_sparse or A.width < WIDEST_WIPED):
        for k in range(A.width):
            store(tile.panel, k * lanes(A.data), full(A.data, 0))
        return used
    side = lanes(A.data) // 4
    is_turned = not A.is_sparse and A.width >= side
    for lane in range(n):
        row = np.uint64(targets[min(np.uint64(first) + lane, np.uint64(len(targets) - 1))])
        start, stop = np.uint64(A.indptr[row]), np.uint64(A.indptr[row + np.uint64(1)])
        tile.norms[lane] = A.norms[row]
        if is_turned:
            tile.chosen[lane] = start
        elif not A.is_sparse:
            for k in range(stop - start):
                tile.panel[k * n + lane] = A.data[start + k]
        elif not narrowed:
            for k in range(start, stop):
                tile.panel[A.indices[k] * n + lane] = 0 if erase else A.data[k]
        else:
            for k in range(start, stop):
                feature = A.indices[k]
                if erase:
                    store(tile.panel, np.int64(tile.slot[feature] * n), full(A.data, 0))
                    tile.slot[feature] = 0
                    continue
                if not tile.slot[feature]:
                    tile.slot[feature] = used
                    used += 1
                tile.panel[tile.slot[feature] * n + lane] = A.data[k]
    for first_lane in range(0, lanes(A.data) if is_turned else 0, side):
        for feature in range(0, A.width, side):
            at = min(feature, A.width - side)
            transpose(A.data, at, tile.chosen[first_lane:], tile.panel, at * 4 * side + first_lane, 4 * side)
    return used


@inlined
def _put(values: np.ndarray, at: int, is_added: int, first: Lanes, second: Lanes) -> None:
    n = lanes(values)
    if is_added:
        first, second = first + load(values, at), second + load(values, at + n)
    store(values, at, first)
    store(values, at + n, second)


@inlined
def _add(total: Lanes, x: Lanes, value: np.floating, bits: np.int64) -> Lanes:
    if bits == 1:
        return add_bits(total, x, value)
    return add_bytes(total, x, value) if bits else total + x * value


@inlined
def _start(tile: Tile, j: int, width: np.uint64) -> np.uint64:
    """Where a chosen dense row begins. An unsigned index spares the test for a negative one."""
    return np.uint64(tile.chosen[np.uint64(j)]) * width


@inlined
def _dense_dots(B: Rows, count: int, tile: Tile, bits: np.int64) -> None:
    n, data, width = lanes(B.data), B.data, np.uint64(B.width)
    features, size = (B.width - 2, B.width) if bits else (B.width, BAND)  # integers need no bands
    for j in range(count, count + DEPTH):
        tile.chosen[j] = tile.chosen[count - 1]
    for band in range(0, features, size):
        for j in range(0, count, DEPTH):
            r0 = r2 = r4 = _start(tile, j, width)
            r1 = r3 = r5 = _start(tile, j + 1, width)
            if WIDE:
                r2, r3 = _start(tile, j + 2, width), _start(tile, j + 3, width)
                r4, r5 = _start(tile, j + 4, width), _start(tile, j + 5, width)
            s0 = s1 = s2 = s3 = s4 = s5 = full(data, 0)
            for k in range(np.uint64(band), np.uint64(min(band + size, features))):
                x = load(tile.panel, np.int64(k) * n)
                s0, s1 = _add(s0, x, data[r0 + k], bits), _add(s1, x, data[r1 + k], bits)
                if WIDE:
                    s2, s3 = _add(s2, x, data[r2 + k], bits), _add(s3, x, data[r3 + k], bits)
                    s4, s5 = _add(s4, x, data[r4 + k], bits), _add(s5, x, data[r5 + k], bits)
            _put(tile.values, j * n, band, s0, s1)
            if WIDE:
                _put(tile.values, (j + 2) * n, band, s2, s3)
                _put(tile.values, (j + 4) * n, band, s4, s5)


@step
def _packed_values(gamma: float, B: Rows, count: int, tile: Tile) -> None:
    """The RBF kernel on rows that a `Grid` packed."""
    if B.bits == 1:  # a constant gives each a loop of its own
        _dense_dots(B, count, tile, np.int64(1))
    else:
        _dense_dots(B, count, tile, np.int64(8))
    n, values = lanes(B.data), tile.values
    own, scale = load(tile.panel, (B.width - 2) * n), full(values, -gamma * LOG2_E * B.step**2)
    for j in range(count):
        other = B.data[np.uint64((tile.chosen[j] + 1) * B.width - 1)]
        store(values, j * n, exp2(distance(load(values, j * n), own, other) * scale))


@step
def _sparse_dots(B: Rows, count: int, tile: Tile) -> None:
    n, narrowed = lanes(B.data), B.width > WIDEST_PANEL
    for j in range(count):
        row = np.uint64(tile.chosen[j])
        k, stop = np.uint64(B.indptr[row]), np.uint64(B.indptr[row + np.uint64(1)])
        even = odd = full(B.data, 0)  # two sums hide the latency of a multiply-add
        if narrowed:
            for at in range(k, stop):
                even, odd = odd + load(tile.panel, np.int64(tile.slot[B.indices[at]]) * n) * B.data[at], even
        else:
            for at in range(k, stop):
                even, odd = odd + load(tile.panel, np.int64(B.indices[at]) * n) * B.data[at], even
        store(tile.values, j * n, even + odd)


@step
def _differences(B: Rows, j: int, used: int, tile: Tile) -> None:
    """Squared distances to source `j`, term by term: far from the centre, |a|² + |b|² - 2a·b would cancel."""
    n, narrowed = lanes(B.data), B.is_sparse and B.width > WIDEST_PANEL
    start, total = B.indptr[tile.chosen[j]], full(B.data, 0)
    for k in range(start, B.indptr[tile.chosen[j] + 1]):
        feature = np.int64(B.indices[k]) if B.is_sparse else k - start
        if narrowed and not tile.slot[feature]:
            total = total + B.data[k] * B.data[k]
        else:
            tile.point[np.int64(tile.slot[feature]) if narrowed else feature] = B.data[k]
    for slot in range(used):
        difference = load(tile.panel, slot * n) - tile.point[slot]
        total, tile.point[slot] = total + difference * difference, 0
    store(tile.values, j * n, total)


@inlined
def _radial_values(gamma: float, B: Rows, count: int, used: int, tile: Tile) -> None:
    """Turn the tile's dot products into RBF values."""
    n, values, scale, has_remote = lanes(B.data), tile.values, gamma * LOG2_E, False
    own, twice = load(tile.norms, 0) * -scale, full(values, 2 * scale)
    remote = REMOTE_EXPONENT[values.itemsize // 8] / max(gamma, TINY) - largest(load(tile.norms, 0))
    for j in range(np.uint64(count)):
        at, norm = np.int64(j) * n, B.norms[np.uint64(tile.chosen[j])]
        store(values, at, exp2(load(values, at) * twice + (own - scale * norm)))
        has_remote |= not norm < remote
    for j in range(count if has_remote else 0):
        if not B.norms[tile.chosen[j]] < remote:
            _differences(B, j, used, tile)
            store(values, j * n, exp2(load(values, j * n) * -scale))


@step
def evaluate(formula: Coefficients, B: Rows, count: int, used: int, tile: Tile) -> None:
    """Fill `tile.values[j]` with K(panel, B[tile.chosen[j]]) for each j below `count`."""
    n, values, gamma = lanes(B.data), tile.values, formula.gamma
    if 4 * n == VECTOR_BYTES and B.bits:
        _packed_values(gamma, B, count, tile)
        return
    if B.is_sparse:
        _sparse_dots(B, count, tile)
    else:
        _dense_dots(B, count, tile, np.int64(0))
    if formula.kind == RBF:
        _radial_values(gamma, B, count, used, tile)
        return
    for j in range(count):
        base, result, degree = load(values, j * n) * gamma + formula.coef0, full(values, 1), formula.degree
        if formula.kind == SIGMOID:
            result, degree = 1 - 2 / (exp2(smaller(base, SATURATED) * (2 * LOG2_E)) + 1), 0
        while degree:
            if degree & 1:
                result = result * base
            base, degree = base * base, degree >> 1
        store(values, j * n, result)
