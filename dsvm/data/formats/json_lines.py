"""JSON Lines: one object on each line. A key that an object lacks is an empty cell.

One JSON array of objects is read too, but whole.
"""

import io
import itertools
import json
from collections.abc import Iterator
from typing import IO

from dsvm.data.formats.arrow import column_of
from dsvm.data.formats.batches import CELL_CHARACTERS, ArrowBatch, Request, batch_rows
from dsvm.errors import InputError


def read(file: IO[bytes], request: Request) -> Iterator[ArrowBatch]:
    """In two passes, since a key may first appear on the last line."""
    text = io.TextIOWrapper(file, request.reading.encoding)
    widths: dict[str, int] = {}  # the most cells that each key's list or text counts as
    for row in _objects(text, request.name):
        for name, value in row.items():
            widths[name] = max(widths.get(name, 1), _n_cells(value))
    names = list(widths)
    text.seek(0)
    objects = _objects(text, request.name)
    for rows in iter(lambda: list(itertools.islice(objects, batch_rows(sum(widths.values())))), []):
        yield ArrowBatch(names, [column_of([row.get(name) for row in rows]) for name in names])


def _n_cells(value: object) -> int:
    if isinstance(value, str):
        return len(value) // CELL_CHARACTERS
    return len(value) if isinstance(value, list) else 1


def _objects(text: IO[str], name: str) -> Iterator[dict[str, object]]:
    for number, line in enumerate(text, 1):
        if line.isspace():
            continue
        if number == 1 and line.lstrip().startswith("["):
            yield from _array(line + text.read(), name)
            return
        try:
            found = json.loads(line)
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise InputError(f"{name}, line {number}: expected one whole JSON object, found {line.strip()[:60]!r}")
        yield found


def _array(text: str, name: str) -> list[dict[str, object]]:
    rows = json.loads(text)
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{name}: each row must be a JSON object, whose keys name the columns")
    return rows
