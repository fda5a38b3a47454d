"""One block as one small zarr group.

Each array is a single uncompressed chunk followed by its CRC-32C, so it is read straight into its final buffer
without zarr's codec pipeline. Any zarr reader opens the result.
"""

import json
import os
import uuid
from typing import Any

import google_crc32c
import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block
from dsvm.data.location import Location
from dsvm.errors import InputError

VERSION = 1


def write_block(location: Location, block: Block) -> None:
    """Replace whatever block was there. The group's own file comes last, and holds every array's checksum."""
    X, mark = block.X, dict[str, Any](version=VERSION, kind="block", width=block.X.shape[1])
    arrays = {"data": X.data, "indices": X.indices, "indptr": X.indptr} if sparse.issparse(X) else {"X": X}
    arrays |= {"ids": block.ids, "y": block.y, "weight": block.weight}
    if block.y is not None and block.y.dtype.kind in "OTU":
        names, arrays["y"] = np.unique(block.y, return_inverse=True)
        mark["classes"] = names.tolist()
    mark["arrays"] = {name: _write_array(location / name, a) for name, a in arrays.items() if a is not None}
    _put(location / "zarr.json", _metadata("group", attributes={"dsvm": mark}))


def read_block(location: Location, with_rows: bool = True) -> Block:
    """Without rows, `X` has no columns and is not read."""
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
        ids, y = arrays["ids"], arrays.get("y")
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        cause = "missing" if isinstance(error, FileNotFoundError) else f"damaged ({error})"
        raise InputError(f"{place} is {cause}; remove the work folder so that it is written again") from None
    if "classes" in mark:
        y = np.array(mark["classes"], dtype=str)[y]
    if "indptr" in arrays:
        X = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=(len(ids), mark["width"]))
    else:
        X = arrays["X"] if with_rows else np.empty((len(ids), 0))
    return Block(X, ids, y, arrays.get("weight"))


def _chunk(array: Location, ndim: int) -> Location:
    return array / ("c" + ".0" * ndim)


def _metadata(node_type: str, **fields: Any) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": node_type, **fields}).encode()


def _write_array(location: Location, values: np.ndarray) -> dict[str, Any]:
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    raw = values.reshape(-1).view(np.uint8)
    checksum = google_crc32c.value(raw)
    if values.size:
        _put(_chunk(location, values.ndim), raw.data, checksum.to_bytes(4, "little"))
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
        file: Any
        with chunk.open() as file:
            whole = file.readinto(raw.data) == len(raw) and file.read(5) == checksum.to_bytes(4, "little")
        if not whole or google_crc32c.value(raw) != checksum:
            raise ValueError("its length or checksum is wrong")
    return values


def _put(location: Location, *parts: Any) -> None:
    """Atomic, since a retried task may race its first attempt. Not synced: checksums catch a power cut."""
    if not location.is_local:
        location.fs.pipe_file(location.path, b"".join(parts))
        return
    os.makedirs(os.path.dirname(location.url), exist_ok=True)
    draft = Location(f"{location.url}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with open(draft.url, "wb") as file:
            file.writelines(parts)
        os.replace(draft.url, location.url)
    except BaseException:
        draft.remove()
        raise
