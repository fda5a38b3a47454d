"""Time what a service pays for: a row in Python, a new process, an ONNX export, and a batch of labels. Linux only.

    python scripts/benchmark_serving.py FOLDER                    # of the real data sets
    python scripts/benchmark_serving.py FOLDER --before CHECKOUT  # a new process of another release, too

skl2onnx gets the same support vectors, and rows that are already encoded. The peers come with the `benchmark` extra.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import pandas as pd
from benchmark_cases import load
from skl2onnx import to_onnx
from sklearn import svm

import dsvm
from dsvm.estimators.queries import encoded_rows

BATCH_ROWS, MANY_ROWS = 2000, 100_000
LABEL_CASES = {
    "ijcnn1": (15_000, 30_000, {"C": 32, "gamma": 2}),
    "letter": (10_000, 5000, {"C": 16, "gamma": 4}),
    "mnist": (3000, 5000, {"C": 10, "gamma": 0.02}),
    "generated-500": (3000, 10_000, {"gamma": 0.001}),
    "generated-2000": (3000, 5000, {"gamma": 0.00025}),
    "news20-dense": (5000, 10_000, {"C": 4, "gamma": 1}),
}
"""Rows to train on, rows to predict, and parameters."""

CHECKOUT = Path(dsvm.__file__).parent.parent
TRAINING = "import json, sys, dsvm; dsvm.train(json.loads(sys.argv[1]))"
FIRST_PREDICTION = "import json, sys, dsvm; dsvm.load(sys.argv[1]).predict(json.loads(sys.argv[2]))"
PEAK_MEMORY = """
import sys, numpy, onnxruntime
def megabytes(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field)) // 1024
session = onnxruntime.InferenceSession(sys.argv[1])
feeds = dict(numpy.load(sys.argv[2]))
before = megabytes("VmRSS")
session.run(None, feeds)
print(megabytes("VmHWM") - before)
"""


class Served(NamedTuple):
    name: str
    file: Path
    rows: pd.DataFrame | np.ndarray  # to predict


def new_process(checkout: Path, program: str, *arguments: str | Path) -> None:
    command = [sys.executable, "-P", "-c", program, *arguments]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(checkout)}, check=True)


def trained(folder: Path, scratch: Path, checkout: Path) -> list[Served]:
    """By the oldest release that must read them. The tables' test rows have empty cells and unseen categories."""
    adult = pd.read_csv(folder / "adult-test.csv.gz", header=None).iloc[:, :-1].add_prefix("column")
    adult.loc[::9, ["column0", "column1"]] = np.nan
    adult.loc[::13, "column13"] = "Atlantis"
    housing = pd.read_csv(folder / "housing.csv.gz").iloc[:-1].drop(columns="median_house_value")
    housing.loc[::13, "ocean_proximity"] = "NEAR LAKE"
    letters = load("letter.t", None, folder)[0]
    housing_keys = {"train": "housing.csv.gz", "skip_bad_lines": 1}
    jobs = {
        "adult": ({"train": "adult.csv.gz", "target": -1, "missing": "?"}, {"type": "svc"}, adult),
        "housing": (housing_keys | {"target": "median_house_value"}, {"type": "svr", "C": 10}, housing),
        "letter": ({"train": "letter.bz2"}, {"type": "svc", "C": 16, "gamma": 4}, letters),
        "one-class": (housing_keys | {"ignore": "median_house_value"}, {"type": "one-class"}, housing),
    }
    for name, (data, model, _) in jobs.items():
        data = data | {"train": str(folder / data["train"])}
        config = {"data": data, "model": model, "output": str(scratch / name), "cluster": {"in_process": True}}
        new_process(checkout, TRAINING, json.dumps(config))
    return [Served(name, scratch / name / "model.dsvm", rows) for name, (_, _, rows) in jobs.items()]


def seconds(call: Callable[[], object], repeats: int, clock: Callable[[], float]) -> float:
    """The median, after a first call."""
    call()
    times = []
    for _ in range(repeats):
        began = clock()
        call()
        times.append(clock() - began)
    return statistics.median(times)


def feeds_of(session: onnxruntime.InferenceSession, rows: pd.DataFrame | np.ndarray) -> dict[str, np.ndarray]:
    if isinstance(rows, np.ndarray):
        return {"X": rows}
    return {
        given.name: rows[[given.name]].to_numpy(float if given.type == "tensor(double)" else object)
        for given in session.get_inputs()
    }


def by_skl2onnx(model: Any, X: np.ndarray) -> bytes:
    """A scikit-learn estimator, fitted on a few rows for its attributes, takes over the model's own vectors."""
    n_classes = len(getattr(model, "classes_", "ab"))
    twin = getattr(svm, type(model).__name__)(gamma=model._gamma).fit(X[:100], np.arange(100) % n_classes)
    for name in "support_", "support_vectors_", "dual_coef_", "intercept_":
        setattr(twin, name, getattr(model, name))
    twin._n_support = np.resize(model.n_support_, n_classes)
    options = {"zipmap": False} if isinstance(twin, svm.SVC) else None
    warnings.filterwarnings("ignore", "Attribute `prob[AB]_`")
    return to_onnx(twin, X[:1].astype(np.float32), options=options).SerializeToString()


def in_python(case: Served, options: argparse.Namespace) -> dict[str, float]:
    model = dsvm.load(case.file)
    row = case.rows[1:2].tolist() if isinstance(case.rows, np.ndarray) else case.rows[1:2].to_dict("records")[0]
    figures = {"one row, ms": 1e3 * seconds(lambda: model.predict(row), 200, options.clock)}
    for name, checkout in ("now", CHECKOUT), ("before", options.before):
        if checkout:
            start = partial(new_process, checkout, FIRST_PREDICTION, case.file, json.dumps(row))
            figures[f"new process {name}, s"] = seconds(start, 3, options.clock)
    return figures


def in_onnxruntime(case: Served, options: argparse.Namespace) -> dict[str, float]:
    model = dsvm.load(case.file)
    file = case.file.with_suffix(".onnx")
    model.export(file)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads or 0
    ours = onnxruntime.InferenceSession(file, settings)
    prediction, *others = ours.run(None, feeds_of(ours, case.rows))
    if others:
        error = np.abs(others[0] - model.decision_function(case.rows)).max()
        figures = {"other labels": (prediction != model.predict(case.rows)).sum(), "largest error": error}
    else:
        figures = {"largest error": np.abs(prediction - model.predict(case.rows)).max()}

    X = encoded_rows(model.model_, case.rows[:BATCH_ROWS]).astype(np.float32)
    theirs = onnxruntime.InferenceSession(by_skl2onnx(model, X), settings)
    for name, n_rows, repeats in ("batch", BATCH_ROWS, 3), ("one row", 1, 300):
        our_time = seconds(partial(ours.run, None, feeds_of(ours, case.rows[:n_rows])), repeats, options.clock)
        their_time = seconds(partial(theirs.run, None, {"X": X[:n_rows]}), repeats, options.clock)
        figures |= {f"{name}, ms": 1e3 * our_time, f"{name}, gain": their_time / our_time}

    many = feeds_of(ours, case.rows.take(np.arange(options.many_rows) % len(case.rows), axis=0))
    feeds = case.file.with_suffix(".npz")
    np.savez(feeds, **{name: cells.astype(str) if cells.dtype == object else cells for name, cells in many.items()})
    growth = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, file, feeds])
    return figures | {f"{options.many_rows:,} rows, MB": int(growth)}


def labels(name: str, options: argparse.Namespace) -> dict[str, float]:
    from sklearnex.svm import SVC

    n_rows, n_queries, parameters = LABEL_CASES[name]
    X, y = load(name, n_rows + n_queries, options.folder)
    X = X.astype(np.float32)
    ours = dsvm.SVC(n_jobs=options.threads, **parameters).fit(X[:n_rows], y[:n_rows])
    theirs = SVC(n_jobs=options.threads, **parameters).fit(X[:n_rows], y[:n_rows])
    queries = X[n_rows:]
    our_time, their_time = (seconds(partial(model.predict, queries), 3, options.clock) for model in (ours, theirs))
    changed = (ours.predict(queries) != ours.model_.predict(ours.model_.values(queries))).sum()
    return {"features": X.shape[1], "ms": 1e3 * our_time, "gain": their_time / our_time, "other labels": changed}


def show(title: str, figures: dict[str, dict[str, float]]) -> None:
    table = pd.DataFrame(figures).T.to_string(float_format="{:.4g}".format, na_rep="")
    print(f"\n{title}\n{table}", flush=True)


def processor_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("folder", type=Path)
    add("--before", type=Path, metavar="CHECKOUT", help="a folder that holds another release's dsvm package")
    add("--only", nargs="+", choices=["python", "onnx", "labels"], default=["python", "onnx", "labels"])
    add("--busy", action="store_true", help="count processor time on one thread, for a machine that is not idle")
    add("--many-rows", type=int, default=MANY_ROWS, help="for onnxruntime's memory")
    options = parser.parse_args()
    options.clock = processor_seconds if options.busy else time.perf_counter
    options.threads = 1 if options.busy else None
    with tempfile.TemporaryDirectory() as scratch:
        needs_models = options.only != ["labels"]
        cases = trained(options.folder.resolve(), Path(scratch), options.before or CHECKOUT) if needs_models else []
        if "python" in options.only:
            show("In Python", {case.name: in_python(case, options) for case in cases})
        if "onnx" in options.only:
            show("In onnxruntime, against skl2onnx", {case.name: in_onnxruntime(case, options) for case in cases})
    if "labels" in options.only:
        show("Labels, against intelex in float32", {name: labels(name, options) for name in LABEL_CASES})


if __name__ == "__main__":
    main()
