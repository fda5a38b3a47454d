"""One block as one small zarr group.

Each array is a single uncompressed chunk followed by its CRC-32C, so it is read straight into its final buffer
without zarr's codec pipeline. Any zarr reader opens the result.
"""

import json

import google_crc32c
import numpy as np

from dsvm.data.blocks import Block
from dsvm.data.location import Location
from dsvm.errors import DamagedFile

VERSION = 1
_CHECKSUM_BYTES = 4


def write_block(location: Location, block: Block) -> None:
    """Replace whatever block was there. The group's own file comes last, and holds every array's checksum."""
    mark: dict[str, object] = {"version": VERSION, "kind": "block", "width": block.X.shape[1]}
    arrays = block.arrays()
    if block.y is not None and block.y.dtype.kind in "OTU":
        names, arrays["y"] = np.unique(block.y, return_inverse=True)
        mark["classes"] = names.tolist()
    mark["arrays"] = {name: _write_array(location / name, values) for name, values in arrays.items()}
    _put(location / "zarr.json", _metadata("group", attributes={"dsvm": mark}))


def read_block(location: Location, with_rows: bool = True) -> Block:
    """Without rows, `X` has no columns and is not read. A lost or damaged file raises `DamagedFile`."""
    place = location / "zarr.json"
    try:
        with place.open() as file:
            mark = json.load(file)["attributes"]["dsvm"]
        if mark["version"] != VERSION:
            raise ValueError(f"format version {mark['version']}")
        arrays = {}
        for name, entry in mark["arrays"].items():
            if with_rows or name in ("ids", "y", "weight"):
                place = _chunk(location / name, len(entry["shape"]))
                arrays[name] = _read_array(place, **entry)
        place = location / "zarr.json"
        if "classes" in mark:
            arrays["y"] = np.array(mark["classes"], dtype=str)[arrays["y"]]
        if not with_rows:
            arrays["X"] = np.empty((len(arrays["ids"]), 0))
        return Block.from_arrays(arrays, mark["width"])
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedFile(f"{place} is missing") from None
    except (ValueError, LookupError, TypeError) as error:
        raise DamagedFile(f"{place} is damaged ({error})") from None


def _chunk(array: Location, ndim: int) -> Location:
    return array / ("c" + ".0" * ndim)


def _metadata(node_type: str, **fields: object) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": node_type, **fields}).encode()


def _write_array(location: Location, values: np.ndarray) -> dict[str, object]:
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    raw = values.reshape(-1).view(np.uint8)
    checksum = google_crc32c.value(raw)
    if values.size:
        _put(_chunk(location, values.ndim), raw.data, checksum.to_bytes(_CHECKSUM_BYTES, "little"))
    metadata = _metadata(
        "array",
        shape=values.shape,
        data_type=values.dtype.name,
        chunk_grid={"name": "regular", "configuration": {"chunk_shape": [max(n, 1) for n in values.shape]}},
        chunk_key_encoding={"name": "default", "configuration": {"separator": "."}},
        fill_value=values.dtype.type(0).item(),
        codecs=[{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}],
    )
    _put(location / "zarr.json", metadata)
    return {"shape": values.shape, "dtype": values.dtype.name, "checksum": checksum}


def _read_array(chunk: Location, shape: list[int], dtype: str, checksum: int) -> np.ndarray:
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"its type is {dtype}")
    values = np.empty(shape, np.dtype(dtype).newbyteorder("<"))
    if values.size:
        raw = values.reshape(-1).view(np.uint8)
        with chunk.open() as file:
            length = file.readinto(raw.data)  # type: ignore[attr-defined]
            trailer = file.read(_CHECKSUM_BYTES + 1)  # one byte more shows a file that is too long
        is_whole = length == len(raw) and trailer == checksum.to_bytes(_CHECKSUM_BYTES, "little")
        if not is_whole or google_crc32c.value(raw) != checksum:
            raise ValueError("its length or checksum is wrong")
    return values


def _put(location: Location, *parts: bytes | memoryview) -> None:
    """Atomic, since a retried task may race its first attempt. Not synced: checksums catch a power cut."""
    if not location.is_local:
        location.fs.pipe_file(location.path, b"".join(parts))
        return
    with location.replacing(durable=False) as file:
        for part in parts:
            file.write(part)
