"""Time the linear kernel, `basis` and `compress` beside their peers, each fit in a process of its own. Linux only.

python scripts/benchmark_linear.py FOLDER [linear] [basis] [large]    # FOLDER holds news20 and covtype

The Nyström peer needs 8 GB of memory, and `large` 1 GB of temporary disk.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import generate
import numpy as np
from sklearn.datasets import load_svmlight_file

import dsvm

PARTS = "linear", "basis", "large"
ROWS, TEST_ROWS = 300_000, 100_000
KERNELS = {"causes": {"C": 1, "gamma": 1 / 18}, "curved": {"C": 4, "gamma": 0.1}, "covtype": {"C": 32, "gamma": 32}}
BASES = 1000, 2000
PEER_CENTRES, PEER_EPOCHS = 2000, 30
WARM_UP_ROWS, WARM_UP_BASIS = 12_000, 300
COMPRESSION = 50
RUNS = 3


def best_seconds(work: Callable[[], object], runs: int = RUNS) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def print_table(*heads: str) -> None:
    print("\n| " + " | ".join(heads) + " |\n" + "|---" * len(heads) + "|")


def print_linear(folder: Path) -> None:
    from benchmark_cases import load
    from sklearn.svm import LinearSVC

    random = np.random.default_rng(0)
    X = random.normal(size=(500_000, 50))
    y = X[:, :4].sum(axis=1) + 1.2 * random.normal(size=len(X)) > 0
    text, topics = load("news20-two", None, folder)
    text.indices, text.indptr = text.indices.astype(np.int32), text.indptr.astype(np.int32)
    print_table("Data", "Rows", "dsvm, s", "LinearSVC, s", "Speed-up", "Certified")
    for name, *rows in [("noisy", X[:50_000], y[:50_000]), ("noisy", X, y), ("news20", text, topics)]:
        model = dsvm.SVC(kernel="linear")
        ours, theirs = (best_seconds(lambda each=each, rows=rows: each.fit(*rows)) for each in (model, LinearSVC()))
        cells = f"{len(rows[1]):,} | {ours:.3g} | {theirs:.3g} | {theirs / ours:.1f}x | {model.certificate_.converged}"
        print(f"| {name} | {cells} |", flush=True)


def save_rows(name: str, folder: Path, file: Path) -> None:
    if name == "covtype":
        X, y = load_svmlight_file(folder / "covtype.bz2")
        test_X, test_y = load_svmlight_file(folder / "covtype.t.bz2", n_features=X.shape[1])
        np.savez(file, X=X.toarray(), y=y, test_X=test_X.toarray(), test_y=test_y)
        return
    problem = generate.PROBLEMS[name]
    X, y = problem.draw(np.random.default_rng(1), ROWS + TEST_ROWS, problem.width)
    np.savez(file, X=X[:ROWS], y=y[:ROWS], test_X=X[ROWS:], test_y=y[ROWS:])


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def fit_one(file: Path, basis: int) -> list[float]:
    """Seconds, peak MB in all and above the loaded data, and accuracy. A `basis` of 0 is the peer."""
    rows = np.load(file)
    X, y = rows["X"], rows["y"]
    options = KERNELS[file.stem]
    model = dsvm.SVC(basis=basis, **options)
    loaded = peak_megabytes()
    if basis:
        dsvm.SVC(basis=WARM_UP_BASIS, **options).fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
    else:
        from sklearn.kernel_approximation import Nystroem
        from sklearn.linear_model import SGDClassifier
        from sklearn.pipeline import make_pipeline

        warnings.simplefilter("ignore")
        X = X.astype(np.float32)
        descent = SGDClassifier(alpha=1 / (options["C"] * len(y)), average=True, max_iter=PEER_EPOCHS, random_state=0)
        model = make_pipeline(Nystroem(gamma=options["gamma"], n_components=PEER_CENTRES, random_state=0), descent)
    seconds = best_seconds(lambda: model.fit(X, y), runs=1)
    peak = peak_megabytes()
    return [seconds, peak, peak - loaded, model.score(rows["test_X"].astype(X.dtype), rows["test_y"])]


def print_basis(folder: Path, scratch: Path) -> None:
    print_table("Data", "Tool", "Seconds", "Peak MB", "Above the data", "Test accuracy")
    for name in KERNELS:
        file = scratch / f"{name}.npz"
        subprocess.run([sys.executable, __file__, folder, "--save", file], check=True)  # a child inherits our peak
        for basis in (*BASES, 0):
            command = [sys.executable, __file__, folder, "--fit", file, str(basis)]
            seconds, peak, added, accuracy = json.loads(subprocess.check_output(command))
            tool = f"basis={basis}" if basis else f"Nystroem({PEER_CENTRES}), SGD"
            print(f"| {name} | {tool} | {seconds:.3g} | {peak:,.0f} | {added:,.0f} | {accuracy:.2%} |", flush=True)


def print_large(folder: Path, scratch: Path, n_rows: int) -> None:
    """The exact model of some rows, that model compressed, and a basis on many more rows through the command line."""
    save_rows("causes", folder, scratch / "causes.npz")
    rows = dict(np.load(scratch / "causes.npz"))
    exact = dsvm.SVC(**KERNELS["causes"])
    models = {f"Exact, {ROWS:,} rows": (exact, f"{best_seconds(lambda: exact.fit(rows['X'], rows['y']), 1):.3g} s")}
    began = time.perf_counter()
    small = exact.compress(len(exact.support_) // COMPRESSION)
    models["Compressed"] = small, f"{time.perf_counter() - began:.3g} s"

    generate.write(generate.PROBLEMS["causes"]._replace(rows=n_rows), scratch / "large")
    train = [sys.executable, "-m", "dsvm", "train", scratch / "large/config.yaml", "--quiet"]
    output = subprocess.check_output([sys.executable, Path(__file__).with_name("measure.py"), *train], text=True)
    models[f"basis=2000, {n_rows:,} rows"] = dsvm.load(scratch / "large/run/model.dsvm"), output.splitlines()[-1]

    print_table("Model", "Made in", "Vectors", "Test accuracy", f"Seconds to predict {TEST_ROWS:,} rows")
    for name, (model, cost) in models.items():
        accuracy = model.score(rows["test_X"], rows["test_y"])
        seconds = best_seconds(lambda model=model: model.predict(rows["test_X"]), runs=1)
        print(f"| {name} | {cost} | {len(model.support_):,} | {accuracy:.2%} | {seconds:.3g} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; by default all")
    parser.add_argument("--rows", type=int, default=generate.PROBLEMS["causes"].rows, help="of the large job")
    parser.add_argument("--save", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--fit", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.save:
        return save_rows(options.save.stem, options.folder, options.save)
    if options.fit:
        return print(json.dumps(fit_one(Path(options.fit[0]), int(options.fit[1]))))
    parts = options.parts or PARTS
    if not set(parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory(prefix="dsvm-") as scratch:
        if "basis" in parts:
            print_basis(options.folder, Path(scratch))
        if "linear" in parts:
            print_linear(options.folder)
        if "large" in parts:
            print_large(options.folder, Path(scratch), options.rows)


if __name__ == "__main__":
    main()
