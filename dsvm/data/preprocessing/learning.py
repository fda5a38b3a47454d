"""Learning a recipe in streaming passes: the roles of the columns, the training rows, then their statistics."""

import numpy as np

from dsvm.data.columns import Faults, listing
from dsvm.data.dataset import Dataset
from dsvm.data.options import DataOptions
from dsvm.data.preprocessing.encoding import DENSE_WIDTH
from dsvm.data.preprocessing.features import Features, learn_features
from dsvm.data.preprocessing.kinds import Feature, Vector
from dsvm.data.preprocessing.precomputed import read_serials
from dsvm.data.preprocessing.recipe import LearningTask, Recipe, ScaleKind
from dsvm.data.preprocessing.roles import Roles, assign_roles
from dsvm.data.preprocessing.scaling import Measures
from dsvm.data.preprocessing.sources import MatrixSource, Subset, TableSource, source_of
from dsvm.data.preprocessing.splitting import Splitter, with_time_format
from dsvm.data.preprocessing.targets import label_kind
from dsvm.data.store.matrices import StoredMatrix
from dsvm.data.store.spans import Span
from dsvm.data.store.tables import StoredTable
from dsvm.errors import InputError

MAX_SCALED_FEATURES = 5_000_000
DENSE_SHARE = 0.5  # a sparse matrix as full as this grows little by becoming dense


def learn(dataset: Dataset, options: DataOptions, task: LearningTask, precomputed: bool = False) -> Recipe:
    """With `precomputed`, the rows are kernel values against the training rows."""
    learner = _Learner(dataset, options, task, precomputed)
    if isinstance(dataset.data, StoredTable):
        learner.learn_table(dataset.data)
    else:
        learner.learn_matrix(dataset.data)
    return learner.finish()


def learn_targets(dataset: Dataset, options: DataOptions, task: LearningTask) -> Recipe:
    """A recipe that knows the roles of the columns and reads the targets, but encodes nothing."""
    learner = _Learner(dataset, options, task, precomputed=False)
    if isinstance(dataset.data, StoredTable):
        learner.learn_roles(dataset.data, Faults())
    else:
        learner.learn_layout(dataset.data)
    return learner.recipe.model_copy(update={"notes": tuple(learner.notes)})


def _scale_kind(dataset: Dataset, options: DataOptions, precomputed: bool) -> ScaleKind:
    if options.text is None and not precomputed:
        automatic: ScaleKind = "standard" if isinstance(dataset.data, StoredTable) else "none"
        return automatic if options.scale == "auto" else options.scale
    if options.scale not in ("auto", "none"):
        what = "a precomputed kernel" if precomputed else "data.text"
        raise InputError(f"{what} cannot be scaled: leave data.scale out")
    return "none"


def _unlearnt(name: str, table: StoredTable) -> Feature:
    """A stand-in through which the column can be read."""
    length = table.schema.lists.get(name)
    return Feature(name=name, vector=None if length is None else Vector(mean=(0.0,) * length))


class _Learner:
    """Each step reads the rows through the recipe so far, and adds to it."""

    def __init__(self, dataset: Dataset, options: DataOptions, task: LearningTask, precomputed: bool) -> None:
        self.dataset = dataset
        self.options = options
        self.precomputed = precomputed
        self.notes = list(dataset.notes)
        self.recipe = Recipe(
            task=task,
            n_features=0,
            reading=dataset.options.reading,
            origin=dataset.origin,
            allow_missing_chunks=dataset.options.allow_missing_chunks,
            missing=options.missing,
            labels=options.labels,
            seed=options.seed,
            scale=_scale_kind(dataset, options, precomputed),
        )

    def _set(self, **fields: object) -> None:
        self.recipe = self.recipe.model_copy(update=fields)

    def _source(self, subset: Subset = "train") -> TableSource | MatrixSource:
        return source_of(self.recipe, self.dataset, subset)

    def learn_roles(self, table: StoredTable, faults: Faults) -> Roles:
        roles = assign_roles(table, self.options, self.notes, faults)
        self._set(
            columns=roles.columns,
            header=table.schema.header,
            trailing_separator=not table.schema.header and table.schema.n_implicit > 0,
            features=tuple(_unlearnt(name, table) for name in roles.features),
            target=roles.target,
            weight=roles.weight,
            text=roles.text,
            group=roles.group,
            time=roles.time,
        )
        self.recipe = with_time_format(self.recipe, table, self.options.date_format)
        self._learn_labels()
        return roles

    def learn_table(self, table: StoredTable) -> None:
        faults = Faults()
        roles = self.learn_roles(table, faults)
        subset: Subset = "train"
        try:
            if self.options.on_missing == "drop" and roles.features:
                # What counts as an empty cell depends on a column's kind.
                self._adopt(self._learn_features(table, roles, subset, faults), faults)
                self._set(drop_incomplete=True)
            self._choose_rows()
        except InputError as error:  # the features are still worth a look, in all the rows
            faults.add(roles.target or "", error)
            subset = "all"
        if roles.features:
            features = self._learn_features(table, roles, subset, faults)
            self._adopt(features, faults)
            self.notes += features.notes
        faults.raise_any()

    def _learn_features(self, table: StoredTable, roles: Roles, subset: Subset, faults: Faults) -> Features:
        source = TableSource(self.recipe, self.dataset, table, subset)
        return learn_features(source, roles, self.options, faults)

    def _adopt(self, features: Features, faults: Faults) -> None:
        faults.raise_any()
        if not features.kept:
            raise InputError(f"{self.dataset.name} has no feature column left: {'; '.join(features.blank_notes)}")
        self.notes += features.blank_notes
        self._set(features=tuple(features.kept), n_features=len(features.shift))
        if self.recipe.scale != "none":
            self._set(shift=tuple(features.shift), factor=tuple(features.factor))

    def learn_layout(self, matrix: StoredMatrix) -> None:
        options = self.options
        for key in ("features", "ignore", "categorical", "words", "text", "group", "time"):
            if getattr(options, key) not in (None, ()):
                raise InputError(f"data.{key} is for tables, and {matrix.name} is a plain matrix")
        if options.weight is not None and matrix.weight is None:
            raise InputError(f"data.weight is set, but {matrix.name} has no column or array of weights")
        if self.precomputed and matrix.lowest_index is not None:
            self._set(serials=read_serials(matrix), n_features=matrix.n_rows)
        else:
            base = self._index_base(matrix)
            self._set(index_base=base, n_features=matrix.width - (base or 0))
        if self.recipe.labels:
            self._learn_labels()
        elif self.recipe.task == "classification":  # the array's type says it
            y = matrix.read(Span(0, 1), with_rows=False).y
            self._set(text_labels=y is not None and y.dtype.kind == "U")

    def learn_matrix(self, matrix: StoredMatrix) -> None:
        self.learn_layout(matrix)
        self._choose_rows()
        if self.recipe.scale != "none":
            self._scale_matrix(matrix)

    def _index_base(self, matrix: StoredMatrix) -> int | None:
        zero_based = self.options.zero_based
        if matrix.lowest_index is None or zero_based is None:
            return matrix.lowest_index
        if matrix.lowest_index == 0 and not zero_based:
            raise InputError(f"{matrix.name} has a feature index 0, but data.zero_based is false")
        return 0 if zero_based else 1

    def _learn_labels(self) -> None:
        source = self._source()  # which refuses a table without a target, whatever the task
        if self.recipe.task != "classification":
            return
        kind = label_kind(self.recipe, source.scan_targets())
        self._set(text_labels=kind.is_text, boolean_labels=kind.is_boolean, classes=kind.classes)
        if kind.remarks:
            self.notes.append(f"labels: spellings taken as one: {listing(kind.remarks)}")

    def _choose_rows(self) -> None:
        self.recipe = Splitter(self.recipe, self.dataset, self.options, self.notes).split()

    def _scale_matrix(self, matrix: StoredMatrix) -> None:
        width = self.recipe.n_features
        if width > MAX_SCALED_FEATURES:
            raise InputError(f"data.scale takes at most {MAX_SCALED_FEATURES:,} features; {matrix.name} has {width:,}")
        measures = Measures(width)
        for rows in MatrixSource(self.recipe, self.dataset, matrix, "train").scan():
            measures.add(rows.X)
        shifted = width <= DENSE_WIDTH or matrix.X.n_values >= DENSE_SHARE * matrix.n_rows * width
        shift, spread = measures.scaling(self.recipe.scale, measures.moments.count, shifted)
        self._set(shift=tuple(shift.tolist()) if shifted else (), factor=tuple((1 / spread).tolist()))
        if not shifted:
            self.notes.append("the features are wide and sparse, so they are scaled without shifting, and zeros stay")

    def _scale_target(self) -> None:
        wanted = self.options.scale_target
        self._set(scale_target=self.recipe.scale != "none" if wanted == "auto" else wanted)
        self.notes.append(f"scale_target: {str(self.recipe.scale_target).lower()}")
        if not self.recipe.scale_target:
            return
        measures = Measures(1)
        for rows in self._source().scan(with_rows=False):
            measures.add(np.asarray(rows.y, np.float64)[:, None])
        shift, spread = measures.scaling("standard", measures.moments.count)
        self._set(target_shift=float(shift[0]), target_spread=float(spread[0]))

    def _number_rows(self) -> None:
        """A precomputed kernel finds a row's column by the row's place in the input."""
        if self.recipe.n_train < self.dataset.n_rows:
            raise InputError(
                f"a precomputed kernel trains on every row of {self.dataset.name}: each needs a target, and "
                "data.test must take the place of data.test_fraction and data.sample"
            )
        self._set(serials=self.recipe.serials or tuple(range(1, self.recipe.n_features + 1)))

    def finish(self) -> Recipe:
        self.notes.append(f"scale: {self.recipe.scale}")
        if self.recipe.task == "regression":
            self._scale_target()
        if self.precomputed:
            self._number_rows()
        if not np.isfinite([*self.recipe.shift, self.recipe.target_spread]).all() or 0 in self.recipe.factor:
            raise InputError(f"{self.dataset.name} has values too large to scale in float64")
        return Recipe.model_validate(dict(self.recipe) | {"notes": self.notes})
