"""Check what a caller passes to `fit` and to `predict`, as scikit-learn would."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import _check_sample_weight, check_consistent_length, column_or_1d, validate_data

from dsvm.data.blocks import Block, Matrix, Source, is_source
from dsvm.errors import InputError
from dsvm.estimators.containers import (
    FLOAT_MATRIX,
    Column,
    DaskCollection,
    Rows,
    Unevaluated,
    as_column,
    as_labels,
    as_matrix,
    as_text,
    as_weights,
    is_dask,
    is_lazy,
    is_plain,
    is_records,
    is_zarr,
)
from dsvm.estimators.queries import by_name, encoded_rows
from dsvm.model.model import Model

if TYPE_CHECKING:
    import zarr

TrainingRows: TypeAlias = "Rows | Source"


class TrainingInput(NamedTuple):
    rows: Block | Source | Unevaluated
    n_inputs: int  # columns; 0 for text
    feature_names: list[str] | None = None


def training_input(
    kind: type[BaseEstimator], task: str, takes_text: bool, X: TrainingRows, y: Column, weight: Column
) -> TrainingInput:
    """For an estimator of this kind. No estimator is touched, so a refusal leaves a fitted one as it was."""
    if task == "unsupervised":
        y = None
    if is_source(X):
        source = cast(Source, X)
        return TrainingInput(source, source.n_features)
    if y is None and task != "unsupervised":
        raise InputError(f"{kind.__name__} requires y to be passed, but the target y is None")
    if is_dask(X):
        return _dask_input(X, y, weight)
    if is_zarr(X):
        return _zarr_input(X, y, weight)
    rows = cast(Rows, X)
    y = in_memory(y, "y")
    weight = in_memory(weight, "weight")
    if takes_text:
        texts = as_text(rows)
        labels = None if y is None else column_or_1d(y)
        check_consistent_length(texts, labels)
        return TrainingInput(_block(texts, labels, weight), 0)
    if is_plain(X, 2) and (y is None or (is_plain(y, 1) and len(y) == len(X))):
        return TrainingInput(_block(as_matrix(X), cast(np.ndarray | None, y), weight), X.shape[1])
    return _validated_input(kind, task, rows, y, weight)


def _validated_input(kind: type[BaseEstimator], task: str, X: Rows, y: Column, weight: Column) -> TrainingInput:
    witness = kind()  # scikit-learn records what it saw on the estimator
    options = FLOAT_MATRIX | {"ensure_all_finite": False}  # the first pass over the rows checks that
    if y is None:
        matrix = validate_data(witness, X, **options)
        labels = None
    else:
        matrix, labels = validate_data(witness, X, y, y_numeric=task == "regression", **options)
        if task == "classification" and labels.dtype == object and not isinstance(labels[0], str):
            raise InputError("Unknown label type: y holds objects that are not strings")
    names = _names(getattr(witness, "feature_names_in_", ()))
    return TrainingInput(_block(as_matrix(matrix), labels, weight), matrix.shape[1], names)


def _block(X: Matrix, y: np.ndarray | None, weight: Column) -> Block:
    n_rows = X.shape[0]
    labels = None if y is None else as_labels(y)
    weights = None if weight is None else _check_sample_weight(weight, np.empty((n_rows, 0)), dtype=np.float64)
    return Block(X, np.arange(n_rows), labels, weights)


def _names(columns: Sequence[object]) -> list[str] | None:
    names = [name for name in columns if isinstance(name, str)]
    return names if names and len(names) == len(columns) else None


def _dask_input(X: DaskCollection, y: Column, weight: Column) -> TrainingInput:
    from dsvm.estimators.lazy.graph import width_of

    return TrainingInput(Unevaluated(X, y, weight), width_of(X), _names(getattr(X, "columns", ())))


def _zarr_input(X: "zarr.Array", y: Column, weight: Column) -> TrainingInput:
    from dsvm.data.store.foreign import ZarrSource

    labels = y if y is None or is_zarr(y) else as_labels(as_column(in_memory(y, "y"), "y", X.shape[0]))
    weights = weight if weight is None or is_zarr(weight) else as_weights(in_memory(weight, "weight"), X.shape[0])
    source = ZarrSource(X, labels, weights)
    return TrainingInput(source, source.n_features)


def in_memory(column: Column, role: str) -> Column:
    """A lazy column is read strictly, where NumPy would take an absent chunk for zeros."""
    if not is_lazy(column):
        return column
    from dsvm.estimators.lazy.graph import computed

    return computed(column, role)


def rows_to_predict(estimator: BaseEstimator, model: Model, X: Rows) -> Matrix:
    """Raw rows in memory, as `model.values` takes them."""
    rows = encoded_rows(model, X)
    if rows is not None:
        return rows
    return as_matrix(validate_data(estimator, by_name(model, X) if is_records(X) else X, reset=False, **FLOAT_MATRIX))
