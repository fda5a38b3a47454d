"""Finding the table in rows of text, as people lay one out: titles, then perhaps a header, then the data."""

import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from dsvm.data.cells import NOT_A_NUMBER, NUMBER_LIKE
from dsvm.data.columns import name_key
from dsvm.data.formats.batches import Request
from dsvm.errors import InputError

Record: TypeAlias = list[str]

SAMPLE_RECORDS = 1000
NUMERIC_SHARE = 0.9  # a column with a few stray words is still one of numbers
_NO_VALUE = frozenset({"", "?", *NOT_A_NUMBER})


class Heading(NamedTuple):
    width: int
    names: list[str] | None  # None without a header
    first_record: int  # of the data


def usual_width(records: Iterable[Record]) -> int:
    """The most frequent number of cells; the greater of two equally frequent ones."""
    counts = Counter(map(len, records))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def find_heading(records: Sequence[Record], lines: Sequence[int], request: Request) -> Heading:
    """`records` are the first that hold anything, stripped, and `lines` says where each begins, from 0."""
    if not records:
        raise InputError(f"{request.name} has no rows")
    width = usual_width(records)
    filled = [sum(map(bool, record)) for record in records]
    usual = statistics.median_high(filled)
    first = next(i for i, record in enumerate(records) if 2 * filled[i] > usual and len(record) >= min(width, usual))
    top = records[first]
    body = [record for record in records[first + 1 :] if len(record) == width and record != top]

    has_header = request.reading.header
    if has_header is None:
        has_header = _is_header(top, body, request.known_names)
    if not has_header:  # a thin row above may then be data
        first = next((i for i in range(first) if filled[i] > 1 or any(map(NUMBER_LIKE.match, records[i]))), first)
    elif any(top[width:]) or any(any(record[len(top) :]) for record in body):
        raise InputError(
            f"{request.name}, line {lines[first] + 1}: the header has {len(top)} cells, but the rows have {width}. "
            "Mend it, or set data.delimiter or data.skip_rows"
        )
    if first:
        request.notes.append(f"{request.name}: skipped {first} title line(s) above the table")
    if not has_header:
        return Heading(width, None, first)
    return Heading(width, (top + [""] * width)[:width], first + 1)


def _is_header(top: Record, body: list[Record], known: Collection[str]) -> bool:
    """A header holds known names, or words above numbers, or at least nothing that comes again below it."""
    matches = sum(name_key(cell) in known for cell in top)
    if 2 * matches > min(len(top), len(known)):
        return True
    counted = [str(i) for i in range(len(top))]
    if len(top) > 2 and top in (counted, ["", *counted[:-1]]):  # as pandas names the columns of an array
        return True
    are_fresh = []
    are_names_of_numbers = []
    columns = zip(*body, strict=True) if body else [()] * len(top)
    for cell, column in zip(top, columns, strict=False):
        if not cell:
            continue
        is_fresh = cell not in column and not NUMBER_LIKE.match(cell) and cell.lower() not in NOT_A_NUMBER
        are_fresh.append(is_fresh)
        values = [value for value in column if value.lower() not in _NO_VALUE]
        if sum(bool(NUMBER_LIKE.match(value)) for value in values) > NUMERIC_SHARE * len(values):
            are_names_of_numbers.append(is_fresh and cell != "?")
    if are_names_of_numbers:
        return any(are_names_of_numbers)
    return all(are_fresh) and (matches > 0 or not known)


def decimal_mark(cells: Collection[str]) -> str:
    """A comma, if some number has one that cannot group thousands, and none has such a point."""
    grouped = re.compile(r"[+-]?[1-9]\d{0,2}.\d{3}")

    def is_settled(mark: str) -> bool:
        number = re.compile(rf"[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?")
        return any(number.fullmatch(cell) and not grouped.fullmatch(cell) for cell in cells)

    return "," if is_settled(",") and not is_settled(".") else "."
