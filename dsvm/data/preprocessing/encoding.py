"""A table's cells as a matrix: imputed, one-hot encoded and scaled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Matrix
from dsvm.data.cells import NUMBER_LIKE, TRUTH_VALUES, Cells
from dsvm.data.columns import Faults
from dsvm.data.preprocessing.categories import UNSEEN, slots_of
from dsvm.data.preprocessing.recipe import Feature, Recipe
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


def encode(recipe: Recipe, features: Sequence[Feature], columns: Sequence[Cells], place: Place) -> Matrix:
    """An unseen category is zero in all the columns of its feature. For a string kernel, the result is the strings."""
    if recipe.text is not None:
        return columns[0].spellings()
    shape = (len(place.ids), len(features))
    values = np.ones(shape, order="F")
    slots = np.zeros(shape, np.int32, order="F")
    starts = np.cumsum([0, *(feature.width for feature in features)], dtype=np.int32)
    shift, factor = recipe.affine()
    faults = Faults()
    for j, (feature, cells) in enumerate(zip(features, columns, strict=True)):
        if feature.categories is not None:
            slot = slots_of(cells, feature.categories, recipe.missing)
            values[:, j] = slot != UNSEEN
            slots[:, j] = np.maximum(slot, 0)
            continue
        try:
            values[:, j] = (_imputed(feature, cells, recipe.missing, place) - shift[starts[j]]) * factor[starts[j]]
        except InputError as error:
            faults.add(feature.name, error)
    faults.raise_any()
    if starts[-1] == len(features):
        return np.ascontiguousarray(values)
    indices = (slots + starts[:-1]).ravel()
    indptr = np.arange(0, values.size + 1, len(features), dtype=np.int32)
    X = sparse.csr_array((values.ravel(), indices, indptr), shape=(len(place.ids), recipe.n_features))
    X.eliminate_zeros()
    return X.toarray() if recipe.n_features <= DENSE_WIDTH else X


def _imputed(feature: Feature, cells: Cells, missing: Sequence[str], place: Place) -> np.ndarray:
    numbers = numbers_of(cells, feature.name, missing, place)
    is_empty = np.isnan(numbers)
    if not is_empty.any():
        return numbers
    if feature.mean is None:
        raise InputError(f"{place.cell(feature.name, is_empty.argmax())}: empty, and this model imputes nothing")
    return np.where(is_empty, feature.mean, numbers)
