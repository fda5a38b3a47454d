"""What a format's reader is asked, and what it answers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, TYPE_CHECKING, TypeAlias

from dsvm.data.blocks import Block
from dsvm.data.cells import Cells
from dsvm.data.columns import Schema, name_key
from dsvm.data.files import InputFile
from dsvm.data.formats.keys import Reading

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_CELLS = 1 << 20  # of a table that is read by rows
CELL_CHARACTERS = 16  # a longer text counts as several cells
JOINED_BYTES = 4_000_000  # up to which the tables of small files are parsed together
COLUMN_BYTES = 500  # that a column takes however few its cells


@dataclass(frozen=True)
class Expected:
    """What a trained model knows about its input. It helps to read a file that does not describe itself."""

    columns: tuple[str, ...] = ()
    n_features: int | None = None


@dataclass
class Findings:
    """What reading finds out on its way, to be kept in the store."""

    notes: list[str] = field(default_factory=list)
    schema: Schema | None = None  # of a table
    with_single_values: set[str] = field(default_factory=set)  # its columns that have held a number or a word
    is_svmlight: bool = False


@dataclass(frozen=True)
class Request:
    file: InputFile
    reading: Reading
    expected: Expected
    notes: list[str]  # a reader adds what it skipped

    @property
    def name(self) -> str:
        return str(self.file.location)

    @property
    def known_names(self) -> set[str]:
        """The `name_key`s of columns that are known to exist, which give a header away."""
        keys = (*self.expected.columns, self.reading.target, self.reading.weight, self.reading.text)
        return {name_key(key) for key in keys if isinstance(key, str)}


@dataclass(frozen=True)
class ArrowBatch:
    """Some rows of a table, as one file has them."""

    names: Sequence[str] | None  # None without a header; "" where the header has none
    columns: Sequence["pa.Array"]
    decimal: str = "."
    n_implicit: int = 0  # see `Schema`
    unreadable: Mapping[int, str] = field(default_factory=dict)  # by position: types that were not worth decoding
    skips_blank_rows: bool = False  # in a sheet, such a row is spacing and no record

    @property
    def layout(self) -> "ArrowBatch":
        """Equal among batches that can be joined."""
        return replace(self, columns=[column.type for column in self.columns])

    def topped_up(self, others: Iterator["ArrowBatch"]) -> "ArrowBatch":
        """With as many of the `others`, which have this layout, as make a batch of a fair size."""
        import pyarrow as pa

        parts = [self]
        nbytes = self._nbytes
        while nbytes < JOINED_BYTES:
            other = next(others, None)
            if other is None:
                break
            parts.append(other)
            nbytes += other._nbytes
        if len(parts) == 1:
            return self
        tables = [pa.table(part.columns, names=list(map(str, range(len(self.columns))))) for part in parts]
        return replace(self, columns=pa.concat_tables(tables).combine_chunks().columns)

    @property
    def _nbytes(self) -> int:
        return sum(column.get_total_buffer_size() + COLUMN_BYTES for column in self.columns)


Reader: TypeAlias = Callable[[IO[bytes], Request], Iterator[Block] | Iterator[ArrowBatch]]
Batch: TypeAlias = Block | list[Cells]  # some rows of a matrix or of a table, ready for the store


def batch_rows(width: int) -> int:
    return max(BATCH_CELLS // max(width, 1), 1)
