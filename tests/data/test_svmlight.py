import bz2
import gzip
import io
import lzma

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from dsvm.data.formats import svmlight
from dsvm.errors import InputError

CLEAN = "1 1:0.5 3:2\n-1\n1 2:-0.001\n"
ROWS = [[0.5, 0, 2], [0, 0, 0], [0, -0.001, 0]]


def parse(text):
    return list(svmlight.read_svmlight(io.BytesIO(text), "file"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("messy", "\ufeff# head\r\n+1  qid:7 1:.5\t3:2. # note 4:4\r\n\r\n  -1.0 \r\n1 qid:123456789012 2:-1E-3"),
        ("old-mac", CLEAN.replace("\n", "\r")),
        ("a.gz", gzip.compress(CLEAN.encode())),
        ("a.bz2", bz2.compress(CLEAN.encode())),
        ("a.xz", lzma.compress(CLEAN.encode())),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_reads_like_a_clean_file(load, write, name, content):
    data = load(write(name, content))
    assert data.X.tolist() == ROWS and data.y.tolist() == [1, -1, 1]
    assert sparse.issparse(data.block.X)


@pytest.mark.parametrize("form", ["%r", "%.16g", "%.25e", "%.6g", "%.30f"])
def test_numbers_are_correctly_rounded(form):
    rng = np.random.default_rng(1)
    words = [form % x for x in (rng.normal(size=20_000) * 10.0 ** rng.integers(-90, 90, 20_000)).tolist()]
    words += ["9007199254740993", "9007199254740993.000000000000001", "4.9e-324", "1.7976931348623157e308", "0e999"]
    blocks = parse("".join(f"{word} 1:{word}\n" for word in words).encode())
    assert [y for block in blocks for y in block.y] == [float(word) for word in words]
    assert [x for block in blocks for x in block.X.data] == [float(word) for word in words]


def test_round_trip_across_batches_and_chunks(load, tmp_path, monkeypatch):
    monkeypatch.setattr(svmlight, "BATCH_BYTES", 500)
    monkeypatch.setattr("dsvm.data.store.writing.CHUNK_BYTES", 1024)
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(300, 9)).round(5) * (rng.random((300, 9)) < 0.3), rng.integers(0, 3, 300)
    dump_svmlight_file(X, y, str(tmp_path / "a"), zero_based=False)
    data = load(tmp_path / "a", max_bytes=2000)
    assert np.array_equal(data.X, X) and np.array_equal(data.y, y) and np.array_equal(data.block.ids, range(300))
    assert 5 < len(data.pieces) < 20


@pytest.mark.parametrize(
    "line",
    ["1 1:nan", "1 1:1e999", "nan 1:1", "1 2:1 2:1", "1 3", "1 1:", "1 -1:2", "1 1:1,5", "1:1", "1 9999999999:1"],
)
def test_malformed_line_is_named(load, write, line):
    with pytest.raises(InputError, match=r"bad\.svm, line 3"):
        load(write("bad.svm", f"1 1:1\n\n{line}\n"))


def test_empty_truncated_and_endless_files(load, write, monkeypatch):
    with pytest.raises(InputError, match="no rows"):
        load(write("empty", "# nothing\n"))
    with pytest.raises(InputError, match=r"cut\.gz cannot be read"):
        load(write("cut.gz", gzip.compress(CLEAN.encode())[:-9]))
    monkeypatch.setattr(svmlight, "MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="line 1: longer"):
        parse(b"1" * (2 << 20) * 3)


def test_damaged_bytes_give_an_error_or_finite_rows():
    rng, refused = np.random.default_rng(3), 0
    for _ in range(1500):
        text = np.frombuffer((CLEAN * 2).encode(), np.uint8).copy()
        text[rng.integers(len(text), size=2)] = rng.choice(list(b"0189:.-+eEqid# \n\r\0\xff"), 2)
        try:
            for block in parse(text[: rng.integers(len(text)) + 1].tobytes()):
                block.X.check_format()
                assert np.isfinite(block.X.data).all() and block.X.has_canonical_format
        except InputError:
            refused += 1
    assert 300 < refused < 1500


def test_index_base_and_width_follow_the_training_file(load, write):
    zero_based = load(write("zero", "1 0:1 2:3\n")).recipe
    assert load(write("narrow", "1 1:5\n"), like=zero_based).X.tolist() == [[0, 5, 0]]
    one_based = load(write("one", "1 1:1 2:3\n")).recipe
    assert load(write("wide", "1 0:7 1:5 4:9\n"), like=one_based).X.tolist() == [[5, 0, 0, 9, 7]]
