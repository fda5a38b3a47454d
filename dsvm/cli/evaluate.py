"""`dsvm evaluate`."""

from argparse import Namespace
from typing import Any

from dsvm.cli.applying import applying, open_model, stream
from dsvm.cli.config import options_of
from dsvm.cli.metrics import METRICS, describe_unseen
from dsvm.cli.progress import Progress
from dsvm.cli.results import show
from dsvm.data.blocks import Source
from dsvm.errors import InputError
from dsvm.model.model import Model
from dsvm.runtime.executor import open_executor


def measure(model: Model, source: Source, client: Any, progress: Progress) -> dict[str, Any]:
    metrics = METRICS[model.task](model)
    with open_executor(client) as executor:
        for _, batch in stream(executor, model, source, metrics.interpret, progress):
            if len(batch[0]):
                metrics.add(*batch)
    result = metrics.result()
    if unseen := result.get("unseen_labels"):
        progress.warn(
            f"{sum(unseen.values()):,} row(s) are left out of the scores: {describe_unseen(unseen, model.classes)}"
        )
    return result


def run(args: Namespace) -> None:
    options = options_of(args)
    model, _ = open_model(args.model, options)
    if model.type == "kernel-pca":
        raise InputError("kernel PCA has no metrics; `dsvm predict` writes its components")
    with applying(args, model, options) as (dataset, recipe, client, progress):
        if args.held_out and dataset.origin != recipe.origin:
            raise InputError(f"--held-out needs the data that the model was trained on, and {dataset.name} is not it")
        result = measure(model, recipe.source(dataset, "test" if args.held_out else "labelled"), client, progress)
        if not result["rows"]:
            unseen = result.get("unseen_labels")
            raise InputError(
                describe_unseen(unseen, model.classes) if unseen else f"no row of {dataset.name} has a target"
            )
    show(result, args.json)
