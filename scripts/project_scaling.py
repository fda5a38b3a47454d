"""Fit a model of the time on a cluster to the runs of slow_motion.py, and extend it to more workers and rows.

    python scripts/project_scaling.py runs.json

The runs are of one kind of data, at two sizes or more, each with a run on one plain thread. That thread's time T is
taken as a power of the rows. On P workers the time is a T / P + b rows^1.5 + c P: the work that they share, the
lead's own (it looks at the whole band in each of ever more steps), and its requests to the helpers. The three
factors make the relative errors least.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls


class Run(NamedTuple):
    rows: int
    workers: int  # 0 is one plain thread
    seconds: float


class Scaling:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.measured = {(run.rows, run.workers): run.seconds for run in runs}
        rows, _, seconds = np.transpose([run for run in runs if not run.workers])
        self.power, self.offset = np.polyfit(np.log(rows), np.log(seconds), 1)
        terms = np.array([self._terms(run.rows, run.workers) / run.seconds for run in runs if run.workers])
        units = terms.max(axis=0)
        least = np.array([1.0, 0, 0])  # no worker is faster than the plain thread
        self.factors = least + nnls(terms / units, 1 - terms @ least)[0] / units

    def alone(self, rows: int) -> float:
        return self.measured.get((rows, 0)) or float(np.exp(self.offset) * rows**self.power)

    def seconds(self, rows: int, workers: int) -> float:
        return float(self._terms(rows, workers) @ self.factors)

    def _terms(self, rows: int, workers: int) -> np.ndarray:
        return np.array([self.alone(rows) / workers, rows**1.5, workers])


def print_table(titles: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
    for cells in (titles, ["---"] * len(titles), *lines):
        print("|", " | ".join(cells), "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--workers", type=int, nargs="+", default=[16, 64, 256])
    parser.add_argument("--rows", type=int, nargs="+", default=[10**6, 10**7, 10**8])
    options = parser.parse_args()
    records = map(json.loads, options.results.read_text().splitlines())
    runs = sorted(Run(record["rows"], record["workers"], record["seconds"]) for record in records)
    if len({run.rows for run in runs if not run.workers}) < 2 or sum(run.workers > 0 for run in runs) < 3:
        parser.error("the fit needs one plain thread at two sizes, and three runs on clusters")
    scaling = Scaling(runs)
    shared, each_row, each_worker = scaling.factors
    print(
        f"T grows as rows^{scaling.power:.2f}.\n"
        f"Seconds = {shared:.2f} T / P + {each_row:.2g} rows^1.5 + {each_worker:.2g} P\n"
    )

    fitted = [
        [
            f"{rows:,}",
            str(workers),
            f"{seconds:.1f}",
            f"{scaling.seconds(rows, workers):.1f}",
            f"{scaling.alone(rows) / seconds:.1f}x",
        ]
        for rows, workers, seconds in runs
        if workers
    ]
    print_table(["Rows", "Workers", "Measured, s", "Fitted, s", "Measured gain"], fitted)
    projected = [
        [f"{rows:,}", *(f"{scaling.alone(rows) / scaling.seconds(rows, workers):.0f}x" for workers in options.workers)]
        for rows in options.rows
    ]
    print_table(["Rows", *(f"{workers} workers" for workers in options.workers)], projected)


if __name__ == "__main__":
    main()
