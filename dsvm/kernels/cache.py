"""Keep kernel values where computing one again costs more than reading it from memory."""

import threading
from functools import partial
from typing import Any

import numpy as np

from dsvm.jit import bare
from dsvm.kernels.product import padded_scratch, share_out, tile_table
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import lanes, load, padded, store
from dsvm.kernels.terms import Terms
from dsvm.kernels.tile import CHUNK, Formula
from dsvm.threads import scratch

DEAR_CYCLES = 15  # about 440 dense features. A cheaper entry costs less than the fresh memory to keep it in
LARGEST_CACHE = 1e9  # bytes
READ_CYCLES, COPY_CYCLES = 1, 4
STRIP = 2048  # targets whose sums stay in the first-level cache


class Cache:
    """K(b, A) for each row b of A that has had a weight, until the room is used up. Threads may share it."""

    def __init__(self, formula: Formula, A: Rows, nbytes: float) -> None:
        self.formula, self.A = formula, A
        self.ids, self.rows, self.index = np.unique(A.ids, return_index=True, return_inverse=True)
        stride = padded(len(A.ids), A.data.dtype)
        room = min(len(self.ids), int(min(nbytes, LARGEST_CACHE) / stride / A.data.itemsize))
        self.K = np.empty((room, stride), A.data.dtype)  # pages that are never touched cost nothing
        self.slot, self.used, self._lock = np.full(len(self.ids), -1), 0, threading.Lock()

    def table(self, targets: np.ndarray, sources: np.ndarray, out: np.ndarray) -> None:
        """Like `tile_table` among the rows of A. By symmetry, it computes only the entries between two new rows."""
        slot = self.slot[self.index]
        new, kept = (slot[targets] < 0).nonzero()[0], (slot[targets] >= 0).nonzero()[0]
        new_targets, is_new = targets[new], slot[sources] < 0
        new_sources = new_targets if sources is targets else sources[is_new]
        fresh = out if is_new.all() else padded_scratch("fresh", len(new_sources), len(new), out.dtype)
        if len(new) and len(new_sources):
            tile_table(self.formula, self.A, new_targets, self.A, new_sources, fresh)
        if len(kept) or fresh is not out:
            fill = partial(_fill, self.K, slot, targets, new, kept, sources, fresh, is_new.cumsum() - 1, out)
            share_out(fill, len(sources), 16, COPY_CYCLES * out.size)

    def keeps(self, ids: np.ndarray) -> np.ndarray:
        """Take in these rows of A, as far as there is room, and say which ones are there."""
        at = self.ids.searchsorted(ids)
        with self._lock:
            new = np.unique(at[self.slot[at] < 0])[: len(self.K) - self.used]
            first, self.used = self.used, self.used + len(new)
        if len(new):
            self.table(np.arange(len(self.A.ids)), self.rows[new], self.K[first : first + len(new)])
            self.slot[new] = np.arange(first, first + len(new))
        return self.slot[at] >= 0

    def product(self, targets: np.ndarray, B: Rows, terms: Terms, out: np.ndarray) -> None:
        """Like `tile_product`, for sources that are kept."""
        offsets = self.slot[self.ids.searchsorted(B.ids[terms.source])] * self.K.shape[1]
        totals = np.zeros((out.shape[1], len(self.A.ids)))

        def run(start: int, stop: int) -> None:
            sums = scratch("strips", len(totals) * STRIP, self.K.dtype)
            _add_rows(self.K.reshape(-1), offsets, terms, start, stop, sums, totals)

        share_out(run, len(self.A.ids), STRIP // 4, READ_CYCLES * len(offsets) * len(self.A.ids))
        out += totals.T[targets]


@bare
def _fill(
    K: Any,
    slot: Any,
    targets: Any,
    new: Any,
    kept: Any,
    sources: Any,
    fresh: Any,
    place: Any,
    out: Any,
    start: int,
    stop: int,
) -> None:
    """Fill `out[start:stop]` from each source's row of K, or else from `fresh` and the `kept` targets' rows of K."""
    for j in range(start, stop):
        row = out[j]
        if slot[sources[j]] >= 0:
            known = K[slot[sources[j]]]
            for i in range(len(targets)):
                row[i] = known[np.uint64(targets[i])]
        elif len(new):
            known = fresh[place[j]]
            for k in range(len(new) - 1, -1, -1):  # backward, because `fresh` may be `out` itself
                row[np.uint64(new[np.uint64(k)])] = known[np.uint64(k)]
        for i in range(len(targets), len(row)):
            row[i] = 0
    for j in range(start, stop, 64):
        for i in kept:
            known = K[slot[targets[i]]]
            for at in range(np.uint64(j), np.uint64(min(j + 64, stop))):
                if slot[np.uint64(sources[at])] < 0:
                    out[at, np.uint64(i)] = known[np.uint64(sources[at])]


@bare
def _add_rows(K: np.ndarray, offsets: np.ndarray, W: Terms, start: int, stop: int, sums: Any, out: Any) -> None:
    """out[column, start:stop] += Σ weight × the row of the flat K that begins at each offset."""
    n = lanes(K)
    for first in range(start, stop, STRIP):
        size = min(STRIP, stop - first)
        for j in range(len(offsets)):
            for k in range(W.indptr[j], W.indptr[j + 1]):
                row, at = offsets[j] + first, W.column[k] * STRIP
                for i in range(0, size, n):
                    store(sums, at + i, load(sums, at + i) + load(K, row + i) * W.value[k])
            if j == len(offsets) - 1 or j % CHUNK == CHUNK - 1:
                for column in range(len(out)):
                    total, part = out[column, first : first + size], sums[column * STRIP : (column + 1) * STRIP]
                    for i in range(size):
                        total[i] += part[i]
                    for i in range(STRIP):
                        part[i] = 0
