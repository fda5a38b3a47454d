"""How a delimited file is written, judged from its first lines."""

import csv
from collections.abc import Sequence
from typing import NamedTuple

from dsvm.data.cells import NUMBER_LIKE
from dsvm.data.formats.batches import Request
from dsvm.data.formats.heading import SAMPLE_RECORDS, Record, decimal_mark, find_heading, usual_width

DELIMITERS = "\t;|,"  # on a tie the first wins: the later a character, the likelier it is within a cell
MAX_LINE_CHARACTERS = 16 << 20
JUDGED_RECORDS = 50


class Dialect(NamedTuple):
    delimiter: str
    decimal: str
    width: int
    names: list[str] | None  # None without a header
    first_line: int  # of the data, from 0


class _Sample(NamedTuple):
    records: list[Record]  # stripped, and without the blank ones
    lines: list[int]  # where each begins, and then where the last ends


def find_dialect(text: str, request: Request) -> Dialect:
    """`text` is the start of the file, in whole lines."""
    reading = request.reading
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_CHARACTERS))
    lines = text.split("\n", reading.skip_rows + SAMPLE_RECORDS)[reading.skip_rows : -1]
    usual = "\t" if reading.format == "tsv" else ","
    candidates = reading.delimiter or [mark for mark in DELIMITERS if any(mark in line for line in lines)]
    samples = {mark: _split(lines, mark, reading.skip_rows) for mark in candidates}
    tables = [mark for mark in samples if usual_width(samples[mark].records) > 1]
    delimiter = reading.delimiter or max(tables, key=lambda mark: _merit(samples[mark].records), default=usual)

    records, starts = samples.get(delimiter) or _split(lines, delimiter, reading.skip_rows)
    width, names, first = find_heading(records, starts, request)
    decimal = reading.decimal or decimal_mark({cell for record in records[first:] for cell in record})
    return Dialect(delimiter, decimal, width, names, starts[first])


def _split(lines: Sequence[str], delimiter: str, first_line: int) -> _Sample:
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter)
    sample = _Sample([], [first_line])
    for record in reader:
        cells = [cell.strip() for cell in record]
        if any(cells):
            sample.records.append(cells)
        else:
            sample.lines.pop()
        sample.lines.append(first_line + reader.line_num)
    return sample


def _merit(records: list[Record]) -> float:
    """The right delimiter gives records of one width, whose cells hold no other delimiter.

    The width alone cannot tell: `1,5;2,25;1` has as steady a number of commas as of semicolons.
    """
    width = usual_width(records)
    regular = [record for record in records if len(record) == width]
    cells = [cell for record in regular[:JUDGED_RECORDS] for cell in record]
    plain_share = sum(map(_is_plain, cells)) / len(cells)
    return (len(regular) / len(records)) ** 2 * (1 + plain_share)


def _is_plain(cell: str) -> bool:
    marks = [mark for mark in DELIMITERS if mark in cell]
    return not marks or (marks == [","] and cell.count(",") == 1 and bool(NUMBER_LIKE.match(cell)))
