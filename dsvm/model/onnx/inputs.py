"""The graph's inputs, and what the recipe makes of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from dsvm.data.preprocessing.kinds import Feature
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.preprocessing.records import Spelling
from dsvm.model.onnx.categories import OneHot, holds_numbers
from dsvm.model.onnx.dates import calendar_parts
from dsvm.model.onnx.graph import Value, declared, op, side_by_side
from dsvm.model.onnx.text import rows_of

ROWS = "rows"  # the name of the axis
MATRIX = "X"


class Encoding(NamedTuple):
    rows_at: Callable[[Value], Value]  # from the numbers of some rows to their [row, encoded column]
    order: np.ndarray  # which of the recipe's encoded columns each of those is


def declared_inputs(recipe: Recipe) -> list[onnx.ValueInfoProto]:
    if not recipe.features:
        return [declared(MATRIX, np.float64, [ROWS, recipe.n_features])]
    return [_declared(feature) for feature in recipe.features]


def _declared(feature: Feature) -> onnx.ValueInfoProto:
    is_numeric = feature.kind in ("number", "list") or holds_numbers(feature)
    width = feature.width if feature.kind == "list" else 1
    return declared(feature.name, np.float64 if is_numeric else object, [ROWS, width])


def encoding_of(recipe: Recipe) -> Encoding:
    if recipe.features:
        table = _Table(recipe)
        return Encoding(table.rows_at, table.order)
    order = np.arange(recipe.n_features)
    return Encoding(lambda at: _scaled(recipe, Value(MATRIX).take(at), order), order)


def _scaled(recipe: Recipe, X: Value, columns: np.ndarray) -> Value:
    if not recipe.factor:
        return X
    shift, factor = recipe.affine()
    return (X - shift[columns]) * factor[columns]


def _joined(features: Sequence[Feature]) -> Value | None:
    return side_by_side([Value(feature.name) for feature in features]) if features else None


class _Table:
    """Columns of one kind are encoded together, because each node costs a single row about a microsecond."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        numbers, self.lists, self.dates, categories = (
            [feature for feature in recipe.features if feature.kind == kind]
            for kind in ("number", "list", "date", "category")
        )
        self.one_hot = OneHot(categories, recipe.missing)
        self.numbers = _joined(numbers)
        self.words = _joined(self.one_hot.of_words)
        self.measured = numbers + self.lists + self.dates
        ends = np.cumsum([feature.width for feature in recipe.features])
        starts = {feature.name: end - feature.width for feature, end in zip(recipe.features, ends, strict=True)}
        blocks = [starts[feature.name] + np.arange(feature.width) for feature in self.measured]
        blocks += [starts[feature.name] + OneHot.order(feature) for feature in self.one_hot.features]
        self.order = np.concatenate(blocks)

    def rows_at(self, at: Value) -> Value:
        parts = [self._measures(at)] if self.measured else []
        if self.one_hot.features:
            words = None if self.words is None else rows_of(self.words, at, len(self.one_hot.of_words))
            parts.append(self.one_hot(words, [Value(feature.name).take(at) for feature in self.one_hot.of_numbers]))
        return side_by_side(parts)

    def _measures(self, at: Value) -> Value:
        """An empty cell that the model does not impute stays NaN."""
        missing = self.recipe.missing
        parts = []
        if self.numbers is not None:
            numbers = self.numbers.take(at)
            for marker in sorted(Spelling(missing).missing_numbers):
                numbers = op("Where", op("Equal", numbers, marker), np.nan, numbers)
            parts.append(numbers)
        parts += [Value(feature.name).take(at) for feature in self.lists]
        parts += [calendar_parts(f.calendar, Value(f.name).take(at), missing) for f in self.dates if f.calendar]
        X = side_by_side(parts)
        fillers = np.concatenate([np.full(f.width, np.nan if f.filler is None else f.filler) for f in self.measured])
        if not np.isnan(fillers).all():
            X = op("Where", op("IsNaN", X), fillers, X)
        return _scaled(self.recipe, X, self.order[: len(fillers)])
