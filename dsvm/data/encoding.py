"""Applying a recipe to rows in memory: imputation, one-hot encoding and scaling."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Matrix
from dsvm.data.cells import NUMBER_LIKE, Cells, listing, parse_cells, require_column
from dsvm.data.matrices import require_finite
from dsvm.data.recipe import Feature, Recipe
from dsvm.errors import InputError

DENSE_WIDTH = 1000  # up to here, one-hot tables and scaled sparse matrices are dense


@dataclass(frozen=True)
class Place:
    """Where some cells came from, for messages."""

    name: str
    ids: np.ndarray

    def cell(self, column: str, index: Any) -> str:
        return f"{self.name}, row {self.ids[index] + 1}, column {column!r}"


def stray_word(cell: str, word: str, remedy: str = "") -> InputError:
    mend = "If it means an empty cell, add it to data.missing"
    if NUMBER_LIKE.match(word):
        mend = "Save plain numbers, without units or thousands separators; data.decimal sets the decimal mark"
    return InputError(f"{cell}: {word[:60]!r} is not a number. {mend}{remedy}")


def numbers_of(cells: Cells, column: str, missing: Sequence[str], place: Place) -> np.ndarray:
    """NaN for an empty cell."""
    cells = cells.without(missing, numeric=True)
    if cells.text is not None and len(words := np.flatnonzero(cells.is_word)):
        raise stray_word(place.cell(column, words[0]), cells.text[words[0]])
    return cells.numbers


def categories_of(cells: Cells, missing: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """As `Cells.distinct`. Truth values, accents and spaces are the same however a program spelt them."""
    codes, names = cells.without(missing).distinct()
    names = [unicodedata.normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ") for name in names]
    return codes, [name.lower() if name in ("True", "False", "TRUE", "FALSE") else name for name in names]


def slots_of(cells: Cells, categories: Sequence[str], missing: Sequence[str]) -> np.ndarray:
    """Each cell's place among the categories; -1 for one that is not there."""
    codes, names = categories_of(cells, missing)
    slots = {name: slot for slot, name in enumerate(categories)}
    return np.array([slots.get(name, -1) for name in names], np.int32)[codes]


def encode(recipe: Recipe, features: Sequence[Feature], columns: Sequence[Cells], place: Place) -> Matrix:
    """An unseen category is zero in all the columns of its feature."""
    if recipe.text is not None:
        return columns[0].spellings()
    shape = (len(place.ids), len(features))
    values, slots = np.ones(shape, order="F"), np.zeros(shape, np.int32, order="F")
    starts = np.cumsum([0, *(feature.width for feature in features)], dtype=np.int32)
    shift, factor = recipe.affine()
    for j, (feature, cells) in enumerate(zip(features, columns, strict=True)):
        if feature.categories is not None:
            slot = slots_of(cells, feature.categories, recipe.missing)
            values[:, j], slots[:, j] = slot >= 0, np.maximum(slot, 0)
            continue
        numbers = numbers_of(cells, feature.name, recipe.missing, place)
        if (empty := np.isnan(numbers)).any():
            if feature.mean is None:
                raise InputError(f"{place.cell(feature.name, empty.argmax())}: empty, and this model imputes nothing")
            numbers = np.where(empty, feature.mean, numbers)
        values[:, j] = (numbers - shift[starts[j]]) * factor[starts[j]]
    if starts[-1] == len(features):
        return np.ascontiguousarray(values)
    parts = values.ravel(), (slots + starts[:-1]).ravel(), np.arange(0, values.size + 1, shape[1], dtype=np.int32)
    X = sparse.csr_array(parts, shape=(shape[0], recipe.n_features))
    X.eliminate_zeros()
    return X.toarray() if recipe.n_features <= DENSE_WIDTH else X


def rebased(X: Matrix, base: int, width: int) -> Matrix:
    """Sparse rows as `width` columns. With base 1, an index 0 is one more unseen feature, and goes last."""
    indices = np.where(X.indices == 0, width, X.indices) - 1 if base else X.indices
    X = sparse.csr_array((X.data, indices.astype(np.int32, copy=False), X.indptr), shape=(X.shape[0], width))
    X.sort_indices()
    return X


def scaled(recipe: Recipe, X: Matrix) -> Matrix:
    """Columns beyond the recipe's stay as they are."""
    if not recipe.factor:
        return X
    (shift, factor), known = recipe.affine(), recipe.n_features
    if not sparse.issparse(X):
        return ((X - shift) * factor).astype(X.dtype, copy=False)
    if recipe.shift:
        dense = scaled(recipe, X[:, :known].toarray())
        return dense if X.shape[1] == known else sparse.hstack([sparse.csr_array(dense), X[:, known:]], format="csr")
    data = X.data * np.append(factor, 1.0)[np.minimum(X.indices, known)]
    return sparse.csr_array((data.astype(X.dtype), X.indices, X.indptr), shape=X.shape)


def unnamed_columns(recipe: Recipe, width: int, name: str) -> Sequence[str]:
    """Names for columns that have none: those of training, with or without the target, or just the features."""
    unlabelled = [column for column in recipe.columns if column != recipe.target]
    for names in (recipe.inputs, recipe.columns, unlabelled):
        if len(names) == width:
            return names
    raise InputError(f"{name} has {width} unnamed column(s), but the model needs: {listing(recipe.inputs)}")


def transform(recipe: Recipe, X: Any) -> Matrix:
    if not recipe.columns:
        return scaled(recipe, _matrix(recipe, X))
    import pandas as pd
    import pyarrow as pa

    if not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
    named = all(isinstance(name, str) for name in X.columns)
    if named and not recipe.header and not set(recipe.inputs) <= set(X.columns):
        named = False  # training had no names to match
    names = list(X.columns) if named else unnamed_columns(recipe, X.shape[1], "X")
    columns = []
    for name in recipe.inputs:
        series = X.iloc[:, require_column(name, names, "X", "a feature of the model")]
        values = pa.array(series if series.dtype.kind in "iuf" else series.astype("string"), from_pandas=True)
        columns.append(parse_cells(values, verbatim=recipe.text is not None))
    return encode(recipe, recipe.features, columns, Place("X", np.arange(len(X))))


def _matrix(recipe: Recipe, X: Any) -> Matrix:
    try:
        X = sparse.csr_array(X, copy=True) if sparse.issparse(X) else np.ascontiguousarray(X)
        X = X if X.dtype == np.float32 else X.astype(np.float64, casting="unsafe" if X.dtype.kind != "c" else "safe")
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold numbers: {error}") from None
    if X.ndim == 2 and recipe.origin == "libsvm" and X.shape[1] > recipe.n_features:
        X = sparse.csr_array(X)  # a LIBSVM model does not say how wide its rows are
    if X.ndim == 2 and recipe.index_base is not None and sparse.issparse(X):  # svmlight rows have no set width
        X.resize((X.shape[0], max(X.shape[1], recipe.n_features)))
    elif X.ndim != 2 or X.shape[1] != recipe.n_features:
        raise InputError(f"X has the shape {X.shape}, but the model takes rows of {recipe.n_features} features")
    if sparse.issparse(X):
        X.sum_duplicates()
    require_finite(X, "X")
    return X
