import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import dsvm

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2100, 4))
X[1000:1020] = X[1020:1040]  # equal rows must each find their own multiplier
SCORE = X[:, 0] + X[:, 1] * X[:, 2] + RANDOM.normal(size=2100)
MARCH = np.arange(2000)
APRIL = 100 + RANDOM.permutation(2000)


@pytest.fixture(autouse=True)
def carrying(cli, monkeypatch):
    monkeypatch.setattr("dsvm.planner.carrying.LEAST_ROWS", 0)


def train(cli, data, output, model, *flags):
    changes = [part for key, value in model.items() for part in ("--set", f"model.{key}={value}")]
    plain = "--set", "report=false", "--set", "data.test_fraction=0"
    return cli("train", data, "-o", output, "--json", *plain, *changes, *flags)


def save(y, X=X):
    for name, rows in (("march.npz", MARCH), ("april.npz", APRIL)):
        np.savez(name, X=X[rows], y=y[rows])


@pytest.mark.parametrize(
    ("model", "y", "X"),
    [
        ({"type": "svc"}, SCORE > 0, X),
        ({"type": "svc", "class_weight": "balanced"}, SCORE > 1, X.round()),
        ({"type": "svc"}, np.digitize(SCORE, [-1, 1]), X),
        ({"type": "nu-svc", "nu": 0.7}, SCORE > 0, X),
        ({"type": "svr"}, SCORE, X),
        ({"type": "huber-svr"}, SCORE, X),
        ({"type": "one-class"}, SCORE, X),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_replaced_rows_give_the_optimum_of_a_fresh_fit(cli, model, y, X):
    save(y, X)
    model = model | {"gamma": 0.25, "partitions": 3}
    train(cli, "march.npz", "march", model)
    warm = train(cli, "april.npz", "april", model, "--set", "start_from=march").json
    fresh = train(cli, "april.npz", "fresh", model).json
    assert warm["certificate"]["dual_objective"] == pytest.approx(fresh["certificate"]["dual_objective"], rel=1e-5)
    assert cli("verify", "april", "april.npz").status == 0


def test_the_values_that_a_run_leaves_save_work_and_are_only_a_cache(cli, address):
    save(SCORE > 0)
    model = {"gamma": 0.25, "partitions": 3}
    train(cli, "march.npz", "march", model)

    def entries(*flags):
        summary = train(cli, "april.npz", "april", model, "--set", "start_from=march", "--overwrite", *flags).json
        assert cli("verify", "april", "april.npz").status == 0
        return summary["kernel_entries"]

    entries("--address", address)
    with_values = entries()
    shutil.copy("april/values.npz", "march")  # those of another model
    assert entries() > 1.5 * with_values
    Path("march/values.npz").write_bytes(b"PK")
    entries()
    assert train(cli, "april.npz", "march", model, "--set", "start_from=march", "--overwrite").is_refusal("input")


def test_a_support_vector_that_has_lost_its_weight_leaves_no_trace(cli):
    for name, rows, n_dropped in (("march", MARCH, 0), ("april", APRIL, 200)):
        np.savez(name, X=X[rows], y=SCORE[rows] > 0, weight=np.arange(2000.0) >= n_dropped)
    common = {"partitions": 3}, "--set", "data.weight=weight"
    train(cli, "march.npz", "march", *common)
    n_kept = np.isin(dsvm.load("march/model.dsvm").support_, APRIL[200:]).sum()
    told = train(cli, "april.npz", "april", *common, "--set", "start_from=march").err
    assert int(re.search(r"found ([\d,]+)", told)[1].replace(",", "")) == pytest.approx(n_kept, abs=5)
    assert cli("verify", "april", "april.npz").status == 0


def test_the_encoding_the_scaling_and_gamma_are_kept(cli):
    table = pd.DataFrame(X, columns=list("abcd")).assign(shop=RANDOM.choice(["north", "south"], 2100), y=SCORE)
    table.loc[2050:, "shop"] = "west"
    table.iloc[MARCH].to_csv("march.csv", index=False)
    table.iloc[APRIL, ::-1].assign(extra=1).to_parquet("april.parquet")
    train(cli, "march.csv", "march", {}, "--target", "y")
    flags = "--target", "y", "--set", "start_from=march"
    outcome = train(cli, "april.parquet", "april", {}, *flags)
    march, april = (dsvm.load(f"{name}/model.dsvm").model_ for name in ("march", "april"))
    n_kept = (march.ids >= 100).sum()
    assert f"found {n_kept:,} of its" in outcome.err and "shop: 50 cell(s) hold a category" in outcome.err
    assert april.expansion.kernel == march.expansion.kernel and april.recipe.features == march.recipe.features
    assert (april.recipe.shift, april.recipe.target_spread) == (march.recipe.shift, march.recipe.target_spread)
    assert cli("verify", "april", "april.parquet").status == 0
    assert "already holds this model" in cli("train", "april/resolved.yaml").err
    assert train(cli, "april.parquet", "other", {}, *flags, "--set", "data.ignore=a").is_refusal("keeps that model's")


def test_sparse_rows_may_grow_wider_and_c_may_change(cli):
    wider = np.c_[X * (X > 0), np.arange(2100) >= 2090]
    for name, rows in (("march", MARCH), ("april", APRIL)):
        dump_svmlight_file(wider[rows], SCORE[rows] > 0, f"{name}.svm", zero_based=False)
    train(cli, "march.svm", "march", {})
    for C in (1, 3):
        assert (
            train(cli, "april.svm", f"C{C}", {"C": C}, "--set", "start_from=march/model.dsvm").json["n_features"] == 5
        )
        assert cli("verify", f"C{C}", "april.svm").status == 0
