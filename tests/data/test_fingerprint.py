import os
import shutil

import pytest

from dsvm.data.fingerprint import fingerprint
from dsvm.data.location import Location
from dsvm.errors import InputError


def of(path):
    return fingerprint(Location.of(path))


@pytest.mark.parametrize("most_hashed", [0, 1000], ids=["large", "small"])
@pytest.mark.parametrize("given", ["links", "links/file.csv", "links/*/*.csv", "links/**/*.csv"])
def test_a_change_behind_a_link_is_noticed(tmp_path, write, monkeypatch, most_hashed, given):
    monkeypatch.setattr("dsvm.data.fingerprint.MOST_HASHED_BYTES", most_hashed)
    monkeypatch.setattr("dsvm.data.fingerprint.HEAD_BYTES", 1)
    real = write("real/a.csv", "x\n1\n")
    os.utime(real, (1e9, 1e9))
    (tmp_path / "links").mkdir()
    (tmp_path / "links/file.csv").symlink_to(real)
    (tmp_path / "links/folder").symlink_to(real.parent)
    before = of(tmp_path / given)
    assert of(tmp_path / given) == before
    real.write_text("x\n2\n")
    assert of(tmp_path / given) != before


def test_names_below_the_path_count_and_its_own_does_not(tmp_path, write):
    (tmp_path / "parts").mkdir()
    write("parts/y=dog/0.csv", "x\n1\n")
    before = of(tmp_path / "parts")
    write("parts/.DS_Store", "")
    (tmp_path / "parts/y=dog/loop").symlink_to(tmp_path / "parts")
    shutil.copytree(tmp_path / "parts", tmp_path / "copy", ignore=shutil.ignore_patterns("loop"))
    assert of(tmp_path / "parts") == of(tmp_path / "copy") == before
    (tmp_path / "copy/y=dog").rename(tmp_path / "copy/y=fox")
    assert of(tmp_path / "copy") != before
    with pytest.raises(InputError, match="no such file"):
        of(tmp_path / "absent")


def test_hidden_metadata_of_a_store_counts(tmp_path, write):
    write("store/.zgroup", "{}")
    before = of(tmp_path / "store")
    write("store/.zattrs", '{"scale_factor": 2}')
    assert of(tmp_path / "store") != before
