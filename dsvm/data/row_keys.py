"""Knowing rows by their content, wherever they stand and however they are stored."""

import numpy as np

from dsvm.data.blocks import Matrix
from dsvm.data.preprocessing.holdout import random_keys

NOWHERE = -1


def row_keys(X: Matrix) -> np.ndarray:
    """A 64-bit hash of each row: the sum of those of its entries that are not zero."""
    if isinstance(X, np.ndarray):
        return _entry_keys(X, np.arange(X.shape[1])).sum(axis=1)
    totals = np.concatenate([np.zeros(1, np.uint64), _entry_keys(X.data, X.indices).cumsum()])
    return np.diff(totals[X.indptr])


def _entry_keys(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    bits = np.ascontiguousarray(values, np.float64).view(np.uint64)
    keys = random_keys((bits ^ (bits >> np.uint64(32))) + random_keys(columns, seed=0), seed=0)
    return np.where(values == 0, np.uint64(0), keys)


def find_keys(keys: np.ndarray, among: np.ndarray, once: bool = False) -> np.ndarray:
    """Each key's place, or `NOWHERE`. With `once`, equal keys take different places, as long as there are any."""
    order = among.argsort(kind="stable")
    ascending = among[order]
    own_order = keys.argsort(kind="stable")
    wanted = keys[own_order]
    at = ascending.searchsorted(wanted)
    if once:
        at += np.arange(len(wanted)) - wanted.searchsorted(wanted)
    is_found = at < ascending.searchsorted(wanted, side="right")
    places = np.full(len(keys), NOWHERE)
    places[own_order[is_found]] = order[at[is_found]]
    return places
