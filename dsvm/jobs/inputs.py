"""A config's training and test data, opened and encoded."""

from typing import NamedTuple, cast

import numpy as np

from dsvm.data.dataset import Dataset, open_data
from dsvm.data.location import Location
from dsvm.data.preprocessing.inheriting import inherit
from dsvm.data.preprocessing.learning import learn
from dsvm.data.preprocessing.recipe import LearningTask, Recipe
from dsvm.data.preprocessing.sources import RecipeSource, source_of
from dsvm.data.preprocessing.survey import survey
from dsvm.errors import InputError
from dsvm.estimators.base import KernelMachine
from dsvm.jobs.config import Data
from dsvm.jobs.metrics import describe_unseen
from dsvm.jobs.progress import Progress
from dsvm.model.model import TASKS


class Training(NamedTuple):
    dataset: Dataset
    recipe: Recipe

    @property
    def rows(self) -> RecipeSource:
        return source_of(self.recipe, self.dataset, "train")


def read_training(
    data: Data, estimator: KernelMachine, scratch: Location, progress: Progress, earlier: Recipe | None = None
) -> Training:
    """With an `earlier` recipe, its encoding and scaling are kept."""
    if getattr(estimator.kernel, "takes_text", False) != (data.text is not None):
        raise InputError("a string kernel (model.kernel: spectrum) and data.text, its column, go together")
    progress.libraries_loaded()
    progress.phase("opening the data")
    dataset = open_data(data.train, data, scratch)
    progress.phase("learning the encoding")
    if earlier is None:
        recipe = learn(dataset, data, cast(LearningTask, TASKS[estimator.type]), estimator.kernel == "precomputed")
    else:
        recipe = inherit(earlier, dataset, data)
    progress.note(*recipe.notes)
    return Training(dataset, recipe)


def read_test(data: Data, training: Training, scratch: Location, progress: Progress) -> RecipeSource | None:
    recipe = training.recipe
    if not data.test:
        return source_of(recipe, training.dataset, "test") if data.test_fraction else None
    progress.phase("opening the test data")
    dataset = open_data(data.test, data, scratch, like=recipe)
    progress.note(*(f"test data: {line}" for line in (*dataset.notes, *survey(recipe, dataset).notes)))
    test = source_of(recipe, dataset, "labelled")
    if recipe.task == "classification":
        known = _labels(training.rows)
        found = _labels(test)
        if known and found and known.isdisjoint(found):
            raise InputError(f"{dataset.name}: {describe_unseen(sorted(found), sorted(known))}")
    return test


def _labels(source: RecipeSource) -> set[str | float]:
    parts = source.scan(with_rows=False)
    return {label for part in parts if part.y is not None for label in np.unique(part.y).tolist()}
