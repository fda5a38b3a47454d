import datetime
import functools
import gzip
import http.server
import json
import os
import threading
import zipfile

import fsspec
import numpy as np
import openpyxl
import pytest

from dsvm.data.dataset import convert
from dsvm.data.location import Location
from dsvm.errors import InputError


def expected(table):
    cities = [table.city == city for city in ("New York", "Orléans", "Rome")]
    return np.column_stack([table.age, table["net income"], *cities])


def assert_reads(load, path, table, **keys):
    data = load(path, **{"target": "label", "scale": "none"} | keys)
    assert np.array_equal(data.X, expected(table)) and data.y.tolist() == table.label.tolist()
    return data


def test_small_files_are_joined_only_where_their_layout_is_the_same(load, table, tmp_path):
    (tmp_path / "parts").mkdir()
    for i, first in enumerate(range(0, len(table), 2)):
        part = table[first : first + 2]
        part[part.columns[::-1] if i % 4 == 3 else part.columns].to_csv(tmp_path / f"parts/{i}.csv", index=False)
    assert_reads(load, tmp_path / "parts", table)


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
def test_workbooks(load, table, tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "About"
    book.active.append(["The label is the last answer"])
    sheet = book.create_sheet("Survey")
    for row in [[], [None, "Survey of 2024"], [], [None, *table.columns, "seen"]]:
        sheet.append(row)
    for i, row in enumerate(table.itertuples(index=False)):
        income = row[1] if i % 2 else str(row[1]).replace(".", ",")
        sheet.append([None, row[0], income, *row[2:], datetime.date(2024, 1, 1 + i % 9)])
        sheet.append([])
    book.create_sheet("Notes").append(["x", "label"])
    book["Notes"].append([1.5, "yes"])
    book.save(tmp_path / "a.xlsx")
    data = assert_reads(load, tmp_path / "a.xlsx", table, ignore="seen")
    assert "read the sheet 'Survey'; data.sheet chooses another: About, Notes" in data.recipe.notes[0]
    assert load(tmp_path / "a.xlsx", target="label", sheet="notes", scale="none").X.tolist() == [[1.5]]
    assert_reads(load, tmp_path / "a.xlsx", table, target=-2, ignore=-1)
    assert load(tmp_path / "a.xlsx", target="label").recipe.features[-1].kind == "date"
    with pytest.raises(InputError, match="sheets are: About, Survey, Notes"):
        load(tmp_path / "a.xlsx", target="label", sheet="Other")
    table.to_excel(tmp_path / "indexed.xlsx")
    assert_reads(load, tmp_path / "indexed.xlsx", table)


def test_arff(load, write, table, monkeypatch):
    monkeypatch.setattr("dsvm.data.formats.batches.BATCH_CELLS", 100)
    header = (
        "% a comment\n@RELATION\tsurvey\n@attribute age\tINTEGER [0,99]\n@attribute 'net income' real\n"
        "@attribute city {Orléans, 'New York', Rome}\n@attribute day date \"yyyy-MM-dd\"\n"
        "@attribute label {no,yes}\n\n@DATA\n"
    )
    rows = [f"{age}, {income}, '{city}', 2024-01-02, {label}\n" for age, income, city, label in table.to_numpy()]
    assert_reads(load, write("a.arff.gz", gzip.compress((header + "".join(rows)).encode())), table, ignore="day")
    data = load(write("b.arff", header + "{0 1.5, 4 yes}\n?,2,Rome,?,no\n"), target=-1, ignore="day", scale="none")
    assert data.X.tolist() == [[1.5, 0, 1, 0], [1.5, 2, 0, 1]] and data.y.tolist() == ["yes", "no"]
    with pytest.raises(InputError, match="cannot be read as arff.*Paris"):
        load(write("c.arff", header + "1,2,Paris,?,no\n"), target=-1)


def test_json_lines(load, write, table, monkeypatch):
    monkeypatch.setattr("dsvm.data.formats.batches.BATCH_CELLS", 100)
    rows = table.to_dict("records")
    rows[3] = dict(reversed(rows[3].items())) | {"age": str(rows[3]["age"]), "tags": ["a"]}
    rows[4]["tags"] = 7
    rows[-1]["late"] = 2.5
    path = write("a.jsonl.gz", gzip.compress("\r\n\r\n".join(map(json.dumps, rows)).encode("utf-8-sig")))
    assert_reads(load, path, table, ignore=["tags", "late"])
    assert_reads(load, write("array.json", table.to_json(orient="records", indent=1)), table)
    assert set(load(path, target="label", features="late", scale="none").X.ravel()) == {2.5}
    with pytest.raises(InputError, match="'tags'.*holds list"):
        load(path, target="label")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", '{"y": 1}\n{"y": \n', "line 2"),
        ("a.json", "[[1, 2]]", "JSON object"),
        ("a.jsonl", "\n", "no rows"),
        ("a.xlsx", "x,y\n", "cannot be read as excel"),
        ("a.arff", "x,y\n", "cannot be read as arff"),
    ],
)
def test_broken_files(load, write, name, content, cause):
    with pytest.raises(InputError, match=cause):
        load(write(name, content), target="y")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A server that, like many, cannot send part of a file."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
        thread.join()


def test_web_addresses(load, table, tmp_path, served):
    table.to_csv(tmp_path / "a.csv.gz", index=False)
    table.to_parquet(tmp_path / "a.parquet")
    convert(tmp_path / "a.parquet", tmp_path / "a.zarr")
    for name in ("a.csv.gz?key=secret", "a.parquet", "a.zarr"):
        assert "secret" not in assert_reads(load, f"{served}/{name}", table).dataset.name
    table[::-1].to_parquet(tmp_path / "a.parquet")
    assert_reads(load, f"{served}/a.parquet", table[::-1])
    with pytest.raises(InputError, match="absent.csv: no such file"):
        load(f"{served}/absent.csv")


def test_archives(load, table, tmp_path, monkeypatch):
    archive = tmp_path / "a.zip"
    np.savez(tmp_path / "a.npz", X=expected(table), y=table.label.to_numpy(str))
    convert(tmp_path / "a.npz", tmp_path / "a.zarr")
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr("a.parquet", table.to_parquet())
        members.writestr("parts/1.csv", table[:9].to_csv(index=False))
        members.writestr("parts/2.csv", table[9:].to_csv(index=False))
        for path in (tmp_path / "a.zarr").rglob("*"):
            members.write(path, path.relative_to(tmp_path))
    monkeypatch.chdir(tmp_path)
    stores = ["a.zarr"] if fsspec.__version__ >= "2026.9" else []  # zarr finds no group through an old fsspec's zip
    for member in ("a.parquet", "parts", "parts/*.csv", *stores):
        assert_reads(load, f"zip://{member}::a.zip", table)
        assert_reads(load, f"zip://{member}", table, storage_options={"fo": os.fspath(archive)})
    assert Location.of("zip://a.parquet::a.zip").overlaps(Location.of(archive))
    with pytest.raises(InputError, match="absent.zip"):
        load("zip://a.parquet::absent.zip")
