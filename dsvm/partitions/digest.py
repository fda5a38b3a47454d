"""Hashes of rows and of their ids."""

import hashlib

import numpy as np

from dsvm.data.blocks import Block
from dsvm.jit import compiled

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def scrambled(ids: np.ndarray) -> np.ndarray:
    """A fixed, evenly spread number in [0, 1) for each id."""
    return (ids.astype(np.uint64) * _GOLDEN >> np.uint64(11)) * 2.0**-53


@compiled
def _digest(words: np.ndarray, indptr: np.ndarray, ids: np.ndarray) -> np.uint64:
    total = np.uint64(0)
    for i in range(len(ids)):
        state = np.uint64(ids[i] + 1) * _GOLDEN
        for k in range(indptr[i], indptr[i + 1]):
            state = (state ^ (state >> np.uint64(29)) ^ words[k]) * _GOLDEN
        total += (state ^ (state >> np.uint64(32))) * _GOLDEN
    return total


def _digest_values(values: np.ndarray, indptr: np.ndarray | None, ids: np.ndarray) -> int:
    """Without `indptr`, every row has as many values."""
    if values.dtype.kind in "OUS":
        names, codes = np.unique(values, return_inverse=True)
        hashes = [int(hashlib.sha256(str(name).encode()).hexdigest()[:15], 16) for name in names]
        values = np.array(hashes, np.int64)[codes]
    values = np.ascontiguousarray(values, None if values.dtype.kind == "f" else np.int64)
    words = values.reshape(-1).view(np.uint32 if values.itemsize > 2 else np.uint16)
    if indptr is None:
        bounds = np.arange(len(ids) + 1) * (len(words) // len(ids))
    else:
        bounds = indptr * np.int64(values.itemsize // words.itemsize)
    return int(_digest(words, bounds, ids))


def digest(block: Block) -> int:
    """A sum of row hashes, so that it does not depend on how the rows are cut into blocks."""
    if not len(block):
        return 0
    X = block.X
    parts = [(X, None)] if isinstance(X, np.ndarray) else [(X.data, X.indptr), (X.indices, X.indptr)]
    numbered = enumerate([*parts, (block.y, None), (block.weight, None)])
    return sum((2 * k + 1) * _digest_values(a, indptr, block.ids) for k, (a, indptr) in numbered if a is not None)
