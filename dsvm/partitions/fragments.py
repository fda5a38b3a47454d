"""The files of a shuffle: each piece's fragments, end to end, so that any one of them is a single read."""

import json
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dsvm.data.blocks import Block
from dsvm.data.location import Location

HEADER_BYTES = 512  # the types and shapes of a fragment's arrays, as JSON


class Extent(NamedTuple):
    n_rows: int
    start: int  # in bytes
    stop: int


def write_fragments(location: Location, fragments: Iterable[Block]) -> list[Extent]:
    extents = []
    with location.replacing(durable=False) as file:
        for fragment in fragments:
            start = file.tell()
            arrays = fragment.arrays()
            header = json.dumps({name: (values.dtype.str, values.shape) for name, values in arrays.items()})
            file.write(header.encode().ljust(HEADER_BYTES))
            for values in arrays.values():
                file.write(values.tobytes())
            extents.append(Extent(len(fragment), start, file.tell()))
    return extents


def read_fragment(location: Location, extent: Extent, width: int) -> Block:
    content = location.fs.cat_file(location.path, start=extent.start, end=extent.stop)
    arrays: dict[str, np.ndarray] = {}
    at = HEADER_BYTES
    for name, (dtype, shape) in json.loads(content[:at]).items():
        arrays[name] = np.ndarray(shape, dtype, content, at)
        at += arrays[name].nbytes
    return Block.from_arrays(arrays, width)
