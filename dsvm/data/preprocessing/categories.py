"""Words as categories: which spellings mean the same."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from dsvm.data.cells import Cells

MAX_CATEGORIES = 1000  # that all get a column, if data.categorical does not list theirs
UNSEEN = -1


def normal(name: str) -> str:
    """Truth values, accents and spaces are the same however a program spelt them."""
    name = unicodedata.normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ")
    return name.lower() if name in ("True", "False", "TRUE", "FALSE") else name


def categories_of(cells: Cells, missing: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """As `Cells.distinct`."""
    codes, names = cells.without(missing).distinct()
    return codes, [normal(name) for name in names]


def counts_of(codes: np.ndarray, names: Sequence[str]) -> Counter[str]:
    counts = Counter[str]()
    for name, count in zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True):
        counts[name] += count
    return +counts


def _letters(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _by_letters(names: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[_letters(name)].append(name)
    return groups


def _is_one_word(letters: str, spellings: list[str]) -> bool:
    """red, Red and RED are. Case carries meaning in a and A, in the genotypes AA, Aa and aa, and in mW and MW."""
    is_word = len({letter for letter in letters if letter.isalpha()}) > 1
    return is_word and all(name in (name.lower(), name.upper(), name.capitalize(), name.title()) for name in spellings)


def merge_spellings(counts: Counter[str]) -> tuple[Counter[str], list[str]]:
    """The sorted categories' counts, each under its most frequent spelling, and a remark on each with several."""
    merged = {}
    remarks = []
    for letters, spellings in _by_letters(sorted(counts)).items():
        if len(spellings) > 1 and _is_one_word(letters, spellings):
            merged[max(spellings, key=counts.__getitem__)] = sum(counts[name] for name in spellings)
            remarks.append(" = ".join(spellings))
        else:
            merged |= {name: counts[name] for name in spellings}
    return Counter(dict(sorted(merged.items()))), remarks


class Matcher:
    """A name's place among the categories: as it is spelt, or else in any case if only one fits; or `UNSEEN`."""

    def __init__(self, categories: Sequence[str]) -> None:
        self.slots = {name: slot for slot, name in enumerate(categories)}

    @cached_property
    def _slots_by_letters(self) -> dict[str, int]:
        groups = _by_letters(self.slots)
        return {letters: self.slots[spellings[0]] for letters, spellings in groups.items() if len(spellings) == 1}

    def slot(self, name: str) -> int:
        return self.slots[name] if name in self.slots else self.slot_in_any_case(name)

    def slot_in_any_case(self, name: str) -> int:
        return self._slots_by_letters.get(_letters(name), UNSEEN)


def match(names: Sequence[str], categories: Sequence[str]) -> list[int]:
    return list(map(Matcher(categories).slot, names))


def slots_of(cells: Cells, categories: Sequence[str], missing: Sequence[str]) -> np.ndarray:
    codes, names = categories_of(cells, missing)
    return np.array(match(names, categories), np.int32)[codes]
