"""Reading zarr arrays so that a lost or damaged chunk is an error, and never a run of zeros."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import zarr
from zarr.core.sync import sync

from dsvm.data.store.packing import Packing
from dsvm.data.store.strict import AbsentChunk, location_of, strict
from dsvm.errors import InputError

Chunk: TypeAlias = tuple[int, ...]  # its place in the grid
Region: TypeAlias = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Chunked:
    """A zarr array that is read by slices. It travels to workers, which may see less of the store than the driver."""

    array: zarr.Array
    gaps: np.ndarray | None = None  # for each chunk of the grid: whether it is known to be the fill value, if absent
    packing: Packing | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def dtype(self) -> np.dtype:
        """Of the values as they are read."""
        return self.array.dtype if self.packing is None else self.packing.unpack(np.empty(0, self.array.dtype)).dtype

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        """The shape of what one file holds."""
        return self.array.shards or self.array.chunks

    @property
    def chunk_bytes(self) -> int:
        """Of the smallest part that can be decoded."""
        return math.prod(map(min, self.array.chunks, self.shape)) * self.array.dtype.itemsize

    @property
    def grid_shape(self) -> tuple[int, ...]:
        return tuple(-(-length // size) for length, size in zip(self.shape, self.chunk_shape, strict=True))

    @property
    def name(self) -> str:
        return str(location_of(self.array) or self.array.path or "array")

    def __getitem__(self, index: slice | Region) -> np.ndarray:
        region = index if isinstance(index, tuple) else (index,)
        stored = self._read(region)
        if self.packing is None:
            return stored
        is_missing = self.packing.is_missing(stored)
        if is_missing.any():
            at = tuple(np.argwhere(is_missing)[0])
            row = range(self.shape[0])[region[0]][at[0]]
            raise InputError(
                f"{self.name}, row {row + 1}: a missing value ({stored[at]} is its _FillValue or missing_value)"
            )
        return self.packing.unpack(stored)

    def _read(self, region: Region) -> np.ndarray:
        spared = set() if self.gaps is None else {self._key(chunk) for chunk in self.chunks(region) if self.gaps[chunk]}
        array = strict(self.array, spared)
        try:
            return np.asarray(array[region])
        except MemoryError:
            raise
        except Exception:  # each codec fails in a way of its own, and none says in which chunk
            pass
        for chunk in self.chunks(region):
            try:
                array[self.region(chunk)]
            except (AbsentChunk, FileNotFoundError):
                raise InputError(self._absence(chunk)) from None
            except (MemoryError, OSError):
                raise
            except Exception as error:
                raise InputError(f"{self.describe(chunk)} is damaged: {str(error)[:120]}") from None
        return np.asarray(array[region])

    def _absence(self, chunk: Chunk) -> str:
        metadata = "zarr.json" if self.array.metadata.zarr_format == 3 else ".zarray"
        if sync(self.array.store.exists(self._prefix + metadata)):
            return f"{self.describe(chunk)} is missing"
        return f"{self.name} is missing, or a worker cannot see it: every worker must reach the store at that path"

    def chunks(self, region: Region = ()) -> Iterator[Chunk]:
        """Those that the region touches; by default, all."""
        ranges = [range(count) for count in self.grid_shape]
        for axis, part in enumerate(region):
            start, stop, _ = part.indices(self.shape[axis])
            size = self.chunk_shape[axis]
            ranges[axis] = range(start // size, -(-stop // size))
        return itertools.product(*ranges)

    def region(self, chunk: Chunk) -> Region:
        return tuple(slice(i * size, (i + 1) * size) for i, size in zip(chunk, self.chunk_shape, strict=True))

    def describe(self, chunk: Chunk) -> str:
        rows = self.region(chunk)[0]
        key = self.array.metadata.encode_chunk_key(chunk)
        return f"chunk {self.name}/{key} (rows {rows.start + 1} to {min(rows.stop, self.shape[0])})"

    @property
    def _prefix(self) -> str:
        return f"{self.array.path}/" if self.array.path else ""

    def _key(self, chunk: Chunk) -> str:
        return self._prefix + self.array.metadata.encode_chunk_key(chunk)

    def absent(self) -> list[Chunk]:
        """A listing saves a request for each chunk, but only `exists` is believed about one that is not listed."""
        store = self.array.store
        place = location_of(self.array)
        can_list = store.supports_listing and not (place is not None and place.is_web)

        async def find() -> list[Chunk]:
            listed = {name async for name in store.list_prefix(self._prefix)} if can_list else set()
            unlisted = [chunk for chunk in self.chunks() if self._key(chunk) not in listed]
            return [chunk for chunk in unlisted if not await store.exists(self._key(chunk))]

        return sync(find())

    def check(self) -> None:
        """Read every chunk, for the error that a lost or damaged one raises."""
        for chunk in self.chunks():
            self._read(self.region(chunk))
