"""Skip the RBF terms that a bounding box proves negligible.

Source rows are tested against the box of a tile of targets at two levels: the boxes of whole groups first, then the
rows of each group that is near enough. A group is one vector's worth of consecutive sources, so their order matters.
"""

from typing import NamedTuple

import numpy as np

from dsvm.jit import bare, step
from dsvm.kernels.rows import Rows, Weights
from dsvm.kernels.simd import full, lanes, lanes_of, larger, largest, load, smallest, store


class Boxes(NamedTuple):
    """Panels of [feature, lane], each followed by the squared distance within which its lanes matter."""

    points: np.ndarray  # one panel per group of sources; empty when nothing is to be pruned
    low: np.ndarray  # one panel per vector of groups
    high: np.ndarray

    @classmethod
    def none(cls, dtype: np.dtype) -> "Boxes":
        empty = np.empty(0, dtype)
        return cls(empty, empty, empty)

    @classmethod
    def around(cls, B: Rows, sources: np.ndarray, reach: np.ndarray) -> "Boxes":
        n = lanes_of(B.data.dtype)
        groups = -(-len(sources) // n)
        box_panels = -(-groups // n)
        panel_size = (B.width + 1) * n
        boxes = cls(*(np.zeros(panels * panel_size, B.data.dtype) for panels in (groups, box_panels, box_panels)))
        _fill(B, sources, reach, boxes)
        return boxes


@bare
def _fill(B: Rows, sources: np.ndarray, reach: np.ndarray, boxes: Boxes) -> None:
    n = lanes(B.data)
    size = (B.width + 1) * n
    for group in range(len(boxes.points) // size):
        for lane in range(n):
            j = min(group * n + lane, len(sources) - 1)
            start, at = B.indptr[sources[j]], group * size + lane
            for k in range(start, B.indptr[sources[j] + 1]):
                boxes.points[at + (np.int64(B.indices[k]) if B.is_sparse else k - start) * n] = B.data[k]
            boxes.points[at + B.width * n] = reach[j]
        for k in range(B.width + 1):
            at, x = group // n * size + k * n + group % n, load(boxes.points, group * size + k * n)
            boxes.low[at], boxes.high[at] = smallest(x), largest(x)


def within_reach(A: Rows, targets: np.ndarray, B: Rows, W: Weights, gamma: float, slack: float) -> Weights:
    """Without the sources that are far from the box of all the targets. Their terms add up to less than `slack`."""
    low = np.full(A.width, np.inf)
    high = np.full(A.width, -np.inf)
    _enclose(A, targets, low, high, np.zeros(A.width, np.int64))
    squares = np.empty(len(W.row))
    _squared_distances(B, W.row, low, high, squares)
    reach = np.log(np.abs(W.value) * len(W.row) / slack + np.finfo(float).tiny) / gamma
    return W.take((~(squares > reach)).nonzero()[0])


@bare
def _enclose(A: Rows, rows: np.ndarray, low: np.ndarray, high: np.ndarray, counts: np.ndarray) -> None:
    for row in rows:
        start = A.indptr[row]
        for k in range(start, A.indptr[row + 1]):
            feature = np.int64(A.indices[k]) if A.is_sparse else k - start
            low[feature] = min(low[feature], A.data[k])
            high[feature] = max(high[feature], A.data[k])
            counts[feature] += 1
    for feature in range(A.width):
        if counts[feature] < len(rows):
            low[feature] = min(low[feature], 0)
            high[feature] = max(high[feature], 0)


@bare
def _squared_distances(B: Rows, rows: np.ndarray, low: np.ndarray, high: np.ndarray, out: np.ndarray) -> None:
    """From a box, and at least: the zeros of a sparse row are left out."""
    for j in range(len(rows)):
        start = B.indptr[rows[j]]
        total = 0.0
        for k in range(start, B.indptr[rows[j] + 1]):
            feature = np.int64(B.indices[k]) if B.is_sparse else k - start
            total += max(low[feature] - B.data[k], B.data[k] - high[feature], 0.0) ** 2
        out[j] = total


@step
def _bound(panel: np.ndarray, width: int, box: np.ndarray) -> None:
    """Write the panel's lower corner, then its upper corner, into `box`."""
    for k in range(width):
        x = load(panel, k * lanes(panel))
        box[k], box[width + k] = smallest(x), largest(x)


@step
def _shortfall(
    box: np.ndarray, width: int, low: np.ndarray, high: np.ndarray, panel: int, out: np.ndarray, at: int
) -> None:
    """For each lane of one panel: its squared distance from `box`, less its reach. Negative lanes matter."""
    n, total = lanes(box), full(box, 0)
    first = panel * (width + 1) * n
    for k in range(width):
        apart = larger(larger(load(low, first + k * n) - box[width + k], box[k] - load(high, first + k * n)), 0)
        total = total + apart * apart
    store(out, at, total - load(high, first + width * n))


@step
def pick(boxes: Boxes, width: int, panel: np.ndarray, m: int, work: np.ndarray, picked: np.ndarray) -> int:
    """List those of the `m` sources that can matter to the packed targets. Returns how many."""
    n, count, near = lanes(panel), 0, 2 * width
    _bound(panel, width, work)
    for group in range((m + n - 1) // n):
        if group % n == 0:
            _shortfall(work, width, boxes.low, boxes.high, group // n, work, near)
        if work[near + group % n] < 0:
            _shortfall(work, width, boxes.points, boxes.points, group, work, near + n)
            for lane in range(min(n, m - group * n)):
                picked[np.uint64(count)] = group * n + lane
                count += work[np.uint64(near + n + lane)] < 0
    return count
