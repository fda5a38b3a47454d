"""The one hot primitive, K(A, B) @ W, and the Gram matrix of a working set, both made of tiles."""

from typing import Any, NamedTuple

import numpy as np

from dsvm.jit import bare, compiled, reordered, step
from dsvm.kernels.pruning import Boxes, bound, shortfall
from dsvm.kernels.rows import Rows, Weights
from dsvm.kernels.simd import full, lanes, lanes_of, load, store
from dsvm.kernels.tile import CHUNK, RBF, WIDEST_PANEL, Formula, Tile, evaluate, pack
from dsvm.threads import scratch, team

SHARED_CYCLES = 6e5  # less work than this is not worth waking another thread
CALL_CYCLES = 1e8  # compiled code returns about this often, so that Ctrl-C and deadlines are noticed
SUMMED = 4 * CHUNK  # terms added up in the tile's precision before the total moves to float64


class Terms(NamedTuple):
    """W in CSR form, over the source rows that have a weight."""

    source: np.ndarray
    indptr: np.ndarray
    column: np.ndarray
    value: np.ndarray
    size: np.ndarray  # each source's largest |weight|


@compiled
def _terms(W: Weights) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    source, indptr, size, m = np.empty_like(W.row), np.zeros(len(W.row) + 1, np.int64), np.zeros(len(W.row)), 0
    for k in range(len(W.row)):
        if k == 0 or W.row[k] != W.row[k - 1]:
            source[m], m = W.row[k], m + 1
        repeated = indptr[m] > 0 and W.column[k] == W.column[k - 1]
        indptr[m], size[m - 1] = k + 1, max(size[m - 1], abs(W.value[k]) + repeated * size[m - 1])
    return source[:m], indptr[: m + 1], size[:m]


@step
def _weigh(W: Terms, picked: np.ndarray, first: int, count: int, values: np.ndarray, sums: Any, columns: int) -> None:
    """Add the evaluated sources to `sums[column]`, and their sizes to `sums[columns]`."""
    n = lanes(values)
    mass = load(sums, columns * n)
    if columns == 1 and len(W.value) == len(W.source):
        total = full(sums, 0)
        for j in range(count):
            K, source = load(values, j * n), np.uint64(picked[first + j])
            total, mass = total + K * W.value[source], mass + K * W.size[source]
        store(sums, 0, load(sums, 0) + total)
    else:
        for j in range(count):
            K, source = load(values, j * n), picked[first + j]
            mass = mass + K * W.size[source]
            for k in range(np.uint64(W.indptr[source]), np.uint64(W.indptr[source + 1])):
                store(sums, W.column[k] * n, load(sums, W.column[k] * n) + K * W.value[k])
    store(sums, columns * n, mass)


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
) -> None:
    sums, work, picked = buffers
    n, m, columns = lanes(A.data), len(W.source), out.shape[1] - 1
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
            _weigh(W, picked, start, size, tile.values, sums, columns)
            if start + size == count or (sums.itemsize == 4 and (start + size) % SUMMED == 0):
                for column in range(columns + 1):
                    for lane in range(n):
                        if first + lane < len(targets):
                            out[first + lane, column] += sums[column * n + lane]
                        sums[column * n + lane] = 0
        pack(A, targets, first, tile, True)


@bare
def _gram(formula: Formula, A: Rows, rows: Any, start: int, stop: int, mirrored: bool, tile: Tile, K: Any) -> None:
    n = lanes(A.data)
    stride = (len(rows) + n - 1) // n * n
    for first in range(start, stop, n):
        used = pack(A, rows, first, tile, False)
        for top in range(first if mirrored else 0, len(rows), CHUNK):
            size = min(CHUNK, len(rows) - top)
            for j in range(size):
                tile.chosen[j] = rows[top + j]
            evaluate(formula, A, size, used, tile)
            for j in range(size):
                store(K, (top + j) * stride + first, load(tile.values, j * n))
            for lane in range(min(n, len(rows) - first) if mirrored else 0):
                for j in range(max(first + n - top, 0), size):
                    K[np.uint64((first + lane) * stride + top + j)] = tile.values[np.uint64(j * n + lane)]
        pack(A, rows, first, tile, True)


def _most_values(A: Rows, rows: np.ndarray) -> int:
    return int((A.indptr[rows + 1] - A.indptr[rows]).max()) if A.is_sparse else A.width


def _share_out(function: Any, A: Rows, n_targets: int, n_sources: int) -> None:
    """Call `function(start, stop)` on runs of whole tiles, with the help of any idle threads."""
    n, cycles = lanes_of(A.data.dtype), n_targets * (n_sources + 30) * A.row_cost()
    calls = cycles / CALL_CYCLES
    if team().idle > 0 and cycles > SHARED_CYCLES:
        calls = max(calls, team().size * min(4, int(cycles / SHARED_CYCLES / 4) + 1))
    size = -(-n_targets // (n * max(int(calls), 1))) * n
    team().map(lambda start: function(start, min(start + size, n_targets)), range(0, n_targets, size))


def tile_product(formula: Formula, A: Rows, targets: Any, B: Rows, W: Weights, columns: int, slack: float) -> Any:
    """K(A[targets], B) @ W, with one more column that bounds each row's distance from the float64 value.

    With `slack`, RBF terms are dropped that add up to less than that in any row.
    """
    dtype, out = A.data.dtype, np.zeros((len(targets), columns + 1))
    if not len(targets) or not len(W.row):
        return out
    source, indptr, size = _terms(W)
    n, m = lanes_of(dtype), len(source)
    terms = Terms(source, indptr, W.column, W.value.astype(dtype), size.astype(dtype))
    slack *= m > 2 * n and len(targets) > 2 * n
    reach = np.log(size * (2 * m / slack) + 1e-300) / formula.gamma if slack else size
    boxes = Boxes.around(B, source[: m if slack else 0], reach)
    most = _most_values(A, targets) if A.width > WIDEST_PANEL else A.width

    def run(start: int, stop: int) -> None:
        work = scratch("work", 2 * (A.width + n) if slack else 0, dtype)
        buffers = scratch("sums", (columns + 1) * n, dtype), work, scratch("picked", m + 1, np.int64)
        _product(formula, A, targets[start:stop], B, terms, boxes, Tile.for_rows(A, most), buffers, out[start:stop])

    _share_out(run, A, len(targets), m)
    if dtype == np.float64:
        out[:, -1] = 0
    elif formula.kind == RBF:
        # Each rounding of the sum a·b moves the exponent by up to u γ (|a|² + |b|²); `exp2` and the sums add their own.
        norms = A.norms[targets] + B.norms[source].max()
        summed = CHUNK + 4
        if columns > 1 or m < len(W.row):  # both variables of one row may weigh on the same column
            summed = SUMMED * (1 + ((W.row[1:] == W.row[:-1]) & (W.column[1:] == W.column[:-1])).any())
        out[:, -1] *= 2.0**-24 * (summed + 10 + (_most_values(B, source) + 10) * formula.gamma * norms)
        out[:, -1] += slack + 2.0**-79 * size.sum()
    else:
        out[:, -1] = np.inf
    return out


def tile_gram(formula: Formula, A: Rows, rows: np.ndarray, K: np.ndarray) -> None:
    """Fill the flat array K with K(A[rows], A[rows]), each row padded to whole vectors."""
    mirrored = A.row_cost() > 3  # otherwise an entry is cheaper to compute again than to copy
    most = _most_values(A, rows) if A.width > WIDEST_PANEL else A.width

    def run(start: int, stop: int) -> None:
        _gram(formula, A, rows, start, stop, mirrored, Tile.for_rows(A, most), K)

    _share_out(run, A, len(rows), len(rows))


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
