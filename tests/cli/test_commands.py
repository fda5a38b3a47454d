"""Each command's results, against scikit-learn where it has the same."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file, make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import dsvm
from dsvm.jobs.ranking import Ranking
from dsvm.planner.forecast import SWEEP_POWER, Trial, extrapolate

EXAMPLES = Path(__file__).parents[2] / "configs"
SPIRALS, CROPS = EXAMPLES / "data/spirals.csv", EXAMPLES / "data/crops.csv"


@pytest.mark.parametrize(
    ("example", "model", "score", "least"),
    [
        ("quickstart", None, "accuracy", 0.94),
        ("quickstart", "{type: nu-svc, nu: 0.15, gamma: 4, partitions: 3}", "accuracy", 0.94),
        ("quickstart", "{type: one-class, nu: 0.1}", "outlier_share", 0.05),
        ("regression", None, "r2", 0.5),
        ("regression", "{type: nu-svr, C: 3}", "r2", 0.5),
        ("huber", None, "r2", 0.5),
        ("least-squares", None, "r2", 0.5),
        ("spectrum", None, "accuracy", 0.95),
        ("fisher", None, "accuracy", 0.85),
        ("kernel-pca", None, None, None),
    ],
)
def test_every_formulation_trains_verifies_and_predicts_on_a_cluster(cli, address, example, model, score, least):
    config, flags = EXAMPLES / f"{example}.yaml", ("--address", address, "--json")
    summary = cli("train", config, "--set", "output=run", *(("--set", f"model={model}") if model else ()), *flags).json
    assert summary["certificate"]["converged"] and summary == json.loads(Path("run/summary.json").read_text())
    assert all(task["worker"].startswith("tcp://") for task in json.loads(Path("run/tasks.json").read_text()))
    data = summary["settings"]["data"]["train"]
    assert cli("predict", "run", data, "-o", "out.csv", *flags).json["rows"] == len(table := pd.read_csv(data))
    written, expected = pd.read_csv("out.csv").to_numpy().squeeze(), dsvm.load("run/model.dsvm")
    expected = expected.predict(table) if score else expected.transform(table)
    assert written.tolist() == expected.tolist() if written.dtype == object else np.allclose(written, expected)
    assert cli("info", "run", "--json").json["type"] == summary["type"]
    assert cli("report", "run").status == 0 and Path("run/report.html").stat().st_size > 1000
    if score:
        assert summary["test"][score] > least
        assert cli("verify", "run/model.dsvm", data, *flags).json["holds"]


def test_tune_refits_the_best_and_writes_the_table(cli, address):
    summary = cli("tune", EXAMPLES / "tune.yaml", "--set", "output=run", "--address", address, "--json").json
    table = pd.read_csv("run/search.csv")
    best = table.loc[table["mean_test_score"].idxmax()]
    assert len(table) == len(summary["search"]["candidates"]) == 20
    assert summary["best_params"] == {"C": best["C"], "gamma": best["gamma"]}
    assert summary["best_score"] == pytest.approx(best["mean_test_score"]) and summary["test"]["accuracy"] > 0.94
    assert best["C"] == dsvm.load("run/model.dsvm").C and cli("verify", "run", SPIRALS).status == 0


def test_predictions_keep_the_order_of_many_pieces_and_match_scikit_learn(cli, configure, address, monkeypatch):
    monkeypatch.setattr("dsvm.planner.streaming.PIECE_BYTES", 20_000)
    cli("train", configure(model={"C": 10, "gamma": 4, "tol": 1e-5, "probability": True}))
    flags = "--decision-values", "--probabilities", "--keep", "x", "--keep", "arm", "--address", address
    assert cli("predict", "run", SPIRALS, "-o", "out.parquet", *flags).status == 0
    out, table = pd.read_parquet("out.parquet"), pd.read_csv(SPIRALS)
    peer = make_pipeline(StandardScaler(), SVC(C=10, gamma=4, tol=1e-5)).fit(table[["x", "y"]], table["arm"])
    assert list(out) == ["prediction", "decision", "probability_inner", "probability_outer", "x", "arm"]
    assert np.allclose(out["decision"], peer.decision_function(table[["x", "y"]]), atol=2e-3)
    assert (out["x"] == table["x"]).all() and np.allclose(out["probability_inner"] + out["probability_outer"], 1)

    found, true = cli("evaluate", "run", SPIRALS, "--json").json, table["arm"]
    assert found["confusion"] == metrics.confusion_matrix(true, out["prediction"]).tolist()
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(true, out["decision"]))
    assert found["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(true, out["prediction"]))
    assert found["precision"] == pytest.approx(
        metrics.precision_score(true, out["prediction"], pos_label=found["positive"])
    )
    assert len(found["roc"]["fpr"]) <= 200 and found["roc"]["fpr"][-1] == found["roc"]["tpr"][-1] == 1


def test_regression_metrics_are_in_raw_units(cli, configure):
    config = configure({"train": str(CROPS), "target": "yield", "test_fraction": 0.2}, {"type": "svr"})
    summary, table = cli("train", config, "--json").json, pd.read_csv(CROPS)
    found, pair = (
        cli("evaluate", "run", CROPS, "--json").json,
        (table["yield"], dsvm.load("run/model.dsvm").predict(table)),
    )
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(*pair))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(*pair))
    assert found["r2"] == pytest.approx(metrics.r2_score(*pair))
    assert cli("evaluate", "run", CROPS, "--held-out", "--json").json == summary["test"]


def test_roc_auc_stays_close_in_bounded_memory():
    random, ranking = np.random.default_rng(0), Ranking(2000)
    positive = random.random(50_000) < 0.3
    scores = random.normal(positive)
    for part in np.split(np.arange(50_000), 50):
        ranking.add(scores[part], positive[part])
    fpr, tpr = ranking.curve()
    assert len(fpr) <= 2001 and np.trapezoid(tpr, fpr) == pytest.approx(
        metrics.roc_auc_score(positive, scores), abs=1e-4
    )


def test_unseen_labels_are_reported_and_can_be_renamed(cli, configure):
    table = pd.read_csv(SPIRALS)
    table.assign(arm=table["arm"] + ".").to_csv("dotted.csv", index=False)
    table.assign(arm=table["arm"].mask(table.index < 10, "middle")).to_csv("third.csv", index=False)
    assert cli("train", configure({"test": "dotted.csv"})).is_refusal("inner.", "data.labels")
    cli("train", configure())
    assert cli("evaluate", "run", "dotted.csv").is_refusal("inner.", "data.labels")
    renamed = cli("evaluate", "run", "dotted.csv", "--set", "labels={inner.: inner, outer.: outer}", "--json")
    assert renamed.json == cli("evaluate", "run", SPIRALS, "--json").json
    partly = cli("evaluate", "run", "third.csv", "--json")
    assert (partly.json["rows"], partly.json["unseen_labels"]) == (1990, {"middle": 10}) and "middle" in partly.err


def test_convert_export_and_models_from_elsewhere(cli, configure):
    X, y = make_blobs(300, 4, cluster_std=4, random_state=0)
    dump_svmlight_file(X, y, "blobs.txt", zero_based=False)
    assert cli("convert", "blobs.txt", "blobs.zarr", "--json").json == cli("info", "blobs.zarr", "--json").json
    assert cli("convert", "blobs.txt", "blobs.zarr").is_refusal("--overwrite")
    cli("train", configure({"train": "blobs.zarr", "target": None}, {"gamma": 0.05}))
    assert cli("export", "run", "--to", "libsvm", "-o", "libsvm.model").status == 0
    dsvm.SVC(gamma=0.05).fit(X, y, client=False).save("python.dsvm")
    peer = SVC(gamma=0.05).fit(X, y)
    for model in ("run", "libsvm.model", "python.dsvm"):
        assert cli("evaluate", model, "blobs.txt", "--json").json["accuracy"] == pytest.approx(peer.score(X, y))
        assert cli("info", model, "--json").json["n_support"] == pytest.approx(len(peer.support_), abs=2)
    assert cli("verify", "python.dsvm", "blobs.txt").status == 0
    assert "n_bounded" in cli("info", "python.dsvm").out and "margin" in cli("info", "run").out


def test_verify_fails_on_other_data(cli, configure):
    cli("train", configure())
    pd.read_csv(SPIRALS).assign(x=lambda table: table["x"] + 0.5).to_csv("moved.csv", index=False)
    outcome = cli("verify", "run", "moved.csv", "--json")
    assert outcome.status == 3 and outcome.json["faults"] and not outcome.json["holds"]


def test_predict_refuses_before_it_writes(cli, configure):
    cli("train", configure())
    Path("in.csv").write_text("x,y\n1,2\n")
    Path("narrow.csv").write_text("x,z\n1,2\n")
    Path("cut.dsvm").write_bytes(Path("run/model.dsvm").read_bytes()[:-40])
    assert cli("predict", "run", "in.csv", "-o", "in.csv", "--overwrite").is_refusal("input")
    assert cli("predict", "run", "in*.csv", "-o", "in.csv", "--overwrite").is_refusal("input")
    assert cli("predict", "run", "in.csv", "-o", "narrow.csv").is_refusal("--overwrite")
    assert cli("predict", "run", "narrow.csv", "-o", "out.csv").is_refusal("'y'")
    assert cli("predict", "run", "in.csv", "-o", "out.csv", "--probabilities").is_refusal("probability: true")
    assert cli("predict", "cut.dsvm", "in.csv", "-o", "out.csv").is_refusal("cut.dsvm")
    assert cli("info", "absent").is_refusal("absent")
    assert not list(Path().glob("out*"))


def test_everything_may_lie_in_object_storage_and_no_credential_is_kept(cli, configure, s3, address):
    s3.fs.put_file(str(SPIRALS), (s3 / "spirals.csv").path)
    places = {"output": f"{s3}/run", "work_dir": f"{s3}/work", "storage_options": s3.options}
    config = configure({"train": f"{s3}/spirals.csv", "test_fraction": 0.2}, **places)
    keys = "--set", f"storage_options={json.dumps(s3.options)}"
    outcomes = [
        cli("train", config, "--address", address, "--json"),
        cli("train", config),
        cli("predict", f"{s3}/run", f"{s3}/spirals.csv", "-o", f"{s3}/out.csv", *keys),
        cli("verify", f"{s3}/run", f"{s3}/spirals.csv", *keys),
        cli("info", f"{s3}/run", *keys),
        cli("train", config, "--set", f"data.train={s3}/absent.csv", "--overwrite"),
    ]
    assert [outcome.status for outcome in outcomes] == [0, 0, 0, 0, 0, 2], outcomes
    assert "already holds" in outcomes[1].err and len(s3.fs.cat_file((s3 / "out.csv").path).splitlines()) == 2001
    kept = repr(outcomes).encode() + b"".join(s3.fs.cat_file(path) for path in s3.fs.find((s3 / "run").path))
    assert b"dummy-" not in kept
    assert yaml.safe_load(s3.fs.cat_file((s3 / "run/resolved.yaml").path))["output"] == places["output"]


def test_dry_run_foretells_the_support_vectors_and_writes_nothing(cli, configure, monkeypatch):
    monkeypatch.setattr("dsvm.planner.forecast.MOST_ROWS", 4400)
    X, y = make_blobs(20_000, 2, centers=[[0, 0], [4, 0]], random_state=0)
    np.savez("blobs.npz", X=X, y=y)
    config = configure({"train": "blobs.npz", "target": None}, {"gamma": 0.5})
    forecast = cli("train", config, "--dry-run", "--json").json
    assert not Path("run").exists() and forecast["trials"][-1]["rows"] < 5000
    assert all(0 < r["low"] <= r["expected"] <= r["high"] for r in map(forecast.get, ("seconds", "disk_bytes")))
    assert 0.5 < forecast["n_support"]["expected"] / cli("train", config, "--json").json["n_support"] < 2


def test_extrapolation_leaves_out_fixed_costs():
    def trial(rows):
        return Trial(rows, round(rows**0.8), 0.2 + 1e-9 * rows**1.8)

    support, seconds = extrapolate([trial(16_000), trial(32_000), trial(64_000)], 2_000_000)
    per_sweep = seconds.expected / (2_000_000 / 64_000) ** SWEEP_POWER
    assert (support.expected, per_sweep) == pytest.approx(trial(2_000_000)[1:3], rel=0.01)
