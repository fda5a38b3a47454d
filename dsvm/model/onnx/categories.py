"""Columns of categories, one-hot encoded.

A graph cannot normalise Unicode or read a number's spelling. So it lists each category's usual spellings, with the
place that dsvm itself gives to each.
"""

import math
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from dsvm.data.cells import as_number, spelt
from dsvm.data.preprocessing.categories import UNSEEN, Matcher, normal
from dsvm.data.preprocessing.kinds import Feature
from dsvm.data.preprocessing.records import Spelling
from dsvm.model.onnx.graph import Value, op, side_by_side
from dsvm.model.onnx.text import NOTHING, looked_up, lower_ascii, lowered, trimmed

NOT_LISTED = UNSEEN - 1


def holds_numbers(feature: Feature) -> bool:
    """Whether its categories are all numbers, so that the graph takes doubles for it."""
    names = [name for name in feature.categories or () if name]
    return bool(names) and all(math.isfinite(as_number(name)) and spelt(as_number(name)) == name for name in names)


def _spellings(name: str) -> Iterator[str]:
    for cased in name, name.lower(), name.upper(), name.title(), name.capitalize():
        for form in cased, unicodedata.normalize("NFD", cased):
            yield form
            yield form.replace(" ", "\N{NO-BREAK SPACE}")
    number = as_number(name)
    if math.isfinite(number):
        for digits in spelt(number), *(f"{number:.{decimals}f}" for decimals in (1, 2, 3)), repr(number):
            yield from (digits, f"+{digits}", digits.replace("-", "\N{MINUS SIGN}"))


class OneHot:
    """Each feature's block of columns begins with the one for the rest, if it has that."""

    def __init__(self, features: Sequence[Feature], missing: Sequence[str]) -> None:
        self.of_words = [feature for feature in features if not holds_numbers(feature)]
        self.of_numbers = [feature for feature in features if holds_numbers(feature)]
        self.features = self.of_words + self.of_numbers
        self.missing = missing
        self.spelling = Spelling(missing)
        ends = np.cumsum([feature.width for feature in self.features], dtype=int).tolist()
        self.starts = {feature.name: end - feature.width for feature, end in zip(self.features, ends, strict=True)}

    @staticmethod
    def order(feature: Feature) -> np.ndarray:
        """Which of the recipe's columns for this feature each of these is."""
        return np.roll(np.arange(feature.width), int(feature.has_rest))

    def _place(self, feature: Feature, slot: int) -> int:
        return UNSEEN if slot == UNSEEN else self.starts[feature.name] + int(feature.has_rest) + slot

    def _places_of_numbers(self, feature: Feature, column: Value) -> Value:
        matcher = Matcher(feature.categories or ())
        numbers = {number for number in map(as_number, [*matcher.slots, *self.missing]) if math.isfinite(number)}
        keys = [*sorted(numbers), math.nan]
        return looked_up(column, {key: self._place(feature, matcher.slot(self.spelling(key))) for key in keys}, UNSEEN)

    def _places_of_words(self, table: Value) -> Value:
        """All columns share two look-ups: one in any case, and one for the spellings that it would get wrong."""
        prefixes = [f"{position}:" for position in range(len(self.of_words))]
        in_any_case: dict[str, int] = {}
        as_spelt: dict[str, int] = {}
        unmarked = Spelling(())
        for prefix, feature in zip(prefixes, self.of_words, strict=True):
            matcher = Matcher(feature.categories or ())
            words = dict.fromkeys(word for name in [*matcher.slots, *self.missing] for word in _spellings(name))
            for word in words:
                slot = matcher.slot_in_any_case(normal(unmarked(word)))
                in_any_case[prefix + lower_ascii(word)] = self._place(feature, slot)
            for word in [*words, *NOTHING]:
                slot = matcher.slot(normal(self.spelling(word)))
                place = self._place(feature, matcher.slot("") if slot == UNSEEN and word in NOTHING else slot)
                if place != in_any_case.get(prefix + lower_ascii(word), UNSEEN):
                    as_spelt[prefix + word] = place

        keys = op("StringConcat", prefixes, trimmed(table.reshape(-1)).reshape(-1, len(prefixes))).reshape(-1)
        places = looked_up(lowered(keys), in_any_case, UNSEEN)
        if as_spelt:
            exceptions = looked_up(keys, as_spelt, NOT_LISTED)
            places = op("Where", op("Equal", exceptions, NOT_LISTED), places, exceptions)
        return places.reshape(-1, len(prefixes))

    def __call__(self, words: Value | None, numbers: Sequence[Value]) -> Value:
        """From the table of the features `of_words`, and a column for each of those `of_numbers`."""
        parts = [] if words is None else [self._places_of_words(words)]
        places = side_by_side([*parts, *map(self._places_of_numbers, self.of_numbers, numbers)])
        least = [UNSEEN if feature.has_rest else 0 for feature in self.features]
        ones = op("GreaterOrEqual", places, least).astype(np.float64)
        width = sum(feature.width for feature in self.features)
        zeros = op("Pad", ones * 0.0, [0, 0, 0, width - len(self.features)])
        return op("ScatterElements", zeros, op("Max", places, list(self.starts.values())), ones, axis=1)
