"""From the profiles of a table's columns to features, each with its encoding and scaling."""

from dataclasses import dataclass, field

import numpy as np

from dsvm.data.columns import Faults, listing
from dsvm.data.preprocessing.categories import merge_spellings
from dsvm.data.preprocessing.profiles import Profile
from dsvm.data.preprocessing.recipe import Feature, ScaleKind
from dsvm.data.preprocessing.sources import TableSource
from dsvm.errors import InputError


@dataclass
class Features:
    scale: ScaleKind
    may_be_empty: bool
    kept: list[Feature] = field(default_factory=list)
    shift: list[float] = field(default_factory=list)  # of each encoded column
    factor: list[float] = field(default_factory=list)
    blank_notes: list[str] = field(default_factory=list)  # on the columns that were left out
    notes: list[str] = field(default_factory=list)

    def add(self, profile: Profile) -> None:
        if profile.is_categorical():
            self._add_categories(profile)
        elif profile.n_numbers:
            self._add_numbers(profile)
        else:
            self.blank_notes.append(f"{profile.name}: left out, since every cell is empty")

    def _add_categories(self, profile: Profile) -> None:
        self._note_empty(profile, profile.counts[""], "are a category of their own")
        categories, remarks = merge_spellings(profile.counts)
        if remarks:
            self.notes.append(f"{profile.name}: spellings taken as one: {listing(remarks)}")
        self.kept.append(Feature(name=profile.name, categories=categories))
        self.shift += [0.0] * len(categories)
        self.factor += [1.0] * len(categories)

    def _add_numbers(self, profile: Profile) -> None:
        self._note_empty(profile, profile.n_rows - profile.n_numbers, f"take the training mean, {profile.mean:.6g}")
        if not np.isfinite(profile.mean):
            raise InputError(f"column {profile.name!r} has values too large for float64")
        self.kept.append(Feature(name=profile.name, mean=profile.mean if self.may_be_empty else None))
        shift, spread = profile.measures.scaling(self.scale, profile.n_rows)
        self.shift.append(float(shift[0]))
        self.factor.append(1 / float(spread[0]))

    def _note_empty(self, profile: Profile, count: int, fate: str) -> None:
        if count and not self.may_be_empty:
            raise InputError(f"{profile.first_empty_cell}: empty. Set data.on_missing to mean or drop")
        if count:
            self.notes.append(f"{profile.name}: {count:,} empty cell(s) {fate}")


def learn_features(source: TableSource, categorical: list[str], may_be_empty: bool, faults: Faults) -> Features:
    """One pass over the source's rows. A bad column is left out and added to `faults`."""
    profiles = [
        Profile(feature.name, position in source.table.text, feature.name in categorical, source.recipe.missing)
        for feature, position in zip(source.features, source.positions, strict=True)
    ]
    for rows in source.scan():
        for profile, cells in zip(profiles, rows.X, strict=True):
            profile.add(cells, rows.place)
    features = Features(source.recipe.scale, may_be_empty)
    for profile in profiles:
        with faults.noting(profile.name):
            features.add(profile)
    encoded = [f"{feature.name} ({feature.width})" for feature in features.kept if feature.categories]
    if encoded:
        features.notes.append(f"one-hot encoded: {listing(encoded)}")
    return features
