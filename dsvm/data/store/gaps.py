"""Absent chunks in other people's arrays.

zarr leaves out a chunk that holds only the fill value, and a lost chunk looks the same. A gap is accepted only where
the rest of the array bears it out.
"""

from dataclasses import replace

import numpy as np
import zarr

from dsvm.data.store.chunks import Chunk, Chunked
from dsvm.data.store.packing import Packing
from dsvm.data.store.strict import anchored
from dsvm.errors import InputError


def vouched(array: zarr.Array, role: str, allow_missing: bool = False) -> Chunked:
    """Someone else's array in its real values, fit to send to a worker. Only the chunks absent now may stay absent.

    In the roles "X" and "y" the rest of the array may bear a gap out. In any other, a gap needs `allow_missing`.
    """
    chunked = Chunked(anchored(array))
    try:
        packing = Packing.of(array)
    except ValueError as error:
        raise InputError(f"{chunked.name}: {error}") from None
    absent = chunked.absent()
    if absent:
        gaps = np.zeros(chunked.grid_shape, bool)
        gaps[tuple(np.transpose(absent))] = True
        chunked = replace(chunked, gaps=gaps)
    doubtful = [] if allow_missing or not absent else _doubtful(chunked, absent, role)
    if doubtful:
        raise InputError(
            f"{chunked.describe(doubtful[0])} is missing. zarr leaves out a chunk that holds only the fill value "
            f"({array.fill_value}), but the rest of the store does not bear that out. If nothing was lost, "
            "set data.allow_missing_chunks: true"
        )
    return replace(chunked, packing=packing)


def _doubtful(array: Chunked, absent: list[Chunk], role: str) -> list[Chunk]:
    if role == "X" and array.ndim == 2:
        return _outside_blank_columns(array, absent)
    if role == "y" and _is_sorted_around(array, set(absent)):
        return []
    return absent


def _outside_blank_columns(X: Chunked, absent: list[Chunk]) -> list[Chunk]:
    stored = sorted(set(X.chunks()) - set(absent))
    if not stored:
        return absent
    fill = X.array.fill_value or 0
    blank = {column for _, column in absent}
    for chunk in stored:
        if chunk[1] in blank and (X[X.region(chunk)] != fill).any():
            blank.remove(chunk[1])
    return [chunk for chunk in absent if chunk[1] not in blank]


def _is_sorted_around(y: Chunked, absent: set[Chunk]) -> bool:
    """Labels are sorted with the gaps filled, and the fill value is a class that the stored chunks hint at."""
    if y.dtype.kind not in "biuf":
        return False
    fill = y.array.fill_value or 0
    rises = falls = is_fill_stored = is_mixed = False
    ends: list[float] = []  # the first label and the last so far
    for chunk in y.chunks():
        labels = y[y.region(chunk)].astype(np.float64).ravel()
        steps = np.diff(np.concatenate([ends[-1:], labels]))
        rises = rises or bool((steps > 0).any())
        falls = falls or bool((steps < 0).any())
        if rises and falls:
            return False
        is_fill_stored = is_fill_stored or (chunk not in absent and fill in labels)
        is_mixed = is_mixed or labels[0] != labels[-1]
        ends = [ends[0] if ends else labels[0], labels[-1]]
    classes_end_with_chunks = rises != falls and not is_mixed
    return is_fill_stored or (classes_end_with_chunks and fill in ends)
