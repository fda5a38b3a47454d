"""Permutation importance: by how much the test score falls when one raw column is shuffled among the rows."""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block, Matrix, Source
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.jobs.metrics import metrics_for
from dsvm.jobs.progress import Progress
from dsvm.jobs.records import Record, record
from dsvm.model.model import Model
from dsvm.planner.streaming import PIECE_BYTES
from dsvm.planner.validation import MOST_IMPORTANCE_COLUMNS, plan_importance
from dsvm.threads import Team, usable_cores


def importance(model: Model, test: Source, progress: Progress) -> Record:
    """For the summary. Empty for a matrix, which has no named columns, and for a model that has no score."""
    recipe = model.recipe
    if recipe is None or not recipe.features or model.task == "unsupervised":
        return {}
    if len(recipe.features) > MOST_IMPORTANCE_COLUMNS:
        progress.note(f"importance is not measured for more than {MOST_IMPORTANCE_COLUMNS:,} columns")
        return {}
    random = np.random.default_rng(recipe.seed)
    row_work = len(model.ids) * recipe.n_features + len(model.expansion.W.row)
    plan = plan_importance(len(recipe.features), recipe.n_train, row_work)
    rows = _sample(test, plan.n_rows, random)
    if not len(rows):
        return {}
    metric = _metric_of(model)

    def score(X: Matrix) -> float:
        if metric == "accuracy":  # from the labels alone: the values of many classes may not fit in memory
            return _accuracy(model, X, np.asarray(rows.y))
        metrics = metrics_for(model)
        metrics.add(metrics.interpret(model, model.values(X), rows.y))
        return cast(float, metrics.result()[metric])

    drops = {}
    with Team(usable_cores()).working():
        whole = score(rows.X)
        if not math.isfinite(whole):
            return {}
        for done, (name, columns) in enumerate(_encoded_columns(recipe)):
            progress.phase("shuffling columns", done, len(recipe.features))
            orders = [random.permutation(len(rows)) for _ in range(plan.shuffles(len(rows)))]
            drops[name] = whole - np.mean([score(_shuffled(rows.X, columns, order)) for order in orders])
    ranked = dict(sorted(drops.items(), key=lambda item: -item[1]))
    return record({"importance": ranked, "importance_metric": metric, "importance_rows": len(rows)})


def _metric_of(model: Model) -> str:
    """Accuracy hardly moves where one of two classes is rare."""
    if model.classes is None:
        return "r2"
    return "average_precision" if len(model.classes) == 2 else "accuracy"


def _accuracy(model: Model, X: Matrix, y: np.ndarray) -> float:
    """On the rows whose label the model knows."""
    n_known = int(np.isin(y, np.asarray(model.classes)).sum())
    return int((model.apply(Model.predict, X) == y).sum()) / n_known if n_known else math.nan


def _sample(source: Source, most: int, random: np.random.Generator) -> Block:
    """Every row draws a lot, and the lowest stay."""
    kept: list[Block] = []
    lots = np.empty(0)
    for piece in source.pieces(int(PIECE_BYTES)):
        block = piece.load()
        lots = np.append(lots, random.random(len(block)))
        lowest = lots.argsort()[:most]
        kept = [Block.join([*kept, block]).take(lowest)]
        lots = lots[lowest]
    return kept[0]


def _encoded_columns(recipe: Recipe) -> Iterator[tuple[str, slice]]:
    start = 0
    for feature in recipe.features:
        yield feature.name, slice(start, start + feature.width)
        start += feature.width


def _shuffled(X: Matrix, columns: slice, order: np.ndarray) -> Matrix:
    """Shuffling a raw column is shuffling all the columns that it became, together."""
    parts = [X[:, : columns.start], X[:, columns][order], X[:, columns.stop :]]
    if isinstance(X, np.ndarray):
        return np.hstack(parts)
    return sparse.hstack(parts, format="csr")
