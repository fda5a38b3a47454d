"""From a model's values to the graph's outputs, as `Interpreter` has it."""

import numpy as np

from dsvm.model.model import Model
from dsvm.model.onnx.graph import Output, Value, op
from dsvm.model.onnx.pairs import Pairs
from dsvm.model.pairwise import LEAST_PAIR_PROBABILITY

PREDICTION = "prediction"


def _like(value: Value, example: np.ndarray) -> Output:
    return Output(value, example.dtype, example.shape[1:])


def outputs_of(model: Model, values: Value) -> dict[str, Output]:
    """`values` is [output, row]. Each result has the type and shape that the model's own method gives."""
    example = np.zeros((1, len(model.expansion.intercept)))
    n_classes = 0 if model.classes is None else len(model.classes)
    prediction, decision = _voted(model, values) if n_classes > 2 else _decided(model, values)
    outputs = {PREDICTION: _like(prediction, model.predict(example))}
    if decision is not None:
        outputs["decision_values"] = _like(decision, model.decision_function(example))
    if model.sigmoids is not None:
        outputs["probabilities"] = Output(
            _probabilities(values, model.sigmoids, n_classes), example.dtype, (n_classes,)
        )
    return outputs


def _decided(model: Model, values: Value) -> tuple[Value, Value | None]:
    """The prediction, and the decision values if there are any."""
    if model.type == "kernel-pca":
        return op("Transpose", values), None
    value = values.reshape(-1)
    if model.classes is not None:
        decision = op("Neg", value)
        is_second = op("GreaterOrEqual", decision, float(model.threshold))
        return op("Gather", model.classes, is_second.astype(np.int64)), decision
    if model.type == "one-class":
        return op("Where", op("Greater", value, 0.0), 1, -1), value
    recipe = model.recipe
    return value * recipe.target_spread + recipe.target_shift if recipe and recipe.scale_target else value, None


def _voted(model: Model, values: Value) -> tuple[Value, Value]:
    assert model.classes is not None
    pairs = Pairs(len(model.classes))
    votes = pairs.votes(values)
    scores = votes + pairs.confidence(values)
    order = np.arange(pairs.n_classes) if model.precedence is None else model.precedence
    ranked = scores if model.parameters.get("break_ties") else votes
    winners = op("ArgMax", ranked.take(order), axis=0, keepdims=0)
    is_by_pair = model.parameters.get("decision_function_shape") == "ovo"
    return op("Gather", model.classes[order], winners), op("Transpose", values if is_by_pair else scores)


def _probabilities(values: Value, sigmoids: np.ndarray, n_classes: int) -> Value:
    odds_against = op("Exp", op("Transpose", values) * sigmoids[:, 0] + sigmoids[:, 1])
    of_first = op("Clip", op("Div", 1.0, odds_against + 1.0), LEAST_PAIR_PROBABILITY, 1 - LEAST_PAIR_PROBABILITY)
    if n_classes == 2:
        return op("Concat", of_first, op("Sub", 1.0, of_first), axis=1)
    return Pairs(n_classes).coupled(of_first)
