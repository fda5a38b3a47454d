"""`dsvm train --dry-run`: fit growing samples in this process, and extrapolate."""

import tempfile
import time
import warnings
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
from dask.utils import format_bytes, format_time

from dsvm.cli.cluster import embedded_size, open_cluster
from dsvm.cli.config import Config, load_config
from dsvm.cli.estimator import build_estimator
from dsvm.cli.job import read_training
from dsvm.cli.progress import Progress, showing_progress
from dsvm.cli.results import show
from dsvm.data.blocks import Block, Source
from dsvm.data.lock import locked
from dsvm.errors import InputError
from dsvm.planner.cascade import VARIABLE_BYTES
from dsvm.runtime.cluster import WORKER_BYTES
from dsvm.runtime.executor import open_executor
from dsvm.threads import usable_cores

FIRST_ROWS, MOST_ROWS, SAMPLE_BYTES = 1000, 256_000, 128e6
LONG_FIT_SECONDS = 4  # no larger sample follows a fit this long
SWEEP_POWER = 0.2  # more rows make more partitions, which take more sweeps to agree
DASK_COST = 1.2  # over the thread pool
READINGS = 3  # a run counts, shuffles and loads the rows


class Trial(NamedTuple):
    rows: int
    n_support: int
    seconds: float


class Range(NamedTuple):
    low: float
    expected: float
    high: float


def extrapolate(trials: list[Trial], rows: int) -> tuple[Range, Range]:
    """Support vectors follow a power law in the rows. Time beyond the last trial grows with rows x support vectors.

    The ranges widen with the distance from the last trial.
    """
    n, support, seconds = np.maximum(np.array(trials[-3:], float).T, 1e-9)
    if len(n) == 1:
        power, rate = 1.0, seconds[0] / (n[0] * support[0])
    else:
        power, work = np.clip(np.polyfit(np.log(n), np.log(support), 1)[0], 0, 1), n * support
        average = seconds[-1] / work[-1]  # the slope leaves out the fixed costs that this still holds
        rate = np.clip((seconds[-1] - seconds[-2]) / max(work[-1] - work[-2], 1e-9), average / 4, average)
    growth = rows / n[-1]
    counts = np.minimum(support[-1] * growth ** (power + np.array([-0.1, 0, 0.1])), rows)
    doubt = (1.3 * growth**0.1) ** np.array([-1, 0, 1])
    times = (seconds[-1] + rate * np.maximum(rows * counts - n[-1] * support[-1], 0)) * growth**SWEEP_POWER * doubt
    return Range(*np.rint(counts).astype(int).tolist()), Range(*times.tolist())


def _draw(source: Source, rows: int, progress: Progress) -> tuple[Block, float]:
    """A shuffled sample from one pass, and the bytes of a row."""
    random, pieces, share, size = np.random.default_rng(0), source.pieces(32_000_000), 1.0, 0
    parts: list[Block] = []
    for done, piece in enumerate(pieces):
        progress.phase("sampling", done, len(pieces))
        if len(block := piece.load()):
            size += block.__sizeof__()
            share = share if parts else min(MOST_ROWS, SAMPLE_BYTES * len(block) / size) / rows
            parts.append(block.take(np.flatnonzero(random.random(len(block)) < share)))
    if not parts:
        raise InputError("there are no rows to train on")
    sample = Block.join(parts)
    return sample.take(random.permutation(len(sample))), size / rows


def _try_samples(estimator: Any, sample: Block, progress: Progress) -> list[Trial]:
    sizes = [len(sample) >> halvings for halvings in range(20, 0, -1) if len(sample) >> halvings >= FIRST_ROWS]
    trials: list[Trial] = []
    for rows in (*sizes, len(sample)):
        progress.phase(f"fitting {rows:,} rows")
        part = sample.take(slice(rows))
        try:
            for _ in range(2):  # a first fit may compile
                began = time.perf_counter()
                with warnings.catch_warnings(action="ignore"):
                    estimator.fit(part.X, part.y, part.weight, client=False)
                seconds = time.perf_counter() - began
                if trials and seconds < max(8 * trials[-1].seconds, 0.5):
                    break
        except InputError:  # a small sample may lack a class
            if rows == len(sample):
                raise
            continue
        trials.append(Trial(rows, len(estimator.model_.ids), round(seconds, 4)))
        if seconds > LONG_FIT_SECONDS and len(trials) > 1:
            break
    return trials


def _capacity(config: Config) -> tuple[int, int]:
    """The workers and the threads in all that the run would have."""
    if not config.cluster.is_external:
        workers, threads = embedded_size(config.cluster)
        return workers, workers * threads
    with open_cluster(config.cluster) as connect, open_executor(client := connect()) as executor:
        return len(client.nthreads()), executor.slots


def run(args: Namespace) -> int:
    with showing_progress(args.quiet) as progress, tempfile.TemporaryDirectory(prefix="dsvm-") as temporary:
        config = load_config(args)
        estimator, scratch = build_estimator(config.model), config.locate(config.work_dir or temporary)
        workers, threads = _capacity(config)
        estimator.n_jobs = min(threads, usable_cores())
        with locked(scratch):
            dataset, recipe = read_training(config, estimator, scratch, progress)
            began, rows = time.perf_counter(), recipe.n_train
            sample, row_bytes = _draw(recipe.source(dataset, "train"), rows, progress)
            reading = READINGS * (time.perf_counter() - began) / threads
            is_copy = dataset.location.overlaps(scratch)
            disk = dataset.location.fs.du(dataset.location.path) if is_copy else 0
        trials = _try_samples(estimator, sample, progress)
    support, seconds = extrapolate(trials, rows)
    pace = estimator.n_jobs / threads * (1 if config.cluster.in_process else DASK_COST)
    seconds = Range(*(reading + s * pace for s in seconds))
    fixed, held = (workers + 1) * WORKER_BYTES, rows * (3 * row_bytes + VARIABLE_BYTES)  # rows stay only if they fit
    memory = [fixed + n * (3 * row_bytes + VARIABLE_BYTES) for n in support]
    disk += rows * row_bytes * (estimator.partitioning == "locality")
    ranges = {
        "n_support": (support, "{:,}".format),
        "seconds": (seconds, format_time),
        "memory_bytes": (Range(memory[0], memory[1] + held / 2, memory[2] + held), lambda n: format_bytes(int(n))),
        "disk_bytes": (Range(disk / 2, disk, 2 * disk), lambda n: format_bytes(int(n))),
    }
    result: dict[str, Any] = {"n_rows": rows, "threads": threads}
    for key, (values, spell) in ranges.items():
        low, expected, high = map(spell, values)  # type: ignore[call-overload]
        label = key if args.json else key.removesuffix("_bytes").replace("seconds", "time")
        result[label] = values if args.json else f"about {expected} ({low} to {high})"
    show(result | ({"trials": trials} if args.json else {"largest_sample": trials[-1].rows}), args.json)
    return 0
