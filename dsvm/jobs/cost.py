"""Estimating a run's cost: fit growing samples in this process, and let the planner extrapolate."""

import tempfile
import time

import numpy as np

from dsvm.data.blocks import Block, Source
from dsvm.data.lock import locked
from dsvm.errors import InputError
from dsvm.estimators.svm import SVM
from dsvm.jobs.cluster import embedded_size, is_embedded_for, open_cluster, surrounding_workforce
from dsvm.jobs.config import Cluster, Config
from dsvm.jobs.estimator import build_estimator
from dsvm.jobs.inputs import read_training
from dsvm.jobs.model_choice import with_chosen_type
from dsvm.jobs.progress import Progress
from dsvm.jobs.trials import Trials
from dsvm.kernels.maps import FeatureMap
from dsvm.model.model import TASKS
from dsvm.planner import forecast as planner
from dsvm.planner.forecast import Forecast, RunFacts
from dsvm.planner.machines import WORKER_BYTES
from dsvm.runtime.choice import open_executor
from dsvm.threads import usable_cores

SCORINGS = {"classification": "accuracy", "regression": "r2"}  # what an estimator's `score` is


def estimate_cost(config: Config, progress: Progress) -> Forecast:
    """It reads the data once, and leaves `output` alone."""
    workers, threads = _capacity(config.cluster)
    trial_threads = min(threads, usable_cores())
    with tempfile.TemporaryDirectory(prefix="dsvm-") as temporary:
        scratch = config.locate(config.work_dir or temporary)
        with locked(scratch):
            estimator = build_estimator(with_chosen_type(config, scratch, progress).model, config.threshold)
            estimator.set_params(n_jobs=trial_threads)
            training = read_training(config.data, estimator, scratch, progress)
            rows = training.recipe.n_train
            is_embedded = is_embedded_for(config.cluster, training.rows)
            began = time.perf_counter()
            sample, total_bytes = _draw(training.rows, rows, progress)
            reading_seconds = time.perf_counter() - began
            store = training.dataset.location
            converted_bytes = store.fs.du(store.path) if store.overlaps(scratch) else 0
    uses_dask = is_embedded or config.cluster.is_external or bool(surrounding_workforce(config.cluster))
    facts = RunFacts(
        rows=rows,
        row_bytes=total_bytes / rows,
        reading_seconds=reading_seconds,
        converted_bytes=converted_bytes,
        is_shuffled=estimator.partitioning == "locality",
        threads=threads,
        trial_threads=trial_threads,
        uses_dask=uses_dask,
        idle_bytes=(workers + 1 if uses_dask else 1) * WORKER_BYTES,
        is_linear=isinstance(estimator, SVM)
        and (estimator.kernel == "linear" or isinstance(estimator.kernel, FeatureMap)),
        basis=estimator.basis if isinstance(estimator, SVM) else None,
        scoring=SCORINGS.get(TASKS[estimator.type]),
    )
    trials = Trials(estimator, sample, progress)
    exact = trials.growing()
    on_bases = {}
    if isinstance(estimator, SVM) and (facts.basis or not facts.is_linear):
        on_bases = trials.on_bases(planner.last_scored(exact), facts.basis)
    return planner.forecast(exact, on_bases, facts)


def _capacity(settings: Cluster) -> tuple[int, int]:
    """The workers, and the threads in all, that the run would have."""
    if settings.is_external or surrounding_workforce(settings):
        with open_cluster(settings) as connect, open_executor(connect()) as executor:
            return executor.machines.workers, executor.machines.threads
    size = embedded_size(settings)
    return size.workers, size.workers * size.threads


def _draw(source: Source, rows: int, progress: Progress) -> tuple[Block, int]:
    """A shuffled sample from one pass, and the bytes of all the rows."""
    random = np.random.default_rng(0)
    pieces = source.pieces(planner.READ_BYTES)
    parts: list[Block] = []
    total_bytes = 0
    for done, piece in enumerate(pieces):
        progress.phase("sampling", done, len(pieces))
        block = piece.load()
        if not len(block):
            continue
        total_bytes += block.__sizeof__()
        if not parts:
            share = planner.sample_share(rows, total_bytes / len(block))
        parts.append(block.take(np.flatnonzero(random.random(len(block)) < share)))
    if not parts:
        raise InputError("there are no rows to train on")
    sample = Block.join(parts)
    return sample.take(random.permutation(len(sample))), total_bytes
