"""Dicts are encoded cell by cell, and must come out as the same cells in a table do."""

import datetime
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dsvm
from dsvm.data.preprocessing.in_memory import transform

CELLS = [
    *(None, np.nan, 7, 7.0, -999, 20.5, -0.0, np.int64(10), np.float32(0.1), True, np.False_),
    *("", " ", "?", " ? ", "-999.0", "NA", "null", "7", "7.0", "+7", "007", "1e1", "\N{MINUS SIGN}3", "TRUE"),
]
PLAN = enum.Enum("Plan", {"BASIC": "Basic"}, type=str).BASIC
WORDS = [
    PLAN,
    "Basic",
    " basic\t",
    "a",
    "A",
    "PRO\N{NO-BREAK SPACE}MAX",
    "E\u0301te\u0301",
    "new",
    "1e999",
    "٧",
    "1" * 17,
]


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def assert_as_in_a_table(model, record):
    expected = transform(model.recipe, pd.DataFrame([record]))
    np.testing.assert_allclose(dense(model.encode_records([record])), dense(expected), rtol=1e-14, err_msg=str(record))


@pytest.mark.parametrize("column", ["age", "member", "plan", "zip", "city"])
def test_usual_cells(churn_file, new_rows, column):
    model = dsvm.load(churn_file).model_
    record = new_rows.to_dict("records")[20]
    takes_words = model.recipe.features[model.columns.index(column)].kind == "category"
    for cell in CELLS + WORDS if takes_words else CELLS:
        assert_as_in_a_table(model, record | {column: cell})


def test_dates_lists_words_and_rare_categories(train_on, orders):
    loaded = dsvm.load(train_on(orders, {"type": "svr", "epsilon": 1}, {"words": ["note"]}))
    assert [feature.kind for feature in loaded.model_.recipe.features] == ["date", "category", "list", "words"]
    record = orders.to_dict("records")[0]
    others = {
        "at": [None, "", "2021-03-04", "2021-03-04T05:06:07+02:00", datetime.date(2020, 2, 29)],
        "shop": ["shop 1", "unheard of", None],
        "embedding": [None, [1, 2, 3, 4], [0.5, np.nan, 1.0, 2.0]],
        "note": [None, "Parcel, PARCEL and price", "nothing known", "good-good_good; a shop's PRICE!", 7],
    }
    for column, cells in others.items():
        for cell in cells:
            assert_as_in_a_table(loaded.model_, record | {column: cell})
    expected = loaded.predict(orders)
    assert loaded.predict(record) == pytest.approx(expected[:1])
    assert loaded.predict(orders[:4].to_dict("list")) == pytest.approx(expected[:4])
    with pytest.raises(dsvm.InputError, match="list of 4 numbers"):
        loaded.predict(record | {"embedding": [1.0, 2.0]})
    with pytest.raises(dsvm.InputError, match="'soon' is not a date"):
        loaded.predict(record | {"at": "soon"})


def test_every_container_gives_the_same_values(price_file, new_rows):
    model = dsvm.load(price_file)
    expected = model.model_.predict(model.model_.values(transform(model.model_.recipe, new_rows)))
    records = new_rows.to_dict("records")
    sparing = [{name: cell for name, cell in record.items() if cell == cell} for record in records]
    for X in new_rows, records, sparing, new_rows.to_dict("list"), new_rows.convert_dtypes():
        np.testing.assert_allclose(model.predict(X), expected, rtol=1e-12)
    assert model.predict(records[1] | {"tags": ["unused", "list"]}) == pytest.approx(expected[1:2], rel=1e-12)


def test_other_cells_are_encoded_or_explained(price_file, new_rows):
    model = dsvm.load(price_file)
    record = new_rows.to_dict("records")[1]
    assert model.predict(record | {"age": Decimal("31.5")}) == model.predict(record | {"age": 31.5})
    for cell in "old", np.inf, "1e999", "٧":
        with pytest.raises(dsvm.InputError, match="row 2, column 'age'.*not a number"):
            model.predict([record, record | {"age": cell}])
    del record["age"]
    with pytest.raises(dsvm.InputError, match="lacks 'age'"):
        model.predict(record)
