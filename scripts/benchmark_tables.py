"""Time `start_from` against a fresh fit, and measure the memory that a table of every kind of column takes.

python scripts/benchmark_tables.py            # it generates its data, in a temporary folder
python scripts/benchmark_tables.py --only start
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import generate
import numpy as np
import pyarrow as pa
import pyarrow.parquet

import dsvm

REPLACED = 0.05  # of the rows
TABLE_ROWS = 3000, 30_000
WORKER = "--workers", "1", "--threads-per-worker", "2", "--memory-per-worker", "1GB"
STARTS = {"causes": {"C": 1, "gamma": 1 / 18}, "curved": {"C": 4, "gamma": 0.1}}


def time_starts(folder: Path, n_rows: int) -> None:
    print("| Rows | Fresh job, s | With `start_from`, s | Share of the job | Of the fit | Of the kernel values |")
    print("|---|---|---|---|---|---|")
    for kind, model in STARTS.items():
        rng = np.random.default_rng(0)
        n_replaced = round(REPLACED * n_rows)
        problem = generate.PROBLEMS[kind]
        X, y = problem.draw(rng, n_rows + n_replaced, problem.width)
        for name, rows in (("before", np.arange(n_rows)), ("after", n_replaced + rng.permutation(n_rows))):
            np.savez(folder / f"{name}.npz", X=X[rows], y=y[rows])
        costs = {}
        for run, data, start in (("first", "before", None), ("fresh", "after", None), ("warm", "after", "first")):
            config = {"data": {"train": folder / f"{data}.npz"}, "model": model, "output": folder / run}
            began = time.perf_counter()
            fitted = dsvm.train(config, {"start_from": start and folder / start}, overwrite=True)
            costs[run] = np.array([time.perf_counter() - began, fitted.run_.seconds, fitted.run_.kernel_entries])
            assert fitted.certificate_.converged
        shares = " | ".join(f"{share:.2f}" for share in costs["warm"] / costs["fresh"])
        print(f"| {n_rows:,} {kind} | {costs['fresh'][0]:.1f} | {costs['warm'][0]:.1f} | {shares} |")


def write_table(path: Path, n_rows: int) -> None:
    """A date, a category of 5,000 values, a list of 384 numbers and a text, each of which tells of the label."""
    rng = np.random.default_rng(0)
    topic, is_angry = rng.integers(2, size=(2, n_rows))
    embedding = rng.standard_normal((n_rows, 384), np.float32)
    embedding[:, :20] += topic[:, None]
    shop = np.where(rng.random(n_rows) < 0.3, 0, rng.integers(5000, size=n_rows))
    day = 19_000 + rng.integers(1000, size=n_rows, dtype=np.int32)
    words = rng.zipf(1.3, (n_rows, 12)) % 20_000
    verdicts = np.array(["lovely", "awful"])[is_angry]
    columns = {
        "day": pa.array(day, pa.date32()),
        "shop": [f"shop{number}" for number in shop],
        "embedding": pa.FixedSizeListArray.from_arrays(pa.array(embedding.ravel()), 384),
        "comment": [" ".join([*map("w{}".format, row), last]) for row, last in zip(words, verdicts, strict=True)],
        "label": topic + is_angry + (day % 7 < 2) + (shop == 0) >= 2,
    }
    pyarrow.parquet.write_table(pa.table(columns), path)


def peak(*arguments: object) -> str:
    command = [sys.executable, Path(__file__).with_name("measure.py"), sys.executable, "-m", "dsvm", *arguments, "-q"]
    printed = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout
    return re.findall(r"peak (\d+) MB", printed)[-1]


def measure_tables(folder: Path) -> None:
    print("| Rows | Accuracy | Peak MB: convert | predict | verify | train | train on a worker of 1 GB |")
    print("|---|---|---|---|---|---|---|")
    for n_rows in TABLE_ROWS:
        table = folder / f"{n_rows}.parquet"
        run = folder / f"run-{n_rows}"
        write_table(table, n_rows)
        training = "train", table, "--target", "label", "-o", run, "--overwrite"
        trained = [peak(*training), peak(*training, *WORKER)]
        peaks = [
            peak("convert", table, folder / f"{n_rows}.zarr"),
            peak("predict", folder / f"run-{TABLE_ROWS[0]}", table, "-o", folder / f"{n_rows}.csv"),
            peak("verify", run, table),
        ]
        accuracy = json.loads((run / "summary.json").read_text())["test"]["accuracy"]
        print(f"| {n_rows:,} | {accuracy:.1%} | {' | '.join(peaks + trained)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["start", "table"])
    parser.add_argument("--rows", type=int, default=200_000, help="for start_from")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.only != "table":
            time_starts(Path(folder), args.rows)
        if args.only != "start":
            measure_tables(Path(folder))


if __name__ == "__main__":
    main()
