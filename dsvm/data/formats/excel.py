"""Excel and OpenDocument workbooks, through calamine, which loads a whole sheet."""

import itertools
from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from dsvm.data.cells import spelt
from dsvm.data.columns import Schema, listing, name_key
from dsvm.data.formats.batches import ArrowBatch, Request, batch_rows
from dsvm.data.formats.heading import SAMPLE_RECORDS, decimal_mark, find_heading
from dsvm.errors import InputError

HEADER_ROWS = 50  # searched for known names, to choose among sheets


def read(file: IO[bytes], request: Request) -> Iterator[ArrowBatch]:
    try:
        sheet = _sheet(CalamineWorkbook.from_filelike(file), request)
        rows = sheet.to_python()
    except CalamineError as error:
        raise ValueError(error) from None
    first_line = sheet.start[0] if sheet.start else 0
    filled = (
        (line, row)
        for line, row in enumerate(rows, first_line)
        if line >= request.reading.skip_rows and any(_spelling(value) for value in row)
    )
    sample = dict(itertools.islice(filled, SAMPLE_RECORDS))
    lines = list(sample)
    width, names, first = find_heading([[_spelling(value) for value in row] for row in sample.values()], lines, request)
    if first == len(lines):
        return
    words = {value.strip() for row in sample.values() for value in row if isinstance(value, str)}
    decimal = request.reading.decimal or decimal_mark(words)  # for numbers that were typed in as text

    step = batch_rows(width)
    for start in range(lines[first] - first_line, len(rows), step):
        columns = zip(*rows[start : start + step], strict=True)
        texts = [pa.array([_spelling(value, decimal) for value in column], pa.string()) for column in columns]
        yield ArrowBatch(names, texts, decimal, skips_blank_rows=True)


def _spelling(value: object, decimal: str = ".") -> str:
    return spelt(value).replace(".", decimal) if isinstance(value, float) else str(value).strip()


def _sheet(book: CalamineWorkbook, request: Request) -> CalamineSheet:
    """The one that `data.sheet` names, or the visible one that is likeliest to hold the table."""
    wanted = request.reading.sheet
    if wanted is not None:
        position = Schema(tuple(book.sheet_names)).find(wanted)
        if position is None:
            raise InputError(f"{request.name} has no sheet {wanted!r}. Its sheets are: {listing(book.sheet_names)}")
        return book.get_sheet_by_index(position)
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    sheet = _likeliest(map(book.get_sheet_by_name, names), request.known_names)
    if sheet is None:
        raise InputError(f"{request.name} has no rows")
    if len(names) > 1:
        others = listing([name for name in names if name != sheet.name])
        request.notes.append(f"{request.name}: read the sheet {sheet.name!r}; data.sheet chooses another: {others}")
    return sheet


def _likeliest(sheets: Iterable[CalamineSheet], known: set[str]) -> CalamineSheet | None:
    """The first with most of the known column names in one row, or else the largest. The others may be notes."""
    largest = None
    for sheet in sheets:
        for row in sheet.to_python(nrows=HEADER_ROWS):
            if 2 * len(known & {name_key(_spelling(value)) for value in row}) > len(known):
                return sheet
        if largest is None or sheet.height * sheet.width > largest.height * largest.width:
            largest = sheet
    return largest
