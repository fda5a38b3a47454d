"""Learning which rows are trained on and which are held out."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from dsvm.data.dataset import Dataset
from dsvm.data.options import DataOptions
from dsvm.data.preprocessing.boundaries import held_out_share, learn_boundary
from dsvm.data.preprocessing.date_profiles import DateProfile
from dsvm.data.preprocessing.encoding import Place
from dsvm.data.preprocessing.holdout import Strata, learn_cuts
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.preprocessing.sources import Subset, source_of
from dsvm.data.preprocessing.targets import Label, class_number
from dsvm.data.store.spans import PASS_BYTES
from dsvm.data.store.tables import StoredTable
from dsvm.errors import InputError


def with_time_format(recipe: Recipe, table: StoredTable, date_format: str | None) -> Recipe:
    """A column of times holds dates, or else numbers."""
    if recipe.time is None:
        return recipe
    positions = table.schema.require_values([recipe.time], table.name, "data.time")
    profile = DateProfile(recipe.time, date_format)
    for span in table.spans(PASS_BYTES) if positions[0] in table.text else ():
        cells = table.read(span, positions)[0].without(recipe.missing, numeric=True)
        if cells.is_word.any():
            profile.add(cells, Place(table.name, np.arange(*span)))
    if profile.fits:
        return recipe.model_copy(update={"time_is_date": True, "time_format": profile.calendar(imputes=False).format})
    if profile.readings is not None:
        fault = profile.fault or f"column {recipe.time!r} (data.time) holds neither numbers nor dates of a known format"
        raise InputError(f"{fault}. data.date_format sets the format")
    return recipe


class Splitter:
    def __init__(self, recipe: Recipe, dataset: Dataset, options: DataOptions, notes: list[str]) -> None:
        self.recipe = recipe
        self.dataset = dataset
        self.options = options
        self.notes = notes
        self.class_sizes: Counter[Label] | None = None  # among the training rows; None unless there are at most two

    def split(self) -> Recipe:
        options = self.options
        self._count_training()
        n_usable = self.recipe.n_train
        if not n_usable:
            raise InputError(f"{self.dataset.name} has no row to train on: each lacks its target or was dropped")
        self._note_unusable()
        is_by_keys = bool(options.test_fraction and (self.recipe.group or self.recipe.time))
        if is_by_keys:
            self._learn_boundaries()
        random_fraction = 0.0 if is_by_keys else options.test_fraction
        if random_fraction or (options.sample or n_usable) < n_usable:
            self._set(cuts=learn_cuts(self._strata, options.seed, random_fraction, options.sample))
        if self.recipe.is_split:
            self._count_training()
            self._note_split(n_usable)
        self._choose_positive()
        return self.recipe

    def _set(self, **fields: object) -> None:
        self.recipe = self.recipe.model_copy(update=fields)

    def _strata(self) -> Iterator[Strata]:
        source = source_of(self.recipe, self.dataset, "train")
        return (source.strata(rows.place.ids, rows.y) for rows in source.scan(with_rows=False))

    def _count(self, subset: Subset) -> int:
        return sum(len(rows.place.ids) for rows in source_of(self.recipe, self.dataset, subset).scan(with_rows=False))

    def _count_training(self) -> None:
        n_rows = 0
        sizes = Counter[Label]() if self.recipe.task == "classification" else None
        for rows in source_of(self.recipe, self.dataset, "train").scan(with_rows=False):
            n_rows += len(rows.place.ids)
            if sizes is not None and rows.y is not None:
                labels, counts = np.unique(rows.y, return_counts=True)
                sizes.update(dict(zip(labels.tolist(), counts.tolist(), strict=True)))
                sizes = sizes if len(sizes) <= 2 else None
        self._set(n_train=n_rows)
        self.class_sizes = sizes

    def _learn_boundaries(self) -> None:
        recipe = self.recipe
        study = source_of(recipe, self.dataset, "train").study()
        share = held_out_share(self.options.test_fraction, n_keys=2 if recipe.group and recipe.time else 1)
        if study.groups is not None:
            self._set(test_groups_from=learn_boundary(study.groups, share, "data.group"))
        if study.times is not None:
            self._set(test_times_from=learn_boundary(study.times, share, "data.time"))

    def _note_unusable(self) -> None:
        recipe = self.recipe
        causes = ["no target"]
        if recipe.time is not None:
            causes.append("no time")
        if recipe.drop_incomplete:
            causes.append("an empty cell")
        if recipe.n_train < self.dataset.n_rows:
            self.notes.append(f"left out {self.dataset.n_rows - recipe.n_train:,} row(s) with {' or '.join(causes)}")

    def _note_split(self, n_usable: int) -> None:
        recipe = self.recipe
        n_test = self._count("test")
        ways = []
        if recipe.test_groups_from is not None:
            ways.append(f"whole groups of {recipe.group}")
        if recipe.test_times_from is not None:
            ways.append(f"the latest by {recipe.time}")
        if ways and not (n_test and recipe.n_train):
            raise InputError(f"{self.dataset.name} cannot be split into both {' and '.join(ways)}: one side is empty")
        how = ", and ".join(ways) or f"seed {recipe.seed}"
        self.notes.append(f"training on {recipe.n_train:,} of {n_usable:,} rows; {n_test:,} held out ({how})")

    def _choose_positive(self) -> None:
        sizes = self.class_sizes or Counter[Label]()
        wanted = self.options.positive
        if len(sizes) != 2:
            if wanted is not None:
                raise InputError("data.positive is for a classifier of two classes")
            return
        first, second = classes = sorted(sizes)
        rarer = 0 if sizes[first] < sizes[second] else 1
        self._set(positive=rarer if wanted is None else class_number(wanted, classes, self.recipe.labels))
