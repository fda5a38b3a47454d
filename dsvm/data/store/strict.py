"""A view of a zarr array in which an absent chunk raises `AbsentChunk`, where zarr would make up the fill value."""

from collections.abc import Container, Iterable
from typing import NoReturn

import zarr
from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, LocalStore, StorePath, ZipStore

from dsvm.data.location import Location


class AbsentChunk(Exception):
    pass


def location_of(array: zarr.Array) -> Location | None:
    """Where an opened array lies; None for one in memory."""
    root = _root_of(array.store)
    return root / array.path if root is not None and array.path else root


def _root_of(store: Store) -> Location | None:
    if isinstance(store, LocalStore):
        return Location.of(store.root)
    if not isinstance(store, FsspecStore):
        return None
    fs = getattr(store.fs, "sync_fs", store.fs)
    options = {key: value for key, value in fs.storage_options.items() if key != "asynchronous"}
    return Location.of(fs.unstrip_protocol(store.path), options)


def anchored(array: zarr.Array) -> zarr.Array:
    """The array under an absolute path, because workers have working folders of their own."""
    store = array.store
    if isinstance(store, ZipStore) and not store.path.is_absolute():
        return _within(ZipStore(store.path.absolute(), mode="r"), array)
    root = _root_of(store)
    if root is not None and root.is_local:
        return _within(LocalStore(root.url, read_only=True), array)
    return array


def strict(array: zarr.Array, spared: Container[str] = ()) -> zarr.Array:
    """The chunks whose keys are `spared` may be absent."""
    return _within(_StrictStore(array.store, spared), array)


def _within(store: Store, array: zarr.Array) -> zarr.Array:
    return zarr.Array(zarr.AsyncArray(array.metadata, StorePath(store, array.path)))


class _StrictStore(Store):
    """Not zarr's `WrapperStore`, which hands each new way to read straight on to the store that it wraps.

    This has only what every store must have, so whatever a codec pipeline calls ends in `get`.
    """

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, store: Store, spared: Container[str]) -> None:
        super().__init__(read_only=True)
        self._inner = store
        self._spared = spared

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        value = await self._inner.get(key, prototype, byte_range)
        if value is None and key not in self._spared:
            raise AbsentChunk(key)
        if value is not None and not len(value):  # in a shard, zarr would take this for the fill value too
            raise ValueError("it is cut short")
        return value

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return await self._inner.exists(key)

    def _unsupported(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError("this store only reads chunks")

    set = delete = list = list_prefix = list_dir = _unsupported
