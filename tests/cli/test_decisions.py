import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn import metrics

import dsvm
from dsvm.estimators import splits

QUICK = "--in-process", "--json", "--set", "report=false"


@pytest.fixture
def churn(cli):
    """A tenth have left. `spend` tells of it, `plan` a little, and `noise` not at all."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"spend": rng.normal(size=1500), "noise": rng.normal(size=1500)})
    table["plan"] = rng.choice(["basic", "plus"], 1500)
    risk = table.spend + 0.5 * (table.plan == "plus") + rng.normal(size=1500)
    table["status"] = np.where(risk > 2.1, "left", "stayed")
    table.insert(0, "id", np.arange(1500))
    table[:1000].to_csv("churn.csv", index=False)
    table[1000:].to_csv("later.csv", index=False)
    return table[1000:]


def train(cli, data, target, *changes, command="train"):
    flags = [part for change in changes for part in ("--set", change)]
    return cli(command, data, "--target", target, "-o", "run", "--overwrite", *QUICK, *flags)


def test_a_raw_table_becomes_a_report_and_a_config(cli, churn):
    outcome = cli("train", "churn.csv", "--target", "status", "--in-process", "--set", "model.probability=true")
    assert "model.type: svc, a classifier" in outcome.err and "id: left out" in outcome.err
    assert "200 held out" in outcome.err
    page = Path("runs/churn/report.html").read_text()
    order = [
        page.index(words) for words in ("F1", "Average precision", "always the majority", "Calibration", "What mat")
    ]
    assert order == sorted(order)
    resolved = yaml.safe_load(Path("runs/churn/resolved.yaml").read_text())
    assert resolved["model"]["type"] == "svc" and resolved["data"]["test_fraction"] == 0.2
    assert "already holds this model" in cli("train", "runs/churn/resolved.yaml").err
    assert train(cli, "churn.csv", "spend").json["type"] == "svr"
    assert cli("train", "churn.csv", "--in-process").is_refusal("data.target", "spend")


@pytest.mark.parametrize("positive", ["left", "stayed"])
def test_scores_of_the_positive_class_are_scikit_learns(cli, churn, positive):
    given = [f"data.positive={positive}"] if positive == "stayed" else []
    summary = train(cli, "churn.csv", "status", "data.test=later.csv", "threshold=f1", *given).json
    model = dsvm.load("run/model.dsvm")
    pair = churn.status == positive, model.predict(churn) == positive
    values = model.decision_function(churn)
    assert (model.predict(churn) == "stayed").tolist() == (values >= summary["threshold"]).tolist()
    expected = {
        "positive": positive,
        "f1": metrics.f1_score(*pair),
        "precision": metrics.precision_score(*pair),
        "recall": metrics.recall_score(*pair),
        "average_precision": metrics.average_precision_score(pair[0], values if positive == "stayed" else -values),
        "baseline_accuracy": (churn.status == "stayed").mean(),
    }
    assert {key: summary["test"][key] for key in expected} == pytest.approx(expected)
    assert cli("evaluate", "run", "later.csv", "--json").json == summary["test"]
    assert list(summary["importance"])[0] == "spend" and set(summary["importance"]) == {"spend", "plan", "noise"}


def test_a_threshold_finds_a_class_that_was_never_predicted(cli, churn):
    common = "churn.csv", "status", "model.kernel=linear", "model.C=0.01"
    for test in ("data.test=later.csv", "data.test_fraction=0"):
        warning = train(cli, *common, test).err
        assert "never predicts the class left" in warning and "class_weight" in warning and "threshold" in warning
    common = "churn.csv", "status", "model.class_weight=balanced", "data.test=later.csv"
    plain, best = (train(cli, *common, *goal).json["test"]["f1"] for goal in ([], ["threshold=f1"]))
    assert best > plain
    assert train(cli, *common, "threshold={recall: 0.9}").json["test"]["recall"] == pytest.approx(0.9, abs=0.08)
    assert train(cli, *common, "threshold={precision: 0.3}").json["test"]["precision"] == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize(
    ("target", "change", "cause"),
    [
        ("status", "threshold=roc_auc", "scorer of predicted classes"),
        ("status", "threshold={recall: 90}", "threshold"),
        ("status", "model.threshold=f1", "did you mean threshold"),
        ("spend", "threshold=f1", "two classes"),
        ("status", "data.positive=gone", "the classes are left, stayed"),
        ("status", "data.time=plan", "neither numbers nor dates"),
        ("status", "data.group=status", "data.group"),
    ],
)
def test_refusals(cli, churn, target, change, cause):
    assert train(cli, "churn.csv", target, change).is_refusal(cause)


@pytest.fixture
def leaky(cli):
    """The label depends only on the visit's customer, or only on its day. The features give both away."""
    rng = np.random.default_rng(1)
    customer, day = rng.integers(200, size=(2, 2000))
    for name, key in (("customer", customer), ("day", day)):
        table = pd.DataFrame(rng.normal(size=(200, 3))[key] + 0.01 * rng.normal(size=(2000, 3)), columns=list("abc"))
        table["customer"] = [f"c{number}" for number in customer]
        table["day"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")).strftime("%d/%m/%Y")
        table.assign(y=rng.integers(2, size=200)[key]).to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize(("key", "column"), [("group", "customer"), ("time", "day")])
def test_a_leak_is_kept_out_of_the_test_and_the_folds(cli, leaky, key, column):
    common = f"{column}.csv", "y", "data.features=[a, b, c]", "tune.grid={gamma: [30]}"
    leaked = train(cli, *common, command="tune").json
    assert leaked["test"]["accuracy"] > 0.95 and leaked["best_score"] > 0.95
    honest = train(cli, *common, f"data.{key}={column}", "model.probability=true", command="tune").json
    assert honest["test"]["accuracy"] < 0.7 and honest["best_score"] < 0.6
    assert honest["test"]["rows"] == pytest.approx(400, abs=15)
    assert max(honest["test"]["calibration"]["predicted"]) < 0.9
    assert cli("verify", "run", f"{column}.csv").status == 0
    assert cli("evaluate", "run", f"{column}.csv", "--held-out", "--json").json == honest["test"]


def test_groups_and_times_hold_together(cli, leaky, monkeypatch):
    made = []
    make = splits.Folds.of
    monkeypatch.setattr(splits.Folds, "of", lambda *arguments: made.append(make(*arguments)) or made[-1])
    train(cli, "day.csv", "y", "data.group=customer", "data.time=day", "threshold=f1")
    assert set(json.loads(Path("run/summary.json").read_text())["importance"]) == set("abc")
    table = pd.read_csv("day.csv", parse_dates=["day"], dayfirst=True)
    [folds] = made
    for marks in zip(folds.train, folds.test, strict=True):
        past, future = (table[np.unpackbits(side, count=len(table)).astype(bool)] for side in marks)
        assert past.day.max() < future.day.min() and set(past.customer).isdisjoint(future.customer)
