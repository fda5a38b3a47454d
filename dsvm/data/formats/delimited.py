"""CSV and TSV. Arrow splits the cells, a few megabytes at a time."""

import csv
import io
from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.csv

from dsvm.data.formats.batches import ArrowBatch, Request
from dsvm.data.formats.dialect import MAX_LINE_CHARACTERS, Dialect, find_dialect
from dsvm.errors import InputError

BATCH_CHARACTERS = 8 << 20
READ_CHARACTERS = 1 << 20  # of a line at a time, so that an endless one is noticed


def read(file: IO[bytes], request: Request) -> Iterator[ArrowBatch]:
    allowed = request.reading.skip_bad_lines
    dialect = None
    line = n_skipped = 0
    for text in _texts(file, request):
        if dialect is None:
            dialect = find_dialect(text, request)
            line = dialect.first_line
            text = "".join(text.split("\n", line)[line:])
        if text.strip():
            table, bad = _split(text, dialect, request.name)
            if n_skipped + len(bad) > allowed:
                row = bad[allowed - n_skipped]
                number = line + 1 + text.count("\n", 0, max(f"\n{text}".find(f"\n{row.text}\n"), 0))
                raise InputError(
                    f"{request.name}, line {number}: {row.actual_columns} cell(s) where the table has {dialect.width}: "
                    f"{row.text[:60]!r}. Mend the line, or set data.skip_bad_lines: {n_skipped + len(bad)} to leave "
                    "it out"
                )
            n_skipped += len(bad)
            yield ArrowBatch(dialect.names, table.columns, dialect.decimal, skips_blank_rows=True)
        line += text.count("\n")
    if n_skipped:
        request.notes.append(f"{request.name}: left out {n_skipped} line(s) with the wrong number of cells")


def _texts(file: IO[bytes], request: Request) -> Iterator[str]:
    """Text that ends with a line, outside quotes."""
    stream = io.TextIOWrapper(file, request.reading.encoding)
    for text in iter(lambda: stream.read(BATCH_CHARACTERS), ""):
        if "\0" in text:
            raise UnicodeError("it holds NUL characters")
        parts = [text]
        quotes = text.count('"')
        room = MAX_LINE_CHARACTERS
        while room > 0 and (quotes % 2 or not parts[-1].endswith("\n")):
            more = stream.readline(READ_CHARACTERS)
            if not more:
                break
            parts.append(more)
            quotes += more.count('"')
            room -= len(more)
        if room <= 0 and not parts[-1].endswith("\n"):
            raise InputError(f"{request.name} has a line above the limit of {MAX_LINE_CHARACTERS:,} characters")
        yield "".join(parts).removesuffix("\n") + "\n"


def _split(text: str, dialect: Dialect, name: str) -> tuple[pa.Table, list[pyarrow.csv.InvalidRow]]:
    """The rows of the right width, and the others."""
    table, bad = _parse(text, dialect)
    _refuse_open_quote(text, table, bad, name)
    if not bad:
        return table, bad
    n_needed = _needed_cells(table, dialect)
    mended = {row.text: _to_width(row.text, dialect, n_needed) for row in bad}
    if all(old == new for old, new in mended.items()):
        return table, bad
    return _parse("\n".join(mended.get(line, line) for line in text.split("\n")), dialect)


def _parse(text: str, dialect: Dialect) -> tuple[pa.Table, list[pyarrow.csv.InvalidRow]]:
    bad = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(dialect.delimiter, "").strip():
            bad.append(row)
        return "skip"

    raw = text.encode()
    names = [str(i) for i in range(dialect.width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(raw),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(raw) + 1),
        pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True, invalid_row_handler=set_aside),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return table, bad


def _refuse_open_quote(text: str, table: pa.Table, bad: list[pyarrow.csv.InvalidRow], name: str) -> None:
    ends = [row.text for row in bad if row.text.count('"') % 2 and "\n" in row.text.strip()]
    if len(table) and text.count('"') % 2:
        last_cell = table.columns[-1][-1].as_py()
        if last_cell.endswith("\n"):
            ends.append(last_cell)
    if ends:
        raise InputError(f"{name}: a quote is opened and never closed, at {ends[0][:60]!r}")


def _needed_cells(table: pa.Table, dialect: Dialect) -> int:
    """The width without the last columns, if they have no name and nothing in them."""
    count = dialect.width
    while count and not (dialect.names and dialect.names[count - 1]):
        if any(cell.strip() for cell in table.column(count - 1).unique().to_pylist()):
            break
        count -= 1
    return count


def _to_width(line: str, dialect: Dialect, n_needed: int) -> str:
    """A line that differs from the others only in its trailing separators is given theirs."""
    cells = next(csv.reader([line], delimiter=dialect.delimiter))
    if len(cells) < n_needed or any(cell.strip() for cell in cells[n_needed:]):
        return line
    if len(cells) < dialect.width:
        return line + dialect.delimiter * (dialect.width - len(cells))
    return line.rsplit(dialect.delimiter, len(cells) - dialect.width)[0]
