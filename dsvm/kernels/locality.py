"""Put rows that are near each other next to each other. Local SVMs then fit the global one, and tiles can be pruned."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dsvm.jit import bare
from dsvm.threads import team

SKETCH_COLUMNS = 64


@dataclass(frozen=True)
class Sketch:
    """The columns that vary most, which stand for the whole row."""

    columns: np.ndarray
    origin: np.ndarray

    @classmethod
    def learn(cls, sample: Any) -> "Sketch":
        columns = np.arange(min(sample.shape[1], SKETCH_COLUMNS))
        if sample.shape[1] > SKETCH_COLUMNS and sparse.issparse(sample):
            used, where = np.unique(sample.indices, return_inverse=True)
            spread = np.bincount(where, sample.data**2.0) - np.bincount(where, sample.data) ** 2 / sample.shape[0]
            columns = np.sort(used[spread.argsort()[-SKETCH_COLUMNS:]]) if len(used) else columns
        elif sample.shape[1] > SKETCH_COLUMNS:
            columns = np.sort(sample[:: len(sample) // 256 + 1].var(axis=0).argsort()[-SKETCH_COLUMNS:])
        first = sample[:1][:, columns]
        return cls(columns, (first.toarray() if sparse.issparse(first) else first).sum(axis=0))

    def of(self, X: Any) -> np.ndarray:
        out = np.empty((X.shape[0], len(self.columns)), np.float32)

        def fill(start: int) -> None:
            part = X[start : start + 4096]
            part = part if len(self.columns) == X.shape[1] else part[:, self.columns]
            with np.errstate(over="ignore"):
                part = part.toarray() if sparse.issparse(part) else part
                np.subtract(part, self.origin, out=out[start : start + 4096], casting="same_kind")

        team().map(fill, range(0, X.shape[0], 4096))
        return out

    def order(self, X: Any) -> np.ndarray:
        """The rows as the leaves of a k-d tree, left to right."""
        Z, order = self.of(X), np.arange(X.shape[0])

        def arrange(start: int, stop: int, smallest: int) -> np.ndarray:
            stack, cells = np.empty((stop - start) // smallest + 130, np.int64), np.empty(130, np.int64)
            count = _arrange(Z, order, start, stop, smallest, np.empty((2, Z.shape[1]), np.float32), stack, cells)
            return cells[:count]

        cuts = (
            [*arrange(0, len(order), max(len(order) // 3, 32)), len(order)] if len(order) > 20_000 else [0, len(order)]
        )
        cuts = sorted({0, *cuts})
        team().map(lambda i: arrange(cuts[i], cuts[i + 1], 32), range(len(cuts) - 1))
        return order


@bare
def _arrange(Z: Any, order: Any, start: int, stop: int, smallest: int, sums: Any, stack: Any, cells: Any) -> int:
    """Split at the mean of the widest column until cells are `smallest`. The first cells' starts go to `cells`."""
    depth, count, stack[0] = 1, 0, stop
    while depth:
        stop, middle = stack[depth - 1], start
        if stop - start > smallest and depth < len(stack):
            probes, widest, first = 16 if stop - start < 512 else 128, 0, Z[order[start]]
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
