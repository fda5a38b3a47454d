"""The commands as Python functions."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import dsvm

SPIRALS = Path(__file__).parents[2] / "configs/data/spirals.csv"

# No `if __name__ == "__main__"`. The job runs in a thread, and inside an event loop as it would in a notebook.
UNGUARDED_SCRIPT = """
import asyncio, os, threading, dsvm

async def cell():
    environment = dict(os.environ)
    model = dsvm.train("job.yaml")
    print(model.certificate_.converged, model.run_.timings[0].worker[:16], environment == dict(os.environ))

print("once")
thread = threading.Thread(target=asyncio.run, args=[cell()])
thread.start()
thread.join()
"""


@pytest.fixture
def config(tmp_path):
    return {
        "data": {"train": SPIRALS, "target": "arm"},
        "model": {"C": 10, "gamma": 4, "tol": 1e-5},
        "cluster": {"in_process": True},
        "output": tmp_path / "run",
    }


def test_a_dict_trains_the_model_of_libsvm_and_stays_as_it_was(config):
    before, heard, table = copy.deepcopy(config), [], pd.read_csv(SPIRALS)
    model = dsvm.train(config, {"model.C": 3}, progress=heard.append)
    peer = make_pipeline(StandardScaler(), SVC(C=3, gamma=4, tol=1e-5)).fit(table[["x", "y"]], table["arm"])
    assert np.allclose(model.decision_function(table), peer.decision_function(table[["x", "y"]]), atol=2e-3)
    assert config == before and heard[-1].phase == "saving" and model.run_.seconds > 0

    again = dsvm.train(config, {"model.C": 3})
    assert not hasattr(again, "run_") and again.certificate_ == model.certificate_
    with pytest.raises(dsvm.InputError, match=r"model\.C"):
        dsvm.train(config)
    assert dsvm.train(config, overwrite=True).C == 10


def test_tune_takes_numpy_values_and_returns_the_best(config):
    model = dsvm.tune(config | {"tune": {"folds": 2, "grid": {"gamma": np.logspace(-3, 1, 2), "C": (5,)}}})
    assert (model.C, model.gamma) == (5, 10)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
def test_no_cell_of_the_search_table_is_a_formula(config):
    dsvm.tune(config | {"tune": {"folds": 2, "grid": {"kernel": ["rbf", "=1+1"]}}})
    assert pd.read_csv(config["output"] / "search.csv")["kernel"].tolist() == ["rbf", '"=1+1"']


def test_a_function_as_the_kernel_is_refused_before_any_work(config):
    with pytest.raises(dsvm.InputError, match="FeatureMap"):
        dsvm.train(config, {"model.kernel": np.dot})
    assert not config["output"].exists()


def test_evaluate_and_predict_take_an_estimator_or_a_folder(config, tmp_path):
    model, table = dsvm.train(config), pd.read_csv(SPIRALS)
    metrics = dsvm.evaluate(model, SPIRALS)
    assert metrics["accuracy"] == np.mean(model.predict(table) == table["arm"])
    assert metrics == dsvm.evaluate(config["output"], SPIRALS, {"delimiter": ","})
    assert dsvm.predict(model, SPIRALS, tmp_path / "out.csv", keep=["x"]) == len(table)
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].tolist() == model.predict(table).tolist()
    with pytest.raises(dsvm.InputError, match="in memory"):
        dsvm.evaluate(model, table)
    with pytest.raises(dsvm.InputError, match="fitted"):
        dsvm.evaluate(dsvm.SVC(), SPIRALS)


def test_the_cost_of_a_job_that_fits_in_the_sample_is_its_own(config):
    forecast = dsvm.estimate_cost(config)
    assert not config["output"].exists() and forecast.n_rows == 2000
    assert forecast.n_support.expected == pytest.approx(len(dsvm.train(config).support_), abs=3)


def test_the_cost_of_a_precomputed_kernel_is_that_of_its_rows(config, tmp_path):
    table = pd.read_csv(SPIRALS).sample(300, random_state=0)
    np.savez(
        tmp_path / "gram.npz", X=rbf_kernel(table[["x", "y"]], gamma=0.1), y=(table["arm"] == "inner").to_numpy(int)
    )
    config |= {"data": {"train": tmp_path / "gram.npz"}, "model": {"kernel": "precomputed"}}
    assert dsvm.estimate_cost(config).n_support.expected == pytest.approx(len(dsvm.train(config).support_), abs=3)


def test_the_active_client_is_used_unless_the_config_names_a_cluster(config, client):
    with Client(client.scheduler.address):
        on_client = dsvm.train(config, {"cluster": None})
        in_process = dsvm.train(config, overwrite=True)
    assert {timing.worker for timing in on_client.run_.timings} <= client.nthreads().keys()
    assert on_client.run_.timings and not any("://" in timing.worker for timing in in_process.run_.timings)
    assert client.status == "running"


def test_a_plain_script_gets_an_embedded_cluster(config, tmp_path):
    (tmp_path / "job.yaml").write_text(json.dumps(config | {"cluster": {"workers": 1}}, default=str))
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert (done.stdout, done.stderr) == ("once\nTrue tls://127.0.0.1: True\n", "")
