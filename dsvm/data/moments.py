"""Running means and variances, which add up block by block without losing digits."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Matrix

Value = TypeVar("Value", float, np.ndarray)


@dataclass(frozen=True)
class Moments(Generic[Value]):
    """Of one series of numbers, or with arrays, of each column of a matrix."""

    count: float
    mean: Value
    squares: Value  # the sum of the squared deviations from the mean

    def __add__(self, other: "Moments[Value]") -> "Moments[Value]":
        """Chan's formula."""
        count = self.count + other.count
        step = other.mean - self.mean
        share = other.count / max(count, 1)
        squares = self.squares + other.squares + step * step * share * self.count
        return Moments(count, self.mean + step * share, squares)

    @property
    def variance(self) -> Value:
        return abs(self.squares) / max(self.count, 1)  # rounding may take a sum that is zero just below it


def column_moments(X: Matrix) -> Moments[np.ndarray]:
    count, width = X.shape
    if not count:
        return Moments(0, np.zeros(width), np.zeros(width))
    if isinstance(X, sparse.csr_array):
        mean = np.bincount(X.indices, X.data, width) / count
        zeros = count - np.bincount(X.indices, minlength=width)
        stored_squares = np.bincount(X.indices, (X.data - mean[X.indices]) ** 2, width)
        return Moments(count, mean, stored_squares + zeros * mean**2)
    mean = X.mean(axis=0, dtype=np.float64)
    centred = X - mean
    return Moments(count, mean, np.einsum("ij,ij->j", centred, centred))
