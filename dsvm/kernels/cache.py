"""Keep kernel values where computing one again costs more than reading it from memory."""

from functools import partial
from typing import Any

import numpy as np

from dsvm.jit import bare
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import LARGEST_INDEX, lanes_of
from dsvm.kernels.table import add_rows, tile_table, turn
from dsvm.kernels.terms import Terms
from dsvm.kernels.tile import Formula
from dsvm.threads import share_out

DEAR_CYCLES = 9  # about 250 dense features. A cheaper entry costs less than the fresh memory to keep it in
LARGEST_CACHE = 4e9  # bytes
MOVE_CYCLES = 8


class Cache:
    """K(b, A) for each row b of A that has had a weight, until the room is used up.

    Those rows take the first `used` places, among K's columns too, so K's leading square is their Gram matrix.
    """

    def __init__(self, formula: Formula, A: Rows, nbytes: float) -> None:
        self.formula, self.A, n = formula, A, lanes_of(A.data.dtype)
        self.ids, self._rows, self._index = np.unique(A.ids, return_index=True, return_inverse=True)
        stride = (len(self.ids) // n + 2 | 1) * n  # with a spare vector, and odd so that rows spread over cache lines
        room = min(len(self.ids), LARGEST_INDEX, int(min(nbytes, LARGEST_CACHE) / stride / A.data.itemsize))
        self.K, self.used = np.zeros((room, stride), A.data.dtype), 0  # pages that are never touched cost nothing
        self._place = np.arange(len(self.ids))

    @property
    def is_full(self) -> bool:
        return self.used == len(self.K) < len(self.ids)

    def places(self, rows: np.ndarray) -> np.ndarray:
        return self._place[self._index[rows]]

    def keeps(self, ids: np.ndarray) -> np.ndarray:
        """Take in these rows of A, as far as there is room, and say which ones are there."""
        at = self.ids.searchsorted(ids)
        new = np.unique(self._place[at])
        if len(new := new[new >= self.used][: len(self.K) - self.used]):
            self._admit(new, self.used, self.used + len(new))
        return self._place[at] < self.used

    def _admit(self, places: np.ndarray, first: int, stop: int) -> None:
        """Move them to `first:stop`. By symmetry, only their entries against rows that were not kept are computed."""
        arriving, leaving = places[places >= stop], np.setdiff1d(np.arange(first, stop), places, assume_unique=True)
        rows, A = self._rows[np.argsort(self._place)], self.A
        rows[arriving], rows[leaving] = rows[leaving], rows[arriving]
        self._place[self._index[rows]] = np.arange(len(rows))
        if first:
            mirror = partial(_mirror, self.K.reshape(-1), self.K.shape[1], arriving, leaving, first, stop)
            share_out(mirror, first, 64, MOVE_CYCLES * first * len(places))
        new = rows[first:stop]
        tile_table(self.formula, A, new, A, new, self.K[first:stop], first)
        if stop < len(rows):
            tile_table(self.formula, A, rows[stop:], A, new, self.K[first:stop], stop)
        self.used = stop

    def product(self, targets: np.ndarray, B: Rows, terms: Terms, out: np.ndarray, with_mass: bool) -> None:
        """Like `tile_product`, for sources that are kept. Its last column is filled only `with_mass`."""
        sources, places = self._place[self.ids.searchsorted(B.ids[terms.source])], self.places(targets)
        sources, first, stop = np.repeat(sources, np.diff(terms.indptr)), int(places.min()), int(places.max()) + 1
        for column in range(out.shape[1] - (not with_mass)):
            at = (terms.column == column).nonzero()[0]
            out[:, column] += add_rows(self.K, sources[at], terms.value[at], first, stop)[places]


@bare
def _mirror(K: Any, pitch: int, arriving: Any, leaving: Any, first: int, stop: int, top: int, end: int) -> None:
    """In the rows `top:end` of the flat K, swap two lists of columns. Then copy the columns `first:stop` to rows."""
    for block in range(top, end, 16):
        height = min(16, end - block)
        for i in range(block, block + height):
            row = K[i * pitch :]
            for k in range(len(arriving)):
                one, other = np.uint64(arriving[k]), np.uint64(leaving[k])
                row[one], row[other] = row[other], row[one]
        turn(K, block * pitch + first, pitch, height, stop - first, K, first * pitch + block, pitch)
