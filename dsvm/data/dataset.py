"""Opening any input as a store, converting it first if it is not one."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dsvm.data import store as stores
from dsvm.data.cells import require_column
from dsvm.data.location import Location
from dsvm.data.matrices import StoredMatrix
from dsvm.data.options import DataOptions
from dsvm.data.readers import find_files, format_of, read_files
from dsvm.data.store import Facts, StoredTable
from dsvm.errors import InputError, RunError

if TYPE_CHECKING:
    from dsvm.data.recipe import Recipe

Path: TypeAlias = "str | os.PathLike[str] | Location"
PASS_BYTES = 32 << 20  # what a pass on the driver holds at a time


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

    @property
    def columns(self) -> tuple[str, ...]:
        """Empty for a matrix."""
        return self.data.columns if isinstance(self.data, StoredTable) else ()

    def raw(self, keys: Sequence[int | str], start: int, stop: int) -> dict[str, np.ndarray]:
        """Columns to carry into predictions: strings if the column has any text, else float64 with NaN for empty."""
        if not isinstance(self.data, StoredTable):
            if keys:
                raise InputError(f"{self.name} is not a table, so it has no columns to carry")
            return {}
        positions = [require_column(key, self.columns, self.name, "to carry") for key in keys]
        columns = zip(positions, self.data.read(start, stop, positions), strict=True)
        return {self.columns[i]: cells.numbers if cells.text is None else cells.spellings() for i, cells in columns}


@contextmanager
def _explained(location: Location, failure: type[Exception], verb: str) -> Iterator[None]:
    """A file system's failure as one message, without credentials. Remote ones raise classes of their own."""
    try:
        yield
    except (InputError, RunError, MemoryError):
        raise
    except Exception as error:
        if location.is_local and not isinstance(error, OSError):
            raise
        raise failure(f"cannot {verb} {location}: {location.redact(error)}") from None


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _files(source: Location, options: DataOptions) -> list[Location]:
    """Empty for a store."""
    with _explained(source, InputError, "read"):
        if options.format == "zarr" or str(source).rstrip("/").endswith(".zarr") and source.exists():
            return []
        return [] if not source.fs.isfile(source.path) and stores.is_store(source) else find_files(source)


def _write(store: Location, batches: Any, facts: Facts) -> None:
    """A new store is written in place, marked incomplete; an old one stays until its successor is whole."""
    with (
        _explained(store, RunError, "write"),
        store.replacing_folder() if store.exists() else nullcontext(store) as draft,
    ):
        try:
            stores.write_store(draft, batches, facts)
        except BaseException:
            draft.remove()
            raise


def convert(source: Path, store: Path, options: DataOptions | None = None, overwrite: bool = False) -> Location:
    """Stream any input into a store. Only the reading keys matter: a store holds raw values."""
    options = options or DataOptions()
    source, store = Location.of(source, options.storage_options), Location.of(store, options.storage_options)
    files, facts = _files(source, options), Facts()
    with _explained(store, RunError, "write"):
        stores.check_replaceable(store, overwrite, [source, *files])
    batches: Any
    if files:
        batches = read_files(files, options.reading, facts)
    elif isinstance(data := _open(source, source, options, "").data, StoredTable):
        facts.columns, facts.header = list(data.columns), data.header
        batches = (data.read(*span, range(len(data.columns))) for span in data.spans(PASS_BYTES))
    else:
        facts.svmlight = data.lowest_index is not None
        batches = (data.read(*span) for span in data.spans(PASS_BYTES))
    _write(store, batches, facts)
    return store


def _open(store: Location, source: Location, options: DataOptions, origin: str) -> Dataset:
    weight = options.weight if isinstance(options.weight, str) else None
    with _explained(source, InputError, "read"):
        data, notes = stores.open_store(store, str(source), options.arrays, weight, options.allow_missing_chunks)
    return Dataset(store, data, options.model_copy(update={"storage_options": {}}), tuple(notes), origin)


def open_data(path: Path, options: DataOptions, scratch: Location, like: "Recipe | None" = None) -> Dataset:
    """Open a store in place, or stream anything else into one under `scratch`, unless it is there already."""
    source = Location.of(path, options.storage_options)
    files = _files(source, options)
    origin, stamps = _digest(str(source)), []
    with _explained(source, InputError, "read"):
        if files:
            infos = [file.fs.info(file.path) for file in files]
            stamps = [[info.get(key) for key in ("size", "mtime", "created", "ETag", "LastModified")] for info in infos]
            with files[0].open() as file:
                origin = _digest(file.read(1 << 16), [info["size"] for info in infos])
    if like is not None:
        options = _inherit(options, like, origin, format_of(files[0]) if files else "zarr")
    if not files:
        return _open(source, source, options, origin)

    reading, facts = options.reading, Facts()
    known, width = (like.columns, like.n_features) if like and like.origin != origin else ((), None)
    key = _digest(stores.VERSION, list(map(str, files)), stamps, origin, reading.model_dump_json(), known, width)
    store = scratch / f"input-{key}.zarr"
    if not _is_whole(store):
        _write(store, read_files(files, reading, facts, known, width), facts)
    return _open(store, source, options, origin)


def _is_whole(store: Location) -> bool:
    try:
        return store.exists() and stores.describe(store)["missing_chunks"] == 0
    except InputError:
        return False


def _inherit(options: DataOptions, like: "Recipe", origin: str, extension: str | None) -> DataOptions:
    """The training input is read as it was then. Another file takes only the keys that can drop no row."""
    keys = like.reading.model_dump(exclude_defaults=True)
    if origin == like.origin:
        keys["allow_missing_chunks"] = like.allow_missing_chunks
    else:
        safe = {"text"} | ({"target", "weight"} if extension == "npy" else set())
        keys = {key: keys[key] for key in keys if key in safe or (key == "format" and extension is None)}
    return options.model_copy(update={key: keys[key] for key in keys.keys() - options.model_fields_set})
