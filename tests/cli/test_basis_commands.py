"""Models on a few centres, from the command line."""

import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracle import blobs, curve
from sklearn.exceptions import ConvergenceWarning

import dsvm
from dsvm.planner.forecast import Trial, extrapolate_linearly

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


def test_the_summary_verify_and_the_report_say_that_a_basis_is_not_exact(cli, configure):
    summary = cli("train", configure(), "--set", "model.basis=50", "--json").json
    verdict = cli("verify", "run", SPIRALS, "--json").json
    assert summary["n_support"] == 50 and summary["certificate"]["converged"] and verdict["holds"]
    assert all(
        facts["certificate"]["exact"] is False and "50 centres" in facts["restriction"] for facts in (summary, verdict)
    )
    cli("report", "run")
    assert "This model is not exact" in Path("run/report.html").read_text(encoding="utf-8")
    assert cli("train", configure()).is_refusal("basis")


def test_a_dry_run_scores_samples_and_bases_on_held_out_rows(cli, configure, monkeypatch):
    monkeypatch.setattr("dsvm.planner.forecast.BASES", (2, 60, 5000))
    X, y = curve(3000)
    np.savez("curve.npz", X=X, y=y > 0)
    config = configure({"train": "curve.npz", "target": None}, {"gamma": 0.5})
    forecast = cli("train", config, "--dry-run", "--json").json
    scored = [trial for trial in forecast["trials"] if trial["score"] is not None]
    assert forecast["scoring"] == "accuracy" and [trial["rows"] for trial in scored] == [1200, 2400]
    tiny, ample, exact = forecast["offers"]
    assert (tiny["basis"], ample["basis"], exact["basis"]) == (2, 60, None) and exact["seconds"] == forecast["seconds"]
    assert tiny["score"] + 0.02 < ample["score"] == pytest.approx(exact["score"], abs=0.02)

    given = cli("train", config, "--dry-run", "--set", "model.basis=30")
    assert re.search(r"n_support +about 30 ", given.out) and re.search(r"\n30 +30 .*\n60 +60 .*\nexact ", given.out)


def test_the_time_of_a_basis_is_foretold_to_grow_with_the_rows():
    seconds = extrapolate_linearly([Trial(rows, 100, 1 + 1e-4 * rows) for rows in (10_000, 30_000)], 10**7)
    assert seconds.low < seconds.expected == pytest.approx(1001)


@pytest.mark.parametrize("where", ["here", "on a cluster"])
def test_a_slow_fit_names_the_choices_once(where, monkeypatch, caplog, request):
    X, y = blobs(52_000, d=12, spread=0.25)
    monkeypatch.setattr("dsvm.runtime.log.SLOW_SECONDS", 0)
    monkeypatch.setattr("dsvm.cascade.delegation.SLOW_SECONDS", 0)
    monkeypatch.setattr(logging.getLogger("dsvm"), "propagate", True)
    with pytest.warns(ConvergenceWarning):
        dsvm.SVC(max_iter=15_000).fit(X, y, client=where != "here" and request.getfixturevalue("client"))
    [advice] = (record.message for record in caplog.records if record.name == "dsvm")
    assert all(choice in advice for choice in ("basis", "sample", "workers", "max_time", "--dry-run"))
