"""Streaming batches into a store."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
import zarr
from scipy import sparse
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.sync import sync

from dsvm.data.blocks import Block
from dsvm.data.cells import Cells
from dsvm.data.formats.batches import Batch, Findings
from dsvm.data.location import Location
from dsvm.data.store.mark import VERSION, Mark, open_group
from dsvm.data.store.tables import NUMBER_BYTES
from dsvm.errors import InputError

CHUNK_BYTES = 4 << 20
LABEL_CHUNK_ROWS = 1 << 16
MOST_TABLE_CHUNK_ROWS = 1 << 13  # text takes far more memory than its share of `CHUNK_BYTES`


class ArrayWriter:
    """Grows an array by whole chunks. Every chunk is written, so that an absent one is a lost one."""

    def __init__(self, group: zarr.Group, name: str, chunk_rows: int | None = None) -> None:
        self.group = group
        self.name = name
        self.chunk_rows = chunk_rows
        self.array: zarr.Array | None = None
        self.waiting: list[np.ndarray] = []
        self.n_waiting = 0

    def append(self, values: np.ndarray) -> None:
        self.chunk_rows = self.chunk_rows or max(CHUNK_BYTES // (values.itemsize * math.prod(values.shape[1:])), 1)
        self.waiting.append(values)
        self.n_waiting += len(values)
        if self.n_waiting >= self.chunk_rows:
            self.flush(self.n_waiting - self.n_waiting % self.chunk_rows)

    def flush(self, count: int | None = None) -> None:
        """Write so many rows, or at the end all that are left."""
        joined = np.concatenate(self.waiting)
        values = joined[:count]
        self.waiting = [joined[len(values) :].copy()]
        self.n_waiting -= len(values)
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


def write_store(location: Location, batches: Iterable[Batch], findings: Findings) -> None:
    """`findings` is read only after the last batch."""
    group = open_group(location, "w")
    group.attrs["dsvm"] = {"version": VERSION, "complete": False}
    writer = _StoreWriter(group)
    for batch in batches:
        if isinstance(batch, Block):
            writer.add_block(batch)
        else:
            writer.add_cells(batch)
    group.attrs["dsvm"] = writer.finish(findings).model_dump(mode="json", exclude_none=True)


class _StoreWriter:
    def __init__(self, group: zarr.Group) -> None:
        self.group = group
        self.kind: Literal["dense", "sparse", "table"] = "dense"
        self.n_rows = self.width = self.n_entries = self.n_characters = 0
        self.lowest_index: Literal[0, 1] = 1
        self.arrays: dict[str, ArrayWriter] = {}
        self.blanks: dict[str, np.ndarray] = {}  # one empty cell of each array of text or lists
        self.classes: dict[str, int] = {}

    def _append(self, name: str, values: np.ndarray, chunk_rows: int | None = None) -> None:
        self.arrays.setdefault(name, ArrayWriter(self.group, name, chunk_rows)).append(values)

    def add_block(self, block: Block) -> None:
        if isinstance(block.X, sparse.csr_array):
            self._add_sparse(block.X)
        else:
            self._append("X", block.X)
        if block.y is not None:
            self._append("y", self._coded(block.y), LABEL_CHUNK_ROWS)
        if block.weight is not None:
            self._append("weight", block.weight, LABEL_CHUNK_ROWS)
        self.n_rows += len(block)
        self.width = max(self.width, block.X.shape[1])

    def _add_sparse(self, X: sparse.csr_array) -> None:
        self.kind = "sparse"
        pointers = X.indptr[1:] if self.n_rows else X.indptr
        self._append("data", X.data)
        self._append("indices", X.indices.astype(np.int32, copy=False))
        self._append("indptr", pointers.astype(np.int64) + self.n_entries)
        self.n_entries += X.nnz
        if not X.indices.all():
            self.lowest_index = 0

    def _coded(self, y: np.ndarray) -> np.ndarray:
        """Text labels as their places in `classes`."""
        if y.dtype.kind != "U":
            return y
        names, codes = np.unique(y, return_inverse=True)
        return np.array([self.classes.setdefault(name, len(self.classes)) for name in names.tolist()])[codes]

    def add_cells(self, columns: list[Cells]) -> None:
        self.kind = "table"
        self.width = len(columns)
        count = len(columns[0])
        step = max(min(CHUNK_BYTES // (NUMBER_BYTES * self.width), MOST_TABLE_CHUNK_ROWS), 1)
        self._append("numbers", np.column_stack([cells.numbers for cells in columns]), step)
        for position, cells in enumerate(columns):
            n_characters = 0 if cells.text is None else sum(map(len, cells.text))
            self.n_characters += n_characters
            self._add_optional(
                f"text{position}", cells.text, count, min(step, CHUNK_BYTES * count // (n_characters + 1) + 1)
            )
            self._add_optional(f"list{position}", cells.lists, count, step)
        self.n_rows += count

    def _add_optional(self, name: str, values: np.ndarray | None, count: int, most_chunk_rows: int) -> None:
        """Text or lists. Their array is made when the first ones come, and is blank wherever they are absent."""
        if name not in self.blanks:
            if values is None:
                return
            step = min(most_chunk_rows, max(CHUNK_BYTES // values[:1].nbytes, 1))
            self.blanks[name] = np.full_like(values[:1], "" if values.dtype == object else np.nan)
            self.arrays[name] = ArrayWriter(self.group, name, step)
            for start in range(0, self.n_rows, step):
                self.arrays[name].append(self.blanks[name].repeat(min(step, self.n_rows - start), axis=0))
        blank = self.blanks[name]
        if values is None or values.shape[1:] != blank.shape[1:]:  # lists of another length make a column unreadable
            values = blank.repeat(count, axis=0)
        self.arrays[name].append(values)

    def finish(self, findings: Findings) -> Mark:
        for array in self.arrays.values():
            array.flush()
        mark = Mark(
            kind=self.kind,
            shape=(self.n_rows, self.width),
            arrays=list(self.arrays),
            notes=findings.notes,
            classes=tuple(self.classes) or None,
            lowest_index=self.lowest_index if findings.is_svmlight else None,
        )
        if findings.schema is None:
            return mark
        mark.row_characters = self.n_characters // self.n_rows
        return mark.with_schema(findings.schema)
