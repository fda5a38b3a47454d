"""LIBSVM's format for a precomputed kernel: `label 0:serial 1:K(x, x1) 2:K(x, x2) ...`.

The index of a value is the serial number of the other row. A training file may hold any of the rows, in any order.
"""

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Matrix
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.store.matrices import StoredMatrix
from dsvm.data.store.spans import PASS_BYTES
from dsvm.errors import InputError


def read_serials(matrix: StoredMatrix) -> tuple[int, ...]:
    """Of an svmlight file's rows. A square matrix has no serial numbers, and its columns are in the rows' order."""
    first = matrix.lowest_index or 0
    if matrix.width - first == matrix.n_rows:
        return tuple(range(first, matrix.width))
    parts = [sparse.csr_array(matrix.read(span).X)[:, [0]].toarray().ravel() for span in matrix.spans(PASS_BYTES)]
    serials = np.concatenate(parts)
    is_bad = (serials != np.rint(serials)) | (serials < 1) | (serials >= matrix.width)
    if is_bad.any():
        raise InputError(
            f"{matrix.name}, row {is_bad.argmax() + 1}: a row of a precomputed kernel must begin with 0:N, where N "
            f"is its serial number, from 1 to {matrix.width - 1}"
        )
    return tuple(serials.astype(int).tolist())


def kernel_values(recipe: Recipe, X: Matrix, is_svmlight: bool, where: str) -> np.ndarray:
    """Dense, with one column for each of the model's rows. Other formats have just those, in the order of training."""
    if is_svmlight or recipe.takes_wider_rows:
        first = 0 if is_svmlight else 1
        if X.shape[1] + first <= max(recipe.serials):
            raise InputError(
                f"{where} has kernel values up to index {X.shape[1] + first - 1}, but the model needs them up to "
                f"{max(recipe.serials)}. Write every value, zeros too"
            )
        X = X[:, np.array(recipe.serials) - first]
    elif X.shape[1] != recipe.n_features:
        raise InputError(f"{where} has {X.shape[1]} kernel values a row, but the model takes {recipe.n_features}")
    return X.toarray() if isinstance(X, sparse.csr_array) else np.ascontiguousarray(X)
