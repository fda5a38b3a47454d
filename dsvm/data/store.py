"""The zarr store: writing ours, and opening ours or anyone's. docs/store-format.md has the layout."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import zarr
from scipy import sparse
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.sync import sync

from dsvm.data.blocks import Block
from dsvm.data.cells import Cells
from dsvm.data.chunks import Chunked
from dsvm.data.location import Location
from dsvm.data.matrices import DenseRows, Span, SparseRows, StoredMatrix, even_spans, foreign_matrix
from dsvm.errors import InputError

VERSION = 1
CHUNK_BYTES = 4 << 20


def open_group(location: Location, mode: Any = "r") -> Any:
    options = None if location.is_local else {"use_listings_cache": False} | location.options
    return zarr.open_group(location.url, mode=mode, storage_options=options, use_consolidated=False)


def is_store(location: Location) -> bool:
    return any((location / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))


def check_replaceable(output: Location, overwrite: bool, inputs: Sequence[Location], folder: bool = True) -> None:
    """Nothing is replaced unasked, and never an input or a folder of something else."""
    if any(output.overlaps(place) for place in inputs):
        raise InputError(f"{output} would overwrite an input, or lie inside one; choose another place")
    if output.exists():
        if not overwrite:
            raise InputError(f"{output} exists; pass --overwrite to replace it")
        is_folder = output.fs.isdir(output.path)
        if is_folder != folder or (folder and output.fs.ls(output.path) and not is_store(output)):
            raise InputError(f"{output} is not a {'zarr store' if folder else 'file'}, so it is not replaced")


class ArrayWriter:
    """Grows an array by whole chunks. Every chunk is written, so that an absent one is a lost one."""

    def __init__(self, group: Any, name: str, chunk_rows: int | None = None) -> None:
        self.group, self.name, self.chunk_rows = group, name, chunk_rows
        self.array: Any = None
        self.waiting: list[np.ndarray] = []

    def append(self, values: np.ndarray) -> None:
        self.chunk_rows = self.chunk_rows or max(CHUNK_BYTES // (values.itemsize * int(np.prod(values.shape[1:]))), 1)
        self.waiting.append(values)
        if (count := sum(map(len, self.waiting))) >= self.chunk_rows:
            self.flush(count - count % self.chunk_rows)

    def flush(self, count: int | None = None) -> None:
        """Write so many rows, or at the end all that are left."""
        joined = np.concatenate(self.waiting)
        values = joined[:count]
        self.waiting = [joined[len(values) :].copy()]
        if self.array is None:
            self.array = self.group.create_array(
                self.name,
                shape=(0, *values.shape[1:]),
                chunks=(max(min(self.chunk_rows or 1, len(values)), 1), *values.shape[1:]),
                dtype=str if values.dtype.kind in "OU" else values.dtype.newbyteorder("="),
                compressors=[BloscCodec(cname="lz4", clevel=1), Crc32cCodec()],
                config={"write_empty_chunks": True},
            )
        if self.array.dtype.kind != "T" and not np.can_cast(values.dtype, self.array.dtype):
            raise InputError(f"{self.name} changes type from {self.array.dtype} to {values.dtype} between files")
        start = self.array.shape[0]
        sync(self.array.async_array.resize((start + len(values), *values.shape[1:]), delete_outside_chunks=False))
        self.array[start:] = values


@dataclass
class Facts:
    """What a reader finds out on its way, to be kept in the store."""

    notes: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    header: bool = True
    svmlight: bool = False


def write_store(location: Location, batches: Iterable[Block] | Iterable[list[Cells]], facts: Facts) -> None:
    group = open_group(location, "w")
    group.attrs["dsvm"] = {"version": VERSION, "complete": False}
    writer = _StoreWriter(group)
    for batch in batches:
        writer.add_block(batch) if isinstance(batch, Block) else writer.add_cells(batch)
    for array in writer.arrays.values():
        array.flush()
    mark = {"version": VERSION, "complete": True, "kind": writer.kind, "notes": facts.notes}
    mark |= {"shape": [writer.n_rows, writer.width], "arrays": list(writer.arrays)}
    if writer.kind == "table":
        mark |= {"columns": facts.columns, "header": facts.header}
    if writer.classes:
        mark["classes"] = list(writer.classes)
    if facts.svmlight:
        mark["lowest_index"] = writer.lowest_index
    group.attrs["dsvm"] = mark


class _StoreWriter:
    def __init__(self, group: Any) -> None:
        self.group, self.kind = group, ""
        self.n_rows = self.width = self.n_entries = 0
        self.lowest_index = 1
        self.arrays: dict[str, ArrayWriter] = {}
        self.classes: dict[str, int] = {}

    def _append(self, name: str, values: np.ndarray, chunk_rows: int | None = None) -> None:
        self.arrays.setdefault(name, ArrayWriter(self.group, name, chunk_rows)).append(values)

    def add_block(self, block: Block) -> None:
        X, y = block.X, block.y
        self.kind = "sparse" if sparse.issparse(X) else "dense"
        if self.kind == "sparse":
            self._append("data", X.data)
            self._append("indices", X.indices.astype(np.int32, copy=False))
            self._append("indptr", X.indptr[1 if self.n_rows else 0 :].astype(np.int64) + self.n_entries)
            self.n_entries += X.nnz
            self.lowest_index = int(X.indices.min(initial=self.lowest_index))
        else:
            self._append("X", X)
        if y is not None and y.dtype.kind == "U":
            names, codes = np.unique(y, return_inverse=True)
            y = np.array([self.classes.setdefault(name, len(self.classes)) for name in names.tolist()])[codes]
        for name, values in (("y", y), ("weight", block.weight)):
            if values is not None:
                self._append(name, values, 1 << 16)
        self.n_rows, self.width = self.n_rows + len(block), max(self.width, X.shape[1])

    def add_cells(self, columns: list[Cells]) -> None:
        count, step = len(columns[0].numbers), max(min(CHUNK_BYTES // (8 * len(columns)), 1 << 13), 1)
        self._append("numbers", np.column_stack([cells.numbers for cells in columns]), step)
        for position, cells in enumerate(columns):
            name = f"text{position}"
            if name not in self.arrays:
                if cells.text is None:
                    continue
                for start in range(0, self.n_rows, step):  # the column's first word comes late
                    self._append(name, np.full(min(step, self.n_rows - start), "", object), step)
            self._append(name, np.full(count, "", object) if cells.text is None else cells.text, step)
        self.kind, self.n_rows, self.width = "table", self.n_rows + count, len(columns)


@dataclass(frozen=True)
class StoredTable:
    name: str  # for messages
    columns: tuple[str, ...]
    header: bool
    numbers: Chunked
    text: dict[int, Chunked]

    @property
    def n_rows(self) -> int:
        return self.numbers.array.shape[0]

    def spans(self, max_bytes: int, row_bytes: int = 0) -> list[Span]:
        """Text is counted at 128 bytes a cell."""
        row_bytes += 8 * len(self.columns) + 128 * len(self.text)
        return even_spans(self.n_rows, max_bytes // row_bytes, self.numbers.grid[0])

    def read(self, start: int, stop: int, positions: Sequence[int]) -> list[Cells]:
        numbers = self.numbers[start:stop].T
        return [
            Cells(numbers[i].copy(), self.text[i][start:stop].astype(object) if i in self.text else None)
            for i in positions
        ]


def read_mark(location: Location) -> tuple[Any, dict[str, Any] | None]:
    """The group, and our attributes if we wrote it."""
    try:
        group = open_group(location)
        mark = group.attrs.get("dsvm")
        return group, None if mark is None else dict(mark)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError(f"{location} is not a zarr group with arrays X and y, or its metadata is damaged") from None


def open_store(
    location: Location,
    name: str | None = None,
    arrays: Sequence[str] = (),
    weight: str | None = None,
    allow_missing_chunks: bool = False,
) -> tuple[StoredMatrix | StoredTable, list[str]]:
    """The contents, and the notes of their conversion. `arrays` and `weight` name the arrays of a foreign group."""
    group, mark = read_mark(location)

    def member(key: str) -> Any:
        try:
            array = group[key]
        except (KeyError, ValueError, TypeError):
            array = None
        if not isinstance(array, zarr.Array):
            remedy = "" if mark else " (data.arrays names the arrays of features and labels)"
            raise InputError(f"{location} has no array {key!r}, or its metadata is damaged{remedy}")
        return array

    if mark is None:
        labelled = len(arrays) == 2 if arrays else (location / "y").exists()
        X, y = member(arrays[0] if arrays else "X"), member(arrays[1] if arrays else "y") if labelled else None
        return foreign_matrix(X, y, member(weight) if weight else None, allow_missing_chunks), []
    if mark.get("version") != VERSION:
        raise InputError(f"{location} has store format {mark.get('version')}, and this dsvm reads {VERSION}: upgrade")
    if not mark.get("complete"):
        raise InputError(f"{location} is incomplete: its conversion was interrupted. Convert it again")
    try:
        parts, name = {key: Chunked(member(key)) for key in mark["arrays"]}, name or str(location)
        if mark["kind"] == "table":
            text = {int(key[4:]): part for key, part in parts.items() if key != "numbers"}
            return StoredTable(name, tuple(mark["columns"]), mark["header"], parts["numbers"], text), mark["notes"]
        if mark["kind"] == "sparse":
            X = SparseRows(parts["data"], parts["indices"], parts["indptr"], tuple(mark["shape"]))
        else:
            X = DenseRows(parts["X"])
        classes = tuple(mark["classes"]) if "classes" in mark else None
        matrix = StoredMatrix(name, X, parts.get("y"), parts.get("weight"), classes, mark.get("lowest_index"))
        return matrix, mark["notes"]
    except (KeyError, TypeError) as error:
        raise InputError(f"{location}/zarr.json is damaged: {error}") from None


def describe(store: "Location | str") -> dict[str, Any]:
    """Plain facts, ready for JSON."""
    location = Location.of(store)
    ours = read_mark(location)[1] is not None
    data, notes = open_store(location, allow_missing_chunks=True)
    facts: dict[str, Any] = {"path": str(location), "format": f"dsvm store {VERSION}" if ours else "zarr group"}
    if isinstance(data, StoredTable):
        parts = [data.numbers, *data.text.values()]
        facts |= {"kind": "table", "rows": data.n_rows, "columns": list(data.columns)}
        facts["columns_with_text"] = [data.columns[i] for i in sorted(data.text)]
    else:
        parts = [data.X.X] if isinstance(data.X, DenseRows) else [data.X.data, data.X.indices, data.X.indptr]
        facts |= {"kind": "dense" if len(parts) == 1 else "sparse", "rows": data.n_rows}
        facts |= {"features": data.X.shape[1] - (data.lowest_index or 0), "dtype": str(parts[0].array.dtype)}
        facts |= {"labelled": data.y is not None} | ({"nonzeros": parts[0].array.size} if len(parts) > 1 else {})
        parts += [part for part in (data.y, data.weight) if part is not None]
    facts |= {"bytes": int(location.fs.du(location.path)), "missing_chunks": sum(len(p.absent()) for p in parts)}
    return facts | {"notes": notes}
