"""Models on a few centres, from the command line."""

from pathlib import Path

import pandas as pd

SPIRALS = Path(__file__).parents[2] / "configs/data/spirals.csv"


def test_compress_counts_the_predictions_that_change(cli, configure):
    trained = cli("train", configure(), "--json").json
    facts = cli("compress", "run", "--basis", 40, "-o", "small.dsvm", "--data", SPIRALS, "--json").json
    cli("predict", "run", SPIRALS, "-o", "before.csv")
    cli("predict", "small.dsvm", SPIRALS, "-o", "after.csv")
    changed = (pd.read_csv("before.csv") != pd.read_csv("after.csv")).prediction.sum()
    assert (facts["n_support_before"], facts["n_support"], facts["rows"]) == (trained["n_support"], 40, 2000)
    assert facts["changed"] == changed > 0
    assert cli("info", "small.dsvm", "--json").json["certificate"]["exact"] is False
    assert cli("compress", "run", "--basis", 40, "-o", "small.dsvm").is_refusal("--overwrite")
    assert cli("compress", "run", "--basis", 40, "-o", "run/model.dsvm", "--overwrite").is_refusal("input")
    assert cli("compress", "run", "--basis", 0, "-o", "other.dsvm").is_refusal("basis", "above 0")
