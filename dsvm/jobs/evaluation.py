"""Measuring a model on labelled rows, and verifying one on its training rows."""

from typing import TYPE_CHECKING

from dsvm.data.blocks import Source
from dsvm.data.preprocessing.sources import source_of
from dsvm.errors import InputError
from dsvm.jobs.applying import NewData, for_workers, open_for, stream
from dsvm.jobs.cluster import Workforce
from dsvm.jobs.metrics import Metrics, metrics_for
from dsvm.jobs.progress import Progress
from dsvm.jobs.records import Record, record
from dsvm.model.model import Model
from dsvm.runtime.choice import open_executor

if TYPE_CHECKING:
    from dsvm.estimators.base import KernelMachine
    from dsvm.estimators.verify import Verdict


def _tally(model: Model, source: Source, client: Workforce, progress: Progress) -> Metrics:
    metrics = metrics_for(model)
    with open_executor(client) as executor:
        for _, batch in stream(executor, for_workers(model, client), source, metrics.interpret, progress):
            if len(batch.predicted):
                metrics.add(batch)
    if metrics.unseen:
        progress.warn(f"{metrics.unseen.total():,} row(s) are left out of the scores: {metrics.describe_unseen()}")
    return metrics


def measure(model: Model, source: Source, client: Workforce, progress: Progress) -> Record:
    return record(_tally(model, source, client, progress).result())


def evaluate(model: Model, data: NewData, held_out: bool, progress: Progress) -> Record:
    """`held_out` takes only the rows of the training input that `data.test_fraction` kept back."""
    if model.type == "kernel-pca":
        raise InputError("kernel PCA has no metrics; `dsvm predict` writes its components")
    with open_for(model, data, progress) as (dataset, recipe, client):
        if held_out and dataset.origin != recipe.origin:
            raise InputError(f"--held-out needs the data that the model was trained on, and {dataset.name} is not it")
        metrics = _tally(model, source_of(recipe, dataset, "test" if held_out else "labelled"), client, progress)
    result = record(metrics.result())
    if not result["rows"]:
        raise InputError(metrics.describe_unseen() if metrics.unseen else f"no row of {dataset.name} has a target")
    return result


def verify(estimator: "KernelMachine", data: NewData, progress: Progress) -> "Verdict":
    from dsvm.estimators import verify as verifying  # evaluating does without scikit-learn

    with open_for(estimator.model_, data, progress, survey=False) as (dataset, recipe, client):
        return verifying.verify(estimator, source_of(recipe, dataset, "train"), client=client, progress=progress)
