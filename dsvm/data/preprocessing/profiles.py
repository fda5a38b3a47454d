"""What a pass over the training rows learns about one column of a table."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from dsvm.data.cells import NOT_A_NUMBER, NUMBER_LIKE, Cells, as_number
from dsvm.data.preprocessing.categories import MAX_CATEGORIES, categories_of, counts_of
from dsvm.data.preprocessing.encoding import Place, stray_word
from dsvm.data.preprocessing.scaling import Measures
from dsvm.errors import InputError

MAX_LISTED_CATEGORIES = 100_000
FEW_CATEGORIES = 20  # so few are believed, however short the table
LEAST_IDENTIFIER_ROWS = 8  # fewer rows may all differ by chance
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b|\d{1,2}:\d\d|\d{1,2}\W{1,2}[^\W\d]{3,9}\W{1,2}\d{2,4}$"
    r"|\w{3,9}\.? \d{1,2},? \d{4}"
)


class Profile:
    """A column's kind is not known until all of it has been seen, so it is measured both as numbers and as words."""

    def __init__(self, name: str, has_text: bool, is_listed: bool, missing: Sequence[str]) -> None:
        self.name = name
        self.is_listed = is_listed  # under data.categorical
        self.missing = missing
        self.measures = Measures(1)
        self.n_rows = self.n_words = 0
        self.counts = Counter[str]()
        self.is_counting = has_text or is_listed
        self.first_word = self.first_word_cell = self.first_empty_cell = ""

    @property
    def n_numbers(self) -> int:
        return int(self.measures.moments.count)

    @property
    def mean(self) -> float:
        return float(self.measures.moments.mean[0])

    def add(self, cells: Cells, place: Place) -> None:
        if self.is_counting:
            self.counts.update(counts_of(*categories_of(cells, self.missing)))
            self.is_counting = len(self.counts) <= (MAX_LISTED_CATEGORIES if self.is_listed else MAX_CATEGORIES)
        cells = cells.without(self.missing, numeric=True)
        words = np.flatnonzero(cells.is_word)
        if cells.text is not None and len(words) and not self.n_words:
            self.first_word = cells.text[words[0]]
            self.first_word_cell = place.cell(self.name, words[0])
        empty = np.flatnonzero(cells.is_empty)
        if len(empty) and not self.first_empty_cell:
            self.first_empty_cell = place.cell(self.name, empty[0])
        self.measures.add(cells.numbers[~np.isnan(cells.numbers), None])
        self.n_rows += len(cells)
        self.n_words += len(words)

    def is_categorical(self) -> bool:
        """Words become categories unasked only where they can be nothing else. A doubtful column raises."""
        if self.is_listed and not self.is_counting:
            raise InputError(f"column {self.name!r} is over the limit of {MAX_LISTED_CATEGORIES:,} categories")
        if self.n_words and not self.is_listed:
            self._refuse_doubtful()
        return self.is_listed or self.n_words > 0

    def _refuse_doubtful(self) -> None:
        example = f"{self.first_word_cell}: {self.first_word[:60]!r}"
        remedy = ". List the column in data.ignore to leave it out, or in data.categorical to one-hot encode it"
        words = {word: count for word, count in self.counts.items() if _is_word(word)}
        n_counted = sum(words.values())

        def are_mostly(pattern: re.Pattern[str]) -> bool:
            return 2 * sum(count for word, count in words.items() if pattern.match(word)) > n_counted

        if are_mostly(_DATE) and n_counted >= self.n_numbers:
            raise InputError(f"{example} looks like a date or a time{remedy}")
        n_distinct = len(self.counts)
        if are_mostly(NUMBER_LIKE) or self.n_numbers >= self.n_words or n_distinct - len(words) > FEW_CATEGORIES:
            raise stray_word(self.first_word_cell, self.first_word, remedy)
        all_differ = n_distinct == self.n_rows >= LEAST_IDENTIFIER_ROWS
        if not self.is_counting or n_distinct > max(FEW_CATEGORIES, self.n_rows / 2) or all_differ:
            raise InputError(
                f"{example} looks like an identifier or free text, with {n_distinct:,} or more distinct "
                f"values{remedy}; data.text passes it to a string kernel"
            )


def _is_word(name: str) -> bool:
    return bool(name) and name.lower() not in NOT_A_NUMBER and bool(np.isnan(as_number(name)))
