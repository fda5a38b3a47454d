import json

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from dsvm.data.dataset import convert
from dsvm.data.formats import batches
from dsvm.data.preprocessing.in_memory import transform
from dsvm.errors import InputError

RANDOM = np.random.default_rng(2)
DAYS = pd.Timestamp("2022-01-13") + pd.to_timedelta(RANDOM.integers(800, size=60), "D")
TEXTS = [" ".join(RANDOM.choice(["Late", "late,", "parcel", "très", "good", "a", f"x{i}"], 6)) for i in range(60)]


@pytest.mark.parametrize("format", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%b %d, %Y"])
def test_a_date_is_a_trend_and_cycles_however_it_is_written(load, write, table, format):
    table = table[["label"]].assign(day=DAYS.where(np.arange(60) != 5))
    typed = load(write("a.parquet", table.to_parquet()), target="label")
    days = (table.day - pd.Timestamp(0)).dt.days
    trend = days.fillna(days.mean())
    waves = [wave(2 * np.pi * days / period).fillna(0) for period in (365.2425, 7) for wave in (np.sin, np.cos)]
    assert np.allclose(typed.X, np.column_stack([(trend - trend.mean()) / trend.std(ddof=0), *waves]))

    spelt = load(write("a.csv", table.to_csv(index=False, date_format=format)), target="label")
    assert np.allclose(spelt.X, typed.X) and np.allclose(transform(spelt.recipe, table), typed.X)
    with pytest.raises(InputError, match="row 1, column 'day': 'soon' is not a date"):
        transform(spelt.recipe, table.assign(day="soon"))


def test_dates_that_can_be_read_in_two_ways_need_a_format(load, write):
    path = write("a.csv", "day,y\n01/02/2024,0\n01/03/2024,1\n01/07/2024,1\n")
    with pytest.raises(InputError, match="%d/%m/%Y or %m/%d/%Y.*data.date_format"):
        load(path, target="y")
    trend = load(path, target="y", date_format="%m/%d/%Y", scale="none").X[:, 0]
    assert np.allclose(trend * 365.2425, [-2, -1, 3])


def test_rare_categories_share_a_column(load, write):
    shops = [*(f"shop-{i % 3}" for i in range(900)), *(f"stall-{i // 2}" for i in range(2400))]
    data = load(write("a.csv", pd.DataFrame({"shop": shops, "y": 1}).to_csv(index=False)), target="y")
    assert data.recipe.feature_names == ["shop=shop-0", "shop=shop-1", "shop=shop-2", "shop=(other)"]
    assert data.X.sum(axis=0).tolist() == [300, 300, 300, 2400]
    assert transform(data.recipe, pd.DataFrame({"shop": ["new", "Shop-1"]})).argmax(axis=1).tolist() == [3, 1]


def test_a_list_is_scaled_as_a_whole(load, write, table, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CELLS", 50)
    lists = RANDOM.normal(size=(60, 4)) * [1, 10, 100, 0]
    table = table[["age", "label"]].assign(place=[None] * 20 + lists[20:].tolist())
    centred = np.vstack([np.zeros((20, 4)), lists[20:] - lists[20:].mean(axis=0)])
    lines = "\n".join(map(json.dumps, table.to_dict("records")))
    convert(write("a.parquet", table.to_parquet()), tmp_path / "a.zarr")
    spelt = write("a.csv", table.to_csv(index=False))
    for path in (spelt, tmp_path / "a.parquet", tmp_path / "a.zarr", write("a.jsonl", lines)):
        data = load(path, target="label")
        assert np.allclose(data.X[:, 1:], centred * np.sqrt(4**0.3 / lists[20:].var(axis=0).sum()))
        assert np.array_equal(transform(data.recipe, table), data.X)
    with pytest.raises(InputError, match="row 1, column 'place'.*list of 4 numbers"):
        transform(data.recipe, table.assign(place=[[1.0]] * 60))
    with pytest.raises(InputError, match="'age'.*holds lists"):
        load(write("b.parquet", table.assign(age=table.place).to_parquet()), like=data.recipe)
    with pytest.raises(InputError, match="'place'.*lists that differ in length"):
        load(write("c.parquet", table.assign(place=[[1.0]] * 32 + [[1.0, 2.0]] * 28).to_parquet()), target="label")


def test_words_are_scikit_learns_tf_idf_beside_the_other_columns(load, write, table):
    plain = load(write("a.csv", table.to_csv(index=False)), target="label")
    table.insert(1, "note", ["", *TEXTS[1:]])
    path = write("b.csv", table.to_csv(index=False))
    expected = TfidfVectorizer(min_df=2).fit_transform(table.note).toarray()
    for keys in ({"words": "note"}, {}):
        data = load(path, target="label", max_bytes=1 << 14, **keys)
        assert np.allclose(data.X, np.hstack([plain.X[:, :1], expected, plain.X[:, 1:]]))
        assert np.array_equal(transform(data.recipe, table), data.X)


def test_long_texts_make_short_pieces(load, write, table):
    short, long = (table.assign(note=[text * times for text in TEXTS]) for times in (1, 100))
    n_short = len(load(write("a.parquet", short.to_parquet()), target="label", max_bytes=1 << 17).pieces)
    assert len(load(write("b.parquet", long.to_parquet()), target="label", max_bytes=1 << 17).pieces) > 3 * n_short


def test_unusable_columns_can_be_left_out_with_a_note(load, write, table):
    more = {"n": range(60), "mail": [f"{i}@x" for i in range(60)], "more": [{"a": 1}] * 60}
    recipe = load(write("a.parquet", table.assign(**more).to_parquet()), target="label", on_unusable="ignore").recipe
    assert recipe.inputs == ["age", "net income", "city"]
    assert {note.partition(":")[0] for note in recipe.notes if "left out" in note} == set(more)
