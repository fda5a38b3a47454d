"""From the rows that a caller wants predicted to a model's answer, for all rows that need no scikit-learn."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from dsvm.data.blocks import Matrix
from dsvm.errors import InputError
from dsvm.estimators.containers import Records, Rows, as_matrix, as_text, is_frame, is_plain, is_records
from dsvm.model.model import Interpretation, Model
from dsvm.planner.models import predicts_on_one_thread
from dsvm.planner.prediction import MOST_ROWS_AS_RECORDS
from dsvm.threads import Team, usable_cores

if TYPE_CHECKING:
    import pandas as pd


def answer(
    model: Model, interpret: Interpretation, X: Rows, rows: Matrix, n_jobs: int | None, is_served: bool
) -> np.ndarray:
    """For the `rows` that encode X. A service's dicts and lists want speed more than the last bits of a batch."""
    if predicts_on_one_thread(rows.shape[0]):
        return model.apply(interpret, rows, directly=is_served and (type(X) is list or is_records(X)))
    with Team(usable_cores(n_jobs)).working():
        return model.apply(interpret, rows)


def encoded_rows(model: Model, X: Rows) -> Matrix | None:
    """Raw rows in memory, as `model.values` takes them. None if scikit-learn must check them."""
    if model.recipe is not None:
        return _by_recipe(model, X)
    if model.features is not None and model.features.takes_text:
        return as_text(by_name(model, X) if is_records(X) else X)
    if model.feature_names is not None:
        records = _as_list(model, X) if is_records(X) else None
        if records is None:
            return None
        X = [[record.get(name) for name in model.feature_names] for record in records]
    if type(X) is list:
        try:
            X = np.array(X)
        except ValueError:
            return None
    is_ready = is_plain(X, 2) and X.shape[1] == model.n_inputs and np.isfinite(X.sum())
    return as_matrix(X) if is_ready else None


def _by_recipe(model: Model, X: Rows) -> Matrix:
    recipe = model.recipe
    assert recipe is not None
    records = _as_list(model, X) if is_records(X) else _few_records(X)
    rows = model.encode_records(records) if records and recipe.features else None
    if rows is not None:
        return rows
    from dsvm.data.preprocessing.in_memory import transform

    return transform(recipe, by_name(model, X) if is_records(X) else X)


def _few_records(X: Rows) -> list[dict[str, object]] | None:
    """The rows of a small DataFrame."""
    if not is_frame(X) or len(X) > MOST_ROWS_AS_RECORDS:
        return None
    names = X.columns.tolist()
    if len({name for name in names if isinstance(name, str)}) < len(names):
        return None
    return [dict(zip(names, cells, strict=True)) for cells in X.to_numpy(object).tolist()]


def _is_list(value: object) -> TypeGuard[Iterable[object]]:
    return not isinstance(value, str | float | int | bytes) and np.iterable(value)


def _is_column(value: object, holds_lists: bool) -> bool:
    """Or else it is a single cell."""
    return _is_list(value) and (not holds_lists or any(map(_is_list, value)))


def _as_list(model: Model, records: Records) -> Sequence[Mapping[str, object]] | None:
    """None for a dict of columns. Keys that the model does not use have no say in that."""
    if not isinstance(records, Mapping):
        return records if all(isinstance(record, Mapping) for record in records) else None
    with_lists = model.list_columns
    has_columns = any(_is_column(records.get(name), name in with_lists) for name in model.columns)
    return None if has_columns else [records]


def by_name(model: Model, records: Records) -> "pd.DataFrame":
    """The order of a dict's keys means nothing, so the model must know its columns by name."""
    import pandas as pd

    if not model.columns:
        raise InputError("this model was not fitted on a DataFrame, so it knows no column names: pass it an array")
    if isinstance(records, Mapping) and _as_list(model, records) is None:
        frame = pd.DataFrame(dict(records))
    else:
        listed = [records] if isinstance(records, Mapping) else records
        frame = pd.DataFrame([dict(record) for record in listed])
    missing = [name for name in model.columns if name not in frame.columns]
    if missing:
        raise InputError(f"X lacks {', '.join(map(repr, missing))}, which the model needs")
    return frame[model.columns]
