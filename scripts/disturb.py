"""Disturb real runs at seeded random moments, and check that each still ends with the undisturbed answer.

    python scripts/disturb.py               # cases 0 to 99
    python scripts/disturb.py 17 42 --keep FOLDER

A case runs one command on an embedded cluster of one or two workers. At a random task of a random phase, it kills,
freezes or pauses the worker that runs the task, or kills the driver. Only a killed driver may need a second run.
A disturbance has hit if work was still to be done when it struck; one that came too late is tried again, earlier.
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import disturb_agent as agent
import numpy as np
import psutil
import zarr
from disturb_agent import Event, Order

import dsvm

ACTIONS = "kill", "freeze", "pause", "kill-driver"
ATTEMPTS = 3  # to hit, for each case
PATIENCE_SECONDS = 240  # after which a command counts as hung
ORPHAN_SECONDS = 20  # within which a killed driver's workers must have exited
TOL = 1e-6
WIDTH = 4


class Job(NamedTuple):
    command: str
    rows: int
    config: dict[str, object]
    method: str  # of the model, whose values are the answer
    tolerance: float


SVC = {"C": 4, "gamma": 0.5, "tol": TOL, "partitions": 4}
SEARCH = {"folds": 3, "grid": {"C": [0.02, 1], "gamma": [0.02, 0.5]}}
PCA = {"type": "kernel-pca", "kernel": "rbf", "n_components": 3, "gamma": 0.2, "partitions": 4}
JOBS = {
    "train": Job("train", 12_000, {"model": SVC}, "decision_function", 1e-3),
    "tune": Job("tune", 4000, {"model": SVC, "tune": SEARCH}, "decision_function", 1e-3),
    "calibration": Job("train", 4000, {"model": SVC | {"probability": True, "random_state": 0}}, "predict_proba", 1e-3),
    "kernel-pca": Job("train", 8000, {"model": PCA}, "transform", 1e-5),
    "predict": Job("predict", 1_500_000, {}, "", 1e-9),
}
PAIRS = list(itertools.product(ACTIONS, JOBS))  # taken in turn, so that every 20 cases hold each once


class Failure(Exception):
    """A run did not end as it should."""


class Undisturbed(NamedTuple):
    answer: np.ndarray
    seconds_by_phase: dict[str, list[float]]  # of each task, in the order in which they began


def draw_rows(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping classes with a curved boundary. The columns differ in scale, so that no two components tie."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, WIDTH)) * np.linspace(1.5, 0.6, WIDTH)
    return X, (X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * rng.normal(size=count) > 0).astype(int)


class Bench:
    """The data, and each job's undisturbed runs, made when a case first needs them."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.undisturbed: dict[tuple[str, int], Undisturbed] = {}

    def command(self, name: str, workers: int, folder: Path) -> list[str]:
        job = JOBS[name]
        data = self.root / f"{name}.npz"
        if not data.exists():
            X, y = draw_rows(job.rows, seed=0)
            np.savez(data, X=X, y=y)
        if job.command == "predict":
            model = self.root / "model.dsvm"
            if not model.exists():
                dsvm.SVC(gamma=0.5).fit(*draw_rows(1500, seed=1)).save(model)
            words = [model, data, "-o", folder / "out.zarr", "--decision-values", "--overwrite"]
        else:
            config = {"data": {"train": str(data), "test_fraction": 0.1}, "output": "run"} | job.config
            (folder / "job.yaml").write_text(json.dumps(config))
            words = [folder / "job.yaml"]
        cluster = ["--workers", workers, "--threads-per-worker", 2 // workers, "--memory-per-worker", "800MB"]
        return [sys.executable, "-m", "dsvm", job.command, *map(str, [*words, *cluster])]

    def run(self, name: str, workers: int, folder: Path) -> int:
        """Return the exit status. The command's messages are added to output.txt."""
        (folder / "temp").mkdir(parents=True, exist_ok=True)
        environment = os.environ | {
            agent.FOLDER_VARIABLE: str(folder),
            "DASK_DISTRIBUTED__WORKER__PRELOAD": repr([agent.__file__]),
            "TMPDIR": str(folder / "temp"),  # a killed driver leaves its temporary files behind
        }
        with open(folder / "output.txt", "a") as output:
            driver = subprocess.Popen(
                self.command(name, workers, folder), env=environment, stdout=output, stderr=output
            )
        try:
            return driver.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failure(f"no end after {PATIENCE_SECONDS} s") from None
        finally:
            if driver.poll() is None:
                for process in [*psutil.Process(driver.pid).children(recursive=True), driver]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                driver.wait()

    def reference(self, name: str, workers: int) -> Undisturbed:
        if (name, workers) not in self.undisturbed:
            folder = self.root / f"undisturbed-{name}-{workers}"
            status = self.run(name, workers, folder)
            if status:
                raise Failure(f"the undisturbed run ended with status {status}: {last_line(folder)}")
            self.undisturbed[name, workers] = Undisturbed(answer_in(folder, name), task_seconds(folder))
        return self.undisturbed[name, workers]


def last_line(folder: Path) -> str:
    return (folder / "output.txt").read_text().strip().rpartition("\n")[2]


def answer_in(folder: Path, name: str) -> np.ndarray:
    job = JOBS[name]
    if job.command == "predict":
        return np.asarray(zarr.open_array(folder / "out.zarr/decision", mode="r"))
    values = getattr(dsvm.load(folder / "run/model.dsvm"), job.method)(draw_rows(500, seed=2)[0])
    summary = json.loads((folder / "run/summary.json").read_text())
    scores = [candidate["mean"] for candidate in summary.get("search", {}).get("candidates", [])]
    if "test" in summary:
        scores.append(summary["test"]["roc_auc"])
    return np.concatenate([values.ravel(), scores])


def task_seconds(folder: Path) -> dict[str, list[float]]:
    events = agent.read_events(folder)
    ends = {event.key: event.time for event in events if event.kind == "end"}
    seconds = defaultdict(list)
    for event in events:
        if event.kind == "begin":
            seconds[event.phase].append(max(ends.get(event.key, 0) - event.time, 0))
    return seconds


def choose_moment(rng: random.Random, action: str, undisturbed: Undisturbed) -> Order:
    """The phase comes first, or the rounds' many tasks would crowd out all the others."""
    phase = rng.choice(sorted(undisturbed.seconds_by_phase))
    seconds = undisturbed.seconds_by_phase[phase]
    task = int(rng.random() * len(seconds))
    return Order(action, phase, task, rng.random() * seconds[task])


def has_hit(order: Order, events: list[Event], status: int) -> bool:
    strikes = [event for event in events if event.kind == "strike"]
    if not strikes:
        return False
    if order.action == "kill-driver":
        return status != 0
    return any(event.kind == "begin" and event.time > strikes[0].time for event in events)


def require_no_orphans(events: list[Event]) -> None:
    deadline = time.monotonic() + ORPHAN_SECONDS
    for pid in {event.pid for event in events}:
        with suppress(psutil.NoSuchProcess):
            worker = psutil.Process(pid)
            while worker.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    raise Failure(f"the worker with process id {pid} outlived its driver")
                time.sleep(0.05)


def attempt(bench: Bench, name: str, workers: int, order: Order, folder: Path) -> bool:
    """Return whether the disturbance hit."""
    folder.mkdir()
    (folder / agent.ORDER).write_text(json.dumps(order))
    status = bench.run(name, workers, folder)
    events = agent.read_events(folder)
    is_hit = has_hit(order, events, status)
    require_no_orphans(events)
    if is_hit and order.action == "kill-driver":
        status = bench.run(name, workers, folder)
    if status:
        raise Failure(f"exit status {status}: {last_line(folder)}")
    found = answer_in(folder, name)
    expected = bench.reference(name, workers).answer
    if found.shape != expected.shape:
        raise Failure(f"{found.size:,} values in place of {expected.size:,}")
    error = np.abs(found - expected).max()
    if not error <= JOBS[name].tolerance:
        raise Failure(f"the answer is off by {error:.2g}")
    return is_hit


def run_case(bench: Bench, seed: int, number: int) -> str:
    """Print a line for each run. Return "hit", "missed" or "FAILED"."""
    rng = random.Random(f"{seed} {number}")
    action, name = PAIRS[number % len(PAIRS)]
    workers = rng.choice([1, 2])
    heading = f"case {number:3}  {name:11}  {workers} worker(s)  {action:11}"
    moment = "undisturbed"
    try:
        order = choose_moment(rng, action, bench.reference(name, workers))
        for i in range(ATTEMPTS):
            moment = f"in {order.phase} task {order.task} +{order.delay * 1e3:.0f} ms"
            began = time.monotonic()
            is_hit = attempt(bench, name, workers, order, bench.root / f"case-{number}-{i}")
            verdict = "hit" if is_hit else "missed"
            print(f"{heading}  {moment:32}  {verdict}, same answer, {time.monotonic() - began:.1f} s", flush=True)
            if is_hit:
                break
            order = order._replace(task=order.task // 2, delay=0)
    except Failure as failure:
        print(f"{heading}  {moment:32}  FAILED: {failure}", flush=True)
        return "FAILED"
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", type=int, help="their numbers (default: the first --count)")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep each run's files and messages here")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    with tempfile.TemporaryDirectory(prefix="dsvm-disturb-") as temporary:
        root = (options.keep or Path(temporary)).absolute()
        root.mkdir(parents=True, exist_ok=True)
        bench = Bench(root)
        verdicts = Counter(run_case(bench, options.seed, number) for number in options.cases or range(options.count))
    print(f"{verdicts['hit']} hit and gave the same answer, {verdicts['missed']} missed, {verdicts['FAILED']} failed")
    return 0 if verdicts.keys() <= {"hit"} else 1


if __name__ == "__main__":
    sys.exit(main())
