"""How a data set's rows are prepared: centred, and held dense, sparse or packed."""

import os
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dsvm.jit import bare, reordered
from dsvm.kernels.grid import Grid
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Matrix, Precision, Rows
from dsvm.kernels.simd import PROCESSOR
from dsvm.planner.product import (
    CENTRE_ROWS,
    CHUNK_CELLS,
    COMMON_ZEROS,
    FAR_FROM_ORIGIN,
    LEAST_SAMPLE_ROWS,
    RADIUS_QUANTILE,
    SAMPLE_CELLS,
    WIDEST_CENTRED,
    RowFacts,
    StoragePlan,
    is_sparse_enough,
    packed_words,
    plan_storage,
)
from dsvm.threads import scratch, team


@bare
def _compress(
    X: np.ndarray, where: np.ndarray, centre: np.ndarray, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray
) -> None:
    size = np.uint64(0)
    for i in range(len(where)):
        row = X[where[i]]
        for k in range(len(row)):
            value = row[k] - centre[k]
            data[size], indices[size] = value, k
            size += np.uint64(value != 0)
        indptr[i + 1] = size


@reordered
def _squared_norms(data: np.ndarray, indptr: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        total = 0.0
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += np.float64(data[k]) ** 2
        out[i] = total


@reordered
def _centre(X: np.ndarray, where: np.ndarray, centre: np.ndarray, out: np.ndarray, norms: np.ndarray) -> None:
    for i in range(len(where)):
        row, centred, total = X[where[i]], out[i], 0.0
        for k in range(len(row)):
            value = row[k] - centre[k]
            centred[k] = value
            total += value * value
        norms[i] = total


def _plain(X: Matrix, where: np.ndarray, dtypes: tuple[type, ...] = (np.float64,)) -> tuple[np.ndarray, np.ndarray]:
    """A dense matrix of float64 or one of the `dtypes`, and where `X[where]` is in it. Each costs a compilation."""
    if sparse.issparse(X) or not (X.flags.carray and X.dtype in dtypes):
        X = X[where]
        return np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X, float), np.arange(len(where))
    return X, where


def _median_row(X: np.ndarray) -> np.ndarray:
    """Each feature's median, or zero where that is its most common value."""
    few = X[:: len(X) // CENTRE_ROWS + 1]
    middle = len(few) // 2
    centre = np.partition(few, middle, axis=0)[middle]
    zeros = (few == 0).sum(axis=0)
    centre[(zeros > COMMON_ZEROS * len(few)) & (zeros >= (few == centre).sum(axis=0))] = 0
    return centre


def _sorted_squared_norms(X: np.ndarray) -> np.ndarray:
    return np.sort(np.einsum("ij,ij->i", X, X))


class _Compressed(NamedTuple):
    data: np.ndarray
    indices: np.ndarray
    counts: np.ndarray  # of each row's values


@dataclass(frozen=True, eq=False)
class Preparation:
    """How one data set becomes `Rows`, chosen from a sample, whichever container it came in."""

    facts: RowFacts
    storage: StoragePlan
    centre: np.ndarray | None = None  # an offset that is subtracted first costs no digits
    grid: Grid | None = None  # of packed rows, which take the place of float32
    token: bytes = field(default_factory=lambda: os.urandom(8), init=False)  # names it in a worker's cache

    @classmethod
    def learn(cls, kernel: Kernel, sample: Matrix, centre_linear: bool = False) -> "Preparation":
        n, width = sample.shape
        came_sparse = sparse.issparse(sample)
        if not n or (came_sparse and width > WIDEST_CENTRED and kernel.name != "precomputed"):
            radius = float(sample.multiply(sample).sum(axis=1).max()) if n else 0.0
            facts = RowFacts(width, sample.nnz / n if n else 0.0, radius=radius)
            return cls(facts, plan_storage(facts, True, PROCESSOR))

        X = sample[:: max(min(n * width // SAMPLE_CELLS, n // LEAST_SAMPLE_ROWS), 1)]
        X = np.asarray(X.toarray() if came_sparse else X, float)
        n = len(X)
        grid = Grid.learn(X) if kernel.name == "rbf" else None
        distant_rows = np.arange(n) - n // 3  # neighbours in a file are often alike
        spread = float(_sorted_squared_norms(X - X[distant_rows])[n // 2])
        centre = None
        if kernel.is_radial:
            centre = _median_row(X)
        elif centre_linear and kernel.name == "linear":
            median = _median_row(X)
            centre = median if np.einsum("i,i", median, median) > FAR_FROM_ORIGIN * spread else None
        if centre is not None:
            X = X - centre
        radius = float(_sorted_squared_norms(X)[int(RADIUS_QUANTILE * n)])
        facts = RowFacts(width, np.count_nonzero(X) / n, spread, radius, grid.levels if grid else 0)

        is_sparse = is_sparse_enough(facts)
        if kernel.formula is None:  # a user's function gets the kind of matrix that the user gave
            is_sparse = came_sparse and kernel.name == "callable"
        storage = plan_storage(facts, is_sparse, PROCESSOR)
        return cls(facts, storage, centre, grid if storage.packed_bits else None)

    def unpacked(self) -> "Preparation":
        """For data of which some row, outside the sample, is off the grid. Such a row gets an infinite norm."""
        return replace(self, storage=replace(self.storage, packed_bits=0), grid=None)

    def rows(self, X: Matrix, where: np.ndarray, ids: np.ndarray, dtype: Precision) -> Rows:
        """Prepare `X[where]`, which goes by the given `ids`."""
        grid = self.grid if dtype == np.float32 else None
        if grid or not self.storage.is_sparse:
            return self._dense_rows(X, where, ids, dtype, grid)
        return self._sparse_rows(X, where, ids, dtype)

    def _offset(self, width: int) -> np.ndarray:
        return np.zeros(width) if self.centre is None else self.centre

    def _dense_rows(self, X: Matrix, where: np.ndarray, ids: np.ndarray, dtype: Precision, grid: Grid | None) -> Rows:
        n = len(where)
        bits = self.storage.packed_bits if grid else 0
        width = packed_words(X.shape[1], bits) if grid else X.shape[1]
        data = np.empty((n, width), dtype)
        norms = np.empty(n)
        step = CHUNK_CELLS // X.shape[1] + 1

        def fill(start: int) -> None:
            at = slice(start, start + step)
            if grid:
                grid.pack(*_plain(X, where[at]), bits, data[at], norms[at])
            else:
                chunk, places = _plain(X, where[at], (np.float32, np.float64))
                _centre(chunk, places, self._offset(width), data[at], norms[at])

        team().map(fill, range(0, n, step))
        indices = np.empty(0, np.uint32)
        indptr = np.arange(n + 1) * width
        return Rows(data.reshape(-1), indices, indptr, norms, ids, width, False, grid.step if grid else 0.0, bits)

    def _sparse_rows(self, X: Matrix, where: np.ndarray, ids: np.ndarray, dtype: Precision) -> Rows:
        n = len(where)
        width = X.shape[1]
        if sparse.issparse(X) and (self.centre is None or not self.centre.any()):
            X = X[where]
            data = X.data.astype(dtype)
            indices = X.indices.astype(np.uint32)
            indptr = X.indptr.astype(np.int64)
        else:
            step = CHUNK_CELLS // width + 1
            chunks = [where[start : start + step] for start in range(0, max(n, 1), step)]
            parts = team().map(lambda chunk: self._compressed(*_plain(X, chunk), dtype), chunks)
            data, indices, counts = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
            indptr = np.concatenate([[0], counts.cumsum()])
        norms = np.empty(n)
        _squared_norms(data, indptr, norms)
        return Rows(data, indices, indptr, norms, ids, width, True)

    def _compressed(self, X: np.ndarray, where: np.ndarray, dtype: Precision) -> _Compressed:
        room = len(where) * X.shape[1] + 1
        data = scratch("values", room, float)
        indices = scratch("indices", room, np.uint32)
        indptr = np.zeros(len(where) + 1, np.int64)
        _compress(X, where, self._offset(X.shape[1]), data, indices, indptr)
        return _Compressed(data[: indptr[-1]].astype(dtype), indices[: indptr[-1]].copy(), np.diff(indptr))
