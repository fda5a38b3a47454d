"""A cache of RBF values in 16 bits each, since fresh memory costs more than the entries that it is to hold.

Such values steer a solve until it is nearly over. The rows that matter then get an *anchor*: their product in float32.
From there on only the change of the weights meets the cache, and its rounding is in proportion to that change.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dsvm.jit import bare
from dsvm.kernels.backend import Backend
from dsvm.kernels.cache import Cache, CachedBackend
from dsvm.kernels.rows import Rows, Weights
from dsvm.kernels.simd import LEVELS, padded
from dsvm.planner.product import COARSE_COLUMNS, COARSE_ROWS, coarse_cache_pays
from dsvm.threads import scratch, team

ROUNDING = 0.52 / LEVELS  # of one value: half a level, and a little for float32 and for the bound's own mass


class CoarseCache(Cache):
    def __init__(self, backend: Backend, A: Rows, nbytes: float) -> None:
        super().__init__(backend, A, nbytes, np.uint16)

    def _fill(self, rows: np.ndarray, first: int, stop: int) -> None:
        """By way of float32 blocks that are small enough to stay near the processor."""
        new = rows[first:stop]
        _narrow(self.backend.gram(self.A, new), self.K[first:stop], first, len(new))

        def fill(left: int) -> None:
            targets = rows[left : left + COARSE_COLUMNS]
            size = len(new) * padded(len(targets), np.float32)
            block = scratch("coarse", size, np.float32)[:size].reshape(len(new), -1)
            self.backend.fill(block, 0, self.A, targets, self.A, new)
            _narrow(block, self.K[first:stop], left, len(targets))

        team().map(fill, range(stop, len(rows), COARSE_COLUMNS))

    def keeps(self, ids: np.ndarray) -> np.ndarray:
        """New rows come in a few at a time, which bounds those blocks."""
        new = ids[self._place[self.ids.searchsorted(ids)] >= self.used]
        for start in range(0, len(new), COARSE_ROWS):
            super().keeps(new[start : start + COARSE_ROWS])
        return super().keeps(ids)


@bare
def _narrow(block: np.ndarray, K: np.ndarray, column: int, width: int) -> None:
    for i in range(len(K)):
        values = block[i]
        levels = K[i, column:]
        for j in range(width):
            levels[j] = np.int32(min(values[j], np.float32(1)) * np.float32(LEVELS) + np.float32(0.5))


class Anchor(NamedTuple):
    """By row of the cached matrix."""

    weights: np.ndarray
    is_anchored: np.ndarray
    values: np.ndarray
    error: np.ndarray


@dataclass(frozen=True, eq=False)
class CoarseBackend(CachedBackend):
    """For one problem, whose rows have an id each."""

    _anchors: list[Anchor] = field(default_factory=list)  # none yet, or the one

    def anchor(self, rows: np.ndarray, W: Weights, slack: float) -> np.ndarray:
        """K(A[rows], A) @ W from float32 entries, which later products start from."""
        A = self.cache.A
        is_anchored = np.zeros(len(A.ids), bool)
        is_anchored[rows] = True
        distinct = is_anchored.nonzero()[0]
        values, error = np.zeros((2, len(A.ids)))
        bound = np.zeros(len(distinct))
        values[distinct] = self.cache.backend.product(A, distinct, A, W, 1, slack, bound)[:, 0]
        error[distinct] = bound
        self._anchors[:] = [Anchor(self._by_row(A, W), is_anchored, values, error)]
        return values[rows]

    def product(
        self,
        A: Rows,
        targets: np.ndarray,
        B: Rows,
        W: Weights,
        columns: int = 1,
        slack: float = 0.0,
        error: np.ndarray | None = None,
    ) -> np.ndarray:
        if error is None or A is not self.cache.A:
            return super().product(A, targets, B, W, columns, slack, error)
        for anchor in self._anchors:
            change = self._by_row(B, W) - anchor.weights
            if np.abs(change).sum() < np.abs(W.value).sum():
                return self._from_anchor(
                    anchor, Weights.of(np.arange(len(change)), change), targets, B, W, slack, error
                )
        return self._rounded(targets, B, W, slack, error)

    def _by_row(self, B: Rows, W: Weights) -> np.ndarray:
        return np.bincount(self.cache.rows_of(B.ids[W.row]), W.value, len(self.cache.A.ids))

    def _from_anchor(
        self, anchor: Anchor, change: Weights, targets: np.ndarray, B: Rows, W: Weights, slack: float, error: np.ndarray
    ) -> np.ndarray:
        out = anchor.values[targets, None]
        error += anchor.error[targets]
        is_anchored = anchor.is_anchored[targets]
        for is_chosen, sources, weights in ((is_anchored, self.cache.A, change), (~is_anchored, B, W)):
            bound = np.zeros(np.count_nonzero(is_chosen))
            out[is_chosen] += self._rounded(targets[is_chosen], sources, weights, slack, bound)
            error[is_chosen] += bound
        return out

    def _rounded(self, targets: np.ndarray, B: Rows, W: Weights, slack: float, error: np.ndarray) -> np.ndarray:
        error += ROUNDING * np.abs(W.value).sum()
        return super().product(self.cache.A, targets, B, W, 1, slack, error)


def cached_for_one_problem(backend: Backend, A: Rows, nbytes: float) -> CachedBackend:
    """For a solve that finds its whole gradient by this back end."""
    is_possible = backend.kernel.name == "rbf" and A.data.dtype == np.float32
    exponent = backend.kernel.gamma * backend.preparation.facts.radius
    if is_possible and coarse_cache_pays(len(A.ids), backend.cycles_among(A), exponent, nbytes):
        return CoarseBackend(backend.kernel, backend.preparation, backend.plan, CoarseCache(backend, A, nbytes))
    return CachedBackend.around(backend, A, nbytes)
