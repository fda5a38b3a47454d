"""A recipe applied to rows that a caller holds in memory."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dsvm.data.blocks import Matrix
from dsvm.data.checks import require_finite
from dsvm.data.columns import Schema
from dsvm.data.preprocessing.encoding import Place, encode
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.preprocessing.scaling import scaled
from dsvm.errors import InputError


def transform(recipe: Recipe, X: "ArrayLike | sparse.sparray") -> Matrix:
    """Encode and scale raw rows: a DataFrame by its column names, anything else by position."""
    return _table(recipe, X) if recipe.columns else scaled(recipe, _matrix(recipe, X))


def _table(recipe: Recipe, X: "ArrayLike | sparse.sparray") -> Matrix:
    import pandas as pd
    import pyarrow as pa

    from dsvm.data.formats.arrow import parse_cells
    from dsvm.data.preprocessing.matching import unnamed_columns

    if isinstance(X, sparse.sparray | sparse.spmatrix):
        X = sparse.csr_array(X).toarray()
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
    has_names = all(isinstance(name, str) for name in frame.columns)
    if has_names and not recipe.header:  # training had no names to match, other than its own
        has_names = set(recipe.inputs) <= set(frame.columns)
    names = frame.columns if has_names else unnamed_columns(recipe, frame.shape[1], "X")
    columns = []
    with_lists = {feature.name for feature in recipe.features if feature.vector is not None}
    positions = Schema(tuple(names)).require_values(recipe.inputs, "X", "a feature of the model")
    for name, position in zip(recipe.inputs, positions, strict=True):
        series = frame.iloc[:, position]
        if name in with_lists:
            try:
                columns.append(parse_cells(pa.array(series, from_pandas=True)))
            except pa.ArrowException as error:
                raise InputError(f"X, column {name!r}: {error}") from None
            continue
        values = pa.array(series if series.dtype.kind in "iuf" else series.astype("string"), from_pandas=True)
        columns.append(parse_cells(values, verbatim=recipe.text is not None))
    return encode(recipe, recipe.features, columns, Place("X", np.arange(len(frame))))


def _matrix(recipe: Recipe, given: "ArrayLike | sparse.sparray") -> Matrix:
    X = _as_floats(given)
    if X.ndim == 2 and recipe.serials:
        from dsvm.data.preprocessing.precomputed import kernel_values  # which imports zarr

        X = kernel_values(recipe, X, is_svmlight=False, where="X")
    elif X.ndim == 2 and recipe.takes_wider_rows and X.shape[1] > recipe.n_features:
        X = sparse.csr_array(X)
    if X.ndim == 2 and recipe.index_base is not None and sparse.issparse(X):  # svmlight rows have no set width
        X.resize((X.shape[0], max(X.shape[1], recipe.n_features)))
    elif X.ndim != 2 or X.shape[1] != recipe.n_features:
        raise InputError(f"X has the shape {X.shape}, but the model takes rows of {recipe.n_features} features")
    require_finite(X, "X")
    return X


def _as_floats(given: "ArrayLike | sparse.sparray") -> Matrix:
    try:
        X = sparse.csr_array(given, copy=True) if sparse.issparse(given) else np.ascontiguousarray(given)
        if X.dtype != np.float32:
            X = X.astype(np.float64, casting="safe" if X.dtype.kind == "c" else "unsafe")
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold numbers: {error}") from None
    if isinstance(X, sparse.csr_array):
        X.sum_duplicates()
    return X
