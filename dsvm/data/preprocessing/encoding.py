"""A table's cells as a matrix: imputed, encoded by their kind, and scaled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Matrix
from dsvm.data.cells import NUMBER_LIKE, TRUTH_VALUES, Cells
from dsvm.data.columns import Faults
from dsvm.data.preprocessing.categories import UNSEEN, slots_of
from dsvm.data.preprocessing.dates import date_parts, day_numbers
from dsvm.data.preprocessing.kinds import Feature
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.preprocessing.words import tf_idf
from dsvm.errors import InputError

DENSE_WIDTH = 1000  # up to here, one-hot tables and scaled sparse matrices are dense


@dataclass(frozen=True)
class Place:
    """Where some cells came from, for messages."""

    name: str
    ids: np.ndarray

    def cell(self, column: str, index: int | np.integer) -> str:
        return f"{self.name}, row {self.ids[index] + 1}, column {column!r}"


def stray_word(cell: str, word: str, remedy: str = "") -> InputError:
    mend = "If it means an empty cell, add it to data.missing"
    if NUMBER_LIKE.match(word):
        mend = "Save plain numbers, without units or thousands separators; data.decimal sets the decimal mark"
    return InputError(f"{cell}: {word[:60]!r} is not a number. {mend}{remedy}")


def stray_date(cell: str, word: str, format: str | None) -> InputError:
    spelling = "2024-12-31 23:59" if format is None else f"{format} or 2024-12-31 23:59"
    mend = "If it means an empty cell, add it to data.missing"
    return InputError(f"{cell}: {word[:60]!r} is not a date like {spelling}. {mend}")


def numbers_of(cells: Cells, column: str, missing: Sequence[str], place: Place) -> np.ndarray:
    """NaN for an empty cell, and 1 and 0 for true and false."""
    cells = cells.without(missing, numeric=True)
    words = np.flatnonzero(cells.is_word)
    if not len(words):
        return cells.numbers
    codes, names = cells[words].distinct()
    truths = np.array([TRUTH_VALUES.get(name.lower(), np.nan) for name in names])[codes]
    if np.isnan(truths).any():
        first = np.isnan(truths).argmax()
        raise stray_word(place.cell(column, words[first]), names[codes[first]])
    numbers = cells.numbers.copy()
    numbers[words] = truths
    return numbers


def days_of(cells: Cells, column: str, format: str | None, missing: Sequence[str], place: Place) -> np.ndarray:
    """Days since 1970, with NaN for an empty cell."""
    cells = cells.without(missing, numeric=True)
    days = day_numbers(cells, format)
    strays = np.flatnonzero(np.isnan(days) & ~cells.is_empty)
    if len(strays):
        raise stray_date(place.cell(column, strays[0]), cells[strays[:1]].spellings()[0], format)
    return days


def spelt_list(word: str) -> np.ndarray | None:
    """A list of numbers as pandas writes one into a CSV file: in brackets, with commas or spaces."""
    if not (word.startswith("[") and word.endswith("]")):
        return None
    try:
        numbers = np.array(word[1:-1].replace(",", " ").split(), float)
    except ValueError:
        return None
    return np.where(np.isinf(numbers), np.nan, numbers)


def lists_of(cells: Cells, column: str, length: int, missing: Sequence[str], place: Place) -> np.ndarray:
    """[row, place], with NaN for an empty one."""
    if cells.lists is not None and cells.lists.shape[1] == length:
        return cells.lists
    cells = cells.without((*missing, "[]"), numeric=True)
    lists = np.full((len(cells), length), np.nan)
    for row in np.flatnonzero(~cells.is_empty):
        numbers = None if cells.text is None else spelt_list(cells.text[row])
        if numbers is None or len(numbers) != length:
            raise InputError(f"{place.cell(column, row)}: expected a list of {length} numbers")
        lists[row] = numbers
    return lists


def measured(feature: Feature, cells: Cells, missing: Sequence[str], place: Place) -> np.ndarray:
    """[row, part] of a number, a date or a list, before scaling. NaN is empty."""
    if feature.calendar is not None:
        return date_parts(feature.calendar, days_of(cells, feature.name, feature.calendar.format, missing, place))
    if feature.vector is not None:
        return lists_of(cells, feature.name, feature.width, missing, place)
    return numbers_of(cells, feature.name, missing, place)[:, None]


def n_entries(feature: Feature) -> int:
    """The values that every row has for this feature, in a sparse matrix. Those of words vary, and are not counted."""
    return {"category": 1, "words": 0}.get(feature.kind, feature.width)


def encode(recipe: Recipe, features: Sequence[Feature], columns: Sequence[Cells], place: Place) -> Matrix:
    """For a string kernel, the result is the strings.

    An unseen category goes to the column for the rest. Without one, it is zero in all the columns of its feature.
    """
    if recipe.text is not None:
        return columns[0].spellings()
    starts = np.cumsum([0, *(feature.width for feature in features)]).tolist()
    firsts = np.cumsum([0, *map(n_entries, features)]).tolist()
    shape = (len(place.ids), firsts[-1])
    values = np.ones(shape, order="F")
    indices = np.empty(shape, np.int32, order="F")
    shift, factor = recipe.affine()
    terms = []
    faults = Faults()
    for j, (feature, cells) in enumerate(zip(features, columns, strict=True)):
        entries = slice(firsts[j], firsts[j + 1])
        if feature.vocabulary is not None:
            weights = tf_idf(feature.vocabulary, cells.without(recipe.missing).spellings())
            terms.append(_placed(weights, starts[j], recipe.n_features))
        elif feature.categories is not None:
            slots = slots_of(cells, feature.categories, recipe.missing)
            if feature.has_rest:
                slots[slots == UNSEEN] = len(feature.categories)
            values[:, firsts[j]] = slots != UNSEEN
            indices[:, firsts[j]] = starts[j] + np.maximum(slots, 0)
        else:
            encoded = np.arange(starts[j], starts[j + 1])
            indices[:, entries] = encoded
            with faults.noting(feature.name):
                values[:, entries] = (_imputed(feature, cells, recipe.missing, place) - shift[encoded]) * factor[
                    encoded
                ]
    faults.raise_any()
    if starts[-1] == firsts[-1]:
        return np.ascontiguousarray(values)
    indptr = np.arange(len(values) + 1, dtype=np.int32) * firsts[-1]
    X = sparse.csr_array((values.ravel(), indices.ravel(), indptr), shape=(len(values), recipe.n_features))
    X.eliminate_zeros()
    X = sum(terms, X)
    return X.toarray() if recipe.n_features <= DENSE_WIDTH else X


def _placed(X: sparse.csr_array, start: int, width: int) -> sparse.csr_array:
    """The same rows as columns from `start` on, among `width`."""
    return sparse.csr_array((X.data, X.indices + start, X.indptr), shape=(X.shape[0], width))


def _imputed(feature: Feature, cells: Cells, missing: Sequence[str], place: Place) -> np.ndarray:
    parts = measured(feature, cells, missing, place)
    is_empty = np.isnan(parts)
    if not is_empty.any():
        return parts
    filler = feature.filler
    if filler is None:
        cell = place.cell(feature.name, is_empty.any(axis=1).argmax())
        raise InputError(f"{cell}: empty, and this model imputes nothing")
    return np.where(is_empty, filler, parts)
