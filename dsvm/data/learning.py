"""Learning a recipe in streaming passes: the roles of the columns, the training rows, then their statistics."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dsvm.data.cells import listing, require_column
from dsvm.data.dataset import PASS_BYTES, Dataset
from dsvm.data.encoding import DENSE_WIDTH
from dsvm.data.matrices import SparseRows, StoredMatrix
from dsvm.data.options import DataOptions
from dsvm.data.profiles import Moments, Profile
from dsvm.data.recipe import Feature, Recipe, Task
from dsvm.data.selection import Strata, learn_cuts
from dsvm.data.sources import RecipeSource
from dsvm.data.store import StoredTable
from dsvm.errors import InputError

MAX_SCALED_FEATURES = 5_000_000


def learn(dataset: Dataset, options: DataOptions, task: Task) -> Recipe:
    return _Learner(dataset, options, task).run()


class _Learner:
    def __init__(self, dataset: Dataset, options: DataOptions, task: Task) -> None:
        self.dataset, self.options, self.notes = dataset, options, list(dataset.notes)
        self.recipe = Recipe(
            task=task,
            n_features=0,
            reading=dataset.options.reading,
            origin=dataset.origin,
            allow_missing_chunks=dataset.options.allow_missing_chunks,
            missing=options.missing,
            labels=options.labels,
            seed=options.seed,
        )

    def set(self, **fields: Any) -> None:
        self.recipe = self.recipe.model_copy(update=fields)

    def source(self) -> RecipeSource:
        return RecipeSource(self.recipe, self.dataset, "train")

    def run(self) -> Recipe:
        data, options, task = self.dataset.data, self.options, self.recipe.task
        automatic = "standard" if isinstance(data, StoredTable) and options.text is None else "none"
        self.set(scale=automatic if options.scale == "auto" else options.scale)
        self.name_columns(data) if isinstance(data, StoredTable) else self.measure_matrix(data)
        if task == "classification":
            self.set(text_labels=self.has_text_labels())
        if isinstance(data, StoredTable) and options.on_missing == "drop":
            self.encode_columns(data, tentative=True)  # what counts as an empty cell depends on a column's kind
            self.set(drop_incomplete=True)
        self.choose_rows()
        if self.recipe.features and isinstance(data, StoredTable):
            self.encode_columns(data)
        elif self.recipe.scale != "none" and isinstance(data, StoredMatrix):
            self.scale_matrix(data)
        self.notes.append(f"scale: {self.recipe.scale}")
        if task == "regression":
            self.scale_target()
        if not np.isfinite([*self.recipe.shift, self.recipe.target_spread]).all() or 0 in self.recipe.factor:
            raise InputError(f"{data.name} has values too large to scale in float64")
        return Recipe.model_validate(dict(self.recipe) | {"notes": self.notes})

    def measure_matrix(self, matrix: StoredMatrix) -> None:
        options = self.options
        for key in ("features", "ignore", "categorical", "text"):
            if getattr(options, key) not in (None, ()):
                raise InputError(f"data.{key} is for tables, and {matrix.name} is a plain matrix")
        if options.weight is not None and matrix.weight is None:
            raise InputError(f"data.weight is set, but {matrix.name} has no column or array of weights")
        base = matrix.lowest_index
        if base is not None and options.zero_based is not None:
            if base == 0 and not options.zero_based:
                raise InputError(f"{matrix.name} has a feature index 0, but data.zero_based is false")
            base = int(not options.zero_based)
        self.set(index_base=base, n_features=matrix.X.shape[1] - (base or 0))

    def name_columns(self, table: StoredTable) -> None:
        options, names = self.options, table.columns
        where = table.name if table.header else f"{table.name} (read without a header; see data.header)"

        def named(key: str) -> list[str]:
            value = getattr(options, key)
            keys = value if isinstance(value, tuple) else () if value is None else (value,)
            return [names[require_column(column, names, where, f"data.{key}")] for column in keys]

        target, weight, text, self.listed = named("target"), named("weight"), named("text"), named("categorical")
        features, taken = named("features") + text, target + weight
        if both := [name for name in features + weight if (features + taken).count(name) > 1]:
            raise InputError(f"column {both[0]!r} is named twice among data.target, weight, features and text")
        if options.features is None and not text:
            unnamed = ["column0"] if table.header and names[0] == "column0" and "column1" not in names else []
            if unnamed := [name for name in unnamed if name not in taken + self.listed]:
                self.notes.append("the first column has no name, so it is taken for row numbers and left out")
            others = {*taken, *unnamed, *named("ignore")}
            features = [name for name in names if name not in others]
        if not features:
            raise InputError(f"{where} has no feature column left. Its columns are: {listing(names)}")
        if text and self.recipe.scale != "none":
            raise InputError("data.text cannot be scaled: leave data.scale out")
        roles = {"target": target, "weight": weight, "text": text}
        self.set(columns=names, header=table.header, **{role: found[0] for role, found in roles.items() if found})
        self.set(features=() if text else tuple(Feature(name=name) for name in features))

    def has_text_labels(self) -> bool:
        source, data = self.source(), self.dataset.data

        def labels(start: int, stop: int) -> Any:
            if isinstance(data, StoredTable):
                return data.read(start, stop, source.extras)[0]
            return data.read(start, stop, with_rows=False).y

        if isinstance(data, StoredMatrix) and not self.recipe.labels:
            return labels(0, 1).dtype.kind == "U"
        words = numbers = 0
        for span in data.spans(PASS_BYTES):
            cells = source.label_cells(labels(*span)).without((), numeric=True)
            words, numbers = words + cells.is_word.sum(), numbers + np.isfinite(cells.numbers).sum()
        return bool(20 * words > numbers)  # fewer words are likely strays, which reading them as numbers reports

    def choose_rows(self) -> None:
        options, source, recipe = self.options, self.source(), self.recipe
        usable = training = self.count_rows()
        if (lost := source.n_rows - usable) > 0:
            cause = "no target or an empty cell" if recipe.drop_incomplete else "no target"
            self.notes.append(f"left out {lost:,} row(s) with {cause}")

        def scan() -> Iterator[Strata]:
            return (source.strata(rows.place.ids, rows.y) for rows in source.scan(with_rows=False))

        if options.test_fraction or (options.sample or usable) < usable:
            self.set(cuts=learn_cuts(scan, options.seed, options.test_fraction, options.sample))
            training = self.count_rows()
            held_out = sum(len(rows.place.ids) for rows in RecipeSource(self.recipe, self.dataset, "test").scan(False))
            self.notes.append(
                f"training on {training:,} of {usable:,} rows; {held_out:,} held out (seed {recipe.seed})"
            )
        self.set(n_train=training)

    def count_rows(self) -> int:
        if count := sum(len(rows.place.ids) for rows in self.source().scan(with_rows=False)):
            return count
        raise InputError(f"{self.dataset.name} has no row to train on: each lacks its target or was dropped")

    def encode_columns(self, table: StoredTable, tentative: bool = False) -> None:
        source, recipe, strict = self.source(), self.recipe, self.options.on_missing == "error"
        profiles = [
            Profile(feature.name, position in table.text, feature.name in self.listed, recipe.missing)
            for feature, position in zip(recipe.features, source.positions, strict=True)
        ]
        for rows in source.scan():
            for profile, cells in zip(profiles, rows.X, strict=True):
                profile.add(cells, rows.place)
        features, notes, shift, factor = [], [], list[float](), list[float]()
        for profile in profiles:
            name, categories, moments = profile.name, profile.categories(), profile.moments
            empty = profile.counts[""] if categories else profile.n_rows - moments.count
            if categories is None and not moments.count:
                notes.append(f"{name}: left out, since every cell is empty")
                continue
            if empty and strict:
                raise InputError(f"{profile.first_empty}: empty. Set data.on_missing to mean or drop")
            if categories:
                features.append(Feature(name=name, categories=categories))
                shift, factor = shift + [0.0] * len(categories), factor + [1.0] * len(categories)
            else:
                if not np.isfinite(moments.mean[0]):
                    raise InputError(f"{table.name}: column {name!r} has values too large for float64")
                features.append(Feature(name=name, mean=None if strict else moments.mean[0]))
                centre, spread = moments.scaling(recipe.scale, profile.n_rows)
                shift.append(float(centre[0]))
                factor.append(1 / float(spread[0]))
            if empty:
                fate = "are a category of their own" if categories else f"take the training mean, {moments.mean[0]:.6g}"
                notes.append(f"{name}: {empty:,} empty cell(s) {fate}")
        if not features:
            raise InputError(f"{table.name}: every feature column is empty")
        if encoded := [f"{feature.name} ({feature.width})" for feature in features if feature.categories]:
            notes.append(f"one-hot encoded: {listing(encoded)}")
        self.set(features=tuple(features), n_features=len(shift))
        self.notes += [note for note in notes if not tentative or note.endswith("is empty")]
        if recipe.scale != "none":
            self.set(shift=tuple(shift), factor=tuple(factor))

    def scale_matrix(self, matrix: StoredMatrix) -> None:
        width = self.recipe.n_features
        if width > MAX_SCALED_FEATURES:
            raise InputError(f"data.scale takes at most {MAX_SCALED_FEATURES:,} features; {matrix.name} has {width:,}")
        moments = Moments(width)
        for rows in self.source().scan():
            moments.add(rows.X)
        filled = matrix.X.data.array.size / (matrix.n_rows * width) if isinstance(matrix.X, SparseRows) else 1.0
        shifted = width <= DENSE_WIDTH or filled >= 0.5
        shift, spread = moments.scaling(self.recipe.scale, moments.count, shifted)
        self.set(shift=tuple(shift.tolist()) if shifted else (), factor=tuple((1 / spread).tolist()))
        if not shifted:
            self.notes.append("the features are wide and sparse, so they are scaled without shifting, and zeros stay")

    def scale_target(self) -> None:
        wanted = self.options.scale_target
        self.set(scale_target=self.recipe.scale != "none" if wanted == "auto" else wanted)
        self.notes.append(f"scale_target: {str(self.recipe.scale_target).lower()}")
        if self.recipe.scale_target:
            moments = Moments(1)
            for rows in self.source().scan(with_rows=False):
                moments.add(np.asarray(rows.y, np.float64)[:, None])
            shift, spread = moments.scaling("standard", moments.count)
            self.set(target_shift=float(shift[0]), target_spread=float(spread[0]))
