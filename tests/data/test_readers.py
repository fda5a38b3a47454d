import bz2
import gzip
import io

import numpy as np
import pytest
from scipy import sparse

from dsvm.errors import InputError

SAVED = {
    "european.csv": lambda t: t.to_csv(index=False, sep=";", decimal=","),
    "windows.csv": lambda t: "\ufeff" + t.to_csv(index=False, lineterminator="\r\n"),
    "title.csv": lambda t: "Survey of 2024\n\n" + t.to_csv(index=False),
    "sheet.csv": lambda t: "Survey;;;\n;;;\n" + t.to_csv(index=False, sep=";", decimal=",") + ";;;\n",
    "blank.csv": lambda t: t.to_csv(index=False).replace("no\n", "no\n\n  \n,,,\n"),
    "padded.csv": lambda t: t.rename(columns=lambda name: f" {name.upper()} ").to_csv(index=False).replace(",", ", "),
    "indexed.csv": lambda t: t.to_csv(),
    "quoted.csv.bz2": lambda t: bz2.compress(t.to_csv(index=False, quoting=1).encode()),
    "tabs.tsv.gz": lambda t: gzip.compress(t.to_csv(index=False, sep="\t").encode()),
    "table.parquet": lambda t: t.astype({"city": "category"}).to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_the_same_table_however_saved(load, write, table, name):
    data = load(write(name, SAVED[name](table)), target="label", scale="none")
    cities = [table.city == city for city in ("New York", "Orléans", "Rome")]
    assert np.array_equal(data.X, np.column_stack([table.age, table["net income"], *cities]))
    assert data.y.tolist() == table.label.tolist()


def test_no_header_loses_no_row(load, write, table):
    for columns in (table, table[["city", "label"]]):
        trained = load(write("a.csv", columns.to_csv(index=False, header=False)), target=-1)
        assert trained.y.tolist() == table.label.tolist()
        unlabelled = write("b.csv", columns.iloc[:2, :-1].to_csv(index=False, header=False))
        assert np.array_equal(load(unlabelled, like=trained.recipe).X, trained.X[:2])


@pytest.mark.parametrize("delimiter", ";\t|")
@pytest.mark.parametrize("columns", [["net income", "age"], ["net income", "half", "age"]])
def test_decimal_commas_without_a_header(load, write, table, delimiter, columns):
    numbers = table.assign(half=table.age + 0.5)[columns]
    path = write("a.csv", numbers.to_csv(index=False, header=False, sep=delimiter, decimal=","))
    data = load(path, target=-1, scale="none")
    assert np.array_equal(np.c_[data.X, data.y], numbers)


@pytest.mark.parametrize(("delimiter", "word"), [(",", "a;b"), (",", "a|b"), (";", "a, b"), ("\t", "a, b; c")])
def test_another_delimiter_within_every_row(load, write, delimiter, word):
    data = load(write("a.csv", f"1.5{delimiter}{word}{delimiter}0\n" * 3), target=-1)
    assert data.recipe.feature_names == ["column0", f"column1={word}"]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("ends", [[","], [",,", ",,", ""], ["", "", ", "]], ids=["all", "most", "some"])
def test_trailing_separators(load, write, table, tmp_path, header, ends):
    def saved(rows, ends):
        lines = rows.to_csv(index=False, header=header).splitlines()
        return "".join(f"{line}{ends[i % len(ends)]}\n" for i, line in enumerate(lines))

    clean = load(write("clean.csv", saved(table, [""])), target=-1)
    write("parts/1.csv", saved(table[:30], ends))
    write("parts/2.csv", saved(table[30:], [""]))
    for trained in (load(write("a.csv", saved(table, ends)), target=-1), load(tmp_path / "parts", target=-1)):
        assert np.array_equal(trained.X, clean.X) and np.array_equal(trained.y, clean.y)
    for recipe in (clean.recipe, load(tmp_path / "a.csv", target=-1).recipe):
        for name in ("a.csv", "clean.csv"):
            assert np.array_equal(load(tmp_path / name, like=recipe, rows="labelled").y, clean.y)
        assert np.array_equal(load(write("new.csv", saved(table.iloc[:, :3], ends)), like=recipe).X, clean.X)


def test_a_blank_last_column_that_may_be_a_feature(load, write):
    new = write("new.csv", "5,6,\n")
    assert load(new, like=load(write("a.csv", "1,2,3,\n0,4,5,\n"), target=0, scale="none").recipe).X.tolist() == [
        [5, 6]
    ]
    recipe = load(write("b.csv", "1,2,3\n0,4,5\n"), target=0, scale="none").recipe
    with pytest.raises(InputError, match="ends in a separator"):
        load(new, like=recipe)
    assert load(write("new.csv", "5,6,NA\n"), like=recipe).X.tolist() == [[6, 4]]
    assert load(write("new.csv", "5,\n"), like=recipe).X.tolist() == [[5, 4]]


def test_batches_end_outside_quotes_and_words_may_come_late(load, write, monkeypatch):
    monkeypatch.setattr("dsvm.data.formats.delimited.BATCH_CHARACTERS", 200)
    monkeypatch.setattr("dsvm.data.store.writing.CHUNK_BYTES", 1024)
    text = "x,note,y\n" + "".join(f'{i},"a,\nb",{i % 2}\n' for i in range(200)) + "NA,c,1\n"
    data = load(write("a.csv", text), target="y", features=["x", "note"], scale="none", max_bytes=20_000)
    assert data.X[:, 0].tolist() == [*range(200), 99.5] and data.recipe.feature_names == ["x", "note=a,\nb", "note=c"]


@pytest.mark.parametrize(
    ("content", "cause", "mend"),
    [
        ("x,y\n1,a\n2,b\n3,a\n'\n", "line 5.*data.skip_bad_lines: 1", {"skip_bad_lines": 1}),
        ("x,y\n1,é\n2,b\n3,a\n".encode("cp1252"), "data.encoding", {"encoding": "cp1252"}),
        ("x,y\n1,a\n2,b\n3,a\n".encode("utf-16"), "data.encoding", {"encoding": "utf-16"}),
        ("x;y\n1,000;a\n2,000;b\n3,000;a\n", "'1,000'.*data.decimal", {"decimal": ","}),
        ("x,y\n1,a\n?,b\n3,a\n", r"row 2, column 'x': '\?'.*data.missing", {"missing": "?"}),
    ],
)
def test_the_message_names_the_key_that_mends_the_file(load, write, content, cause, mend):
    path = write("a.csv", content)
    with pytest.raises(InputError, match=cause):
        load(path, target="y")
    trained = load(path, target="y", scale="none", **mend)
    assert trained.X.ravel().tolist() == [1, 2, 3]
    assert np.array_equal(load(path, like=trained.recipe, rows="train").X, trained.X)


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "no rows"), ("x,y\n", "no rows"), ('x,y\n1,a\n2,"b\n3,a\n', "quote"), ("y,y\n1,2\n", "two")],
)
def test_broken_tables(load, write, content, cause):
    with pytest.raises(InputError, match=cause):
        load(write("a.csv", content), target="y")


def test_globs_and_folders(load, write, table, tmp_path):
    write("parts/p10.csv", table[30:].iloc[:, ::-1].to_csv(index=False))
    write("parts/p2.csv", table[:30].to_csv(index=False))
    first = load(tmp_path / "parts/*.csv", target="label")
    assert first.y.tolist() == table.label.tolist()
    mark = tmp_path / first.dataset.location.url / "zarr.json"
    written = mark.stat().st_mtime_ns
    assert load(tmp_path / "parts/*.csv", target="label").dataset.location == first.dataset.location
    assert mark.stat().st_mtime_ns == written
    write("parts/p2.csv", table[:20].to_csv(index=False))
    assert len(load(tmp_path / "parts/*.csv", target="label").y) == 50
    table.to_parquet(tmp_path / "hive", partition_cols=["city"])
    write("hive/_SUCCESS", "")
    assert np.allclose(load(tmp_path / "hive", like=first.recipe).X.sum(axis=0), first.X.sum(axis=0))


def test_numpy_files(load, tmp_path, monkeypatch):
    monkeypatch.setattr("dsvm.data.formats.numpy_files.BATCH_BYTES", 100)
    X = np.arange(60, dtype=np.float32).reshape(20, 3)
    for order in "CF":
        np.save(tmp_path / f"{order}.npy", np.asarray(X, order=order))
        data = load(tmp_path / f"{order}.npy", target=-1)
        assert data.X.dtype == np.float32 and np.array_equal(data.X, X[:, :2]) and np.array_equal(data.y, X[:, 2])
    np.save(tmp_path / "bare.npy", X[:, :2])
    assert np.array_equal(load(tmp_path / "bare.npy", like=data.recipe).X, data.X)
    np.savez_compressed(tmp_path / "a.npz", a=X.astype(np.uint8), b=X[:, 0], w=X[:, 1])
    data = load(tmp_path / "a.npz", arrays=["a", "b"], weight="w")
    assert np.array_equal(data.X, X) and np.array_equal(data.block.weight, X[:, 1])
    sparse.save_npz(tmp_path / "s.npz", sparse.coo_array(X))
    assert np.array_equal(load(tmp_path / "s.npz", "unsupervised").X, X)
    np.save(tmp_path / "pickled.npy", X.astype(object))
    with pytest.raises(InputError, match="pickled objects"):
        load(tmp_path / "pickled.npy")


@pytest.mark.parametrize("kind", ["csv", "parquet", "npy", "npz"])
def test_damaged_bytes_never_crash(load, write, table, kind):
    buffer, numbers = io.BytesIO(), table[:8].iloc[:, :2]
    save = {"csv": numbers.to_csv, "parquet": numbers.to_parquet, "npy": lambda file: np.save(file, numbers)}
    save.get(kind, lambda file: np.savez_compressed(file, X=numbers))(buffer)
    rng, refused = np.random.default_rng(4), 0
    for trial in range(25):
        raw = np.frombuffer(buffer.getvalue(), np.uint8).copy()
        raw[rng.integers(len(raw), size=2)] = rng.integers(128, size=2)
        try:
            assert np.isfinite(load(write(f"{trial}.{kind}", raw.tobytes()), "unsupervised", scale="none").X).all()
        except InputError:
            refused += 1
    assert refused
