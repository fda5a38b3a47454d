"""The one hot primitive, K(A, B) @ W, made of tiles."""

from typing import Any

import numpy as np

from dsvm.jit import bare, reordered, step
from dsvm.kernels.pruning import Boxes, bound, shortfall
from dsvm.kernels.rows import Rows, Weights
from dsvm.kernels.simd import lanes, lanes_of
from dsvm.kernels.terms import SUMMED, Terms, weigh
from dsvm.kernels.tile import CHUNK, Formula, Tile, evaluate, on_tiles, pack
from dsvm.threads import scratch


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

    on_tiles(run, A, targets, m)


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
