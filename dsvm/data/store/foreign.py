"""zarr arrays that anyone may have written, as a matrix or as a `Source`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import zarr

from dsvm.data.blocks import Block
from dsvm.data.checks import check_shapes
from dsvm.data.location import Location
from dsvm.data.store.gaps import vouched
from dsvm.data.store.matrices import Column, StoredDense, StoredMatrix
from dsvm.data.store.spans import Span
from dsvm.data.store.strict import location_of

GivenColumn: TypeAlias = "zarr.Array | np.ndarray | None"


def foreign_matrix(X: zarr.Array, y: GivenColumn, weight: GivenColumn, allow_missing_chunks: bool) -> StoredMatrix:
    def column(values: GivenColumn, role: str) -> Column:
        return vouched(values, role, allow_missing_chunks) if isinstance(values, zarr.Array) else values

    name = str(location_of(X) or "the zarr array")
    check_shapes(name, X, y=y, weight=weight)
    rows = StoredDense(vouched(X, "X", allow_missing_chunks))
    return StoredMatrix(name, rows, column(y, "y"), column(weight, "weight"))


@dataclass(frozen=True)
class ZarrPiece:
    matrix: StoredMatrix
    span: Span

    def load(self) -> Block:
        return self.matrix.read(self.span)

    def labels(self) -> Block:
        return self.matrix.read(self.span, with_rows=False)

    @property
    def chunk_bytes(self) -> int:
        return max(array.chunk_bytes for array in self.matrix.arrays)


class ZarrSource:
    """A `Source` over opened zarr arrays; `y` and `weight` may also be in memory."""

    def __init__(
        self, X: zarr.Array, y: GivenColumn = None, weight: GivenColumn = None, allow_missing_chunks: bool = False
    ) -> None:
        self._matrix = foreign_matrix(X, y, weight, allow_missing_chunks)
        self.n_rows, self.n_features = X.shape
        places = (location_of(chunked.array) for chunked in self._matrix.arrays)
        self.paths: Sequence[Location] = [place for place in places if place is not None]

    def pieces(self, max_bytes: int) -> Sequence[ZarrPiece]:
        return [ZarrPiece(self._matrix.part(span), span) for span in self._matrix.spans(max_bytes)]
