"""Measuring columns of numbers, and scaling a matrix by what was measured."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Matrix
from dsvm.data.moments import Moments, column_moments
from dsvm.data.preprocessing.recipe import Recipe, ScaleKind

LEAST_SPREAD = 1e-300  # its reciprocal must be finite


class Scaling(NamedTuple):
    """(x - shift) / spread, for each column."""

    shift: np.ndarray
    spread: np.ndarray


class Measures:
    """The moments and the range of each column, over the blocks added so far."""

    def __init__(self, width: int) -> None:
        self.moments = Moments(0, np.zeros(width), np.zeros(width))
        self.low = np.full(width, np.inf)
        self.high = np.full(width, -np.inf)

    @np.errstate(over="ignore", invalid="ignore")  # the caller refuses moments that overflowed
    def add(self, X: Matrix) -> None:
        if not X.shape[0]:
            return
        self.moments += column_moments(X)
        if not isinstance(X, sparse.csr_array):
            np.minimum(self.low, X.min(axis=0), out=self.low)
            np.maximum(self.high, X.max(axis=0), out=self.high)
            return
        has_zero = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
        for extreme, bound in ((np.minimum, self.low), (np.maximum, self.high)):
            extreme.at(bound, X.indices, X.data)
            extreme(bound, 0.0, out=bound, where=has_zero)

    def scaling(self, kind: ScaleKind, n_rows: float, shifted: bool = True) -> Scaling:
        """Rows that were not added lie at the mean, and a constant column is only shifted."""
        shift = self.moments.mean
        if kind == "standard":
            spread = np.sqrt(self.moments.squares / n_rows)
        elif shifted:
            shift = self.low / 2 + self.high / 2
            spread = self.high / 2 - self.low / 2
        else:
            spread = np.maximum(-self.low, self.high)
        is_constant = self.low >= self.high
        has_no_spread = is_constant | (spread < LEAST_SPREAD)
        return Scaling(np.where(is_constant, self.low, shift), np.where(has_no_spread, 1.0, spread))


def scaled(recipe: Recipe, X: Matrix) -> Matrix:
    """Sparse rows may be wider than the recipe. Those columns stay as they are, unless the recipe drops them."""
    if not recipe.factor:
        return X
    shift, factor = recipe.affine()
    known = recipe.n_features
    if not isinstance(X, sparse.csr_array):
        return ((X - shift) * factor).astype(X.dtype, copy=False)
    if recipe.drops_extra_features:
        X = X[:, :known]
    if recipe.shift:
        dense = scaled(recipe, X[:, :known].toarray())
        return dense if X.shape[1] == known else sparse.hstack([sparse.csr_array(dense), X[:, known:]], format="csr")
    data = X.data * np.append(factor, 1.0)[np.minimum(X.indices, known)]
    return sparse.csr_array((data.astype(X.dtype), X.indices, X.indptr), shape=X.shape)
