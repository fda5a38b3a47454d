"""Writing predictions batch by batch. The output appears whole or not at all."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, TypeAlias

import numpy as np

from dsvm.data.cells import as_number, spelt
from dsvm.data.files import check_replaceable
from dsvm.data.location import Location
from dsvm.errors import InputError

Columns: TypeAlias = Mapping[str, np.ndarray]

CHUNK_ROWS = 1 << 17


def check_output(output: Location, overwrite: bool = False, inputs: Sequence[Location] = ()) -> str:
    """Refuse a wrong place before any work is done. Return the format."""
    kind = str(output).rstrip("/").rpartition(".")[2].lower()
    if kind not in ("csv", "tsv", "parquet", "zarr"):
        raise InputError(f"{output}: the output must end in .csv, .tsv, .parquet or .zarr")
    check_replaceable(output, overwrite, inputs, folder=kind == "zarr")
    return kind


def write_predictions(
    output: Location, batches: Iterable[Columns], overwrite: bool = False, inputs: Sequence[Location] = ()
) -> int:
    """Each batch holds the same 1-D columns, of numbers or strings. Return the number of rows."""
    kind = check_output(output, overwrite, inputs)
    count = 0

    def counted() -> Iterator[Columns]:
        nonlocal count
        for batch in batches:
            count += len(next(iter(batch.values())))
            yield batch
        if not count:
            raise InputError(f"there are no rows to write to {output}")

    if kind == "zarr":
        with output.replacing_folder() as draft:
            _write_zarr(draft, counted())
    elif kind == "parquet":
        with output.replacing() as file:
            _write_parquet(file, counted())
    else:
        with output.replacing() as file:
            _write_csv(file, counted(), kind)
    return count


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. A leading apostrophe keeps it text."""
    risky = len(text) > 1 and re.match(r"[\t\r]|\s*[=+\-@]", text) and np.isnan(as_number(text))
    return f"'{text}" if risky else text


def _spellings(values: np.ndarray) -> list[str] | list[int]:
    if values.dtype.kind == "f":
        return ["" if value != value else spelt(value) for value in values.tolist()]
    if values.dtype.kind in "biu":
        return values.tolist()
    inert = {text: _inert(str(text)) for text in set(values.tolist())}
    return [inert[text] for text in values.tolist()]


def _write_csv(file: IO[bytes], batches: Iterable[Columns], kind: str) -> None:
    for number, batch in enumerate(batches):
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t" if kind == "tsv" else ",", lineterminator="\n")
        if number == 0:
            writer.writerow(map(_inert, batch))
        writer.writerows(zip(*map(_spellings, batch.values()), strict=True))
        file.write(text.getvalue().encode())


def _write_parquet(file: IO[bytes], batches: Iterable[Columns]) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    writer = None
    try:
        for batch in batches:
            table = pa.table(
                {name: pa.array(a, pa.string() if a.dtype.kind in "OU" else None) for name, a in batch.items()}
            )
            writer = writer or pyarrow.parquet.ParquetWriter(file, table.schema)
            writer.write_table(table.cast(writer.schema))
    finally:
        if writer is not None:
            writer.close()


def _write_zarr(location: Location, batches: Iterable[Columns]) -> None:
    """One array for each column. The attribute `columns` keeps their order, and maps their names to the arrays."""
    from dsvm.data.store.mark import open_group
    from dsvm.data.store.writing import ArrayWriter

    group = open_group(location, "w")
    writers: dict[str, ArrayWriter] = {}
    for batch in batches:
        for name, values in batch.items():
            if name not in writers:
                plain = re.fullmatch(r"(?!__|\.|zarr\.json$|column\d+$)[^/\\\0]{1,100}", name)
                writers[name] = ArrayWriter(group, name if plain else f"column{len(writers)}", CHUNK_ROWS)
            writers[name].append(values)
    for writer in writers.values():
        writer.flush()
    group.attrs["columns"] = {name: writer.name for name, writer in writers.items()}
