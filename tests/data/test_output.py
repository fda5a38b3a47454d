import os

import numpy as np
import pandas as pd
import pytest
import zarr

from dsvm.data.location import Location
from dsvm.data.output import write_predictions
from dsvm.errors import InputError

BATCHES = [
    {"prediction": np.array(["=1+1", "-1"]), "a/b": np.array([-0.25, 1 / 3])},
    {"prediction": np.array(["a, longer"]), "a/b": np.array([2.0])},
]


def test_formats(tmp_path):
    for kind in ("csv", "parquet", "zarr"):
        assert write_predictions(Location.of(tmp_path / f"out.{kind}"), BATCHES) == 3
    lines = ["prediction,a/b", "'=1+1,-0.25", "-1,0.3333333333333333", '"a, longer",2']
    assert (tmp_path / "out.csv").read_text().splitlines() == lines
    expected = {"prediction": ["=1+1", "-1", "a, longer"], "a/b": [-0.25, 1 / 3, 2]}
    assert pd.read_parquet(tmp_path / "out.parquet").to_dict("list") == expected
    group = zarr.open_group(tmp_path / "out.zarr")
    assert {name: group[key][:].tolist() for name, key in group.attrs["columns"].items()} == expected


@pytest.mark.parametrize("kind", ["csv", "parquet", "zarr"])
def test_a_failure_leaves_the_old_output(tmp_path, kind):
    def failing():
        yield BATCHES[0]
        raise InputError("bad row")

    output = Location.of(tmp_path / f"out.{kind}")
    write_predictions(output, BATCHES)
    size = output.fs.du(output.path)
    for batches, keys, cause in (
        (failing(), {"overwrite": True}, "bad row"),
        (BATCHES, {}, "--overwrite"),
        (BATCHES, {"overwrite": True, "inputs": [output]}, "input"),
    ):
        with pytest.raises(InputError, match=cause):
            write_predictions(output, batches, **keys)
    assert os.listdir(tmp_path) == [f"out.{kind}"] and output.fs.du(output.path) == size
