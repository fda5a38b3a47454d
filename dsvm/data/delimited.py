"""CSV and TSV. DuckDB finds the delimiter, and Arrow splits the cells a few megabytes at a time."""

import csv
import io
import os
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import IO, Any

import duckdb
import pyarrow as pa
import pyarrow.csv

from dsvm.data.cells import NOT_A_NUMBER, NUMBER_LIKE, name_key
from dsvm.data.options import Reading
from dsvm.errors import InputError

BATCH_CHARACTERS = 8 << 20
MAX_LINE_CHARACTERS = 16 << 20
SAMPLE_LINES = 1000


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    names: list[str] | None  # None without a header
    first_line: int  # of the data, from 0
    titles: int
    decimal: str


def read_delimited(
    file: IO[bytes], name: str, reading: Reading, known: Collection[str], notes: list[str]
) -> Iterator[tuple[list[str] | None, list[Any], str]]:
    """Yield (column names, Arrow columns of strings, decimal mark). `known` names give a header away."""
    layout, line, skipped = None, 0, 0
    for text in _batches(file, name, reading):
        if layout is None:
            layout = _layout(text, name, reading, known)
            if layout.titles:
                notes.append(f"{name}: skipped {layout.titles} title line(s) above the table")
            line = layout.first_line
            text = "".join(text.split("\n", line)[line:])
        if text.strip():
            table, bad = _split(text, layout, name)
            skipped += len(bad)
            if skipped > reading.skip_bad_lines:
                row = bad[reading.skip_bad_lines - skipped]
                number = line + 1 + text.count("\n", 0, max(f"\n{text}".find(f"\n{row.text}\n"), 0))
                raise InputError(
                    f"{name}, line {number}: {row.actual_columns} cell(s) where the table has {layout.width}: "
                    f"{row.text[:60]!r}. Mend the line, or set data.skip_bad_lines: {skipped} to leave it out"
                )
            yield layout.names, table.columns, layout.decimal
        line += text.count("\n")
    if skipped:
        notes.append(f"{name}: left out {skipped} line(s) with the wrong number of cells")


def _batches(file: IO[bytes], name: str, reading: Reading) -> Iterator[str]:
    """Text that ends with a line, outside quotes."""
    stream = io.TextIOWrapper(file, reading.encoding)
    try:
        while text := stream.read(BATCH_CHARACTERS):
            parts, quotes, room = [text], text.count('"'), MAX_LINE_CHARACTERS
            while room > 0 and (quotes % 2 or not parts[-1].endswith("\n")) and (more := stream.readline(1 << 20)):
                parts.append(more)
                quotes, room = quotes + more.count('"'), room - len(more)
            if room <= 0 and not parts[-1].endswith("\n"):
                raise InputError(f"{name} has a line above the limit of {MAX_LINE_CHARACTERS:,} characters")
            if "\0" in text:
                raise UnicodeError("it holds NUL characters")
            yield "".join(parts).removesuffix("\n") + "\n"
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {reading.encoding.removesuffix('-sig')} text ({getattr(error, 'reason', error)}). "
            "Set data.encoding, for instance to cp1252 or utf-16"
        ) from None


def _split(text: str, layout: Layout, name: str) -> tuple[Any, list[Any]]:
    bad = []

    def set_aside(row: Any) -> str:
        if row.text.replace(layout.delimiter, "").strip():
            bad.append(row)
        return "skip"

    raw, names = text.encode(), [str(i) for i in range(layout.width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(raw),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(raw) + 1),
        pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=set_aside),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    ends = [row.text for row in bad if row.text.count('"') % 2 and "\n" in row.text.strip()]
    if len(table) and text.count('"') % 2 and (last := table.columns[-1][-1].as_py()).endswith("\n"):
        ends.append(last)
    if ends:
        raise InputError(f"{name}: a quote is opened and never closed, at {ends[0][:60]!r}")
    return table, bad


def _layout(text: str, name: str, reading: Reading, known: Collection[str]) -> Layout:
    lines = text.split("\n", reading.skip_rows + SAMPLE_LINES)[reading.skip_rows : -1]
    delimiter = reading.delimiter or _sniff(lines, name, "\t" if reading.format == "tsv" else ",")
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_CHARACTERS))
    reader, rows, starts = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter), [], [0]
    for record in reader:
        if any(cells := [cell.strip() for cell in record]):
            rows.append(cells)
            starts.append(reader.line_num)
        else:
            starts[-1] = reader.line_num
    if not rows:
        raise InputError(f"{name} has no rows")
    width = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])[0]
    filled = [sum(map(bool, row)) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    first = next(i for i, row in enumerate(rows) if 2 * filled[i] > usual and len(row) >= min(width, usual))
    top, body = rows[first], [row for row in rows[first + 1 :] if len(row) == width and row != rows[first]]
    header = _is_header(top, body, known) if reading.header is None else reading.header
    if not header:  # a thin row above may then be data
        first = next((i for i in range(first) if filled[i] > 1 or any(map(NUMBER_LIKE.match, rows[i]))), first)
    elif any(top[width:]) or any(any(row[len(top) :]) for row in body):
        raise InputError(
            f"{name}, line {reading.skip_rows + starts[first] + 1}: the header has {len(top)} cells, but the rows "
            f"have {width}. Mend it, or set data.delimiter or data.skip_rows"
        )
    decimal = reading.decimal or _decimal_mark({cell for row in rows[first + header :] for cell in row})
    names = (top + [""] * width)[:width] if header else None
    return Layout(delimiter, width, names, reading.skip_rows + starts[first + header], first, decimal)


def _sniff(lines: list[str], name: str, usual: str) -> str:
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        path = os.path.join(folder, "sample.csv")
        with open(path, "w", encoding="utf-8") as sample:
            sample.writelines(f"{line}\n" for line in lines if line.strip())
        query = "select Delimiter, len(Columns) from sniff_csv(?, all_varchar = true, ignore_errors = true)"
        try:
            [(delimiter, width)] = database.execute(query, [path]).fetchall()
        except duckdb.Error:
            raise InputError(f"{name}: found no table. If there is one, set data.delimiter") from None
    return delimiter if width > 1 else usual


def _is_header(top: list[str], body: list[list[str]], known: Collection[str]) -> bool:
    """A header holds known names, or words above numbers, or at least nothing that comes again below it."""
    matches = sum(name_key(cell) in known for cell in top)
    if 2 * matches > min(len(top), len(known)):
        return True
    if len(top) > 2 and top == [str(i) for i in range(len(top))]:  # as pandas names the columns of an array
        return True
    fresh, above_numbers = [], []
    for cell, column in zip(top, zip(*body, strict=True) if body else [()] * len(top), strict=False):
        if cell:
            fresh.append(cell not in column and not NUMBER_LIKE.match(cell) and cell.lower() not in NOT_A_NUMBER)
            values = [value for value in column if value.lower() not in {"", "?", *NOT_A_NUMBER}]
            if sum(bool(NUMBER_LIKE.match(value)) for value in values) > 0.9 * len(values):
                above_numbers.append(fresh[-1] and cell != "?")
    return any(above_numbers) if above_numbers else all(fresh) and (matches > 0 or not known)


def _decimal_mark(cells: set[str]) -> str:
    """A comma, if some number has one that cannot group thousands, and none has such a point."""

    def settled(mark: str) -> bool:
        number, grouped = re.compile(rf"[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?"), re.compile(r"[+-]?[1-9]\d{0,2}.\d{3}")
        return any(number.fullmatch(cell) and not grouped.fullmatch(cell) for cell in cells)

    return "," if settled(",") and not settled(".") else "."
