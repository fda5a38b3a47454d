"""A table's raw values: each cell is a number, a word or empty. Types are chosen later, for whole columns."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsvm.errors import InputError

NOT_A_NUMBER = frozenset({"na", "n/a", "#n/a", "nan", "null", "none"})  # empty, in a column of numbers
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
NUMBER_LIKE = re.compile(
    r"^[-+\u2212($€£\s]*[.,]?\d[\d.,'\u2019\s]*([eE][+-]?\d+)?[-%)$€£\s]*$"
)  # such as $1,200 or 5 %
_CODE = r"^[+-]?(0\d+|\d{16,})$"  # 007, or more digits than float64 keeps


def spelt(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")


def as_number(word: str) -> float:
    """NaN for a word that is no number."""
    return float(word) if re.match(_NUMBER, word) else np.nan


@dataclass(frozen=True)
class Cells:
    """Part of one column."""

    numbers: np.ndarray  # float64; NaN where the cell is no number
    text: np.ndarray | None = None  # objects; "" where the cell is empty or its number says it all

    def __getitem__(self, index: Any) -> "Cells":
        return Cells(self.numbers[index], None if self.text is None else self.text[index])

    @property
    def is_word(self) -> np.ndarray:
        return np.zeros(len(self.numbers), bool) if self.text is None else np.isnan(self.numbers) & (self.text != "")

    @property
    def is_empty(self) -> np.ndarray:
        return np.isnan(self.numbers) & ~self.is_word

    def distinct(self) -> tuple[np.ndarray, list[str]]:
        """Each cell's index into a list of spellings, in which "" is the empty cell and a spelling may repeat."""
        import pandas as pd

        codes, words = (np.zeros(len(self.numbers), int), [""]) if self.text is None else pd.factorize(self.text)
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


def parse_cells(column: Any, decimal: str = ".", verbatim: bool = False) -> Cells:
    """From an Arrow column of any flat type. `verbatim` keeps the spelling of numbers too."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def floats(values: Any) -> np.ndarray:
        return np.array(pc.cast(values, pa.float64(), safe=False).to_numpy(zero_copy_only=False))

    def flags(values: Any) -> np.ndarray:
        return pc.fill_null(values, False).to_numpy(zero_copy_only=False)

    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        numbers = floats(column)
        if not (np.abs(numbers) >= (np.inf if pa.types.is_floating(column.type) else 1e15)).any():
            return Cells(numbers)
    words = pc.utf8_trim_whitespace(pc.cast(column, pa.large_string()))
    nothing = pa.scalar(None, words.type)
    digits = words = pc.if_else(pc.equal(words, ""), nothing, words)
    if decimal == ",":  # a point may then group thousands, so such a cell stays a word
        digits = pc.replace_substring(pc.replace_substring(words, ".", "_"), ",", ".")
    try:
        numbers = floats(digits)
    except pa.ArrowInvalid:
        digits = pc.replace_substring(digits, "\N{MINUS SIGN}", "-")
        numbers = floats(pc.if_else(pc.match_substring_regex(digits, _NUMBER), digits, nothing))
    numbers[np.isinf(numbers)] = np.nan
    keep = flags(pc.is_valid(words)) & (np.isnan(numbers) | verbatim)
    if (numbers == np.rint(numbers)).any():
        keep |= flags(pc.match_substring_regex(words, _CODE))
    if not keep.any():
        return Cells(numbers)
    kept = pc.fill_null(pc.if_else(pa.array(keep), words, nothing), "")
    return Cells(numbers, kept.to_numpy(zero_copy_only=False))


def name_key(name: str) -> str:
    """Column names match whatever their case, padding, Unicode form or separators."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def listing(names: Sequence[str]) -> str:
    return ", ".join(names[:40]) + (f" and {len(names) - 40} more" if len(names) > 40 else "")


def find_column(key: int | str, names: Sequence[str]) -> int | None:
    if isinstance(key, int):
        return key % len(names) if -len(names) <= key < len(names) else None
    if key in names:
        return names.index(key)
    alike = [i for i, name in enumerate(names) if name_key(name) == name_key(key)]
    return alike[0] if len(alike) == 1 else None


def require_column(key: int | str, names: Sequence[str], where: str, purpose: str) -> int:
    if (position := find_column(key, names)) is None:
        near = "".join(f" Did you mean {name!r}?" for name in difflib.get_close_matches(str(key), names, 1))
        raise InputError(f"{where} has no column {key!r} ({purpose}).{near} Its columns are: {listing(names)}")
    return position
