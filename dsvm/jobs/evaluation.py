"""Measuring a model on labelled rows, and verifying one on its training rows."""

from typing import TYPE_CHECKING

from dsvm.data.blocks import Source
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.preprocessing.sources import source_of
from dsvm.data.preprocessing.targets import class_number
from dsvm.errors import InputError
from dsvm.jobs.absent_classes import describe_absent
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


def _tally(model: Model, source: Source, client: Workforce, progress: Progress, positive: int | None = None) -> Metrics:
    metrics = metrics_for(model, positive)
    with open_executor(client) as executor:
        for _, batch in stream(executor, for_workers(model, client), source, metrics.interpret, progress):
            if len(batch.predicted):
                metrics.add(batch)
    if metrics.unseen:
        progress.warn(f"{metrics.unseen.total():,} row(s) are left out of the scores: {metrics.describe_unseen()}")
    if metrics.never_predicted():
        progress.warn(f"on these rows, {describe_absent(metrics.never_predicted(), len(metrics.classes))}")
    return metrics


def _positive(model: Model, wanted: str | bool | None, recipe: Recipe) -> int | None:
    if wanted is None:
        return None
    if model.classes is None or len(model.classes) != 2:
        raise InputError("data.positive is for a classifier of two classes")
    return class_number(wanted, model.classes.tolist(), recipe.labels)


def measure(model: Model, source: Source, client: Workforce, progress: Progress) -> Record:
    return record(_tally(model, source, client, progress).result())


def evaluate(model: Model, data: NewData, held_out: bool, progress: Progress) -> Record:
    """`held_out` takes only the rows of the training input that `data.test_fraction` kept back."""
    if model.type == "kernel-pca":
        raise InputError("kernel PCA has no metrics; `dsvm predict` writes its components")
    with open_for(model, data, progress) as (dataset, recipe, client):
        if held_out and dataset.origin != recipe.origin:
            raise InputError(f"--held-out needs the data that the model was trained on, and {dataset.name} is not it")
        source = source_of(recipe, dataset, "test" if held_out else "labelled")
        metrics = _tally(model, source, client, progress, _positive(model, data.options.positive, source.recipe))
    result = record(metrics.result())
    if not result["rows"]:
        raise InputError(metrics.describe_unseen() if metrics.unseen else f"no row of {dataset.name} has a target")
    return result


def verify(estimator: "KernelMachine", data: NewData, progress: Progress) -> "Verdict":
    from dsvm.estimators import verify as verifying  # evaluating does without scikit-learn

    with open_for(estimator.model_, data, progress, survey=False) as (dataset, recipe, client):
        return verifying.verify(estimator, source_of(recipe, dataset, "train"), client=client, progress=progress)
