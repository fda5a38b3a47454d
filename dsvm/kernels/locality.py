"""Put rows that are near each other next to each other. Local SVMs then fit the global one, and tiles can be pruned."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dsvm.jit import bare
from dsvm.kernels.rows import Matrix
from dsvm.planner.locality import (
    CELL_ROWS,
    LARGE_CELL,
    PROBES,
    SHARED_CELLS,
    SHARED_ROWS,
    SKETCH_COLUMNS,
    SKETCH_ROWS,
    VARIANCE_ROWS,
)
from dsvm.threads import team

MOST_CELLS = 130  # whose starts are reported; also spare levels for a lopsided tree


@dataclass(frozen=True)
class Sketch:
    """The columns that vary most, which stand for the whole row."""

    columns: np.ndarray
    origin: np.ndarray

    @classmethod
    def learn(cls, sample: Matrix) -> "Sketch":
        columns = np.arange(min(sample.shape[1], SKETCH_COLUMNS))
        if sample.shape[1] > SKETCH_COLUMNS and sparse.issparse(sample):
            used, where = np.unique(sample.indices, return_inverse=True)
            spread = np.bincount(where, sample.data**2.0) - np.bincount(where, sample.data) ** 2 / sample.shape[0]
            columns = np.sort(used[spread.argsort()[-SKETCH_COLUMNS:]]) if len(used) else columns
        elif sample.shape[1] > SKETCH_COLUMNS:
            columns = np.sort(sample[:: len(sample) // VARIANCE_ROWS + 1].var(axis=0).argsort()[-SKETCH_COLUMNS:])
        first = sample[:1][:, columns]
        return cls(columns, (first.toarray() if sparse.issparse(first) else first).sum(axis=0))

    def of(self, X: Matrix) -> np.ndarray:
        out = np.empty((X.shape[0], len(self.columns)), np.float32)

        def fill(start: int) -> None:
            part = X[start : start + SKETCH_ROWS]
            part = part if len(self.columns) == X.shape[1] else part[:, self.columns]
            with np.errstate(over="ignore"):
                part = part.toarray() if sparse.issparse(part) else part
                np.subtract(part, self.origin, out=out[start : start + SKETCH_ROWS], casting="same_kind")

        team().map(fill, range(0, X.shape[0], SKETCH_ROWS))
        return out

    def order(self, X: Matrix) -> np.ndarray:
        """The rows as the leaves of a k-d tree, left to right."""
        Z = self.of(X)
        n = len(Z)
        order = np.arange(n)

        def arrange(start: int, stop: int, smallest: int) -> np.ndarray:
            sums = np.empty((2, Z.shape[1]), np.float32)
            stack = np.empty((stop - start) // smallest + MOST_CELLS, np.int64)
            cells = np.empty(MOST_CELLS, np.int64)
            count = _arrange(Z, order, start, stop, smallest, sums, stack, cells)
            return cells[:count]

        starts = arrange(0, n, n // SHARED_CELLS) if n > SHARED_ROWS else np.zeros(1, np.int64)
        cuts = sorted({0, *starts, n})
        team().map(lambda i: arrange(cuts[i], cuts[i + 1], CELL_ROWS), range(len(cuts) - 1))
        return order


@bare
def _arrange(
    Z: np.ndarray,
    order: np.ndarray,
    start: int,
    stop: int,
    smallest: int,
    sums: np.ndarray,
    stack: np.ndarray,
    cells: np.ndarray,
) -> int:
    """Split at the mean of the widest column until cells are `smallest`. The first cells' starts go to `cells`."""
    depth, count, stack[0] = 1, 0, stop
    while depth:
        stop, middle = stack[depth - 1], start
        if stop - start > smallest and depth < len(stack):
            probes, widest, first = PROBES[0] if stop - start < LARGE_CELL else PROBES[1], 0, Z[order[start]]
            for k in range(Z.shape[1]):
                sums[0, k] = sums[1, k] = 0
            for probe in range(probes):
                row = Z[order[start + probe * (stop - start) // probes]]
                for k in range(Z.shape[1]):
                    sums[0, k] += row[k] - first[k]
                    sums[1, k] += (row[k] - first[k]) * (row[k] - first[k])
            for k in range(Z.shape[1]):
                sums[1, k] -= sums[0, k] * sums[0, k] / probes
                widest = k if sums[1, k] > sums[1, widest] else widest
            mean = first[widest] + sums[0, widest] / probes
            for i in range(start, stop):
                index = order[i]
                order[i], order[middle] = order[middle], index
                middle += Z[index, widest] < mean
            if not start < middle < stop:
                middle = (start + stop) // 2
            stack[depth], depth = middle, depth + 1
        else:
            cells[min(count, len(cells) - 1)], count = start, min(count + 1, len(cells))
            start, depth = stop, depth - 1
    return count
