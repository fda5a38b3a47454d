"""Dense and sparse matrices in zarr, read a span of rows at a time."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block
from dsvm.data.checks import require_finite
from dsvm.data.store.chunks import Chunked
from dsvm.data.store.spans import Span, even_spans
from dsvm.errors import InputError

Column: TypeAlias = Chunked | np.ndarray | None

ENTRY_BYTES = 12  # a sparse value and its index
POINTER_BYTES = 8
LABEL_BYTES = 24  # a row's id, label and weight


@dataclass(frozen=True)
class StoredDense:
    values: Chunked

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def arrays(self) -> list[Chunked]:
        return [self.values]

    @property
    def n_values(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def _float_type(self) -> np.dtype:
        """float32 wherever it is exact."""
        return np.dtype(np.float32 if np.can_cast(self.values.dtype, np.float32) else np.float64)

    def spans(self, max_bytes: int, row_bytes: int) -> list[Span]:
        row_bytes += self.shape[1] * self._float_type.itemsize
        return even_spans(self.shape[0], max_bytes // row_bytes, self.values.array.chunks[0])

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.ascontiguousarray(self.values[rows], self._float_type)


@dataclass(frozen=True)
class StoredSparse:
    """Columns are the indices as they stood in the file."""

    values: Chunked
    indices: Chunked
    indptr: Chunked
    shape: tuple[int, int]

    @property
    def arrays(self) -> list[Chunked]:
        return [self.values, self.indices, self.indptr]

    @property
    def n_values(self) -> int:
        return self.values.shape[0]

    def spans(self, max_bytes: int, row_bytes: int) -> list[Span]:
        n_rows = self.shape[0]
        step = self.indptr.chunk_shape[0]
        starts = [0]
        spent = 0  # on the rows before the last start
        for first in range(0, n_rows + 1, step):
            entries = self.indptr[first : first + step]
            rows = np.arange(first, first + len(entries))
            cost = ENTRY_BYTES * entries + (row_bytes + POINTER_BYTES) * rows  # of all earlier rows
            while cost[-1] > spent + max_bytes and starts[-1] < rows[-1]:
                fits = int(np.searchsorted(cost, spent + max_bytes, side="right")) - 1
                at = max(fits, starts[-1] + 1 - first, 0)
                starts.append(first + at)
                spent = cost[at]
        return [Span(start, stop) for start, stop in zip(starts, [*starts[1:], n_rows], strict=True) if start < stop]

    def __getitem__(self, rows: slice) -> sparse.csr_array:
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(int(indptr[0]), int(indptr[-1]))
        parts = self.values[entries], self.indices[entries], (indptr - indptr[0]).astype(np.int32)
        try:
            X = sparse.csr_array(parts, shape=(len(indptr) - 1, self.shape[1]))
            X.check_format()  # compiled code trusts the indices
        except ValueError as error:
            raise InputError(f"{self.indices.name} is damaged: {error}") from None
        return X


@dataclass(frozen=True)
class StoredMatrix:
    name: str  # for messages
    X: StoredDense | StoredSparse
    y: Column = None
    weight: Column = None
    classes: tuple[str, ...] | None = None  # the names that `y` indexes
    lowest_index: int | None = None  # svmlight only
    offset: int = 0  # the row at which arrays in memory begin

    @property
    def n_rows(self) -> int:
        return self.X.shape[0]

    @property
    def width(self) -> int:
        return self.X.shape[1]

    @property
    def arrays(self) -> list[Chunked]:
        return self.X.arrays + [column for column in (self.y, self.weight) if isinstance(column, Chunked)]

    def spans(self, max_bytes: int, row_bytes: int = 0) -> list[Span]:
        """`row_bytes` is what the reader will add to each row."""
        return self.X.spans(max_bytes, row_bytes + LABEL_BYTES)

    def read(self, span: Span, with_rows: bool = True) -> Block:
        start, stop = span
        X = self.X[start:stop] if with_rows else np.empty((stop - start, 0))
        y = self._column(self.y, span)
        weight = self._column(self.weight, span)
        for role, values in (("X", X), ("y", y), ("weight", weight)):
            if values is not None:
                require_finite(values, f"{self.name}: {role}", start)
        if y is not None and self.classes is not None:
            y = np.array(self.classes)[y]
        return Block(X, np.arange(start, stop), y, None if weight is None else weight.astype(np.float64))

    def _column(self, column: Column, span: Span) -> np.ndarray | None:
        if column is None:
            return None
        offset = 0 if isinstance(column, Chunked) else self.offset
        values = column[span.start - offset : span.stop - offset].reshape(-1)
        if values.dtype.kind in "OST":
            return np.array([v.decode(errors="replace") if isinstance(v, bytes) else v for v in values.tolist()])
        return values

    def part(self, span: Span) -> "StoredMatrix":
        """The same, without what these rows do not need of any array in memory."""
        rows = slice(*span)
        y = self.y[rows] if isinstance(self.y, np.ndarray) else self.y
        weight = self.weight[rows] if isinstance(self.weight, np.ndarray) else self.weight
        return replace(self, y=y, weight=weight, offset=span.start)
