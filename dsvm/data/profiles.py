"""What a pass over the training rows learns about columns."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Matrix
from dsvm.data.cells import NOT_A_NUMBER, NUMBER_LIKE, Cells, as_number
from dsvm.data.encoding import Place, categories_of, stray_word
from dsvm.errors import InputError

MAX_CATEGORIES = 1000  # of a column that data.categorical does not list
MAX_LISTED_CATEGORIES = 100_000
_FEW = 20
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b|\d{1,2}:\d\d|\d{1,2}\W{1,2}[^\W\d]{3,9}\W{1,2}\d{2,4}$"
    r"|\w{3,9}\.? \d{1,2},? \d{4}"
)


class Moments:
    """Count, mean, squared deviations and range of each column, merged block by block (Chan's formula)."""

    def __init__(self, width: int) -> None:
        self.count, self.mean, self.squares = 0, np.zeros(width), np.zeros(width)
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)

    @np.errstate(over="ignore", invalid="ignore")  # the caller refuses moments that overflowed
    def add(self, X: Matrix) -> None:
        count, width = X.shape
        if not count:
            return
        if sparse.issparse(X):
            mean = np.bincount(X.indices, X.data, width) / count
            zeros = count - np.bincount(X.indices, minlength=width)
            squares = np.bincount(X.indices, (X.data - mean[X.indices]) ** 2, width) + zeros * mean**2
            low, high = np.where(zeros, 0.0, np.inf), np.where(zeros, 0.0, -np.inf)
            np.minimum.at(low, X.indices, X.data)
            np.maximum.at(high, X.indices, X.data)
        else:
            mean, low, high = X.mean(axis=0, dtype=np.float64), X.min(axis=0), X.max(axis=0)
            centred = X - mean
            squares = np.einsum("ij,ij->j", centred, centred)
        step, share = mean - self.mean, count / (self.count + count)
        self.mean, self.squares = self.mean + step * share, self.squares + squares + step**2 * self.count * share
        self.count, self.low, self.high = self.count + count, np.minimum(self.low, low), np.maximum(self.high, high)

    def scaling(self, kind: str, n_rows: int, shifted: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """(shift, spread). Rows that were not counted lie at the mean, and a constant column is only shifted."""
        constant = self.low >= self.high
        if kind == "standard":
            shift, spread = self.mean, np.sqrt(self.squares / n_rows)
        elif shifted:
            shift, spread = self.low / 2 + self.high / 2, self.high / 2 - self.low / 2
        else:
            shift, spread = self.mean, np.maximum(-self.low, self.high)
        return np.where(constant, self.low, shift), np.where(constant | (spread < 1e-300), 1.0, spread)


class Profile:
    """One column of a table, whose kind is not known until all of it has been seen."""

    def __init__(self, name: str, has_text: bool, listed: bool, missing: Sequence[str]) -> None:
        self.name, self.listed, self.missing = name, listed, missing
        self.moments, self.n_rows, self.n_words = Moments(1), 0, 0
        self.counts, self.counting = Counter[str](), has_text or listed
        self.first_word, self.first_empty = ("", ""), ""  # where, and what

    def add(self, cells: Cells, place: Place) -> None:
        if self.counting:
            codes, names = categories_of(cells, self.missing)
            for name, count in zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True):
                if count:
                    self.counts[name] += count
            self.counting = len(self.counts) <= (MAX_LISTED_CATEGORIES if self.listed else MAX_CATEGORIES)
        cells = cells.without(self.missing, numeric=True)
        words, empty = np.flatnonzero(cells.is_word), np.flatnonzero(cells.is_empty)
        if cells.text is not None and len(words) and not self.n_words:
            self.first_word = place.cell(self.name, words[0]), cells.text[words[0]]
        if len(empty) and not self.first_empty:
            self.first_empty = place.cell(self.name, empty[0])
        self.moments.add(cells.numbers[~np.isnan(cells.numbers), None])
        self.n_rows, self.n_words = self.n_rows + len(cells.numbers), self.n_words + len(words)

    def categories(self) -> tuple[str, ...] | None:
        """None for numbers. Words become categories unasked only where they can be nothing else."""
        if not self.listed and not self.n_words:
            return None
        (cell, word), distinct = self.first_word, len(self.counts)
        if self.listed:
            if not self.counting:
                raise InputError(f"column {self.name!r} is over the limit of {MAX_LISTED_CATEGORIES:,} categories")
            return tuple(sorted(self.counts))
        remedy = ". List the column in data.ignore to leave it out, or in data.categorical to one-hot encode it"
        words = {w: n for w, n in self.counts.items() if w and w.lower() not in NOT_A_NUMBER and np.isnan(as_number(w))}
        total = sum(words.values())
        if 2 * sum(n for w, n in words.items() if _DATE.match(w)) > total >= self.moments.count:
            raise InputError(f"{cell}: {word[:60]!r} looks like a date or a time{remedy}")
        numeric = 2 * sum(n for w, n in words.items() if NUMBER_LIKE.match(w)) > total
        if numeric or self.moments.count >= self.n_words or distinct - len(words) > _FEW:
            raise stray_word(cell, word, remedy)
        if not self.counting or distinct > max(_FEW, self.n_rows / 2) or distinct == self.n_rows >= 8:
            raise InputError(
                f"{cell}: {word[:60]!r} looks like an identifier or free text, with {distinct:,} or more distinct "
                f"values{remedy}; data.text passes it to a string kernel"
            )
        return tuple(sorted(self.counts))
