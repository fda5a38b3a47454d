"""Opening any input as a store, converting it first if it is not one."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dsvm.data.columns import ColumnKey
from dsvm.data.files import InputFile, check_replaceable, find_files, is_store
from dsvm.data.fingerprint import HEAD_BYTES, fingerprint, revision_of
from dsvm.data.formats.batches import Batch, Expected, Findings
from dsvm.data.formats.catalogue import STORE, format_of
from dsvm.data.formats.keys import Reading
from dsvm.data.formats.reading import read_files
from dsvm.data.location import Location, PathLike, explained
from dsvm.data.options import DataOptions
from dsvm.data.store.mark import VERSION
from dsvm.data.store.matrices import StoredMatrix
from dsvm.data.store.opening import is_intact, open_store
from dsvm.data.store.spans import PASS_BYTES, Span
from dsvm.data.store.tables import StoredTable
from dsvm.data.store.writing import write_store
from dsvm.errors import InputError, RunError


class Precedent(Protocol):
    """How a model's training input was read, and what it held. A `Recipe` is one."""

    @property
    def reading(self) -> Reading: ...

    @property
    def origin(self) -> str: ...

    @property
    def allow_missing_chunks(self) -> bool: ...

    @property
    def columns(self) -> tuple[str, ...]: ...

    @property
    def n_features(self) -> int: ...


@dataclass(frozen=True)
class Dataset:
    """Raw rows in a store. A `Recipe` makes them ready for a kernel."""

    location: Location  # of the store
    data: StoredMatrix | StoredTable
    options: DataOptions
    notes: tuple[str, ...]  # lines to print about the reading
    origin: str  # tells the input from others, so that a model can read it again as it did in training

    @property
    def name(self) -> str:
        return self.data.name

    @property
    def n_rows(self) -> int:
        return self.data.n_rows

    def raw(self, keys: Sequence[ColumnKey], start: int, stop: int) -> dict[str, np.ndarray]:
        """Columns to carry into predictions: strings if the column has any text, else float64 with NaN for empty."""
        if not isinstance(self.data, StoredTable):
            if keys:
                raise InputError(f"{self.name} is not a table, so it has no columns to carry")
            return {}
        schema = self.data.schema
        positions = schema.require_values(keys, self.name, "to carry")
        columns = zip(positions, self.data.read(Span(start, stop), positions), strict=True)
        return {schema.names[i]: cells.numbers if cells.text is None else cells.spellings() for i, cells in columns}


def open_data(path: PathLike, options: DataOptions, scratch: Location, like: Precedent | None = None) -> Dataset:
    """Open a store in place, or stream anything else into one under `scratch`, unless it is there already."""
    source = Location.of(path, options.storage_options)
    files = _files(source, options)
    origin = _origin(source, files)
    expected = Expected()
    if like is not None:
        options = _inherit(options, like, origin, format_of(files[0].location) if files else STORE)
        if like.origin != origin:
            expected = Expected(like.columns, like.n_features)
    if not files:
        return _open(source, source, options, origin)

    key = _digest(VERSION, str(source), fingerprint(source), options.reading.model_dump_json(), expected)
    store = scratch / f"input-{key}.zarr"
    if not is_intact(store):
        findings = Findings()
        _write(store, read_files(files, options.reading, expected, findings), findings)
    return _open(store, source, options, origin)


def convert(source: PathLike, store: PathLike, options: DataOptions | None = None, overwrite: bool = False) -> Location:
    """Stream any input into a store. Only the reading keys matter: a store holds raw values."""
    options = options or DataOptions()
    source = Location.of(source, options.storage_options)
    store = Location.of(store, options.storage_options)
    files = _files(source, options)
    with explained(store, "write", RunError):
        check_replaceable(store, overwrite, [source, *(file.location for file in files)])
    findings = Findings()
    if files:
        batches = read_files(files, options.reading, Expected(), findings)
        _write(store, batches, findings)
    else:
        _write(store, _copy(_open(source, source, options, "").data, findings), findings)
    return store


def _copy(data: StoredMatrix | StoredTable, findings: Findings) -> Iterable[Batch]:
    spans = data.spans(PASS_BYTES)
    if isinstance(data, StoredMatrix):
        findings.is_svmlight = data.lowest_index is not None
        return (data.read(span) for span in spans)
    findings.schema = data.schema
    return (data.read(span, range(len(data.schema.names))) for span in spans)


def _files(source: Location, options: DataOptions) -> list[InputFile]:
    """Empty for a store."""
    with explained(source, "read"):
        if options.format == STORE or (source.name.endswith(".zarr") and source.exists()):
            return []
        if (source.is_local or format_of(source) is None) and is_store(source):
            return []
        return find_files(source)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _origin(source: Location, files: Sequence[InputFile]) -> str:
    """Models keep it, so how it is made cannot change. Unlike a fingerprint, it survives the copying of large data."""
    if not files:
        return _digest(str(source))
    with explained(source, "read"):
        return _digest(files[0].location.head(HEAD_BYTES), [revision_of(file.location).size for file in files])


def _inherit(options: DataOptions, like: Precedent, origin: str, extension: str | None) -> DataOptions:
    """The training input is read as it was then. Another file takes only the keys that can drop no row."""
    keys = like.reading.model_dump(exclude_defaults=True)
    if origin == like.origin:
        keys["allow_missing_chunks"] = like.allow_missing_chunks
    else:
        safe = {"text"}
        if extension == "npy":
            safe |= {"target", "weight"}
        if extension is None:
            safe.add("format")
        keys = {key: value for key, value in keys.items() if key in safe}
    return options.model_copy(update={key: keys[key] for key in keys.keys() - options.model_fields_set})


def _write(store: Location, batches: Iterable[Batch], findings: Findings) -> None:
    """A new store is written in place, marked incomplete; an old one stays until its successor is whole."""
    with (
        explained(store, "write", RunError),
        store.replacing_folder() if store.exists() else nullcontext(store) as draft,
    ):
        try:
            write_store(draft, batches, findings)
        except BaseException:
            draft.remove()
            raise


def _open(store: Location, source: Location, options: DataOptions, origin: str) -> Dataset:
    weight = options.weight if isinstance(options.weight, str) else None
    with explained(source, "read"):
        contents = open_store(store, str(source), options.arrays, weight, options.allow_missing_chunks)
    without_credentials = options.model_copy(update={"storage_options": {}})
    return Dataset(store, contents.data, without_credentials, tuple(contents.notes), origin)
