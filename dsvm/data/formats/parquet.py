"""Parquet, with the columns that Hive's `key=value` folders stand for."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet

from dsvm.data.files import InputFile
from dsvm.data.formats.arrow import holds_lists
from dsvm.data.formats.batches import CELL_CHARACTERS, ArrowBatch, Request, batch_rows

BUFFER_BYTES = 1 << 16
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")


def read(file: IO[bytes], request: Request) -> Iterator[ArrowBatch]:
    """A pandas index and the folders above the given path are implicit columns."""
    reader = pyarrow.parquet.ParquetFile(
        file, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )
    schema = reader.schema_arrow
    stored = [name for name in schema.names if not _UNNAMED_INDEX.fullmatch(name)]
    pandas_index = (schema.pandas_metadata or {}).get("index_columns", [])
    below, above = _folder_keys(request.file)

    explicit = [name for name in stored if name not in pandas_index]
    explicit += [key for key in below if key not in stored]
    implicit = [name for name in dict.fromkeys([*stored, *above]) if name not in explicit]
    names = explicit + implicit
    nested = {field.name: str(field.type) for field in schema if _is_unreadable(field.type)}
    unreadable = {position: nested[name] for position, name in enumerate(names) if name in nested}
    flat = [name for name in stored if name not in nested]
    constants = dict.fromkeys(nested, "") | {key: value for key, value in (above | below).items() if key not in stored}

    for batch in reader.iter_batches(batch_rows(len(names) + _bulk(reader.metadata)), columns=flat, use_threads=False):
        found = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns = [pa.repeat(constants[name], len(batch)) if name in constants else found[name] for name in names]
        yield ArrowBatch(names, columns, n_implicit=len(implicit), unreadable=unreadable)


def _is_unreadable(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) and not holds_lists(kind)


def _bulk(metadata: pyarrow.parquet.FileMetaData) -> int:
    """How many more cells the mean row's lists and long texts count as."""
    columns = [metadata.schema.column(i) for i in range(metadata.num_columns)]
    lists = [i for i, column in enumerate(columns) if column.max_repetition_level]
    texts = [i for i, column in enumerate(columns) if column.physical_type == "BYTE_ARRAY"]
    n_cells = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        n_cells += sum(group.column(i).num_values for i in lists)
        n_cells += sum(group.column(i).total_uncompressed_size for i in texts) // CELL_CHARACTERS
    return n_cells // max(metadata.num_rows, 1)


def _folder_keys(file: InputFile) -> tuple[dict[str, str], dict[str, str]]:
    """Those below the given path, and those of an unbroken run of such folders that leads to the file."""
    below = file.name.split("/")[:-1]
    upward = reversed(str(file.location).replace("\\", "/").partition("::")[0].split("/")[:-1])
    return _pairs(below), _pairs(reversed(list(itertools.takewhile(lambda folder: "=" in folder, upward))))


def _pairs(folders: Iterable[str]) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}
