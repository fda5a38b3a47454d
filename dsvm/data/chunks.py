"""Reading zarr arrays so that a lost or damaged chunk is an error, and never a run of zeros."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import zarr
from zarr.core.sync import sync
from zarr.storage import StorePath, WrapperStore

from dsvm.data.location import Location
from dsvm.errors import InputError


class _Absent(Exception):
    pass


class _Strict(WrapperStore[Any]):
    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await self._store.get(key, prototype, byte_range)
        if value is None:
            raise _Absent
        return value


def location_of(array: Any) -> Location | None:
    """Where an opened array lies; None for one in memory."""
    store = array.store
    if isinstance(store, zarr.storage.LocalStore):
        root = Location.of(store.root)
    elif isinstance(store, zarr.storage.FsspecStore):
        fs = getattr(store.fs, "sync_fs", store.fs)
        options = {key: value for key, value in fs.storage_options.items() if key != "asynchronous"}
        root = Location.of(fs.unstrip_protocol(store.path), options)
    else:
        return None
    return root / array.path if array.path else root


@dataclass(frozen=True)
class Chunked:
    """A zarr array, read by rows. With `gaps`, an absent chunk stands for the fill value."""

    array: Any
    gaps: bool = False

    @property
    def grid(self) -> tuple[int, ...]:
        """The shape of what one file holds."""
        return self.array.shards or self.array.chunks

    def __getitem__(self, rows: slice) -> np.ndarray:
        array = self.array
        if not self.gaps:
            array = zarr.Array(zarr.AsyncArray(array.metadata, StorePath(_Strict(array.store), array.path)))
        try:
            return np.asarray(array[rows])
        except MemoryError:
            raise
        except Exception:  # each codec fails in a way of its own
            pass
        for chunk in self._chunks(rows.start, min(rows.stop, array.shape[0])):
            try:
                array[self._region(chunk)]
            except _Absent:
                raise InputError(f"{self._name(chunk)} is missing") from None
            except (MemoryError, OSError):
                raise
            except Exception as error:
                raise InputError(f"{self._name(chunk)} is damaged: {str(error)[:120]}") from None
        return np.asarray(array[rows])

    def _chunks(self, start: int, stop: int) -> Any:
        across = (range(-(-n // size)) for n, size in zip(self.array.shape[1:], self.grid[1:], strict=True))
        return itertools.product(range(start // self.grid[0], -(-stop // self.grid[0])), *across)

    def _region(self, chunk: tuple[int, ...]) -> tuple[slice, ...]:
        return tuple(slice(i * size, (i + 1) * size) for i, size in zip(chunk, self.grid, strict=True))

    def _name(self, chunk: tuple[int, ...]) -> str:
        rows, place = self._region(chunk)[0], location_of(self.array) or self.array.path or "array"
        last = min(rows.stop, self.array.shape[0])
        return f"chunk {place}/{self.array.metadata.encode_chunk_key(chunk)} (rows {rows.start + 1} to {last})"

    def absent(self) -> list[tuple[int, ...]]:
        array, key = self.array, self.array.metadata.encode_chunk_key
        prefix, chunks = f"{array.path}/" if array.path else "", self._chunks(0, array.shape[0])

        async def find() -> list[tuple[int, ...]]:
            listed = {name async for name in array.store.list_prefix(prefix)} if array.store.supports_listing else ()
            unlisted = [chunk for chunk in chunks if prefix + key(chunk) not in listed]
            return [chunk for chunk in unlisted if not await array.store.exists(prefix + key(chunk))]

        return sync(find())

    def vouched(self, role: str, allow_missing: bool) -> "Chunked":
        """Someone else's array, whose absent chunks are accepted only where the rest bears them out."""
        lenient = replace(self, gaps=True)
        absent = [] if allow_missing else self.absent()
        if not absent:
            return lenient if allow_missing else self
        if role == "X":
            absent = lenient._outside_blank_columns(absent)
        elif role == "y" and lenient._sorted_around(absent):
            absent = []
        if absent:
            raise InputError(
                f"{self._name(absent[0])} is missing. zarr leaves out a chunk that holds only the fill value "
                f"({self.array.fill_value}), but the rest of the store does not bear that out. If nothing was lost, "
                "set data.allow_missing_chunks: true"
            )
        return lenient

    def _outside_blank_columns(self, absent: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
        every, gaps = list(self._chunks(0, self.array.shape[0])), set(absent)
        if len(absent) == len(every):
            return absent
        used: set[int] = set()
        suspect = {column for _, column in absent}
        for chunk in every:
            if chunk[1] in suspect and chunk[1] not in used and chunk not in gaps:
                rows, columns = self._region(chunk)
                if (self[rows][:, columns] != (self.array.fill_value or 0)).any():
                    used.add(chunk[1])
        return [chunk for chunk in absent if chunk[1] in used]

    def _sorted_around(self, absent: list[tuple[int, ...]]) -> bool:
        """Labels are sorted with the gaps filled, and the fill value is a class that the stored chunks hint at."""
        if self.array.dtype.kind not in "biuf":
            return False
        gaps, fill = set(absent), self.array.fill_value or 0
        rises = falls = seen = mixed = False
        ends: list[float] = []
        for chunk in self._chunks(0, self.array.shape[0]):
            y = self[self._region(chunk)[0]].astype(np.float64)
            steps = np.diff(np.concatenate([ends[-1:], y]))
            rises, falls = rises or bool((steps > 0).any()), falls or bool((steps < 0).any())
            if rises and falls:
                return False
            seen, mixed = seen or (chunk not in gaps and fill in y), mixed or y[0] != y[-1]
            ends = [ends[0] if ends else y[0], y[-1]]
        return seen or (rises != falls and not mixed and fill in ends)  # else: classes that end where chunks do
