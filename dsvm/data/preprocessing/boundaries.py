"""Holding out whole groups, or the latest rows.

A row has a key for its group, which is pseudo-random, and one for its time. It is held out if its keys are at or above
their boundaries, and trained on if they are below. A row whose two keys disagree is used for neither.
"""

import hashlib

import numpy as np

from dsvm.data.cells import Cells
from dsvm.data.preprocessing.encoding import Place, days_of, numbers_of
from dsvm.data.preprocessing.holdout import KEY_LIMIT, random_keys
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.errors import InputError

DIGEST_BYTES = 8


def group_keys(recipe: Recipe, cells: Cells, place: Place) -> np.ndarray:
    """Letter case does not part a group. A row without one is a group of its own."""
    cells = cells.without(recipe.missing)
    codes, names = cells.distinct()
    digests = (hashlib.blake2b(name.casefold().encode(), digest_size=DIGEST_BYTES).digest() for name in names)
    identities = np.frombuffer(b"".join(digests), "<u8")[codes]
    return random_keys(np.where(cells.is_empty, place.ids.astype(np.uint64), identities), recipe.seed) / KEY_LIMIT


def time_keys(recipe: Recipe, cells: Cells, place: Place) -> np.ndarray:
    """NaN for an empty cell."""
    assert recipe.time is not None
    if recipe.time_is_date:
        return days_of(cells, recipe.time, recipe.time_format, recipe.missing, place)
    return numbers_of(cells, recipe.time, recipe.missing, place)


def held_out_share(test_fraction: float, n_keys: int) -> float:
    """Of the rows, by each key alone, such that `test_fraction` of those that are used at all are held out."""
    test = test_fraction ** (1 / n_keys)
    return test / (test + (1 - test_fraction) ** (1 / n_keys))


def learn_boundary(by_row: np.ndarray, share: float, option: str) -> float:
    """The key from which about that share of the rows lie, leaving some on each side."""
    keys, counts = np.unique(by_row[~np.isnan(by_row)], return_counts=True)
    if len(keys) < 2:
        raise InputError(f"the column of {option} has one value only, so no rows can be held out by it")
    n_from_second_on = counts.sum() - counts.cumsum()[:-1]
    return float(keys[1 + np.abs(n_from_second_on - share * counts.sum()).argmin()])
