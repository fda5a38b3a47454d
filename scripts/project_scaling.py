"""Project a run's time on larger clusters from its tasks' measured times and bytes.

    python scripts/project_scaling.py replay RUN_DIR/tasks.json
    python scripts/project_scaling.py record DATA -C 32 --gamma 32

Batches of tasks run in order, and a batch's tasks go to the first free worker, longest first. A task also pays for
sending its result, and the scheduler spends a fixed time on each, one at a time. `replay` keeps the recorded partitions
and leaves out the driver's own time. `record` fits once for each cluster size, on one thread, with the partitions and
tasks which that many workers would get; it counts the driver's time as serial.
"""

import argparse
import heapq
import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

from dask.sizeof import sizeof
from sklearn.datasets import load_svmlight_file

import dsvm
from dsvm.planner.machines import Machines
from dsvm.runtime.local import LocalExecutor
from dsvm.runtime.tasks import Task, Timing

SCHEDULER_SECONDS = 1e-3


def batches(tasks: Sequence[Timing]) -> list[list[Timing]]:
    found = defaultdict(list)
    for task in tasks:
        found[task.batch].append(task)
    return list(found.values())


def project(tasks: Sequence[Timing], workers: int, bandwidth: float) -> float:
    """Seconds for the tasks on that many one-thread workers, each with a link of `bandwidth` bytes a second."""
    total = SCHEDULER_SECONDS * len(tasks)
    for batch in batches(tasks):
        busy = [0.0] * workers
        for seconds in sorted((task.seconds + task.nbytes / bandwidth for task in batch), reverse=True):
            heapq.heapreplace(busy, busy[0] + seconds)
        total += max(busy)
    return total


def serial_share(tasks: Sequence[Timing], driver: float) -> float:
    """The part of the work that nothing could run beside: the driver's, and batches of one task."""
    alone = sum(batch[0].seconds for batch in batches(tasks) if len(batch) == 1)
    return (driver + alone) / (driver + sum(task.seconds for task in tasks))


def size(value: Any) -> int:
    """Dask's `sizeof`, seeing through the records that hold arrays."""
    if isinstance(value, tuple | list):
        return sum(map(size, value))
    return size(list(vars(value).values())) if hasattr(value, "__dataclass_fields__") else sizeof(value)


def record(model: Any, X: Any, y: Any, workers: int, memory: float) -> tuple[list[Timing], float]:
    """Fit as if on `workers` workers. Returns the tasks, and the seconds that the driver spent between them."""
    tasks, start, inside = list[Timing](), LocalExecutor.run, [0.0]

    def start_and_weigh(
        self: LocalExecutor, batch: Sequence[Task], done: Callable[..., None] | None = None, spread: bool = False
    ) -> list[Any]:
        began, results = time.perf_counter(), start(self, batch, done)
        timings = self.timings[len(tasks) :]
        tasks.extend(timing._replace(nbytes=size(result)) for timing, result in zip(timings, results, strict=True))
        inside[0] += time.perf_counter() - began
        return results

    machines = Machines(workers, workers, memory / 2, workers * memory / 2, is_local=False)
    with patch.multiple(LocalExecutor, machines=machines, run=start_and_weigh):
        model.fit(X, y, client=False)
    return tasks, model.run_.seconds - inside[0]


def print_row(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))


def replay(options: argparse.Namespace) -> None:
    tasks = [Timing(**task) for task in json.loads(options.file.read_text())]
    work = sum(task.seconds for task in tasks)
    print(f"{len(tasks):,} tasks, {work:.1f} s of work, serial share {serial_share(tasks, 0):.1%}\n")
    print_header("Workers", "Projected seconds", "Speed-up")
    for workers in options.workers:
        seconds = project(tasks, workers, options.bandwidth)
        print_row(workers, f"{seconds:.2f}", f"{work / seconds:.1f}x")


def record_each(options: argparse.Namespace) -> None:
    X, y = load_svmlight_file(options.file)
    X, y, alone = X[: options.rows].toarray(), y[: options.rows], 0.0
    model = dsvm.SVC(C=options.C, gamma=options.gamma or "scale", n_jobs=1, partitions=2)
    model.fit(X[:: len(y) // 1000 + 1], y[:: len(y) // 1000 + 1])  # load the compiled code
    print_header("Workers", "Partitions", "Rounds", "Tasks", "Work, s", "Serial share", "Projected, s", "Speed-up")
    for workers in sorted({1, *options.workers}):
        model.set_params(partitions=workers if options.leaf_each and workers > 1 else None)
        tasks, driver = record(model, X, y, workers, options.memory)
        work = driver + sum(task.seconds for task in tasks)
        seconds, alone = driver + project(tasks, workers, options.bandwidth), alone or work
        counts = workers, len(model.run_.partitions), model.run_.rounds, len(tasks)
        print_row(
            *counts, f"{work:.1f}", f"{serial_share(tasks, driver):.1%}", f"{seconds:.2f}", f"{alone / seconds:.1f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["replay", "record"])
    parser.add_argument("file", type=Path, help="tasks.json to replay, or svmlight data to record")
    parser.add_argument("--workers", type=int, nargs="+", default=[16, 64, 256])
    parser.add_argument("--bandwidth", type=float, default=1e9, help="bytes a second for each worker (default: 1e9)")
    parser.add_argument("--memory", type=float, default=4e9, help="bytes for each worker (default: 4e9)")
    parser.add_argument("--leaf-each", action="store_true", help="force one partition for each worker")
    parser.add_argument("--rows", type=int, help="use only the first rows")
    parser.add_argument("-C", type=float, default=1.0)
    parser.add_argument("--gamma", type=float)
    options = parser.parse_args()
    if not options.file.is_file():
        parser.error(f"{options.file} is not a file")
    print(
        f"Assuming {SCHEDULER_SECONDS * 1e3:g} ms for each task and {options.bandwidth / 1e9:g} GB/s for each worker.\n"
    )
    (replay if options.action == "replay" else record_each)(options)


if __name__ == "__main__":
    main()
