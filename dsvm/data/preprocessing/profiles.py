"""What a pass over the training rows learns about one column of a table."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from dsvm.data.cells import NOT_A_NUMBER, NUMBER_LIKE, Cells, as_number
from dsvm.data.preprocessing.categories import MAX_CATEGORIES, categories_of, counts_of
from dsvm.data.preprocessing.date_profiles import DateProfile
from dsvm.data.preprocessing.encoding import Place, spelt_list, stray_word
from dsvm.data.preprocessing.kinds import Kind
from dsvm.data.preprocessing.scaling import Measures
from dsvm.errors import InputError

MAX_LISTED_CATEGORIES = 100_000
FEW_CATEGORIES = 20  # so few are believed, however short the table
LEAST_IDENTIFIER_ROWS = 8  # fewer rows may all differ by chance
IDENTIFIER_SHARE = 0.9  # of its cells that are distinct
LEAST_TEXT_WORDS = 3  # in the mean cell of free text; a name has fewer
REMEDY = ". List the column in data.ignore to leave it out, or in data.categorical to one-hot encode it"
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b|\d{1,2}:\d\d|\d{1,2}\W{1,2}[^\W\d]{3,9}\W{1,2}\d{2,4}$"
    r"|\w{3,9}\.? \d{1,2},? \d{4}"
)

Verdict: TypeAlias = Kind | Literal["identifier", "empty"]


class Profile:
    """A column's kind is not known until all of it has been seen, so it is measured as each that it may be."""

    def __init__(
        self, name: str, has_text: bool, is_listed: bool, missing: Sequence[str], date_format: str | None
    ) -> None:
        self.name = name
        self.is_listed = is_listed  # under data.categorical
        self.missing = missing
        self.measures = Measures(1)
        self.dates = DateProfile(name, date_format)
        self.n_rows = self.n_words = self.n_empty = 0
        self.counts = Counter[str]()
        self.is_counting = has_text or is_listed
        self.first_word = self.first_word_cell = self.first_empty_cell = ""

    @property
    def n_numbers(self) -> int:
        return int(self.measures.moments.count)

    @property
    def mean(self) -> float:
        return float(self.measures.moments.mean[0])

    @property
    def example(self) -> str:
        return f"{self.first_word_cell}: {self.first_word[:60]!r}"

    @property
    def list_length(self) -> int:
        """If the first word spells a list of numbers. Otherwise 0."""
        numbers = spelt_list(self.first_word)
        return 0 if numbers is None else len(numbers)

    def add(self, cells: Cells, place: Place) -> None:
        filled = cells.without(self.missing, numeric=True)
        words = np.flatnonzero(filled.is_word)
        if filled.text is not None and len(words) and not self.n_words:
            self.first_word = filled.text[words[0]]
            self.first_word_cell = place.cell(self.name, words[0])
        empty = np.flatnonzero(filled.is_empty)
        if len(empty) and not self.first_empty_cell:
            self.first_empty_cell = place.cell(self.name, empty[0])
        self.measures.add(filled.numbers[~np.isnan(filled.numbers), None])
        self.n_rows += len(cells)
        self.n_words += len(words)
        self.n_empty += len(empty)
        if len(words) and not self.is_listed:
            self.dates.add(filled, place)
        if self.is_counting:
            self._count(cells)

    def _count(self, cells: Cells) -> None:
        """Counting stops once the column cannot be categories, so that memory stays bounded."""
        self.counts.update(counts_of(*categories_of(cells, self.missing)))
        is_over_limit = len(self.counts) > MAX_LISTED_CATEGORIES
        if self.is_listed:
            self.is_counting = not is_over_limit
        elif is_over_limit and not self._is_identifier():
            self.counts = Counter(dict(self.counts.most_common(MAX_LISTED_CATEGORIES // 2)))
        elif len(self.counts) > MAX_CATEGORIES:
            is_another_kind = self.n_numbers >= self.n_words or self.dates.fits or self._is_wordy()
            self.is_counting = not (is_over_limit or is_another_kind)

    @property
    def has_too_many(self) -> bool:
        """Categories, for each to have a column."""
        return not self.is_listed and len(self.counts) > min(MAX_CATEGORIES, max(FEW_CATEGORIES, self.n_rows / 2))

    def _is_wordy(self) -> bool:
        return sum(len(name.split()) for name in self.counts) >= LEAST_TEXT_WORDS * len(self.counts)

    def _is_identifier(self) -> bool:
        n_distinct = len(self.counts)
        if n_distinct == self.n_rows >= LEAST_IDENTIFIER_ROWS:
            return True
        return n_distinct > max(FEW_CATEGORIES, IDENTIFIER_SHARE * (self.counts.total() - self.counts[""]))

    def verdict(self) -> Verdict:
        """Words become categories unasked only where they can be nothing else. A column of mixed kinds raises."""
        if self.is_listed:
            if not self.is_counting:
                raise InputError(f"column {self.name!r} is over the limit of {MAX_LISTED_CATEGORIES:,} categories")
            return "category"
        if not self.n_words:
            return "number" if self.n_numbers else "empty"
        if self.dates.fits and not self.n_numbers:
            return "date"
        self._refuse_mixed()
        is_identifier = self._is_identifier() or not self.is_counting
        if (is_identifier or self.has_too_many) and self.list_length:
            return "list"
        if (is_identifier or self.has_too_many) and self._is_wordy():
            return "words"
        return "identifier" if is_identifier else "category"

    def _refuse_mixed(self) -> None:
        words = {word: count for word, count in self.counts.items() if _is_word(word)}
        n_counted = sum(words.values())

        def are_mostly(pattern: re.Pattern[str]) -> bool:
            return 2 * sum(count for word, count in words.items() if pattern.match(word)) > n_counted

        if are_mostly(_DATE) and n_counted >= self.n_numbers:
            fault = self.dates.fault or f"{self.example} looks like a date or a time, in a format that is not known"
            raise InputError(f"{fault}. data.date_format sets the format{REMEDY}")
        n_distinct_numbers = len(self.counts) - len(words)
        if are_mostly(NUMBER_LIKE) or self.n_numbers >= self.n_words:
            raise stray_word(self.first_word_cell, self.first_word, REMEDY)
        if n_distinct_numbers > FEW_CATEGORIES and not self._is_wordy():
            raise stray_word(self.first_word_cell, self.first_word, REMEDY)


def _is_word(name: str) -> bool:
    return bool(name) and name.lower() not in NOT_A_NUMBER and bool(np.isnan(as_number(name)))
