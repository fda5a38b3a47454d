"""Opening a store, ours or anyone's, and saying what it holds."""

from collections.abc import Sequence
from typing import NamedTuple

import zarr
from pydantic import ValidationError

from dsvm.data.location import Location, PathLike
from dsvm.data.store.chunks import Chunked
from dsvm.data.store.foreign import foreign_matrix
from dsvm.data.store.mark import VERSION, Mark, open_group
from dsvm.data.store.matrices import StoredDense, StoredMatrix, StoredSparse
from dsvm.data.store.tables import StoredTable
from dsvm.errors import InputError


class Contents(NamedTuple):
    data: StoredMatrix | StoredTable
    mark: Mark | None  # None for someone else's group

    @property
    def notes(self) -> list[str]:
        """What the conversion skipped."""
        return [] if self.mark is None else self.mark.notes


def open_store(
    location: Location,
    name: str | None = None,
    arrays: Sequence[str] = (),
    weight: str | None = None,
    allow_missing_chunks: bool = False,
) -> Contents:
    """`name` is for messages. `arrays` and `weight` name the arrays of someone else's group."""
    try:
        group = open_group(location)
        attribute = group.attrs.get("dsvm")
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError(f"{location} is not a zarr group with arrays X and y, or its metadata is damaged") from None
    if attribute is not None:
        mark = _checked(attribute, location)
        return Contents(_ours(group, mark, location, name or str(location)), mark)

    if not arrays:
        arrays = ("X", "y") if _has_labels(location) else ("X",)
    remedy = " (data.arrays names the arrays of features and labels)"
    X = _member(group, arrays[0], location, remedy)
    y = _member(group, arrays[1], location, remedy) if len(arrays) == 2 else None
    weights = _member(group, weight, location, " (data.weight)") if weight else None
    return Contents(foreign_matrix(X, y, weights, allow_missing_chunks), None)


def _has_labels(location: Location) -> bool:
    """A web server need not admit to a folder."""
    return any(place.exists() for place in (location / "y", location / "y/zarr.json", location / "y/.zarray"))


def _member(group: zarr.Group, key: str, location: Location, remedy: str = "") -> zarr.Array:
    try:
        array = group[key]
    except (KeyError, ValueError, TypeError):
        array = None
    if not isinstance(array, zarr.Array):
        raise InputError(f"{location} has no array {key!r}, or its metadata is damaged{remedy}")
    return array


def _checked(attribute: object, location: Location) -> Mark:
    if isinstance(attribute, dict):
        version = attribute.get("version")
        if version != VERSION:
            raise InputError(f"{location} has store format {version}, and this dsvm reads {VERSION}: upgrade")
        if not attribute.get("complete"):
            raise InputError(f"{location} is incomplete: its conversion was interrupted. Convert it again")
    try:
        return Mark.model_validate(attribute)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{location}/zarr.json is damaged: {fault['loc']} {fault['msg']}") from None


def _ours(group: zarr.Group, mark: Mark, location: Location, name: str) -> StoredMatrix | StoredTable:
    parts = {key: Chunked(_member(group, key, location)) for key in mark.arrays}
    try:
        if mark.kind == "table":
            text = _by_position(parts, "text")
            lists = _by_position(parts, "list")
            return StoredTable(name, mark.table_schema(), parts["numbers"], text, lists, mark.row_characters or 0)
        X: StoredDense | StoredSparse
        if mark.kind == "sparse":
            X = StoredSparse(parts["data"], parts["indices"], parts["indptr"], mark.shape)
        else:
            X = StoredDense(parts["X"])
    except (KeyError, ValueError) as error:
        raise InputError(f"{location}/zarr.json is damaged: {error}") from None
    return StoredMatrix(name, X, parts.get("y"), parts.get("weight"), mark.classes, mark.lowest_index)


def _by_position(parts: dict[str, Chunked], prefix: str) -> dict[int, Chunked]:
    return {int(key.removeprefix(prefix)): part for key, part in parts.items() if key.startswith(prefix)}


def is_intact(location: Location) -> bool:
    """Whether one of our stores is there, complete, and right in every checksum."""
    if not location.exists():
        return False
    try:
        data, mark = open_store(location)
        for array in data.arrays:
            array.check()
    except InputError:
        return False
    return mark is not None


def describe(store: PathLike) -> dict[str, object]:
    """Plain facts, ready for JSON."""
    location = Location.of(store)
    contents = open_store(location, allow_missing_chunks=True)
    data = contents.data
    return {
        "path": str(location),
        "format": "zarr group" if contents.mark is None else f"dsvm store {VERSION}",
        **(_table_facts(data) if isinstance(data, StoredTable) else _matrix_facts(data)),
        "bytes": int(location.fs.du(location.path)),
        "missing_chunks": sum(len(array.absent()) for array in data.arrays),
        "notes": contents.notes,
    }


def _table_facts(table: StoredTable) -> dict[str, object]:
    columns = table.schema.explicit
    with_text = [name for position, name in enumerate(columns) if position in table.text]
    return {"kind": "table", "rows": table.n_rows, "columns": list(columns), "columns_with_text": with_text}


def _matrix_facts(matrix: StoredMatrix) -> dict[str, object]:
    facts: dict[str, object] = {
        "kind": "dense" if isinstance(matrix.X, StoredDense) else "sparse",
        "rows": matrix.n_rows,
        "features": matrix.width - (matrix.lowest_index or 0),
        "dtype": str(matrix.X.values.dtype),
        "labelled": matrix.y is not None,
    }
    if isinstance(matrix.X, StoredSparse):
        facts["nonzeros"] = matrix.X.n_values
    return facts
