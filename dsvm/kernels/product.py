"""The one hot primitive, K(A, B) @ W, and tables of kernel values, both made of tiles."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dsvm.jit import bare, reordered, step
from dsvm.kernels.pruning import Boxes, bound, shortfall
from dsvm.kernels.rows import WIDEST_PANEL, Rows, Weights
from dsvm.kernels.simd import lanes, lanes_of, load, padded, store, transpose
from dsvm.kernels.terms import SUMMED, Terms, weigh
from dsvm.kernels.tile import CHUNK, Formula, Tile, evaluate, pack
from dsvm.threads import scratch, team

SHARED_CYCLES = 6e5  # less work than this is not worth waking another thread
CALL_CYCLES = 1e8  # compiled code returns about this often, so that Ctrl-C and deadlines are noticed
READ_CYCLES = 0.5  # for a stored entry
STRIP = 4096  # targets whose sums stay in the first-level cache
MUTUAL_ROWS, MUTUAL_SOURCES = 128, 768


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
    formula: Formula, A: Rows, targets: Any, B: Rows, W: Terms, boxes: Boxes, tile: Tile, buffers: Any, out: Any
) -> int:
    """Returns the number of kernel entries that it computed."""
    sums, work, picked = buffers
    n, m, columns, entries = lanes(A.data), len(W.source), out.shape[1] - 1, 0
    for j in range(m):
        picked[j] = j
    for first in range(0, len(targets), n):
        used = pack(A, targets, first, tile, False)
        count = _pick(boxes, A.width, tile.panel, m, work, picked) if len(boxes.points) else m
        for start in range(0, count, CHUNK):
            size = min(CHUNK, count - start)
            for j in range(size):
                tile.chosen[j] = W.source[np.uint64(picked[start + j])]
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


def share_out(function: Callable[[int, int], Any], n_targets: int, grain: int, cycles: float) -> None:
    """Call `function(start, stop)` on runs of targets, each a multiple of `grain`, with any idle threads' help."""
    calls = cycles / CALL_CYCLES
    if team().idle > 0 and cycles > SHARED_CYCLES:
        calls = max(calls, team().size * min(4, int(cycles / SHARED_CYCLES / 4) + 1))
    size = -(-n_targets // (grain * max(int(calls), 1))) * grain
    team().map(lambda start: function(start, min(start + size, n_targets)), range(0, n_targets, size))


def _on_tiles(function: Callable[[int, int, Tile], Any], A: Rows, targets: np.ndarray, n_sources: int) -> None:
    most = A.most_values(targets) if A.width > WIDEST_PANEL else A.width
    cycles = len(targets) * (n_sources + 30) * A.row_cost()
    share_out(lambda a, z: function(a, z, Tile.for_rows(A, most)), len(targets), lanes_of(A.data.dtype), cycles)


def tile_product(formula: Formula, A: Rows, targets: Any, B: Rows, terms: Terms, slack: float, out: Any) -> None:
    """Add K(A[targets], B) @ W to `out`. With `slack`, RBF terms are dropped that sum to less than that in any row."""
    dtype, columns = A.data.dtype, out.shape[1] - 1
    n, m = lanes_of(dtype), len(terms.source)
    slack *= m > 2 * n and len(targets) > 2 * n
    reach = np.log(terms.size * (2 * m / slack) + 1e-300) / formula.gamma if slack else terms.size
    boxes = Boxes.around(B, terms.source[: m if slack else 0], reach)

    def run(start: int, stop: int, tile: Tile) -> None:
        work = scratch("work", 2 * (A.width + n) if slack else 0, dtype)
        buffers = scratch("sums", (columns + 2) * n, dtype), work, scratch("picked", m + 1, np.int64)
        _product(formula, A, targets[start:stop], B, terms, boxes, tile, buffers, out[start:stop])

    _on_tiles(run, A, targets, m)


def padded_scratch(name: str, rows: int, columns: int, dtype: Any) -> np.ndarray:
    """A matrix whose rows are whole vectors. It is valid until this thread next asks for that name."""
    stride = padded(columns, dtype)
    return scratch(name, rows * stride, dtype)[: rows * stride].reshape(rows, stride)


def tile_table(formula: Formula, A: Rows, targets: Any, B: Rows, sources: Any, K: np.ndarray, column: int = 0) -> None:
    """Fill K, from a `column` on, with K(B[sources], A[targets]). Each row is padded to whole vectors."""
    mirrored, flat = sources is targets, K.reshape(-1)[column:]

    def run(start: int, stop: int, tile: Tile) -> None:
        _table(formula, A, targets, (start, stop, K.shape[1], int(mirrored)), B, sources, tile, flat)

    _on_tiles(run, A, targets, len(sources))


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

    return np.asarray(sum(team().map(strip, range(0, count, MUTUAL_ROWS))))


@reordered
def linear_product(A: Rows, targets: np.ndarray, B: Rows, W: Weights, normal: np.ndarray, out: np.ndarray) -> None:
    """out = A[targets] @ (Bᵀ W), by way of the normal vectors Bᵀ W."""
    for j in range(len(W.row)):
        start, stop, w = np.uint64(B.indptr[W.row[j]]), np.uint64(B.indptr[W.row[j] + 1]), normal[W.column[j]]
        for k in range(stop - start):
            w[np.uint64(B.indices[start + k]) if B.is_sparse else k] += W.value[j] * B.data[start + k]
    for i in range(len(targets)):
        start, stop = np.uint64(A.indptr[targets[i]]), np.uint64(A.indptr[targets[i] + 1])
        for column in range(len(normal)):
            total, w = 0.0, normal[column]
            for k in range(stop - start):
                total += w[np.uint64(A.indices[start + k]) if A.is_sparse else k] * A.data[start + k]
            out[i, column] = total
