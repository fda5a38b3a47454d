"""A recipe applied to dicts, cell by cell, which for a few rows is many times faster than by way of a DataFrame.

It knows the usual cells only. Any other, and any fault, is left to `in_memory`, which encodes or explains it.
"""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import TypeAlias

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Matrix
from dsvm.data.cells import CODE, LEAST_CODE, NOT_A_NUMBER, TRUTH_VALUES, as_number, spelt
from dsvm.data.preprocessing.categories import UNSEEN, Matcher, normal
from dsvm.data.preprocessing.dates import date_parts, day_number
from dsvm.data.preprocessing.encoding import DENSE_WIDTH
from dsvm.data.preprocessing.kinds import Feature, Kind
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.preprocessing.words import Weigher

Record: TypeAlias = Mapping[str, object]


class _Unusual(Exception):
    """A cell that is not for this module."""


class Spelling:
    """One cell as `Cells.without(missing).spellings()` gives it: "" if it is empty."""

    def __init__(self, missing: Sequence[str]) -> None:
        self.missing_words = frozenset(missing)
        self.missing_numbers = frozenset(filter(math.isfinite, map(as_number, missing)))

    def __call__(self, cell: object) -> str:
        if isinstance(cell, str):
            return self._of_word(cell.strip())
        if isinstance(cell, bool | np.bool_):
            return self._of_word(str(cell))
        if cell is None:
            return ""
        is_whole = isinstance(cell, int | np.integer) and abs(int(cell)) < LEAST_CODE
        if not (is_whole or isinstance(cell, float | np.floating)):
            raise _Unusual
        return self._of_number(float(cell))  # type: ignore[arg-type]

    def _of_number(self, number: float) -> str:
        if math.isinf(number):
            raise _Unusual
        return "" if math.isnan(number) or number in self.missing_numbers else spelt(number)

    def _of_word(self, word: str) -> str:
        digits = word.replace("\N{MINUS SIGN}", "-")
        number = as_number(digits) if digits.isascii() else math.nan
        if math.isfinite(number) and not re.match(CODE, word):
            return self._of_number(number)
        return "" if word in self.missing_words or number in self.missing_numbers else word


class _Column:
    """Adds a cell's encoded columns and their values, before scaling, to a row of a CSR matrix."""

    def __init__(self, feature: Feature, start: int, spelling: Spelling) -> None:
        self.feature = feature
        self.name = feature.name
        self.start = start
        self.spelling = spelling

    def add(self, cell: object, indices: list[int], values: list[float]) -> None:
        raise NotImplementedError

    def _measure(self, cell: object) -> str:
        """The spelling of a number or a date, among which NA and its kin are empty too."""
        word = self.spelling(cell)
        return "" if word.lower() in NOT_A_NUMBER else word

    def _add_parts(self, parts: np.ndarray, indices: list[int], values: list[float]) -> None:
        is_empty = np.isnan(parts)
        if is_empty.any():
            filler = self.feature.filler
            if filler is None:
                raise _Unusual
            parts = np.where(is_empty, filler, parts)
        indices += range(self.start, self.start + len(parts))
        values += parts.tolist()


class _Numbers(_Column):
    def add(self, cell: object, indices: list[int], values: list[float]) -> None:
        indices.append(self.start)
        if type(cell) is float and math.isfinite(cell) and cell not in self.spelling.missing_numbers:
            values.append(cell)
            return
        word = self._measure(cell)
        number = TRUTH_VALUES.get(word.lower(), as_number(word)) if word else self.feature.mean
        if number is None or not math.isfinite(number) or not word.isascii():
            raise _Unusual
        values.append(number)


class _Categories(_Column):
    def __init__(self, feature: Feature, start: int, spelling: Spelling) -> None:
        super().__init__(feature, start, spelling)
        categories = feature.categories or ()
        self.matcher = Matcher(categories)
        self.unseen_slot = len(categories) if feature.has_rest else UNSEEN

    def add(self, cell: object, indices: list[int], values: list[float]) -> None:
        slot = self.matcher.slot(normal(self.spelling(cell)))
        if slot == UNSEEN:
            slot = self.unseen_slot
        if slot != UNSEEN:
            indices.append(self.start + slot)
            values.append(1.0)


class _Dates(_Column):
    def add(self, cell: object, indices: list[int], values: list[float]) -> None:
        calendar = self.feature.calendar
        assert calendar is not None
        word = self._measure(str(cell) if isinstance(cell, date) else cell)
        days = day_number(word, calendar.format)
        if word and math.isnan(days):
            raise _Unusual
        self._add_parts(date_parts(calendar, np.array([days]))[0], indices, values)


class _Lists(_Column):
    def add(self, cell: object, indices: list[int], values: list[float]) -> None:
        width = self.feature.width
        try:
            parts = np.full(width, np.nan) if cell is None else np.asarray(cell)
        except ValueError:
            raise _Unusual from None
        if parts.shape != (width,) or parts.dtype.kind not in "iuf" or np.isinf(parts).any():
            raise _Unusual
        self._add_parts(parts.astype(float), indices, values)


class _Words(_Column):
    def __init__(self, feature: Feature, start: int, spelling: Spelling) -> None:
        super().__init__(feature, start, spelling)
        assert feature.vocabulary is not None
        self.weigher = Weigher(feature.vocabulary)

    def add(self, cell: object, indices: list[int], values: list[float]) -> None:
        slots, weights = self.weigher(self.spelling(cell))
        indices += [self.start + slot for slot in slots]
        values += weights


_COLUMNS: dict[Kind, type[_Column]] = {
    "number": _Numbers,
    "category": _Categories,
    "date": _Dates,
    "list": _Lists,
    "words": _Words,
}


class RecordEncoder:
    """For a recipe that has `features`. It changes no state of its own, so threads may share it."""

    def __init__(self, recipe: Recipe) -> None:
        spelling = Spelling(recipe.missing)
        self.columns: list[_Column] = []
        self.width = 0
        for feature in recipe.features:
            self.columns.append(_COLUMNS[feature.kind](feature, self.width, spelling))
            self.width += feature.width
        self.names = frozenset(recipe.inputs)
        self.shift, self.factor = recipe.affine()

    def __call__(self, records: Sequence[Record]) -> Matrix | None:
        """None if a cell is unusual, or no record has one of the columns. A cell that others have is empty."""
        if not self.names <= records[0].keys() and self.names.difference(*records):
            return None
        indices: list[int] = []
        values: list[float] = []
        indptr = [0]
        try:
            for record in records:
                for column in self.columns:
                    column.add(record.get(column.name), indices, values)
                indptr.append(len(indices))
        except _Unusual:
            return None
        return self._matrix(np.array(values), np.array(indices, np.int32), np.array(indptr))

    def _matrix(self, values: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> Matrix:
        n_rows = len(indptr) - 1
        scaled = (values - self.shift[indices]) * self.factor[indices]
        if self.width > DENSE_WIDTH and len(values) < n_rows * self.width:
            return sparse.csr_array((scaled, indices, indptr), shape=(n_rows, self.width))
        X = np.zeros((n_rows, self.width))
        X[np.arange(n_rows).repeat(indptr[1:] - indptr[:-1]), indices] = scaled
        return X
