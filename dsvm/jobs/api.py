"""The commands as Python functions: `dsvm.train`, `tune`, `estimate_cost`, `evaluate` and `predict`.

Each imports its own job, so that an embedded cluster's workers are starting before the slow imports begin.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from dsvm.data.location import Location
from dsvm.errors import InputError
from dsvm.jobs.loading import Change, ConfigSource, load_cluster, load_config, load_data_options
from dsvm.jobs.progress import Progress
from dsvm.jobs.records import Record
from dsvm.jobs.training import run_job
from dsvm.runtime.log import Status

if TYPE_CHECKING:
    from dsvm.estimators.base import KernelMachine
    from dsvm.jobs.applying import NewData
    from dsvm.planner.forecast import Forecast

Path: TypeAlias = str | os.PathLike[str]
Keys: TypeAlias = Mapping[str, object] | None
Listener: TypeAlias = Callable[[Status], None] | None


def train(
    config: ConfigSource, changes: Keys = None, *, overwrite: bool = False, progress: Listener = None
) -> "KernelMachine":
    """Do what `dsvm train` does, and return the fitted estimator.

    `config` is a YAML file or a dict, and `changes` sets keys as `--set` does: `{"model.C": 8}`. If the config names
    no cluster, the active Dask client is used, or else this process, or an embedded cluster if the job needs one.
    `progress` is called with each `Status`.
    """
    return _fitted(config, changes, overwrite, progress, with_search=False)


def tune(
    config: ConfigSource, changes: Keys = None, *, overwrite: bool = False, progress: Listener = None
) -> "KernelMachine":
    """Do what `dsvm tune` does, and return the best estimator, fitted on all rows. The arguments are `train`'s."""
    return _fitted(config, changes, overwrite, progress, with_search=True)


def estimate_cost(config: ConfigSource, changes: Keys = None, *, progress: Listener = None) -> "Forecast":
    """Do what `dsvm train --dry-run` does: foretell the cost, and the quality of samples and of a basis."""
    from dsvm.jobs import cost

    return cost.estimate_cost(load_config(config, _changes(changes)), Progress(progress))


def evaluate(
    model: "KernelMachine | Path",
    data: Path,
    options: Keys = None,
    *,
    held_out: bool = False,
    cluster: Keys = None,
    work_dir: Path | None = None,
    progress: Listener = None,
) -> Record:
    """Do what `dsvm evaluate --json` does, and return the metrics.

    `model` is a fitted estimator, a model file or a run's folder. `options` holds `data:` keys, and `cluster` the
    `cluster:` keys; without those, the active Dask client is used, or else this process's threads.
    """
    from dsvm.jobs import evaluation
    from dsvm.jobs.applying import open_model

    new_data = _new_data(data, options, cluster, work_dir)
    return evaluation.evaluate(open_model(model, new_data.options).model, new_data, held_out, Progress(progress))


def predict(
    model: "KernelMachine | Path",
    data: Path,
    output: Path,
    options: Keys = None,
    *,
    decision_values: bool = False,
    probabilities: bool = False,
    keep: Sequence[str] = (),
    overwrite: bool = False,
    cluster: Keys = None,
    work_dir: Path | None = None,
    progress: Listener = None,
) -> int:
    """Do what `dsvm predict` does, and return the number of rows written. The other arguments are `evaluate`'s."""
    from dsvm.jobs import prediction
    from dsvm.jobs.applying import open_model

    new_data = _new_data(data, options, cluster, work_dir)
    wanted = prediction.Wanted(decision_values, probabilities, [keep] if isinstance(keep, str) else keep)
    place = Location.of(output, new_data.options.storage_options)
    opened = open_model(model, new_data.options)
    return prediction.predict(opened, new_data, place, wanted, overwrite, Progress(progress))


def _changes(keys: Keys) -> list[Change]:
    return [Change(key, value) for key, value in (keys or {}).items()]


def _new_data(data: Path, options: Keys, cluster: Keys, work_dir: Path | None) -> "NewData":
    from dsvm.jobs.applying import NewData

    if not isinstance(data, str | os.PathLike):
        raise InputError("`data` is a file, glob, folder or URL; for rows in memory, use the estimator's own methods")
    data_options = load_data_options(_changes(options))
    return NewData(Location.of(data, data_options.storage_options), data_options, load_cluster(cluster or {}), work_dir)


def _fitted(
    config: ConfigSource, changes: Keys, overwrite: bool, progress: Listener, with_search: bool
) -> "KernelMachine":
    settings = load_config(config, _changes(changes))
    outcome = run_job(settings, Progress(progress), with_search=with_search, overwrite=overwrite)

    from dsvm.estimators.loading import load

    estimator = load(outcome.model_file)  # the one in memory may lean on work files, which are gone by now
    if outcome.run is not None:
        estimator.run_ = outcome.run
    return estimator
