"""Columns that only number the rows. As features they leak the label wherever rows were once sorted by it."""

import re

import numpy as np

from dsvm.data.preprocessing.profiles import LEAST_IDENTIFIER_ROWS

JUDGED_ROWS = 1 << 16
# Filtering leaves gaps in row numbers. These are the widest mean gaps that are still taken for that.
WIDEST_GAP = 10
WIDEST_ORDERED_GAP = 100
LEAST_ORDERED_ROWS = 20
LEAST_EXPECTED_REPEATS = 14  # measured values then all differ with a chance of exp(-14), under one in a million

_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__(index_level_\d+|null_dask_index)__|\.\.\.1")
_RESET_INDEX = ("index", "level_0")


def is_saved_index(name: str, numbers: np.ndarray) -> bool:
    """By the names that pandas, Dask and R give one. Some of those a measurement could have too."""
    if name in _RESET_INDEX:
        return not np.isnan(numbers).any() and _are_distinct_integers(numbers) and numbers.min() >= 0
    return bool(_SAVED_INDEX.fullmatch(name))


def is_running(numbers: np.ndarray, n_rows: int) -> bool:
    """Whether a column that begins with these numbers counts its `n_rows`, in any order and perhaps with gaps."""
    least_count = max(LEAST_IDENTIFIER_ROWS, len(numbers) // 2)
    numbers = numbers[~np.isnan(numbers)]
    count = len(numbers)
    if count < least_count or not _are_distinct_integers(numbers):
        return False
    if np.ptp(np.diff(np.sort(numbers))) == 0:
        return True
    extent = np.ptp(numbers) + 1
    steps = np.diff(numbers)
    if count >= LEAST_ORDERED_ROWS and ((steps > 0).all() or (steps < 0).all()):
        return extent <= WIDEST_ORDERED_GAP * count
    expected_repeats = count * (count - 1) / (2 * extent)
    return extent <= WIDEST_GAP * n_rows and expected_repeats >= LEAST_EXPECTED_REPEATS


def _are_distinct_integers(numbers: np.ndarray) -> bool:
    has_room = len(numbers) > 0 and numbers.max() >= numbers.min() + len(numbers) - 1  # saves most sorts
    return bool(has_room and (numbers == np.rint(numbers)).all() and len(np.unique(numbers)) == len(numbers))
