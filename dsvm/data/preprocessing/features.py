"""From the profiles of a table's columns to features, each with its encoding and scaling."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dsvm.data.cells import Cells
from dsvm.data.columns import Faults, listing
from dsvm.data.options import DataOptions
from dsvm.data.preprocessing.categories import merge_spellings
from dsvm.data.preprocessing.dates import PERIODS
from dsvm.data.preprocessing.encoding import Place, lists_of
from dsvm.data.preprocessing.kinds import Feature, Vector
from dsvm.data.preprocessing.profiles import REMEDY, Profile
from dsvm.data.preprocessing.roles import Roles
from dsvm.data.preprocessing.scaling import Measures
from dsvm.data.preprocessing.sources import TableSource
from dsvm.data.preprocessing.words import learn_vocabulary
from dsvm.errors import InputError
from dsvm.planner.columns import LEAST_CATEGORY_ROWS, MOST_FREQUENT_CATEGORIES, list_variance


class ListProfile:
    """Of a column of lists. One with an empty place is not measured."""

    def __init__(self, name: str, length: int) -> None:
        self.name = name
        self.measures = Measures(length)
        self.n_empty = 0
        self.first_empty_cell = ""

    def add(self, lists: np.ndarray, place: Place) -> None:
        has_gap = np.isnan(lists).any(axis=1)
        if has_gap.any() and not self.n_empty:
            self.first_empty_cell = place.cell(self.name, has_gap.argmax())
        self.n_empty += int(has_gap.sum())
        self.measures.add(lists[~has_gap])


@dataclass
class Features:
    source: TableSource
    options: DataOptions
    kept: list[Feature] = field(default_factory=list)
    shift: list[float] = field(default_factory=list)  # of each encoded column
    factor: list[float] = field(default_factory=list)
    blank_notes: list[str] = field(default_factory=list)  # on the columns that were left out
    notes: list[str] = field(default_factory=list)

    @property
    def _may_be_empty(self) -> bool:
        return self.options.on_missing != "error"

    def _keep(self, feature: Feature, shift: list[float] | None = None, factor: list[float] | None = None) -> None:
        """The encoded columns beyond those that `shift` and `factor` cover are not scaled."""
        end = len(self.shift) + feature.width
        self.kept.append(feature)
        self.shift += shift or []
        self.factor += factor or []
        self.shift += [0.0] * (end - len(self.shift))
        self.factor += [1.0] * (end - len(self.factor))

    def add(self, profile: Profile) -> None:
        match profile.verdict():
            case "number":
                self._add_numbers(profile)
            case "category":
                self._add_categories(profile)
            case "date":
                self._add_dates(profile)
            case "list":
                self.add_lists(self._profile_spelt_lists(profile.name, profile.list_length))
            case "words":
                self.add_words(profile.name)
            case "identifier":
                self._leave_out_identifier(profile)
            case "empty":
                self.blank_notes.append(f"{profile.name}: left out, since every cell is empty")

    def _leave_out_identifier(self, profile: Profile) -> None:
        if self.options.on_unusable == "error":
            raise InputError(
                f"{profile.example} looks like an identifier, with {len(profile.counts):,} or more distinct values"
                f"{REMEDY}; data.words takes it as free text, and data.text passes it to a string kernel"
            )
        self.blank_notes.append(f"{profile.name}: left out, since it looks like an identifier")

    def _add_categories(self, profile: Profile) -> None:
        self._note_empty(profile, profile.counts[""], "are a category of their own")
        counts, remarks = merge_spellings(profile.counts)
        if remarks:
            self.notes.append(f"{profile.name}: spellings taken as one: {listing(remarks)}")
        if not profile.has_too_many:
            self._keep(Feature(name=profile.name, categories=tuple(counts)))
            return
        frequent = _frequent(counts)
        if not frequent:
            self.blank_notes.append(f"{profile.name}: left out, since none of its {len(counts):,} values is frequent")
            return
        share = sum(counts[name] for name in frequent) / profile.n_rows
        self.notes.append(
            f"{profile.name}: kept the {len(frequent):,} most frequent of {len(counts):,} categories "
            f"({share:.0%} of the rows), and one for the rest"
        )
        self._keep(Feature(name=profile.name, categories=frequent, has_rest=True))

    def _add_numbers(self, profile: Profile) -> None:
        self._note_empty(profile, profile.n_empty, f"take the training mean, {profile.mean:.6g}")
        if not np.isfinite(profile.mean):
            raise InputError(f"column {profile.name!r} has values too large for float64")
        shift, spread = profile.measures.scaling(self.source.recipe.scale, profile.n_rows)
        feature = Feature(name=profile.name, mean=profile.mean if self._may_be_empty else None)
        self._keep(feature, shift.tolist(), (1 / spread).tolist())

    def _add_dates(self, profile: Profile) -> None:
        """Only the trend is scaled. The waves of a cycle stay a circle."""
        self._note_empty(profile, profile.n_empty, "take the training mean")
        calendar = profile.dates.calendar(self._may_be_empty)
        shift, spread = profile.dates.measures.scaling(self.source.recipe.scale, profile.n_rows)
        year = PERIODS["year"]
        feature = Feature(name=profile.name, calendar=calendar)
        self._keep(feature, ((shift - calendar.origin) / year).tolist(), (year / spread).tolist())
        parts = ["a trend", *(f"the time of {cycle}" for cycle in calendar.cycles)]
        self.notes.append(f"{profile.name}: dates ({calendar.format or 'ISO 8601'}), as {listing(parts)}")

    def add_lists(self, profile: ListProfile) -> None:
        """All the places share one factor, so that distances between lists keep their proportions."""
        moments = profile.measures.moments
        if not moments.count:
            self.blank_notes.append(f"{profile.name}: left out, since it holds no whole list")
            return
        self._note_empty(profile, profile.n_empty, "take the training mean")
        variance = float(moments.variance.sum())
        if not np.isfinite(variance):
            raise InputError(f"column {profile.name!r} has values too large for float64")
        mean = moments.mean.tolist()
        factor = (list_variance(len(mean)) / variance) ** 0.5 if variance else 1.0
        vector = Vector(mean=tuple(mean), imputes=self._may_be_empty)
        self._keep(Feature(name=profile.name, vector=vector), mean, [factor] * len(mean))
        scaling = "" if self.source.recipe.scale == "none" else ", scaled as a whole"
        self.notes.append(f"{profile.name}: lists of {len(mean):,} numbers{scaling}")

    def add_words(self, name: str) -> None:
        missing = self.source.recipe.missing
        vocabulary = learn_vocabulary(cells.without(missing).spellings() for cells, _ in self._scan(name))
        if vocabulary is None:
            self.blank_notes.append(f"{name}: left out, since no word is in two of its cells")
            return
        self._keep(Feature(name=name, vocabulary=vocabulary))
        self.notes.append(f"{name}: free text, as TF-IDF of {len(vocabulary.terms):,} terms")

    def _profile_spelt_lists(self, name: str, length: int) -> ListProfile:
        profile = ListProfile(name, length)
        for cells, place in self._scan(name):
            profile.add(lists_of(cells, name, length, self.source.recipe.missing, place), place)
        return profile

    def _scan(self, name: str) -> Iterator[tuple[Cells, Place]]:
        """Another pass, for a column whose kind is known by now."""
        column = [feature.name for feature in self.source.features].index(name)
        return ((rows.X[column], rows.place) for rows in self.source.scan())

    def _note_empty(self, profile: Profile | ListProfile, count: int, fate: str) -> None:
        if count and not self._may_be_empty:
            raise InputError(f"{profile.first_empty_cell}: empty. Set data.on_missing to mean or drop")
        if count:
            self.notes.append(f"{profile.name}: {count:,} empty cell(s) {fate}")

    def note_plain_columns(self) -> None:
        numbers = [feature.name for feature in self.kept if feature.kind == "number"]
        if numbers:
            self.notes.append(f"numbers: {listing(numbers)}")
        encoded = [f"{feature.name} ({feature.width})" for feature in self.kept if feature.categories]
        if encoded:
            self.notes.append(f"one-hot encoded: {listing(encoded)}")


def _frequent(counts: Counter[str]) -> tuple[str, ...]:
    ranked = counts.most_common(MOST_FREQUENT_CATEGORIES)
    return tuple(sorted(name for name, count in ranked if count >= LEAST_CATEGORY_ROWS))


def learn_features(source: TableSource, roles: Roles, options: DataOptions, faults: Faults) -> Features:
    """One pass over the source's rows. A bad column is left out and added to `faults`."""
    table = source.table
    profiles: dict[str, Profile] = {}
    lists: dict[str, ListProfile] = {}
    names = [feature.name for feature in source.features]
    for name, position in zip(names, source.positions, strict=True):
        if position in table.lists:
            lists[name] = ListProfile(name, table.schema.lists[name])
        elif name not in roles.words:
            is_listed = name in roles.categorical
            profiles[name] = Profile(
                name, position in table.text, is_listed, source.recipe.missing, options.date_format
            )
    for rows in source.scan():
        for name, cells in zip(names, rows.X, strict=True):
            if cells.lists is not None:
                lists[name].add(cells.lists, rows.place)
            elif name in profiles:
                profiles[name].add(cells, rows.place)

    features = Features(source, options)
    for name in names:
        with faults.noting(name):
            if name in lists:
                features.add_lists(lists[name])
            elif name in profiles:
                features.add(profiles[name])
            else:
                features.add_words(name)
    features.note_plain_columns()
    return features
