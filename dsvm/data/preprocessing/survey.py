"""What prediction on some rows has to make up for."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from dsvm.data.columns import Faults
from dsvm.data.dataset import Dataset
from dsvm.data.preprocessing.categories import UNSEEN, slots_of
from dsvm.data.preprocessing.encoding import measured
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.preprocessing.sources import TableSource, source_of


@dataclass(frozen=True)
class Survey:
    """Counts of cells, by column."""

    unseen: dict[str, int] = field(default_factory=dict)
    imputed: dict[str, int] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        return [
            *(f"{name}: {n:,} cell(s) hold a category that training never saw" for name, n in self.unseen.items()),
            *(f"{name}: {n:,} empty cell(s) take the training mean" for name, n in self.imputed.items()),
        ]


def survey(recipe: Recipe, dataset: Dataset) -> Survey:
    """One pass, which also reports every column that cannot be read."""
    source = source_of(recipe, dataset, "all")
    if not isinstance(source, TableSource):
        return Survey()
    missing = source.recipe.missing
    unseen = Counter[str]()
    imputed = Counter[str]()
    faults = Faults()
    for rows in source.scan():
        for feature, cells in zip(source.features, rows.X, strict=False):
            if feature.kind == "words" or feature.has_rest:
                continue
            if feature.categories is not None:
                unseen[feature.name] += int((slots_of(cells, feature.categories, missing) == UNSEEN).sum())
                continue
            with faults.noting(feature.name):
                imputed[feature.name] += int(np.isnan(measured(feature, cells, missing, rows.place)).any(axis=1).sum())
    faults.raise_any()
    return Survey(+unseen, +imputed)
