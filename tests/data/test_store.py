import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
import zarr.core.codec_pipeline
from scipy import sparse

from dsvm.data.block_files import read_block, write_block
from dsvm.data.blocks import Block
from dsvm.data.dataset import convert
from dsvm.data.location import Location
from dsvm.data.options import DataOptions
from dsvm.data.output import write_predictions
from dsvm.data.store.foreign import ZarrSource
from dsvm.data.store.gaps import vouched
from dsvm.data.store.opening import describe
from dsvm.errors import DamagedFile, InputError

X = np.random.default_rng(0).normal(size=(40, 4)).astype(np.float32)
DAMAGE = {
    "lost": lambda path: path.unlink(),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-7]),
    "flipped": lambda path: path.write_bytes(path.read_bytes()[:20] + b"\x55\xaa" + path.read_bytes()[22:]),
}


@pytest.fixture(params=["BatchedCodecPipeline", "FusedCodecPipeline"])
def pipeline(request):
    if not hasattr(zarr.core.codec_pipeline, request.param):
        pytest.skip("this zarr has no such pipeline")
    with zarr.config.set({"codec_pipeline.path": f"zarr.core.codec_pipeline.{request.param}"}):
        yield


def rows_of(source):
    """As a worker reads them."""
    return Block.join([piece.load() for piece in pickle.loads(pickle.dumps(source.pieces(300)))])


def foreign(path, X, y, zarr_format=3):
    group = zarr.open_group(path, mode="w", zarr_format=zarr_format)
    group.create_array("X", data=X, chunks=(10, 2))
    group.create_array("y", data=y, chunks=(10,))
    return group


@pytest.mark.parametrize("rows", [X, sparse.csr_array(X.clip(0).astype(float)), X[:0]], ids=["dense", "csr", "empty"])
def test_block_round_trip(tmp_path, rows):
    place, n = Location.of(tmp_path / "b"), rows.shape[0]
    write_block(place, Block(X[:3], np.arange(3), weight=np.ones(3)))
    write_block(place, Block(rows, np.arange(n), np.array(["né", "b"] * 20)[:n]))
    block = read_block(place)
    assert block.X.dtype == rows.dtype and (rows != block.X).sum() == 0 and block.weight is None
    assert block.y.tolist() == ["né", "b"] * (n // 2)
    assert read_block(place, with_rows=False).X.shape == (n, 0)
    assert np.array_equal(zarr.open_group(place.url)["ids"][:], np.arange(n))


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_names_the_chunk(tmp_path, load, damage, pipeline):
    write_block(Location.of(tmp_path / "b"), Block(X, np.arange(40)))
    DAMAGE[damage](tmp_path / "b/X/c.0.0")
    with pytest.raises(DamagedFile, match="b/X/c.0.0"):
        read_block(Location.of(tmp_path / "b"))
    np.savez(tmp_path / "a.npz", X=X, y=np.zeros(40))
    convert(tmp_path / "a.npz", tmp_path / "a.zarr")
    DAMAGE[damage](tmp_path / "a.zarr/X/c/0/0")
    with pytest.raises(InputError, match="a.zarr/X/c/0/0"):
        load(tmp_path / "a.zarr")


def test_convert_protects_inputs_and_outputs(tmp_path, load):
    source, store = tmp_path / "a.npz", tmp_path / "a.zarr"
    np.savez(source, X=X, y=np.array(["a", "b"] * 20))
    convert(source, store)
    assert np.array_equal(zarr.open_group(store)["X"][:], X)
    assert describe(str(store)).items() >= {"rows": 40, "features": 4, "dtype": "float32"}.items()
    for target, overwrite, cause in ((store, False, "--overwrite"), (source, True, "input"), (tmp_path, True, "input")):
        with pytest.raises(InputError, match=cause):
            convert(source, target, overwrite=overwrite)
    np.savez(source, X=X * np.nan)
    with pytest.raises(InputError, match="row 1, column 0: NaN"):
        convert(source, store, overwrite=True)
    assert load(store).y.tolist() == ["a", "b"] * 20 and sorted(os.listdir(tmp_path)) == ["a.npz", "a.zarr"]
    for mark, cause in (({"version": 1, "complete": False}, "interrupted"), ({"version": 2}, "format 2")):
        zarr.open_group(store).attrs["dsvm"] = mark
        with pytest.raises(InputError, match=cause):
            load(store)


def test_version_1_store_still_opens(load):
    data = load(Path(__file__).parent / "table-v1.zarr", target="label", scale="none")
    assert data.X.tolist() == [[1.5, 0, 1], [2.5, 1, 0], [2, 1, 0]] and data.y.tolist() == [0, 1, 1]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_anyones_group(tmp_path, load, zarr_format):
    labels = np.array(["cat", "dog"] * 20, np.dtypes.StringDType())
    group = foreign(tmp_path / "g", X, labels, zarr_format)
    data = load(tmp_path / "g", max_bytes=300)
    assert data.X.dtype == np.float32 and np.array_equal(data.X, X) and data.y.tolist() == labels.tolist()
    source = ZarrSource(group["X"], np.arange(40), np.arange(40) / 2)
    block = Block.join([piece.load() for piece in source.pieces(300)])
    assert np.array_equal(block.X, X) and np.array_equal(block.y, block.ids) and block.weight[-1] == 19.5
    assert source.paths == [Location.of(tmp_path / "g/X")]


def test_absent_chunks_need_the_rest_to_bear_them_out(tmp_path, load, pipeline):
    blank, labels = X * [0, 0, 1, 1], np.arange(40) // 25
    foreign(tmp_path / "honest", blank, labels)
    data = load(tmp_path / "honest")
    assert np.array_equal(data.X, blank) and np.array_equal(data.y, labels)
    for y, chunk in ((labels, "X/c/1/0"), (np.arange(40) % 2, "y/c/1"), (np.sign(np.arange(40) - 14.5), "y/c/1")):
        foreign(tmp_path / "lost", X, y)
        (tmp_path / "lost" / chunk).unlink()
        with pytest.raises(InputError, match=f"{chunk}.*data.allow_missing_chunks"):
            load(tmp_path / "lost")
    assert load(tmp_path / "lost", allow_missing_chunks=True).y[10:20].tolist() == [0] * 10


@pytest.mark.parametrize("shards", [None, (20, 2)])
@pytest.mark.parametrize("allow_missing_chunks", [False, True])
def test_only_the_gaps_that_the_driver_saw_are_filled(tmp_path, monkeypatch, pipeline, shards, allow_missing_chunks):
    monkeypatch.chdir(tmp_path)
    blank = X * [0, 0, 1, 1]
    array = zarr.create_array("X.zarr", data=blank, chunks=(5, 2), shards=shards)
    source = ZarrSource(array, allow_missing_chunks=allow_missing_chunks)
    monkeypatch.chdir(tmp_path.parent)
    assert np.array_equal(rows_of(source).X, blank)
    (tmp_path / "X.zarr/c/1/1").unlink()
    with pytest.raises(InputError, match="X.zarr/c/1/1.* is missing"):
        rows_of(source)
    pieces = source.pieces(300)
    shutil.rmtree(tmp_path / "X.zarr")
    with pytest.raises(InputError, match="X.zarr.*worker cannot see"):
        pieces[0].load()


@pytest.mark.parametrize("index_location", ["start", "end"])
@pytest.mark.parametrize("rows", [slice(20, 40), slice(35, 40)], ids=["whole", "part"])
def test_a_shard_that_was_cut_short(tmp_path, pipeline, index_location, rows):
    shards = {"shape": (20, 4), "index_location": index_location}
    array = vouched(zarr.create_array(tmp_path / "X", data=X, chunks=(5, 4), shards=shards, compressors=None), "X")
    shard = tmp_path / "X/c/1/0"
    for size in (shard.stat().st_size - X[:5].nbytes, 0):
        os.truncate(shard, size)
        with pytest.raises(InputError, match="X/c/1/0.* is damaged"):
            array[rows]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_packed_arrays(tmp_path, load, zarr_format):
    packed = np.arange(-80, 80, dtype=np.int16).reshape(40, 4)
    group = foreign(tmp_path / "g", packed, packed[:, 0], zarr_format)
    group.create_array("w", data=packed[:, 1].astype(np.int8), attributes={"_Unsigned": "true", "scale_factor": [2]})
    group["X"].attrs.update(scale_factor=0.01, add_offset=5, _FillValue=-999, _ARRAY_DIMENSIONS=["row", "feature"])
    group["y"].attrs.update(add_offset=0.5)
    convert(tmp_path / "g", tmp_path / "copy.zarr", DataOptions(weight="w"))
    loaded = [load(tmp_path / name, "regression", weight="w").block for name in ("g", "copy.zarr")]
    for block in (*loaded, rows_of(ZarrSource(group["X"], group["y"], group["w"]))):
        assert np.array_equal(block.X, packed * 0.01 + 5) and np.array_equal(block.y, packed[:, 0] + 0.5)
        assert np.array_equal(block.weight, 2 * (packed[:, 1] % 256))


@pytest.mark.parametrize(
    "keys",
    [
        {"attributes": {"_FillValue": "AAAAAICHw8A="}},  # -9999.0, as xarray writes it
        {"attributes": {"missing_value": [7, -9999]}},
        {"attributes": {"_ARRAY_DIMENSIONS": ["row", "feature"]}, "fill_value": -9999, "zarr_format": 2},
    ],
)
def test_a_marked_missing_value_is_no_number(tmp_path, keys):
    holed = X.copy()
    holed[23, 1] = -9999
    with pytest.raises(InputError, match="row 24: a missing value"):
        rows_of(ZarrSource(zarr.create_array(tmp_path / "X", data=holed, **keys)))


@pytest.mark.parametrize("damage", ["lost", "truncated"])
@pytest.mark.parametrize("part", ["numbers/c/0/0", "text2/c/0", "numbers/zarr.json", "zarr.json"])
def test_a_damaged_conversion_is_made_again(load, write, table, damage, part):
    path = write("a.csv", table.to_csv(index=False))
    first = load(path, target="label")
    DAMAGE[damage](Path(first.dataset.location.url, part))
    assert np.array_equal(load(path, target="label").X, first.X)


def test_object_storage(s3, load, table):
    with (s3 / "in/part1.csv").open("wb") as file:
        file.write(table.to_csv(index=False).encode())
    for _ in range(2):
        convert(f"{s3.url}/in/*.csv", f"{s3.url}/t.zarr", DataOptions(storage_options=s3.options), overwrite=True)
    data = load(f"{s3.url}/t.zarr", target="label", storage_options=s3.options)
    assert data.y.tolist() == table.label.tolist() and "dummy" not in data.recipe.to_json()
    write_block(s3 / "block", data.block)
    assert np.array_equal(read_block(s3 / "block").X, data.X)
    write_predictions(s3 / "out.csv", [{"prediction": data.y}])
    assert pd.read_csv((s3 / "out.csv").open()).prediction.tolist() == table.label.tolist()
    with pytest.raises(InputError, match="absent.csv") as caught:
        load(f"{s3.url}/absent.csv", storage_options=s3.options)
    assert "dummy" not in str(caught.value) + s3.redact(OSError("dummy-secret-key refused"))


def test_reading_a_matrix_imports_no_table_library():
    code = "import sys, json, dsvm.data.preprocessing.sources; print(json.dumps(list(sys.modules)))"
    modules = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"pandas", "pyarrow", "sklearn", "numba"} & set(modules)
