"""Joining the batches of one or more files into one table, with the columns of the first."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dsvm.data.cells import Cells
from dsvm.data.columns import Schema, default_name, listing
from dsvm.data.formats.arrow import holds_lists, parse_cells
from dsvm.data.formats.batches import ArrowBatch, Findings, Request
from dsvm.errors import InputError

RAGGED = "lists that differ in length"


def assemble(batch: ArrowBatch, request: Request, findings: Findings) -> list[Cells]:
    """The batch's cells, in the order of `findings.schema`, which this keeps up to date."""
    cells, own = _parsed(batch, request.name)
    n_rows = len(cells[0]) if cells else 0
    schema = findings.schema or own
    sources = _sources(schema, own, request.name)
    ordered = [Cells.blank(n_rows) if source is None else cells[source] for source in sources]

    n_explicit = len(own.explicit)
    filled = [i for i, source in enumerate(sources) if source is not None and source < n_explicit]
    unreadable = {
        name: own.unreadable[own.names[source]]
        for name, source in zip(schema.names, sources, strict=True)
        if source is not None and own.names[source] in own.unreadable
    }
    lists = _list_lengths(schema, ordered, findings, unreadable)
    findings.schema = schema = replace(
        schema,
        n_implicit=min(schema.n_implicit, len(sources) - 1 - max(filled, default=-1)),
        unreadable=unreadable | dict(schema.unreadable),
        lists=lists,
    )

    text = None if request.reading.text is None else schema.find(request.reading.text)
    if text is not None and schema.names[text] not in unreadable:
        source = sources[text]
        if source is not None:
            ordered[text] = parse_cells(batch.columns[source], batch.decimal, verbatim=True)
    if batch.skips_blank_rows:
        is_blank = np.logical_and.reduce([column.is_empty for column in ordered])
        if is_blank.any():
            return [column[~is_blank] for column in ordered]
    return ordered


def _list_lengths(
    schema: Schema, columns: list[Cells], findings: Findings, unreadable: dict[str, str]
) -> dict[str, int]:
    """A column's first list sets the length. Where other cells do not fit it, the column is added to `unreadable`."""
    lengths = dict(schema.lists)
    for name, cells in zip(schema.names, columns, strict=True):
        if cells.lists is not None:
            if lengths.setdefault(name, cells.lists.shape[1]) != cells.lists.shape[1]:
                unreadable[name] = RAGGED
        elif name not in findings.with_single_values and not cells.is_empty.all():
            findings.with_single_values.add(name)
    unreadable |= dict.fromkeys(findings.with_single_values.intersection(lengths), "both lists and single values")
    return lengths


def _parsed(batch: ArrowBatch, where: str) -> tuple[list[Cells], Schema]:
    """The batch by itself."""
    given = [""] * len(batch.columns) if batch.names is None else [name.strip() for name in batch.names]
    names = tuple(name or default_name(i) for i, name in enumerate(given))
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{where} has two columns named {twice!r}. If that is data, set data.header: false")

    unreadable = {names[position]: kind for position, kind in batch.unreadable.items()}
    cells = []
    for name, column in zip(names, batch.columns, strict=True):
        try:
            cells.append(parse_cells(column, batch.decimal))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # an error only if something uses the column
            cells.append(Cells.blank(len(column)))
            unreadable[name] = RAGGED if holds_lists(column.type) else str(column.type)

    n_explicit = len(names) - batch.n_implicit
    while n_explicit and not given[n_explicit - 1] and cells[n_explicit - 1].is_empty.all():
        n_explicit -= 1
    n_row_labels = next((i for i, name in enumerate(given) if name), 0)
    return cells, Schema(names, batch.names is not None, len(names) - n_explicit, n_row_labels, unreadable)


def _sources(schema: Schema, own: Schema, where: str) -> list[int | None]:
    """Where each column of `schema` is in `own`. Only an implicit column may be absent from either."""
    if own.names == schema.names:
        return list(range(len(own.names)))
    sources = [own.find(name) for name in schema.names]
    if None in sources[: len(schema.explicit)] or not set(sources) >= set(range(len(own.explicit))):
        raise InputError(
            f"{where} has the columns {listing(own.explicit)}; earlier files had {listing(schema.explicit)}"
        )
    return sources
