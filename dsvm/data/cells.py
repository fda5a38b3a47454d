"""A table's raw values: each cell is a number, a word, a list or empty. Types are chosen later, for whole columns."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

NOT_A_NUMBER = frozenset({"na", "n/a", "#n/a", "nan", "null", "none"})  # empty, in a column of numbers
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
CODE = r"^[+-]?(0\d+|\d{16,})$"  # 007, or more digits than float64 keeps
LEAST_CODE = 1e15
# Such as $1,200 or 5 %.
NUMBER_LIKE = re.compile(r"^[-+\u2212($€£\s]*[.,]?\d[\d.,'\u2019\s]*([eE][+-]?\d+)?[-%)$€£\s]*$")
TRUTH_VALUES = {"false": 0.0, "true": 1.0}


def spelt(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")


def as_number(word: str) -> float:
    """NaN for a word that is no number."""
    return float(word) if re.match(NUMBER, word) else np.nan


@dataclass(frozen=True)
class Cells:
    """Part of one column."""

    numbers: np.ndarray  # float64; NaN where the cell is no number
    text: np.ndarray | None = None  # objects; "" where the cell is empty or its number says it all
    lists: np.ndarray | None = None  # [cell, place], in a column of lists; NaN where a place is empty

    @staticmethod
    def blank(count: int) -> "Cells":
        return Cells(np.full(count, np.nan))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: np.ndarray | slice) -> "Cells":
        text = None if self.text is None else self.text[index]
        return Cells(self.numbers[index], text, None if self.lists is None else self.lists[index])

    @property
    def is_word(self) -> np.ndarray:
        return np.zeros(len(self), bool) if self.text is None else np.isnan(self.numbers) & (self.text != "")

    @property
    def is_empty(self) -> np.ndarray:
        if self.lists is not None:
            return np.isnan(self.lists).all(axis=1)
        return np.isnan(self.numbers) & ~self.is_word

    def distinct(self) -> tuple[np.ndarray, list[str]]:
        """Each cell's index into a list of spellings, in which "" is the empty cell and a spelling may repeat."""
        import pandas as pd

        if self.text is None:
            codes = np.zeros(len(self), int)
            words = [""]
        else:
            codes, words = pd.factorize(self.text)
        plain = ~np.isnan(self.numbers) & (np.asarray(words, object) == "")[codes]
        numbers, inverse = np.unique(self.numbers[plain], return_inverse=True)
        codes[plain] = len(words) + inverse
        return codes, [*words, *map(spelt, numbers)]

    def spellings(self) -> np.ndarray:
        codes, names = self.distinct()
        return np.array(names, object)[codes]

    def without(self, markers: Collection[str], numeric: bool = False) -> "Cells":
        """Empty the cells that mean "missing". `numeric` adds NA and its kin."""
        gone = np.isin(self.numbers, [as_number(marker) for marker in markers])
        if self.text is not None and (markers or numeric):
            codes, words = Cells(np.full(len(gone), np.nan), self.text).distinct()
            gone |= np.array([w in markers or (numeric and w.lower() in NOT_A_NUMBER) for w in words], bool)[codes]
        if not gone.any():
            return self
        return Cells(np.where(gone, np.nan, self.numbers), None if self.text is None else np.where(gone, "", self.text))
