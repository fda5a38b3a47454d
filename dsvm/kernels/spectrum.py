"""The spectrum kernel on strings (Leslie, Eskin and Noble, 2002)."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
from scipy import sparse

from dsvm.errors import InputError
from dsvm.kernels.maps import FeatureMap, Settings
from dsvm.kernels.matrices import Matrix

LONGEST = 256
BATCH_CHARACTERS = 1 << 22  # in the substrings that are cut out at once


def _counts(texts: np.ndarray, k: int) -> Iterator[tuple[np.ndarray, Matrix]]:
    """For each batch of strings: its distinct substrings in order, and the CSR array [string, substring] of counts."""
    if not all(isinstance(text, str) for text in texts):
        raise InputError("the spectrum kernel takes one string per row; in a table, name their column with data.text")
    lengths = np.array([len(text) for text in texts], np.int64)
    cuts = np.unique(lengths.cumsum() * k // BATCH_CHARACTERS, return_index=True)[1].tolist()
    for at in map(slice, cuts, [*cuts[1:], None]):
        characters = np.array(["".join(texts[at]) + " " * k]).view(np.uint32)
        row = np.repeat(np.arange(len(lengths[at])), lengths[at])
        starts = (np.arange(len(row)) + k <= lengths[at].cumsum()[row]).nonzero()[0]
        substrings = np.lib.stride_tricks.sliding_window_view(characters, k)[starts].view(f"U{k}").ravel()
        words, column = np.unique(substrings, return_inverse=True)
        yield words, sparse.csr_array((np.ones(len(starts)), (row[starts], column)), (len(lengths[at]), len(words)))


@dataclass
class Spectrum(FeatureMap):
    """K(a, b) = Σ count(s in a) · count(s in b) over the substrings s of length `k`; its cosine if `normalize`.

    Each substring of the training rows has a column. Others meet only zeros, but still count in their string's norm.
    """

    k: int = 3
    normalize: bool = True
    words: np.ndarray | None = field(default=None, init=False, repr=False, compare=False)

    name = "spectrum"
    takes_text = True

    def __post_init__(self) -> None:
        if not isinstance(self.k, Integral) or isinstance(self.k, bool) or not 1 <= self.k <= LONGEST:
            raise InputError(f"the spectrum kernel's k must be a whole number from 1 to {LONGEST}, not {self.k!r}")
        if not isinstance(self.normalize, bool | np.bool_):
            raise InputError(f"the spectrum kernel's normalize must be true or false, not {self.normalize!r}")

    def learn(self, blocks: Iterable[np.ndarray]) -> "Spectrum":
        found = [np.empty(0, f"U{self.k}")]
        for words, _ in (batch for texts in blocks for batch in _counts(texts, self.k)):
            found.append(words)
            if sum(map(len, found)) > 2 * len(found[0]):  # merging only when it doubles keeps the cost linear
                found = [np.unique(np.concatenate(found))]
        learnt = copy(self)
        learnt.words = np.unique(np.concatenate(found))
        if not len(learnt.words):
            raise InputError(f"no training string has k={self.k} characters, so the spectrum kernel is zero")
        return learnt

    def transform(self, X: np.ndarray) -> Matrix:
        assert self.words is not None, "`learn` comes first"
        parts = [sparse.csr_array((0, len(self.words)))]
        for words, counts in _counts(X, self.k):
            if self.normalize:
                counts.data /= np.repeat(np.sqrt((counts * counts).sum(axis=1)), np.diff(counts.indptr))
            column = np.minimum(self.words.searchsorted(words), len(self.words) - 1)
            seen = (self.words[column] == words).nonzero()[0]
            counts = counts[:, seen]
            shape = counts.shape[0], len(self.words)
            parts.append(sparse.csr_array((counts.data, column[seen][counts.indices], counts.indptr), shape))
        return sparse.vstack(parts, format="csr")

    def settings(self) -> Settings:
        return {"k": int(self.k), "normalize": bool(self.normalize)}

    def arrays(self) -> dict[str, np.ndarray]:
        return {} if self.words is None else {"words": self.words}

    @classmethod
    def restore(cls, settings: Settings, arrays: dict[str, np.ndarray]) -> "Spectrum":
        restored = cls(**settings)
        restored.words = words = arrays["words"]
        if words.ndim != 1 or words.dtype != f"U{restored.k}" or not (words[1:] > words[:-1]).all():
            raise ValueError("the spectrum kernel's substrings are not a sorted list")
        return restored
