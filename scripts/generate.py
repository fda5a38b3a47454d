"""Write a large two-class problem a chunk at a time, as FOLDER/data.zarr, with FOLDER/config.yaml to train it.

python scripts/generate.py margin /scratch/margin
python scripts/measure.py dsvm train /scratch/margin/config.yaml
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
import zarr

CHUNK_BYTES = 8_000_000
CAUSES = 8
SCALING_ROWS = 20_000  # the same for every chunk
Rows = tuple[np.ndarray, np.ndarray]


def margin(rng: np.random.Generator, rows: int, width: int) -> Rows:
    """A chequerboard with empty lanes between its squares, and a little noise in every other feature."""
    X = (rng.random((rows, width), np.float32) - 0.5) * np.float32(0.1)
    square = rng.integers(0, 4, (rows, 2))
    X[:, :2] = square + rng.uniform(-0.35, 0.35, (rows, 2))
    return X, square.sum(axis=1) % 2


def overlap(rng: np.random.Generator, rows: int, width: int) -> Rows:
    """Classes that touch along a curved boundary, and mix a little there."""
    X = rng.random((rows, width), np.float32) * 2 - 1
    return X, X[:, 0] + 0.5 * np.sin(3 * X[:, 1]) + X[:, 2] * X[:, 3] + rng.normal(0, 0.008, rows) > 0


def wide(rng: np.random.Generator, rows: int, width: int) -> Rows:
    """So little signal that nearly every row is a support vector."""
    X, y = rng.standard_normal((rows, width), np.float32), rng.integers(0, 2, rows)
    X[:, :10] += y[:, None] - 0.5
    return X, y


def _measurements(rng: np.random.Generator, rows: int, width: int) -> Rows:
    linear, bent = np.random.default_rng(7).normal(size=(2, CAUSES, width)) / CAUSES**0.5
    z = rng.normal(size=(rows, CAUSES))
    X = z @ linear + np.tanh(z @ bent) ** 2 + 0.1 * rng.normal(size=(rows, width))
    return X, z[:, 0] + z[:, 1] * z[:, 2] + np.abs(z[:, 3]) - 0.8 + 1.3 * rng.normal(size=rows) > 0


def causes(rng: np.random.Generator, rows: int, width: int) -> Rows:
    """Standardised measurements of a few causes. Half the rows are support vectors, and few of those are free."""
    usual, _ = _measurements(np.random.default_rng(0), SCALING_ROWS, width)
    X, y = _measurements(rng, rows, width)
    return (X - usual.mean(axis=0)) / usual.std(axis=0), y


def curved(rng: np.random.Generator, rows: int, width: int) -> Rows:
    """Independent features. A quarter of the rows are support vectors, and many of those are free."""
    X = rng.normal(size=(rows, width))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=rows) > 0


class Problem(NamedTuple):
    draw: Callable[[np.random.Generator, int, int], Rows]
    rows: int
    width: int
    model: dict[str, Any]
    memory_per_worker: str


PROBLEMS = {
    "margin": Problem(margin, 20_000_000, 100, {"C": 1, "gamma": 2}, "1GB"),
    "overlap": Problem(overlap, 2_000_000, 10, {"C": 20, "gamma": 0.3}, "1GB"),
    "wide": Problem(wide, 12_000, 20_000, {"C": 1, "gamma": "auto"}, "800MB"),
    "causes": Problem(causes, 10_000_000, 18, {"C": 1, "gamma": 1 / 18, "basis": 2000}, "1GB"),
    "curved": Problem(curved, 300_000, 12, {"C": 4, "gamma": 0.1}, "1GB"),
}


def write(problem: Problem, folder: Path) -> None:
    rows, width, step = problem.rows, problem.width, max(CHUNK_BYTES // (4 * problem.width), 1)
    group, rng = zarr.open_group(folder / "data.zarr", mode="w-"), np.random.default_rng(0)
    X = group.create_array("X", shape=(rows, width), chunks=(step, width), dtype="f4", compressors=None)
    y = group.create_array("y", shape=(rows,), chunks=(step,), dtype="i1", config={"write_empty_chunks": True})
    for first in range(0, rows, step):
        X[first : first + step], y[first : first + step] = problem.draw(rng, min(step, rows - first), width)
    config = {
        "data": {"train": "data.zarr"},
        "model": {"type": "svc", "kernel": "rbf"} | problem.model,
        "cluster": {"workers": 2, "threads_per_worker": 1, "memory_per_worker": problem.memory_per_worker},
        "output": "run",
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    kinds = [f"{name} ({p.rows:,} x {p.width:,}): {p.draw.__doc__}" for name, p in PROBLEMS.items()]
    parser.add_argument("problem", choices=PROBLEMS, help=" ".join(kinds))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, help="in place of the problem's own number")
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists already")
    if options.rows is not None and options.rows < 2:
        parser.error("--rows must be at least 2")
    problem = PROBLEMS[options.problem]
    write(problem._replace(rows=options.rows or problem.rows), options.folder)
    print(options.folder / "config.yaml")


if __name__ == "__main__":
    main()
