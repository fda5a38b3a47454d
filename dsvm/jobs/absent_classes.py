"""Telling of a class that a model never predicts."""

from collections.abc import Sequence

import numpy as np

from dsvm.data.blocks import load
from dsvm.data.columns import listing
from dsvm.model.model import Model
from dsvm.planner.validation import PROBED_VECTORS


def describe_absent(names: Sequence[str], n_classes: int) -> str:
    remedy = "Set model.class_weight: balanced"
    if n_classes == 2:
        remedy += ", or choose another cut with threshold: f1"
    return f"the model never predicts the class {listing(names)}. {remedy}"


def absent_in_training(model: Model) -> list[str]:
    """For a two-class model without test rows. Its support vectors show it, as they hold every row that it misses."""
    if model.classes is None or len(model.classes) != 2 or not len(model.ids) or _has_free_vectors_in_both(model):
        return []
    predicted = set()
    first = 0
    for block in map(load, model.expansion.blocks):
        labels = model.labels[first : first + len(block)]
        first += len(block)
        chosen = np.concatenate([np.flatnonzero(labels == number)[:PROBED_VECTORS] for number in (0, 1)])
        predicted.update(model.predict(model.expansion(block.X[chosen])).tolist())
        if len(predicted) == 2:
            break
    return [str(name) for name in model.classes.tolist() if name not in predicted]


def _has_free_vectors_in_both(model: Model) -> bool:
    """A free vector is on its margin, so it is predicted rightly. Without weights, those at the bound are all equal."""
    if model.threshold or model.recipe is None or model.recipe.weight is not None:
        return False
    W = model.expansion.W
    return all(len(np.unique(W.value[model.labels[W.row] == number])) > 1 for number in (0, 1))
