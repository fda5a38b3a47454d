"""Time many classes against scikit-learn, and `dsvm train` against a script, each as a process of its own. Linux only.

python scripts/benchmark_corners.py FOLDER    # of the real data sets; without it, only the classes
"""

import argparse
import bz2
import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

CLASSES = 100, 300, 1000
ROWS_EACH = 10
WIDTH = 10
WARM_UP_CLASSES = 40
PREDICTED_PAIRS = 1e8  # rows times pairs, so that every size takes about as long
RUNS = 3  # of a whole process, after one that compiles
SCRIPT = """
import sys
from sklearn.datasets import load_svmlight_file
from {module} import SVC
X, y = load_svmlight_file(sys.argv[1])
SVC(gamma=float(sys.argv[2]), cache_size=2000).fit(X.toarray(), y)
"""


def time_classes(module: str, n_classes: int) -> dict[str, float]:
    """In a new process, whose peak memory it reports too."""
    warnings.simplefilter("ignore", FutureWarning)
    random = np.random.default_rng(0)
    y = np.arange(n_classes * ROWS_EACH) % n_classes
    X = 2 * random.normal(size=(n_classes, WIDTH))[y] + random.normal(size=(len(y), WIDTH))
    queries = np.resize(X, (int(PREDICTED_PAIRS / n_classes**2), WIDTH))
    make = import_module(module).SVC
    few = y < WARM_UP_CLASSES
    make(probability=True).fit(X[few], y[few]).predict_proba(X[few])
    make().fit(X[few], y[few]).predict(X[few])

    figures = {}
    for options, fitting, method in [({}, "fit", "predict"), ({"probability": True}, "probability", "predict_proba")]:
        model = make(**options)
        began = time.perf_counter()
        model.fit(X, y)
        figures[fitting] = time.perf_counter() - began
        began = time.perf_counter()
        getattr(model, method)(queries)
        figures[method] = time.perf_counter() - began
    return figures | {"peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def print_classes() -> None:
    print("| Classes | Tool | fit, s | predict, s | fit with probability, s | predict_proba, s | Peak MB |")
    print("|---" * 7 + "|")
    for n_classes in CLASSES:
        for module in ("dsvm", "sklearn.svm"):
            command = [sys.executable, __file__, "--one", module, str(n_classes)]
            figures = json.loads(subprocess.check_output(command))
            print(f"| {n_classes} | {module} |", *(f"{value:.3g} |" for value in figures.values()), flush=True)


def best_seconds(*command: object) -> float:
    times = []
    for _ in range(1 + RUNS):
        began = time.perf_counter()
        subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return min(times)


def print_processes(folder: Path, scratch: Path) -> None:
    (scratch / "a9a").write_bytes(bz2.decompress((folder / "a9a.bz2").read_bytes()))
    print("\n| Data | dsvm train, s | Script | Its seconds | Share |\n" + "|---" * 5 + "|")
    for file, gamma, module in [(folder / "heart_scale", 1 / 13, "sklearn"), (scratch / "a9a", 0.08, "sklearnex")]:
        if not find_spec(module):
            continue
        config = scratch / "job.yaml"
        config.write_text(json.dumps({"data": {"train": str(file)}, "model": {"gamma": gamma}, "output": "run"}))
        ours = best_seconds("-m", "dsvm", "train", config, "--overwrite")
        theirs = best_seconds("-c", SCRIPT.format(module=f"{module}.svm"), file, gamma)
        print(f"| {file.name} | {ours:.2f} | {module} | {theirs:.2f} | {ours / theirs:.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(time_classes(options.one[0], int(options.one[1]))))
        return
    print_classes()
    if options.folder:
        with tempfile.TemporaryDirectory(prefix="dsvm-benchmark-") as scratch:
            print_processes(options.folder.resolve(), Path(scratch))


if __name__ == "__main__":
    main()
