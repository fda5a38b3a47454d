"""A table in zarr, read a span of rows at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

from dsvm.data.cells import Cells
from dsvm.data.columns import Schema
from dsvm.data.store.chunks import Chunked
from dsvm.data.store.spans import Span, even_spans

NUMBER_BYTES = 8
TEXT_BYTES = 128  # a guess at one short cell, as a Python string
CHARACTER_BYTES = 3  # a long one is held as it was decoded, as a string, and as the terms that it becomes


@dataclass(frozen=True)
class StoredTable:
    name: str  # for messages
    schema: Schema
    numbers: Chunked
    text: dict[int, Chunked]  # of the columns that have any, by position
    lists: dict[int, Chunked]  # likewise
    row_characters: int  # of text, in the mean row

    @property
    def n_rows(self) -> int:
        return self.numbers.shape[0]

    @property
    def arrays(self) -> list[Chunked]:
        return [self.numbers, *self.text.values(), *self.lists.values()]

    def spans(self, max_bytes: int, row_bytes: int = 0) -> list[Span]:
        """`row_bytes` is what the reader will add to each row."""
        row_bytes += NUMBER_BYTES * len(self.schema.names) + TEXT_BYTES * len(self.text)
        row_bytes += NUMBER_BYTES * sum(self.schema.lists.values()) + CHARACTER_BYTES * self.row_characters
        return even_spans(self.n_rows, max_bytes // row_bytes, self.numbers.chunk_shape[0])

    def read(self, span: Span, positions: Sequence[int]) -> list[Cells]:
        rows = slice(*span)
        numbers = self.numbers[rows].T
        columns = []
        for i in positions:
            text = self.text[i][rows].astype(object) if i in self.text else None
            columns.append(Cells(numbers[i].copy(), text, self.lists[i][rows] if i in self.lists else None))
        return columns
