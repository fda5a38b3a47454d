import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from dsvm.data.dataset import convert
from dsvm.data.preprocessing.in_memory import transform
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.errors import InputError

FEATURES = ["age", "net income", "city"]
RANDOM = np.random.default_rng(1)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.parquet", lambda t: t.rename_axis("record").to_parquet(index=True)),
        ("a.parquet", lambda t: t.set_index([t.age.rename("k"), t.city.rename("l")]).to_parquet()),
        ("a.csv", lambda t: t.reset_index(names="Unnamed: 0").reset_index(names="Unnamed: 0.1").to_csv()),
        ("a.csv", lambda t: t.set_axis(RANDOM.permutation(6000)[:60]).reset_index().to_csv(index=False)),
        ("a.csv", lambda t: t.assign(z=1.5).set_index([t.age.to_numpy(), t.city.to_numpy()]).iloc[:, :4].to_csv()),
        ("version=2/a.parquet", lambda t: t.to_parquet()),
    ],
)
def test_an_index_or_a_folder_above_is_no_feature(load, write, table, tmp_path, name, save):
    path = write(name, save(table))
    convert(path, tmp_path / "a.zarr")
    for place in (path, tmp_path / "a.zarr"):
        data = load(place, target=-1)
        assert data.recipe.inputs == FEATURES and data.y.tolist() == table.label.tolist()


def test_an_implicit_column_serves_when_it_is_named(load, table, tmp_path):
    table.set_index("age").to_parquet(tmp_path / "indexed.parquet")
    data = load(tmp_path / "indexed.parquet", target="label", features="age", scale="none")
    assert data.X.ravel().tolist() == table.age.tolist()
    table.to_parquet(tmp_path / "year=1", partition_cols=["city"])
    for given in ("year=1", "year=1/*/*.parquet", "year=1/city=*"):
        trained = load(tmp_path / given, target="label")
        assert trained.recipe.inputs == FEATURES
    part = load(tmp_path / "year=1/city=Rome", like=trained.recipe)
    assert np.array_equal(part.X, transform(trained.recipe, table[table.city == "Rome"]))


@pytest.mark.parametrize(
    "ids",
    [np.arange(60) + 1001, -10 * np.arange(60), RANDOM.permutation(60), RANDOM.integers(1, 30, 60).cumsum()],
    ids=["counted", "stepped", "shuffled", "filtered"],
)
def test_running_integers_are_refused_unless_listed(load, write, table, ids):
    path = write("a.csv", table.assign(customer=ids).to_csv(index=False))
    with pytest.raises(InputError, match="'customer'.*running integers.*data.ignore.*data.features"):
        load(path, target="label", sample=6)
    assert load(path, target="label", features="customer", scale="none").X.ravel().tolist() == ids.tolist()
    assert load(path, "regression", target="customer", ignore="label").recipe.inputs == FEATURES


def test_measured_integers_are_features(load, write, table):
    more = {"hour": np.arange(60) % 24, "price": RANDOM.integers(10**6, size=60), "index": RANDOM.normal(size=60)}
    for order in ("age", "price"):
        path = write("a.csv", table.assign(**more).sort_values(order).to_csv(index=False))
        assert load(path, target="label").recipe.inputs == [*FEATURES, *more]


def test_nested_and_binary_columns_matter_only_when_used(load, table, tmp_path):
    extras = {"tags": [[i] * i for i in range(60)], "key": [b"\xff%d" % i for i in range(60)], "more": [{"a": 1}] * 60}
    pyarrow.parquet.write_table(pa.table(extras | table.to_dict("list")), tmp_path / "a.parquet")
    trained = load(tmp_path / "a.parquet", target="label", ignore=list(extras))
    assert np.array_equal(trained.X, transform(trained.recipe, table))
    assert np.array_equal(load(tmp_path / "a.parquet", like=trained.recipe).X, trained.X)
    with pytest.raises(InputError, match="(?s)'tags'.*list.*'key'.*binary.*'more'.*struct"):
        load(tmp_path / "a.parquet", target="label")
    with pytest.raises(InputError, match="'tags' .to carry"):
        trained.dataset.raw(["tags"], 0, 1)


@pytest.mark.parametrize("on_missing", ["mean", "drop"])
def test_all_bad_columns_are_reported_at_once(load, write, table, on_missing):
    def spoilt(word):
        return [word, *table.age[1:]]

    bad = {"n": range(60), "mail": [f"{i}@x" for i in range(60)], "kg": spoilt("heavy"), "day": "2024-13-32"}
    bad |= {"y": spoilt("high"), "w": spoilt("much")}
    path = write("a.csv", table.assign(**bad).to_csv(index=False))
    with pytest.raises(InputError, match="6 columns are bad") as caught:
        load(path, "regression", target="y", weight="w", on_missing=on_missing)
    assert all(f"column {name!r}" in str(caught.value) for name in bad)

    recipe = load(write("b.csv", table.to_csv(index=False)), target="label").recipe
    for new in (table[["city"]], table.assign(age="old", **{"net income": "much"})):
        with pytest.raises(InputError, match="(?s)'age'.*'net income'"):
            transform(recipe, new)


def test_letter_case(load, write, table):
    clean = load(write("a.csv", table.to_csv(index=False)), target="label")
    shouted = table.assign(city=table.city.str.upper(), label=table.label.str.title())
    assert np.array_equal(transform(clean.recipe, shouted), clean.X)
    test = load(write("b.csv", shouted.to_csv(index=False)), like=clean.recipe, rows="labelled")
    mixed = load(write("c.csv", pd.concat([shouted[:9], table[9:]]).to_csv(index=False)), target="label")
    for data in (test, mixed):
        assert np.array_equal(data.X, clean.X) and np.array_equal(data.y, clean.y)
    codes = ["AA", "Aa", "aa", "MW", "b", "B", "mW"]
    data = load(write("d.csv", "code,y\n" + "".join(f"{code},1\n" for code in codes * 2)), target="y")
    assert data.X.argmax(axis=1)[:7].tolist() == [sorted(codes).index(code) for code in codes]


def test_truth_values_stay_boolean(load, write, table):
    table["label"] = table.label == "yes"
    gap = table.astype({"label": "boolean"})
    gap.loc[7, "label"] = None
    saved = {"a.parquet": gap.to_parquet(), "a.csv": gap.to_csv(index=False, na_rep="NA").replace("True", "TRUE")}
    for name, content in saved.items():
        data = load(write(name, content), target="label", test_fraction=0.2)
        assert data.y.dtype == bool and data.y.tolist() == table.label[data.block.ids].tolist()
    numbers = write("b.csv", table.astype({"label": int}).to_csv(index=False))
    assert load(numbers, like=data.recipe, rows="labelled").y.tolist() == table.label.tolist()
    plain = Recipe.plain(2, "classification", ["age", "label"])
    assert load(write("c.parquet", table.to_parquet()), like=plain).X[:, 1].tolist() == table.label.tolist()
