"""Writing a model's predictions to a file, in the input's order."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from dsvm.data.blocks import Piece
from dsvm.data.dataset import Dataset
from dsvm.data.location import Location
from dsvm.data.output import check_output, write_predictions
from dsvm.data.preprocessing.sources import RecipePiece, source_of
from dsvm.errors import InputError
from dsvm.jobs.applying import NewData, OpenModel, for_workers, open_for, stream
from dsvm.jobs.progress import Progress
from dsvm.model.model import Model
from dsvm.runtime.choice import open_executor

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Wanted:
    """The columns beside the prediction."""

    decision_values: bool = False
    probabilities: bool = False
    keep: Sequence[str] = ()  # of the input

    def columns(self, model: Model, values: np.ndarray, _: np.ndarray | None = None) -> Columns:
        if model.type == "kernel-pca":
            columns = {f"component_{i}": column for i, column in enumerate(model.predict(values).T, 1)}
        else:
            columns = {"prediction": model.predict(values)}
        if self.decision_values:
            columns |= _decision_columns(model, values)
        if self.probabilities:
            shares = model.predict_proba(values).T
            columns |= {f"probability_{name}": column for name, column in zip(_names(model), shares, strict=True)}
        return columns


def _names(model: Model) -> list[object]:
    return [] if model.classes is None else model.classes.tolist()


def _decision_columns(model: Model, values: np.ndarray) -> Columns:
    if model.classes is None and model.type != "one-class":
        raise InputError(f"a model of type {model.type} has no decision values apart from its predictions")
    scores = model.decision_function(values)
    if scores.ndim == 1:
        return {"decision": scores}
    heads = _names(model)
    if model.parameters.get("decision_function_shape") == "ovo":
        heads = [f"{first}_vs_{second}" for first, second in itertools.combinations(heads, 2)]
    return {f"decision_{head}": column for head, column in zip(heads, scores.T, strict=True)}


def _with_kept(results: Iterator[tuple[Piece, Columns]], dataset: Dataset, keep: Sequence[str]) -> Iterator[Columns]:
    for piece, columns in results:
        kept = dataset.raw(keep, *cast(RecipePiece, piece).span) if keep else {}
        yield columns | {f"input_{name}" if name in columns else name: values for name, values in kept.items()}


def predict(
    opened: OpenModel, data: NewData, output: Location, wanted: Wanted, overwrite: bool, progress: Progress
) -> int:
    """Return the number of rows. What the model or the data lacks is refused before any work."""
    model = opened.model
    inputs = [*opened.files, *data.files]
    check_output(output, overwrite, inputs)
    wanted.columns(model, np.zeros((1, len(model.expansion.intercept))))
    with open_for(model, data, progress) as (dataset, recipe, client), open_executor(client) as executor:
        dataset.raw(wanted.keep, 0, 1)
        source = source_of(recipe, dataset, "all")
        for_labels = not (wanted.decision_values or wanted.probabilities)
        results = stream(executor, for_workers(model, client), source, wanted.columns, progress, for_labels)
        return write_predictions(output, _with_kept(results, dataset, wanted.keep), overwrite, inputs)
