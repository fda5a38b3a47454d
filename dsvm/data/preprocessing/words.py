"""Free text as TF-IDF, to the definition of scikit-learn's `TfidfVectorizer`.

That class is not used: its import would cost every worker 60 MB and every prediction a second.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dsvm.data.preprocessing.kinds import Vocabulary
from dsvm.planner.columns import LEAST_TERM_ROWS, MOST_COUNTED_TERMS, MOST_TERMS

_TERM = re.compile(r"\b\w\w+\b")


def _terms_of(text: str) -> list[str]:
    return _TERM.findall(text.lower())


def learn_vocabulary(parts: Iterable[np.ndarray]) -> Vocabulary | None:
    """The terms that most of these texts hold. None if no term recurs."""
    counts = Counter[str]()
    n_rows = 0
    for texts in parts:
        counts.update(term for text in texts for term in dict.fromkeys(_terms_of(text)))
        n_rows += len(texts)
        if len(counts) > MOST_COUNTED_TERMS:
            counts = Counter(dict(counts.most_common(MOST_COUNTED_TERMS // 2)))
    terms = sorted(term for term, count in counts.most_common(MOST_TERMS) if count >= LEAST_TERM_ROWS)
    if not terms:
        return None
    idf = 1 + np.log((1 + n_rows) / (1 + np.array([counts[term] for term in terms])))
    return Vocabulary(terms=tuple(terms), idf=tuple(idf.tolist()))


class Weighed(NamedTuple):
    """One text. The weights have length 1, unless it holds none of the terms."""

    slots: list[int]  # ascending
    weights: list[float]


class Weigher:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.slots = {term: slot for slot, term in enumerate(vocabulary.terms)}
        self.idf = vocabulary.idf

    def __call__(self, text: str) -> Weighed:
        counts = Counter(sorted(self.slots[term] for term in _terms_of(text) if term in self.slots))
        weights = [count * self.idf[slot] for slot, count in counts.items()]
        length = math.hypot(*weights)
        return Weighed(list(counts), [weight / length for weight in weights])


_weigher = lru_cache(maxsize=8)(Weigher)


def tf_idf(vocabulary: Vocabulary, texts: np.ndarray) -> sparse.csr_array:
    """[row, term]"""
    rows = list(map(_weigher(vocabulary), texts))
    weights = np.array([weight for row in rows for weight in row.weights], float)
    slots = np.array([slot for row in rows for slot in row.slots], np.int32)
    indptr = np.cumsum([0, *(len(row.slots) for row in rows)], dtype=np.int32)
    return sparse.csr_array((weights, slots, indptr), shape=(len(rows), len(vocabulary.terms)))
