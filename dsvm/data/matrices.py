"""Dense and sparse matrices in zarr, read a span of rows at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block, Matrix
from dsvm.data.chunks import Chunked, location_of
from dsvm.data.location import Location
from dsvm.errors import InputError

Span = tuple[int, int]


def even_spans(n_rows: int, max_rows: int, chunk_rows: int) -> list[Span]:
    """Spans that start and end with chunks, or that share one chunk evenly."""
    outer = max(max_rows // chunk_rows, 1) * chunk_rows
    inner = -(-outer // -(-outer // max(max_rows, 1)))
    return [
        (start, min(start + inner, first + outer, n_rows))
        for first in range(0, n_rows, outer)
        for start in range(first, min(first + outer, n_rows), inner)
    ]


def float_type(dtype: np.dtype) -> type:
    """float32 wherever it is exact."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def require_finite(values: Matrix, where: str, first_row: int = 0) -> None:
    flat = values.data if sparse.issparse(values) else values
    if flat.dtype.kind != "f" or np.isfinite(flat).all():
        return
    at = tuple(np.argwhere(~np.isfinite(flat))[0])
    value = flat[at]
    if sparse.issparse(values):
        at = (np.searchsorted(values.indptr, at[0], side="right") - 1, values.indices[at[0]])
    column = f", column {at[1]}" if len(at) == 2 else ""
    raise InputError(f"{where}, row {first_row + at[0] + 1}{column}: {'NaN' if np.isnan(value) else 'infinite'} value")


def check_shapes(where: str, X: Any, **columns: Any) -> None:
    """`X` and the columns need only a shape and a dtype."""
    if len(X.shape) != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise InputError(f"{where}: X must be a 2-D array of numbers with rows and columns, not {X.dtype} {X.shape}")
    for name, a in columns.items():
        if a is not None and (a.shape not in (X.shape[:1], (X.shape[0], 1)) or a.dtype.kind not in "biufOSTU"):
            raise InputError(f"{where}: X has {X.shape[0]} rows, but {name} is {a.dtype} with shape {a.shape}")


@dataclass(frozen=True)
class DenseRows:
    X: Chunked

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.array.shape

    def spans(self, max_bytes: int, row_bytes: int) -> list[Span]:
        row_bytes += self.shape[1] * np.dtype(float_type(self.X.array.dtype)).itemsize
        return even_spans(self.shape[0], max_bytes // row_bytes, self.X.array.chunks[0])

    def __getitem__(self, rows: slice) -> Matrix:
        return np.ascontiguousarray(self.X[rows], float_type(self.X.array.dtype))


@dataclass(frozen=True)
class SparseRows:
    """Columns are the indices as they stood in the file."""

    data: Chunked
    indices: Chunked
    indptr: Chunked
    shape: tuple[int, int]

    def spans(self, max_bytes: int, row_bytes: int) -> list[Span]:
        starts, spent, step = [0], 0, self.indptr.grid[0]
        for first in range(0, self.shape[0] + 1, step):
            entries = self.indptr[first : first + step]
            cost = 12 * entries + (row_bytes + 8) * np.arange(first, first + len(entries))  # of all earlier rows
            while cost[-1] > spent + max_bytes and starts[-1] < first + len(cost) - 1:
                fits = int(np.searchsorted(cost, spent + max_bytes, side="right")) - 1
                at = max(fits, starts[-1] + 1 - first, 0)
                starts.append(first + at)
                spent = cost[at]
        return [(a, b) for a, b in zip(starts, [*starts[1:], self.shape[0]], strict=True) if a < b]

    def __getitem__(self, rows: slice) -> Matrix:
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(int(indptr[0]), int(indptr[-1]))
        parts = self.data[entries], self.indices[entries], (indptr - indptr[0]).astype(np.int32)
        try:
            X = sparse.csr_array(parts, shape=(len(indptr) - 1, self.shape[1]))
            X.check_format()  # compiled code trusts the indices
        except ValueError as error:
            raise InputError(f"{location_of(self.indices.array)} is damaged: {error}") from None
        return X


@dataclass(frozen=True)
class StoredMatrix:
    name: str  # for messages
    X: DenseRows | SparseRows
    y: Any = None  # Chunked, or an array in memory
    weight: Any = None
    classes: tuple[str, ...] | None = None  # the names that `y` indexes
    lowest_index: int | None = None  # svmlight only
    offset: int = 0  # the row at which arrays in memory begin

    @property
    def n_rows(self) -> int:
        return self.X.shape[0]

    def spans(self, max_bytes: int, row_bytes: int = 0) -> list[Span]:
        return self.X.spans(max_bytes, row_bytes + 24)

    def read(self, start: int, stop: int, with_rows: bool = True) -> Block:
        X = self.X[start:stop] if with_rows else np.empty((stop - start, 0))
        y, weight = (self._column(values, start, stop) for values in (self.y, self.weight))
        for role, values in (("X", X), ("y", y), ("weight", weight)):
            if values is not None:
                require_finite(values, f"{self.name}: {role}", start)
        if y is not None and self.classes is not None:
            y = np.array(self.classes)[y]
        return Block(X, np.arange(start, stop), y, None if weight is None else weight.astype(np.float64))

    def _column(self, values: Any, start: int, stop: int) -> Any:
        if values is None:
            return None
        offset = 0 if isinstance(values, Chunked) else self.offset
        values = values[start - offset : stop - offset].reshape(-1)
        if values.dtype.kind in "OST":
            return np.array([v.decode(errors="replace") if isinstance(v, bytes) else v for v in values.tolist()])
        return values

    def part(self, start: int, stop: int) -> "StoredMatrix":
        """The same, without what these rows do not need of any array in memory."""
        y, weight = (a[start:stop] if isinstance(a, np.ndarray) else a for a in (self.y, self.weight))
        return replace(self, y=y, weight=weight, offset=start)


def foreign_matrix(X: Any, y: Any, weight: Any, allow_missing_chunks: bool) -> StoredMatrix:
    """Arrays that anyone may have written."""
    name = str(location_of(X) or "the zarr array")
    y, weight = (a if a is None or hasattr(a, "store") else np.asarray(a) for a in (y, weight))
    check_shapes(name, X, y=y, weight=weight)
    X, y, weight = (
        Chunked(a).vouched(role, allow_missing_chunks) if hasattr(a, "store") else a
        for role, a in (("X", X), ("y", y), ("weight", weight))
    )
    return StoredMatrix(name, DenseRows(X), y, weight)


@dataclass(frozen=True)
class _MatrixPiece:
    matrix: StoredMatrix
    span: Span

    def load(self) -> Block:
        return self.matrix.read(*self.span)


class ZarrSource:
    """A `Source` over opened zarr arrays; `y` and `weight` may also be in memory."""

    def __init__(self, X: Any, y: Any = None, weight: Any = None, allow_missing_chunks: bool = False) -> None:
        self._matrix = foreign_matrix(X, y, weight, allow_missing_chunks)
        self.n_rows, self.n_features = X.shape
        places = (location_of(a) for a in (X, y, weight) if hasattr(a, "store"))
        self.paths: Sequence[Location] = [place for place in places if place is not None]

    def pieces(self, max_bytes: int) -> Sequence[_MatrixPiece]:
        return [_MatrixPiece(self._matrix.part(*span), span) for span in self._matrix.spans(max_bytes)]
