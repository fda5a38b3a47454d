"""Choosing between a classifier and a regressor from the target, for `model.type: auto`."""

from typing import NamedTuple

import numpy as np

from dsvm.data.dataset import Dataset, open_data
from dsvm.data.location import Location
from dsvm.data.options import DataOptions
from dsvm.data.preprocessing.learning import learn_targets
from dsvm.data.preprocessing.sources import source_of
from dsvm.jobs.config import Config
from dsvm.jobs.progress import Progress
from dsvm.planner.validation import MOST_NUMBERED_CLASSES


class _Choice(NamedTuple):
    type: str
    reason: str


def with_chosen_type(config: Config, scratch: Location, progress: Progress) -> Config:
    """The data stays converted in `scratch`, for the run."""
    if not config.chooses_type:
        return config
    progress.phase("opening the data")
    choice = _choose(open_data(config.data.train, config.data, scratch), config.data)
    progress.note(f"model.type: {choice.type}, {choice.reason}")
    return config.with_type(choice.type)


def _choose(dataset: Dataset, options: DataOptions) -> _Choice:
    recipe = learn_targets(dataset, options, "classification")
    if recipe.text_labels or recipe.boolean_labels:
        return _Choice("svc", "a classifier, since the target holds labels")
    values: set[float] = set()
    for rows in source_of(recipe, dataset, "labelled").scan(with_rows=False):
        y = np.asarray(rows.y)
        if (y != np.rint(y)).any():
            return _Choice("svr", "a regressor, since the target holds fractions")
        values.update(np.unique(y).tolist())
        if len(values) > MOST_NUMBERED_CLASSES:
            return _Choice("svr", f"a regressor, since the target takes more than {MOST_NUMBERED_CLASSES} values")
    return _Choice("svc", f"a classifier, since the target takes only {len(values)} whole numbers")
