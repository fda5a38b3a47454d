"""From a path, folder or glob to one stream of batches."""

import lzma
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
from fsspec.compression import compr
from fsspec.utils import infer_compression
from scipy import sparse

from dsvm.data.arrays import read_npy, read_npz
from dsvm.data.blocks import Block
from dsvm.data.cells import Cells, find_column, listing, name_key, parse_cells
from dsvm.data.location import Location
from dsvm.data.options import Reading
from dsvm.data.store import Facts
from dsvm.errors import InputError

_FORMATS = {name: name for name in ("csv", "tsv", "parquet", "npy", "npz")} | {"tab": "tsv", "pq": "parquet"}
_DAMAGE = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tokenize.TokenError)


def find_files(source: Location) -> list[Location]:
    """In natural order: part2 comes before part10. A folder's hidden files and `_SUCCESS` marks are no data."""
    fs, path = source.fs, source.path
    if fs.isfile(path):
        return [source]
    if fs.isdir(path):
        paths = [found for found in fs.find(path) if not re.search(r"/[._]", found[len(path) :])]
    else:
        paths = [found for found in fs.glob(path) if fs.isfile(found)]
    if not paths:
        raise InputError(f"{source}: no such file" if not fs.isdir(path) else f"{source}: the folder has no files")
    paths.sort(key=lambda found: [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", found))])
    return [Location(found if source.is_local else fs.unstrip_protocol(found), source.options) for found in paths]


def _compression(file: Location) -> str | None:
    return infer_compression(str(file))


def format_of(file: Location) -> str | None:
    """What the extension says."""
    name = str(file).lower()
    return _FORMATS.get((name.rpartition(".")[0] if _compression(file) else name).rpartition(".")[2])


@contextmanager
def _opened(file: Location, kind: str) -> Iterator[IO[bytes]]:
    try:
        with file.open() as raw, compr[_compression(file)](raw, mode="r") as stream:
            yield stream
    except InputError:
        raise
    except (*_DAMAGE, NotImplementedError) as error:
        raise InputError(f"{file} cannot be read as {kind}: {file.redact(error)}") from None


def read_files(
    files: Sequence[Location], reading: Reading, facts: Facts, known: Sequence[str] = (), width: int | None = None
) -> Iterator[Any]:
    """Blocks for a matrix, lists of `Cells` for a table. `known` and `width` are a model's columns and features."""
    first, empty = None, True
    for file in files:
        kind = reading.format or format_of(file) or "svmlight"
        with _opened(file, kind) as stream:
            for batch in _read(stream, file, reading.model_copy(update={"format": kind}), facts, known, width):
                if (form := _form(batch, kind)) != (first := first or form):
                    raise InputError(f"{file} holds {form}, but {files[0]} holds {first}")
                empty = False
                yield batch
    if empty:
        raise InputError(f"{files[0]} has no rows")


def _form(batch: Any, kind: str) -> str:
    if not isinstance(batch, Block):
        return "a table"
    if kind == "svmlight":
        return "svmlight rows"
    labels = "no labels" if batch.y is None else "text labels" if batch.y.dtype.kind == "U" else "numeric labels"
    return f"a {'sparse' if sparse.issparse(batch.X) else 'dense'} matrix of {batch.X.shape[1]} columns with {labels}"


def _read(
    stream: IO[bytes], file: Location, reading: Reading, facts: Facts, known: Sequence[str], width: int | None
) -> Iterator[Any]:
    name = str(file)
    if reading.format == "svmlight":
        from dsvm.data.svmlight import read_svmlight

        facts.svmlight = True
        return read_svmlight(stream, name)
    if reading.format == "npy":
        return read_npy(stream, name, reading, width)
    if reading.format == "npz":
        return read_npz(stream, name, reading)
    if reading.format == "parquet":
        return _aligned(_read_parquet(stream, name), name, reading, facts)
    from dsvm.data.delimited import read_delimited

    names = {name_key(key) for key in (*known, reading.target, reading.weight, reading.text) if isinstance(key, str)}
    return _aligned(read_delimited(stream, name, reading, names, facts.notes), name, reading, facts, skip_blank=True)


def _read_parquet(stream: IO[bytes], name: str) -> Iterator[tuple[list[str], list[Any], str]]:
    """Folders named `key=value` on the way to the file add columns, as in Hive."""
    import pyarrow as pa
    import pyarrow.parquet

    reader = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True)
    names = [f.name for f in reader.schema_arrow if not re.fullmatch(r"__(index_level_\d+|null_dask_index)__", f.name)]
    for field in reader.schema_arrow:
        if pa.types.is_nested(field.type):
            raise InputError(f"{name}: column {field.name!r} holds {field.type}; dsvm needs one value in each cell")
    folders = re.search(r"(/[^/=]+=[^/]*)*/[^/]*$", name)
    pairs = re.findall(r"/([^/=]+)=([^/]*)(?=/)", folders.group() if folders else "")
    keys = {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs if key not in names}
    for batch in reader.iter_batches(max((1 << 20) // max(len(names), 1), 1), columns=names, use_threads=False):
        yield [*names, *keys], [*batch.columns, *(pa.repeat(value, len(batch)) for value in keys.values())], "."


def _aligned(
    batches: Iterator[Any], name: str, reading: Reading, facts: Facts, skip_blank: bool = False
) -> Iterator[list[Cells]]:
    """Every file's columns, in the order of the first file."""
    order: list[Any] = []
    for header, columns, decimal in batches:
        if not order:
            names = [(cell or "").strip() or f"column{i}" for i, cell in enumerate(header or [""] * len(columns))]
            if len(set(names)) < len(names):
                twice = next(cell for cell in names if names.count(cell) > 1)
                raise InputError(f"{name} has two columns named {twice!r}. If that is data, set data.header: false")
            if not facts.columns:
                facts.columns, facts.header = names, header is not None
            order = [find_column(column, names) for column in facts.columns]
            if None in order or len(names) != len(order):
                raise InputError(f"{name} has the columns {listing(names)}; earlier files had {listing(facts.columns)}")
        text = None if reading.text is None else find_column(reading.text, facts.columns)
        cells = [parse_cells(columns[source], decimal, i == text) for i, source in enumerate(order)]
        if skip_blank and (blank := np.logical_and.reduce([column.is_empty for column in cells])).any():
            cells = [column[~blank] for column in cells]
        if cells and len(cells[0].numbers):
            yield cells
