"""Free text as TF-IDF, by scikit-learn. That is slow to import, so only a table with such a column does."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from dsvm.data.preprocessing.kinds import Vocabulary
from dsvm.planner.columns import LEAST_TERM_ROWS, MOST_COUNTED_TERMS, MOST_TERMS

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import TfidfVectorizer


def learn_vocabulary(parts: Iterable[np.ndarray]) -> Vocabulary | None:
    """The terms that most of these texts hold. None if no term recurs."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    terms_of = TfidfVectorizer().build_analyzer()
    counts = Counter[str]()
    n_rows = 0
    for texts in parts:
        counts.update(term for text in texts for term in dict.fromkeys(terms_of(text)))
        n_rows += len(texts)
        if len(counts) > MOST_COUNTED_TERMS:
            counts = Counter(dict(counts.most_common(MOST_COUNTED_TERMS // 2)))
    terms = sorted(term for term, count in counts.most_common(MOST_TERMS) if count >= LEAST_TERM_ROWS)
    if not terms:
        return None
    idf = 1 + np.log((1 + n_rows) / (1 + np.array([counts[term] for term in terms])))
    return Vocabulary(terms=tuple(terms), idf=tuple(idf.tolist()))


@lru_cache
def _vectorizer(vocabulary: Vocabulary) -> "TfidfVectorizer":
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(vocabulary=vocabulary.terms)
    vectorizer.idf_ = np.array(vocabulary.idf)
    return vectorizer


def tf_idf(vocabulary: Vocabulary, texts: np.ndarray) -> sparse.csr_array:
    """[row, term]. Each row has length 1, unless it holds none of the terms."""
    if not len(texts):
        return sparse.csr_array((0, len(vocabulary.terms)))
    return sparse.csr_array(_vectorizer(vocabulary).transform(texts))
