"""One ONNX file for a model, from raw columns to labels or raw units. docs/serving.md describes it."""

import json
from collections import Counter
from collections.abc import Callable
from typing import cast

import numpy as np
import onnx
from onnx import helper

from dsvm import __version__
from dsvm.data.location import Location, explained
from dsvm.data.preprocessing.recipe import LearningTask, Recipe
from dsvm.errors import InputError, RunError
from dsvm.kernels.fisher import Fisher
from dsvm.model.model import Model
from dsvm.model.onnx.dates import is_readable
from dsvm.model.onnx.graph import OPSETS, Graph, Output, Value, building, declared, named, op, scan
from dsvm.model.onnx.inputs import ROWS, declared_inputs, encoding_of
from dsvm.model.onnx.outputs import PREDICTION, outputs_of
from dsvm.model.onnx.sums import KERNELS, n_coefficient_rows, sums
from dsvm.planner.export import chunk_rows

MOST_BYTES = 1.9e9  # of the numbers: a protocol buffer holds 2 GiB in all
REFUSAL = "a cell is empty, infinite or no date, or the kernel overflows"


def export_onnx(model: Model, location: Location) -> None:
    """Whole or not at all."""
    content = to_onnx(model).SerializeToString()
    with explained(location, "write", RunError), location.replacing() as file:
        file.write(content)


def to_onnx(model: Model) -> onnx.ModelProto:
    recipe = model.recipe or Recipe.plain(model.n_inputs, cast(LearningTask, model.task), model.feature_names or ())
    obstacle = _obstacle(model) or _obstacle_among_columns(recipe)
    if obstacle:
        raise InputError(f"this model cannot be exported to ONNX: {obstacle}")
    opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
    exported = helper.make_model(
        _graph(model, recipe),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="dsvm",
        producer_version=__version__,
    )
    if model.classes is not None:
        classes = model.classes.astype(str) if model.classes.dtype.kind == "S" else model.classes
        helper.set_model_props(exported, {"classes": json.dumps(classes.tolist())})
    return exported


def _obstacle(model: Model) -> str | None:
    expansion = model.expansion
    if model.features is not None and type(model.features) is not Fisher:
        return f"it has no {model.features.name} kernel"
    if expansion.kernel.name not in KERNELS:
        return f"it has no {expansion.kernel.name} kernel"
    if model.classes is not None and model.classes.dtype.kind not in "biufOSU":
        return f"it has no labels of the type {model.classes.dtype}"
    if expansion.kernel.name == "linear":
        n_numbers = len(expansion.intercept) * expansion.n_features
    else:
        n_numbers = len(model.ids) * (expansion.n_features + n_coefficient_rows(model))
    size = n_numbers * np.dtype(np.float64).itemsize
    if size > MOST_BYTES:
        return f"its files hold at most 2 GB, and as a dense matrix this model takes {size / 1e9:,.1f} GB"
    return None


def _obstacle_among_columns(recipe: Recipe) -> str | None:
    uses = Counter(recipe.inputs)
    for feature in recipe.features:
        if feature.kind == "words":
            return f"it cannot split the text of the column {feature.name!r} into words"
        if feature.calendar is not None and not is_readable(feature.calendar):
            return f"it cannot read the dates of the column {feature.name!r}, written as {feature.calendar.format}"
        if feature.name in ("", PREDICTION) or uses[feature.name] > 1:
            return f"an input cannot be named {feature.name!r} there: rename that column"
    return None


def _graph(model: Model, recipe: Recipe) -> onnx.GraphProto:
    inputs = declared_inputs(recipe)
    taken = [given.name for given in inputs]
    prefix = "_"
    while any(name.startswith(prefix) for name in taken):
        prefix += "_"
    outputs = []
    with building(Graph(prefix)) as graph:
        encoding = encoding_of(recipe)

        def predict(at: Value) -> dict[str, Output]:
            X = encoding.rows_at(at)
            values = sums(model, X, encoding.order) + model.expansion.intercept[:, None]
            return outputs_of(model, _if_finite(values, X))

        for name, output in _in_chunks(predict, Value(taken[0]), _chunk_rows(model)).items():
            while name in taken:
                name += "_"
            named(output.value, name)
            outputs.append(declared(name, output.dtype, [ROWS, *output.shape]))
    return graph.proto(inputs, outputs)


def _chunk_rows(model: Model) -> int:
    expansion = model.expansion
    n_vectors = 0 if expansion.kernel.name == "linear" else len(model.ids)
    return chunk_rows(n_vectors, expansion.n_features, len(expansion.intercept))


def _if_finite(values: Value, X: Value) -> Value:
    """Fail where dsvm raises, since NaN would become a label. ONNX cannot raise, but an index can be out of range."""
    total = op("ReduceSum", values, keepdims=0) + op("ReduceSum", X, keepdims=0)
    return values + op("Gather", [0.0], op("IsNaN", total - total).astype(np.int64), name=REFUSAL)


def _in_chunks(predict: Callable[[Value], dict[str, Output]], given: Value, most_rows: int) -> dict[str, Output]:
    """A few rows at a time, which bounds the memory. Chunks must be equal, so the last one repeats the last row."""
    n_rows = op("Shape", given, end=1)
    n_chunks = op("Max", (n_rows + (most_rows - 1)) / most_rows, 1)
    shape = op("Concat", n_chunks, (n_rows + n_chunks - 1) / n_chunks, axis=0)
    numbers = op("Range", 0, op("ReduceProd", shape, keepdims=0), 1)
    chunks = op("Reshape", op("Min", numbers, n_rows - 1), shape, allowzero=1)
    outputs: dict[str, Output] = {}

    def step(at: Value) -> list[Output]:
        outputs.update(predict(at))
        return list(outputs.values())

    stacked = scan(step, [], chunks)
    return {
        name: output._replace(value=op("Slice", value.reshape(-1, *output.shape), [0], n_rows))
        for value, (name, output) in zip(stacked, outputs.items(), strict=True)
    }
