"""The file in which a run leaves Kβ on its training rows, so that a later one need not compute it again.

It is a cache. Without it, or with one of another model, that run only takes longer.
"""

import zipfile
from typing import NamedTuple

import numpy as np

from dsvm.cascade.door import RowValues
from dsvm.data.blocks import Source
from dsvm.data.fingerprint import fingerprint
from dsvm.data.location import Location
from dsvm.data.row_keys import row_keys
from dsvm.planner.streaming import PIECE_BYTES


class KnownRows(NamedTuple):
    """In the order of the input."""

    ids: np.ndarray
    keys: np.ndarray
    has_weight: np.ndarray
    y: np.ndarray | None


class KeyedValues(NamedTuple):
    keys: np.ndarray
    values: np.ndarray
    error: np.ndarray


NO_VALUES = KeyedValues(np.empty(0, np.uint64), np.empty(0), np.empty(0, np.float32))


def know_rows(source: Source) -> KnownRows:
    """One pass."""
    parts = []
    for piece in source.pieces(int(PIECE_BYTES)):
        block = piece.load()
        has_weight = np.ones(len(block), bool) if block.weight is None else block.weight > 0
        parts.append(KnownRows(block.ids, row_keys(block.X), has_weight, block.y))
    ids, keys, weighted, labels = zip(*parts, strict=True)
    y = None if labels[0] is None else np.concatenate(labels)
    return KnownRows(np.concatenate(ids), np.concatenate(keys), np.concatenate(weighted), y)


def write_values(location: Location, model_file: Location, rows: KnownRows, left: RowValues) -> None:
    keyed = KeyedValues(rows.keys[rows.ids.searchsorted(left.ids)], left.values, left.error)
    with location.replacing() as file:
        np.savez(file, model=fingerprint(model_file), **keyed._asdict())


def read_values(location: Location, model_fingerprint: str) -> KeyedValues:
    try:
        with location.open() as file, np.load(file) as arrays:
            if arrays["model"] == model_fingerprint:
                return KeyedValues(*(arrays[name] for name in KeyedValues._fields))
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        pass
    return NO_VALUES
