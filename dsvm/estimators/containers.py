"""The containers in which callers hold rows, labels and weights, and their conversion to plain arrays."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dsvm.data.blocks import Matrix
from dsvm.errors import InputError

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd
    import zarr

DaskCollection: TypeAlias = "da.Array | dd.DataFrame | dd.Series"
Lazy: TypeAlias = "DaskCollection | zarr.Array"
Records: TypeAlias = Mapping[str, object] | Sequence[Mapping[str, object]]
Rows: TypeAlias = "ArrayLike | sparse.sparray | sparse.spmatrix | pd.DataFrame | Records | Lazy"
Column: TypeAlias = "ArrayLike | pd.Series | Lazy | None"
Predicted: TypeAlias = Any
"""A NumPy array, or for lazy rows a Dask array. Callers know which, and a union would make each of them say so."""

FLOAT_MATRIX = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "accept_large_sparse": True}
"""What scikit-learn's validation is to make of X."""


class Unevaluated(NamedTuple):
    """Dask rows, with the columns that may come from the same graph."""

    X: DaskCollection
    y: Column = None
    weight: Column = None
    groups: Column = None


def _library_of(container: object) -> str:
    """Tells the containers of Dask, zarr and pandas apart without importing those."""
    return type(container).__module__.partition(".")[0]


def is_dask(container: object) -> TypeGuard[DaskCollection]:
    return _library_of(container) == "dask"


def is_zarr(container: object) -> TypeGuard["zarr.Array"]:
    return _library_of(container) == "zarr"


def is_frame(container: object) -> TypeGuard["pd.DataFrame"]:
    return _library_of(container) == "pandas" and type(container).__name__ == "DataFrame"


def is_lazy(container: object) -> TypeGuard[Lazy]:
    return _library_of(container) in ("dask", "zarr")


def is_plain(container: object, ndim: int) -> TypeGuard[np.ndarray]:
    """scikit-learn's validation takes longer than a small fit, and has nothing to do for these."""
    return (
        type(container) is np.ndarray
        and container.ndim == ndim
        and container.size > 0
        and (container.dtype.kind in "fiu")
    )


def is_records(X: object) -> TypeGuard[Records]:
    if isinstance(X, list | tuple):
        return len(X) > 0 and isinstance(X[0], Mapping)
    return isinstance(X, Mapping) and not sparse.issparse(X)  # SciPy's DOK format is a dict


def as_matrix(X: Matrix) -> Matrix:
    """Float and C-ordered, or canonical CSR. The caller's arrays are never changed."""
    dtype = X.dtype if X.dtype in (np.float32, np.float64) else np.float64
    if not sparse.issparse(X):
        return np.ascontiguousarray(X, dtype)
    X = sparse.csr_array(X, dtype=dtype)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def as_text(X: Rows) -> np.ndarray:
    texts = np.asarray(X, object)
    if texts.ndim == 2 and texts.shape[1] == 1:
        texts = texts[:, 0]
    if texts.ndim != 1 or not all(isinstance(text, str) for text in texts):
        raise InputError("a string kernel takes one string per row")
    return texts


def as_labels(y: np.ndarray) -> np.ndarray:
    """Labels in an array of objects, as a NumPy type of their own."""
    if y.dtype.kind not in "OT":
        return y
    labels = y.tolist()
    typed = np.array(labels)
    if len({isinstance(label, str) for label in labels}) > 1 or typed.dtype == object:
        raise InputError("Unknown label type: y mixes text with numbers or missing values")
    return typed


def as_column(values: Column, name: str, n_rows: int) -> np.ndarray:
    """One entry for each row, from a vector or from a table of one column."""
    column = np.asarray(values)
    if column.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"X has {n_rows:,} rows, so {name} must have as many entries; its shape is {column.shape}")
    return column.reshape(n_rows)


def as_weights(weight: Column, n_rows: int) -> np.ndarray:
    """A single number is the weight of every row."""
    try:
        numbers = np.asarray(weight, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold only numbers: {error}") from None
    return as_column(numbers, "sample_weight", n_rows) if numbers.ndim else np.full(n_rows, numbers)
