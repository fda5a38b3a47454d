"""Keep kernel values where computing one again costs more than reading it from memory."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from dsvm.jit import bare
from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Precision, Rows, Weights
from dsvm.kernels.simd import lanes, lanes_of, spread_pitch
from dsvm.kernels.sources import Sources
from dsvm.kernels.stored import add_rows, turn
from dsvm.planner.product import LARGEST_CACHE, MOVE_CYCLES
from dsvm.threads import share_out


class Cache:
    """K(b, A) for each row b of A that has had a weight, until the room is used up.

    Those rows take the first `used` places, among K's columns too, so K's leading square is their Gram matrix.
    """

    def __init__(self, backend: Backend, A: Rows, nbytes: float, dtype: DTypeLike | None = None) -> None:
        self.backend = backend
        self.A = A
        self.ids, self._rows, self._index = np.unique(A.ids, return_index=True, return_inverse=True)
        pitch = spread_pitch(len(self.ids), A.data.dtype)
        stored = np.dtype(dtype or A.data.dtype)
        room = int(min(nbytes, LARGEST_CACHE) / (pitch * stored.itemsize))
        self.K = np.zeros((min(len(self.ids), room), pitch), stored)  # untouched pages cost nothing
        self.used = 0
        self._place = np.arange(len(self.ids))

    @property
    def is_full(self) -> bool:
        return self.used == len(self.K) < len(self.ids)

    def places(self, rows: np.ndarray) -> np.ndarray:
        return self._place[self._index[rows]]

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        return self._rows[self.ids.searchsorted(ids)]

    def keeps(self, ids: np.ndarray) -> np.ndarray:
        """Take in these rows of A, as far as there is room, and say which ones are there."""
        at = self.ids.searchsorted(ids)
        places = np.unique(self._place[at])
        new = places[places >= self.used][: len(self.K) - self.used]
        if len(new):
            self._admit(new, self.used, self.used + len(new))
        return self._place[at] < self.used

    def _admit(self, places: np.ndarray, first: int, stop: int) -> None:
        """Move them to `first:stop`. By symmetry, only their entries against rows that were not kept are computed."""
        arriving = places[places >= stop]
        leaving = np.setdiff1d(np.arange(first, stop), places, assume_unique=True)
        rows = self._rows[np.argsort(self._place)]
        rows[arriving], rows[leaving] = rows[leaving], rows[arriving]
        self.used = 0  # if a deadline passes in here, the half-moved values must not be read
        self._place[self._index[rows]] = np.arange(len(rows))
        if first:
            mirror = partial(_mirror, self.K.reshape(-1), self.K.shape[1], arriving, leaving, first, stop)
            share_out(mirror, first, lanes_of(self.K.dtype), MOVE_CYCLES * first * len(places))
        self._fill(rows, first, stop)
        self.used = stop

    def _fill(self, rows: np.ndarray, first: int, stop: int) -> None:
        """K's rows `first:stop`, from the column `first` on. `rows` are those of A, by place."""
        new = rows[first:stop]
        self.backend.fill(self.K[first:stop], first, self.A, new, self.A, new)
        if stop < len(rows):
            self.backend.fill(self.K[first:stop], stop, self.A, rows[stop:], self.A, new)

    def product(self, targets: np.ndarray, B: Rows, W: Sources, columns: int) -> np.ndarray:
        """K(A[targets], B) @ W in its first `columns`, for sources that are kept."""
        kept_at = self._place[self.ids.searchsorted(B.ids[W.row])]
        kept_at = np.repeat(kept_at, np.diff(W.indptr))
        places = self.places(targets)
        first = int(places.min())
        stop = int(places.max()) + 1
        out = np.empty((len(targets), columns))
        for column in range(columns):
            at = (W.column == column).nonzero()[0]
            out[:, column] = add_rows(self.K, kept_at[at], W.value[at], first, stop)[places]
        return out


@dataclass(frozen=True, eq=False)
class CachedBackend(Backend):
    """Another back end, whose products keep what they compute among the rows of one matrix. For one thread at a time.

    Its sources must be rows of that matrix whenever its targets are.
    """

    cache: Cache

    @classmethod
    def around(cls, backend: Backend, A: Rows, nbytes: float) -> "CachedBackend":
        return cls(backend.kernel, backend.preparation, backend.plan, Cache(backend, A, nbytes))

    @property
    def has_close_bound(self) -> bool:
        return self.cache.backend.has_close_bound

    def cycles_among(self, A: Rows) -> float:
        return self.cache.backend.cycles_among(A)

    def precision(self, largest_value: float, largest_weight: float) -> Precision:
        return self.cache.backend.precision(largest_value, largest_weight)

    def fill(self, K: np.ndarray, column: int, A: Rows, targets: np.ndarray, B: Rows, sources: np.ndarray) -> None:
        self.cache.backend.fill(K, column, A, targets, B, sources)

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
        cache = self.cache
        if A is not cache.A or not len(targets):
            return cache.backend.product(A, targets, B, W, columns, slack, error)
        is_kept = cache.keeps(B.ids[W.row])
        out = cache.backend.product(A, targets, B, W.take(~is_kept), columns, slack, error)
        if not is_kept.any():
            return out
        sources = Sources.of(B, W.take(is_kept), columns)
        if error is None or A.data.dtype == np.float64:
            return out + cache.product(targets, B, sources, columns)
        bound = cache.backend.error_bound(B, sources)
        with_mass = cache.product(targets, B, sources, columns + 1)
        error += bound(A, targets, with_mass[:, -1])
        return out + with_mass[:, :-1]


@bare
def _mirror(
    K: np.ndarray, pitch: int, arriving: np.ndarray, leaving: np.ndarray, first: int, stop: int, top: int, end: int
) -> None:
    """In the rows `top:end` of the flat K, swap two lists of columns. Then copy the columns `first:stop` to rows."""
    side = lanes(K) // 4  # of the squares that are turned at once
    for block in range(top, end, side):
        height = min(side, end - block)
        for i in range(block, block + height):
            row = K[i * pitch :]
            for k in range(len(arriving)):
                one, other = np.uint64(arriving[k]), np.uint64(leaving[k])
                row[one], row[other] = row[other], row[one]
        turn(K, block * pitch + first, pitch, height, stop - first, K, first * pitch + block, pitch)
