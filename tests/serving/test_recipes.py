"""The recipes of docs/serving.md, as they are written there."""

import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import dsvm

PAGE = (Path(__file__).parents[2] / "docs" / "serving.md").read_text()
EXPORT, ONNXRUNTIME, SERVICE, CLUSTER, COMPRESS, MLFLOW = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def run(recipe):
    names = {}
    exec(recipe, names)
    return names


@pytest.fixture
def model(churn_file, new_rows, tmp_path, monkeypatch):
    shutil.copytree(churn_file.parent, tmp_path / "runs" / "churn")
    new_rows.to_parquet(tmp_path / "new.parquet")
    monkeypatch.chdir(tmp_path)
    return dsvm.load(churn_file)


def test_onnxruntime_alone(model):
    run(EXPORT)
    without_ours = "import sys; sys.modules.update(dsvm=None, onnx=None)\n"
    report = "import json; print(json.dumps([numbers | words, prediction.tolist(), probabilities.tolist()]))"
    output = subprocess.check_output([sys.executable, "-c", without_ours + ONNXRUNTIME + report])
    columns, prediction, probabilities = json.loads(output)
    assert prediction == model.predict(columns).tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(columns))


def test_a_service(model, new_rows):
    application = run(SERVICE)["application"]

    def post(body):
        statuses = []
        environ = {"wsgi.input": io.BytesIO(body.encode()), "CONTENT_LENGTH": str(len(body))}
        (answer,) = application(environ, lambda status, headers: statuses.append(status))
        return statuses[0], json.loads(answer)

    assert post(new_rows.to_json(orient="records")) == ("200 OK", {"prediction": model.predict(new_rows).tolist()})
    status, answer = post('{"age": 30}')
    assert status == "400 Bad Request" and "lacks 'plan'" in answer["error"]
    assert {post(body)[0] for body in ("", "7", "null", "[]", "[{}, 1]", '"word"')} == {"400 Bad Request"}


def test_a_cluster(model, new_rows, client):
    client.write_scheduler_file("scheduler.json")
    assert (run(CLUSTER)["labels"] == model.predict(new_rows)).all()


def test_a_smaller_model(model):
    names = run(COMPRESS)
    assert names["small"].n_support_.sum() == 50 < model.n_support_.sum() and names["changed"] < 0.1


def test_joblib_and_mlflow_keep_a_large_model_whole(model, new_rows):
    """In a new process, where the model is loaded before scikit-learn is."""
    prelude = "import dsvm.model.file; dsvm.model.file.MOST_HELD_VECTOR_BYTES = 100\n"
    prelude += "import os; os.environ['MLFLOW_DISABLE_TELEMETRY'] = 'true'\n"
    prelude += "early = dsvm.load('runs/churn/model.dsvm')\n"
    report = """
import shutil, pandas as pd
mlflow.sklearn.save_model(early, "early", skops_trusted_types=own_types, pip_requirements=["dsvm"])
shutil.rmtree("runs")
models = restored, mlflow.sklearn.load_model("early")
pd.DataFrame([model.decision_function(pd.read_parquet("new.parquet")) for model in models]).to_pickle("values")
"""
    subprocess.run([sys.executable, "-c", prelude + MLFLOW + report], check=True)
    expected = model.decision_function(new_rows)
    assert (pd.read_pickle("values").to_numpy() == expected).all()
    for mode in None, "r":
        assert (joblib.load("churn.joblib", mmap_mode=mode).decision_function(new_rows) == expected).all()
