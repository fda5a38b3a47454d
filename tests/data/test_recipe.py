import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from dsvm.data.preprocessing.in_memory import transform
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.preprocessing.survey import Survey, survey
from dsvm.errors import InputError


@pytest.mark.parametrize(("scale", "oracle"), [("auto", StandardScaler()), ("minmax", MinMaxScaler((-1, 1)))])
def test_statistics_come_from_training_rows(load, write, table, scale, oracle, monkeypatch):
    monkeypatch.setattr("dsvm.data.preprocessing.sources.PASS_BYTES", 8000)
    table.loc[::7, "net income"], table["constant"] = np.nan, 0.1
    path = write("a.csv", table.to_csv(index=False))
    train = load(path, target="label", scale=scale, test_fraction=0.3)
    test = load(path, like=train.recipe, rows="test")
    numbers = table[["age", "net income"]]
    numbers = numbers.fillna(numbers.iloc[train.block.ids].mean()).to_numpy()
    assert np.allclose(test.X[:, :2], oracle.fit(numbers[train.block.ids]).transform(numbers[test.block.ids]))
    assert not train.X[:, -1].any() and any("take the training mean" in note for note in train.recipe.notes)
    assert np.array_equal(transform(train.recipe, table.iloc[test.block.ids, ::-1]), test.X)
    assert np.array_equal(transform(train.recipe, table.drop(columns="label").to_numpy())[test.block.ids], test.X)


def test_split_and_sample_are_exact_stratified_and_seeded(load, tmp_path):
    np.savez(tmp_path / "a.npz", X=np.ones((5001, 1)), y=np.repeat([0, 1, 2], [4000, 1000, 1]))
    keys = {"test_fraction": 0.2, "sample": 501}
    train = load(tmp_path / "a.npz", **keys)
    test = load(tmp_path / "a.npz", like=train.recipe, rows="test", max_bytes=20_000)
    assert np.bincount(train.y).tolist() == [400, 100, 1] and np.bincount(test.y).tolist() == [800, 200]
    assert not set(train.block.ids) & set(test.block.ids) and train.recipe.n_train == 501
    assert np.array_equal(load(tmp_path / "a.npz", **keys).block.ids, train.block.ids)
    assert len(set(load(tmp_path / "a.npz", seed=1, **keys).block.ids) & set(train.block.ids)) < 100


def test_empty_cells_weights_and_targets(load, write):
    path = write("a.csv", "x,c,w,y\n1,a,2,10\n,,1,20\n3,a,0,30\n9,b,1,\n")
    data = load(path, "regression", target="y", weight="w", scale="none", scale_target=True)
    assert data.X.tolist() == [[1, 0, 1], [2, 1, 0], [3, 0, 1]] and data.block.weight.tolist() == [2, 1, 0]
    assert np.isclose(data.y.std(), 1) and np.allclose(data.recipe.restore_target(data.y), [10, 20, 30])
    assert "left out 1 row(s) with no target" in data.recipe.notes
    everything = load(path, like=data.recipe)
    assert everything.X[3].tolist() == [9, 0, 0] and everything.y is None
    assert survey(data.recipe, everything.dataset) == Survey(unseen={"c": 1}, imputed={"x": 1})
    assert load(path, target="y", on_missing="drop").block.ids.tolist() == [0, 2]
    with pytest.raises(InputError, match="row 2, column 'x': empty"):
        load(path, target="y", on_missing="error")
    with pytest.raises(InputError, match="no column 'c'"):
        load(write("b.csv", "x,w\n1,2\n"), like=data.recipe)
    with pytest.raises(InputError, match="data.target.*x, c, w, y"):
        load(path)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([f"user-{i}" for i in range(60)], "identifier"),
        ([f"2024-02-{i % 3 + 28}" for i in range(60)], "date"),
        ([*np.arange(59) / 2, "twelve"], "row 60, column 'odd': 'twelve'"),
        (["$1", "$2"] * 30, "units"),
    ],
)
def test_doubtful_columns_are_not_one_hot_encoded_unasked(load, write, table, values, cause):
    path = write("a.csv", table.assign(odd=values).to_csv(index=False))
    with pytest.raises(InputError, match=f"{cause}.*data.ignore"):
        load(path, target="label")
    assert load(path, target="label", ignore="odd").X.shape[1] == 5
    assert load(path, target="label", categorical="odd").X.shape[1] == 5 + len(set(values))


def test_labels_codes_and_text(load, write):
    path = write("a.csv", "id,dna,y\n007,acgt,a.\n12345678901234567890,1.50,b\n")
    data = load(path, target="y", text="dna", labels={"a.": "a"})
    assert data.X.tolist() == ["acgt", "1.50"] and data.y.tolist() == ["a", "b"]
    assert data.dataset.raw(["ID"], 0, 2)["id"].tolist() == ["007", "12345678901234567890"]
    assert transform(data.recipe, ["tt", "01"]).tolist() == ["tt", "01"]


def test_sparse_scaling(load, write):
    narrow = load(write("narrow", "1 1:2\n2 1:4 2:6\n"), scale="minmax")
    assert narrow.X.tolist() == [[-1, -1], [1, 1]]
    assert [a.tolist() for a in narrow.recipe.affine()] == [[3, 3], [1, 1 / 3]]
    assert load(write("wider", "1 1:3 3:8\n"), like=narrow.recipe).X.tolist() == [[0, -1, 8]]
    wide = load(write("wide", "1 1:2\n2 1:-4 5000:6\n"), scale="minmax")
    assert wide.block.X.data.tolist() == [0.5, -1, 1]
    assert transform(wide.recipe, sparse.csr_array([[8.0]])).data.tolist() == [2]


def test_a_model_fitted_in_memory_reads_tables(load, write):
    path = write("a.csv", "b,y,a\n1,0,2\n")
    assert load(path, like=Recipe.plain(2, "classification", ["a", "b"])).X.tolist() == [[2, 1]]
    data = load(path, like=Recipe.plain(2, "classification"), rows="labelled", target="y")
    assert data.X.tolist() == [[1, 2]] and data.y.tolist() == [0]
    with pytest.raises(InputError, match="2 features"):
        transform(Recipe.plain(2, "regression"), pd.DataFrame({"a": [1]}))


@pytest.mark.parametrize(
    "change", [{"version": 2}, {"factor": [1]}, {"n_features": 9}, {"target": "?"}, {"target_spread": 0}, {"run": 1}]
)
def test_a_damaged_recipe_is_refused(change):
    with pytest.raises(InputError, match="recipe"):
        Recipe.from_json(json.dumps(json.loads(Recipe.plain(2, "regression", "ab").to_json()) | change))
