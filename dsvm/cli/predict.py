"""`dsvm predict`."""

import itertools
from argparse import Namespace
from functools import partial

import numpy as np

from dsvm.cli.applying import applying, open_model, stream
from dsvm.cli.config import options_of
from dsvm.cli.results import show
from dsvm.data.location import Location
from dsvm.data.output import check_output, write_predictions
from dsvm.errors import InputError
from dsvm.model.model import Model
from dsvm.runtime.executor import open_executor

Columns = dict[str, np.ndarray]


def _columns(decisions: bool, probabilities: bool, model: Model, values: np.ndarray, _: None = None) -> Columns:
    names = [] if model.classes is None else model.classes.tolist()
    if model.type == "kernel-pca":
        columns = {f"component_{i}": column for i, column in enumerate(model.predict(values).T, 1)}
    else:
        columns = {"prediction": model.predict(values)}
    if decisions and not (names or model.type == "one-class"):
        raise InputError(f"a model of type {model.type} has no decision values apart from its predictions")
    if decisions and (scores := model.decision_function(values)).ndim == 1:
        columns["decision"] = scores
    elif decisions:
        is_paired = model.parameters.get("decision_function_shape") == "ovo"
        heads = [f"{a}_vs_{b}" for a, b in itertools.combinations(names, 2)] if is_paired else names
        columns |= {f"decision_{head}": column for head, column in zip(heads, scores.T, strict=True)}
    if probabilities:
        shares = model.predict_proba(values).T
        columns |= {f"probability_{name}": column for name, column in zip(names, shares, strict=True)}
    return columns


def _joined(columns: Columns, kept: Columns) -> Columns:
    return columns | {f"input_{name}" if name in columns else name: values for name, values in kept.items()}


def run(args: Namespace) -> None:
    options = options_of(args)
    model, model_file = open_model(args.model, options)
    output, data = (Location.of(path, options.storage_options) for path in (args.output, args.data))
    inputs = [model_file, data, *(Location.of(path) for path in (data.fs.glob(data.path) if data.is_local else ()))]
    check_output(output, args.overwrite, inputs)
    interpret = partial(_columns, args.decision_values, args.probabilities)
    interpret(model, np.zeros((1, len(model.expansion.intercept))))  # refuse what the model lacks before any work
    with applying(args, model, options) as (dataset, recipe, client, progress), open_executor(client) as executor:
        dataset.raw(args.keep, 0, 1)
        results = stream(executor, model, recipe.source(dataset, "all"), interpret, progress)
        batches = (_joined(c, dataset.raw(args.keep, *piece.span) if args.keep else {}) for piece, c in results)
        rows = write_predictions(output, batches, args.overwrite, inputs)
    show({"rows": rows, "output": str(output)}, args.json)
