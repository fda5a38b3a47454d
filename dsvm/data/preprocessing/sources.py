"""A recipe applied to a dataset: which rows, with what targets, a piece at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block, Matrix
from dsvm.data.cells import Cells, spelt
from dsvm.data.columns import Faults, listing
from dsvm.data.dataset import Dataset
from dsvm.data.preprocessing.boundaries import group_keys, time_keys
from dsvm.data.preprocessing.encoding import DENSE_WIDTH, Place, encode, n_entries, numbers_of
from dsvm.data.preprocessing.holdout import Strata, chosen
from dsvm.data.preprocessing.matching import positional_features, require_inputs, schema_for
from dsvm.data.preprocessing.precomputed import kernel_values
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.preprocessing.scaling import scaled
from dsvm.data.preprocessing.targets import RawTargets, targets_of
from dsvm.data.store.matrices import ENTRY_BYTES, StoredMatrix
from dsvm.data.store.spans import PASS_BYTES, Span
from dsvm.data.store.tables import NUMBER_BYTES, StoredTable
from dsvm.data.study import Study
from dsvm.errors import InputError

Subset: TypeAlias = Literal["train", "test", "labelled", "all"]
Raw = TypeVar("Raw")  # the features of some rows before encoding and scaling: a Matrix, or a table's list of Cells

ENCODING_BYTES = 24  # held for each cell of a table while it is encoded
TERMS_PER_TEXT = 50  # a guess


@dataclass(frozen=True)
class RawBlock(Generic[Raw]):
    """The chosen rows of a span."""

    X: Raw
    place: Place
    y: np.ndarray | None
    weight: np.ndarray | None
    groups: np.ndarray | None  # as keys: see boundaries.py
    times: np.ndarray | None


class _Stored(NamedTuple, Generic[Raw]):
    """All the rows of a span."""

    X: Raw
    targets: RawTargets | None
    weights: Cells | None
    is_complete: np.ndarray | bool = True
    groups: Cells | None = None
    times: Cells | None = None


def source_of(recipe: Recipe, dataset: Dataset, subset: Subset) -> "TableSource | MatrixSource":
    """For "train" and "test", `dataset` must be the training input."""
    if isinstance(dataset.data, StoredTable):
        return TableSource(recipe, dataset, dataset.data, subset)
    return MatrixSource(recipe, dataset, dataset.data, subset)


class RecipeSource(ABC, Generic[Raw]):
    """A `Source`. Tables and matrices differ in how rows are read and encoded, and not in which are chosen."""

    def __init__(self, recipe: Recipe, dataset: Dataset, subset: Subset) -> None:
        if subset == "test" and not recipe.is_split:
            raise InputError("no rows were held out: set data.test_fraction or data.test")
        self.is_split = subset in ("train", "test")
        if not self.is_split:  # another file may spell things in ways of its own
            options = dataset.options
            more = {"labels": recipe.labels | options.labels, "missing": (*recipe.missing, *options.missing)}
            recipe = recipe.model_copy(update=more)
        self.recipe = recipe
        self.data = dataset.data
        self.subset = subset
        self.n_rows = dataset.n_rows
        self.n_features = recipe.n_features
        self.paths = [dataset.location]
        self.n_expected = recipe.n_train if subset == "train" else 0  # a sample may be far smaller than `n_rows`
        self.is_supervised = subset != "all" and recipe.task != "unsupervised"

    @abstractmethod
    def _read(self, span: Span, with_rows: bool) -> _Stored[Raw]: ...

    @abstractmethod
    def _take(self, X: Raw, keep: np.ndarray) -> Raw: ...

    @abstractmethod
    def _encode(self, rows: RawBlock[Raw]) -> Matrix: ...

    @abstractmethod
    def _encoding_bytes(self) -> int:
        """What encoding adds to each row."""

    def pieces(self, max_bytes: int) -> Sequence["RecipePiece[Raw]"]:
        return [RecipePiece(self, span) for span in self.data.spans(max_bytes, self._encoding_bytes())]

    def scan(self, with_rows: bool = True) -> Iterator[RawBlock[Raw]]:
        return (self.raw(span, with_rows) for span in self.data.spans(PASS_BYTES))

    def scan_targets(self) -> Iterator[RawTargets]:
        """Of every row, as they are stored."""
        for span in self.data.spans(PASS_BYTES):
            targets = self._read(span, with_rows=False).targets
            if targets is not None:
                yield targets

    def raw(self, span: Span, with_rows: bool = True) -> RawBlock[Raw]:
        recipe = self.recipe
        stored = self._read(span, with_rows)
        place = Place(self.data.name, np.arange(*span))
        keep = np.ones(len(place.ids), bool) & stored.is_complete
        y = weight = None
        faults = Faults()
        if stored.targets is not None:
            with faults.noting(recipe.target or "target"):
                y, is_present = targets_of(recipe, stored.targets, place)
                keep &= is_present
        weight_name = recipe.weight or "weight"
        if stored.weights is not None:
            with faults.noting(weight_name):
                weight = numbers_of(stored.weights, weight_name, recipe.missing if recipe.columns else (), place)
        faults.raise_any()

        groups = None if stored.groups is None else group_keys(recipe, stored.groups, place)
        times = None if stored.times is None else time_keys(recipe, stored.times, place)
        keep &= self._is_on_this_side(groups, recipe.test_groups_from)
        keep &= self._is_on_this_side(times, recipe.test_times_from)
        if recipe.cuts and self.is_split and not (self.subset == "test" and recipe.has_boundaries):
            strata = self.strata(place.ids[keep], None if y is None else y[keep])
            keep[keep.copy()] = chosen(strata, recipe.cuts, recipe.seed, held_out=self.subset == "test")
        if weight is not None:
            is_bad = keep & ~(weight >= 0)
            if is_bad.any():
                raise InputError(f"{place.cell(weight_name, is_bad.argmax())}: a weight must be a number, 0 or more")
        if keep.all():
            return RawBlock(stored.X, place, y, weight, groups, times)
        kept = (None if column is None else column[keep] for column in (y, weight, groups, times))
        return RawBlock(self._take(stored.X, keep), Place(place.name, place.ids[keep]), *kept)

    def _is_on_this_side(self, keys: np.ndarray | None, boundary: float | None) -> np.ndarray | bool:
        """A row without a time is on neither."""
        if keys is None:
            return True
        if boundary is None:
            return ~np.isnan(keys)
        return keys >= boundary if self.subset == "test" else keys < boundary

    def study(self) -> Study:
        """The keys are NaN for the rows that are not in this subset."""
        recipe = self.recipe
        groups = None if recipe.group is None else np.full(self.n_rows, np.nan)
        times = None if recipe.time is None else np.full(self.n_rows, np.nan)
        study = Study(groups, times, recipe.positive)
        for rows in self.scan(with_rows=False) if study.ties_rows else ():
            if groups is not None:
                groups[rows.place.ids] = rows.groups
            if times is not None:
                times[rows.place.ids] = rows.times
        return study

    def strata(self, ids: np.ndarray, y: np.ndarray | None) -> Strata:
        if y is None or self.recipe.task != "classification":
            return Strata(ids, np.zeros(len(ids), int), [""] if len(ids) else [])
        classes, codes = np.unique(y, return_inverse=True)
        return Strata(ids, codes, [name if isinstance(name, str) else spelt(name) for name in classes.tolist()])

    def load(self, span: Span, with_rows: bool = True) -> Block:
        rows = self.raw(span, with_rows)
        y = rows.y
        if y is not None and self.recipe.task == "regression":
            y = (y.astype(np.float64) - self.recipe.target_shift) / self.recipe.target_spread
        X = self._encode(rows) if with_rows else np.empty((len(rows.place.ids), 0))
        return Block(X, rows.place.ids, y, rows.weight)


@dataclass(frozen=True)
class RecipePiece(Generic[Raw]):
    source: RecipeSource[Raw]
    span: Span

    def load(self) -> Block:
        return self.source.load(self.span)

    def labels(self) -> Block:
        return self.source.load(self.span, with_rows=False)

    @property
    def chunk_bytes(self) -> int:
        return max(array.chunk_bytes for array in self.source.data.arrays)


class TableSource(RecipeSource[list[Cells]]):
    def __init__(self, recipe: Recipe, dataset: Dataset, table: StoredTable, subset: Subset) -> None:
        super().__init__(recipe, dataset, subset)
        self.table = table
        schema = schema_for(recipe, table)
        target = dataset.options.target
        if recipe.target is not None and (target is None or schema.find(recipe.target) is not None):
            target = recipe.target
        self.features = recipe.features if recipe.columns else positional_features(recipe, schema, target, table.name)
        inputs = recipe.inputs or [feature.name for feature in self.features]
        self.positions = require_inputs(schema, inputs, self.features, table.name)

        self.extras: dict[str, int] = {}  # the positions of the columns with other roles, where they are needed
        if self.is_supervised:
            if target is None:
                raise InputError(f"set data.target to one of the columns of {table.name}: {listing(schema.explicit)}")
            [self.extras["target"]] = schema.require_values([target], table.name, "data.target")
        if subset == "train" and recipe.weight is not None:
            [self.extras["weight"]] = schema.require_values([recipe.weight], table.name, "data.weight")
        for role, column in (("group", recipe.group), ("time", recipe.time)):
            if self.is_split and column is not None:
                [self.extras[role]] = schema.require_values([column], table.name, f"data.{role}")

    def _read(self, span: Span, with_rows: bool) -> _Stored[list[Cells]]:
        is_dropping = self.recipe.drop_incomplete and self.is_split
        positions = self.positions if with_rows or is_dropping else []
        columns = self.table.read(span, [*positions, *self.extras.values()])
        X = columns[: len(positions)]
        extras = dict(zip(self.extras, columns[len(positions) :], strict=True))
        is_complete = np.ones(span.stop - span.start, bool)
        if is_dropping:
            for feature, cells in zip(self.features, X, strict=False):
                if feature.kind != "words":  # no text is a text
                    is_complete &= ~cells.without(self.recipe.missing, numeric=feature.kind != "category").is_empty
        return _Stored(
            X, extras.get("target"), extras.get("weight"), is_complete, extras.get("group"), extras.get("time")
        )

    def _take(self, X: list[Cells], keep: np.ndarray) -> list[Cells]:
        return [cells[keep] for cells in X]

    def _encode(self, rows: RawBlock[list[Cells]]) -> Matrix:
        return encode(self.recipe, self.features, rows.X, rows.place)

    def _encoding_bytes(self) -> int:
        dense_width = self.n_features if self.n_features <= DENSE_WIDTH else 0
        n_values = sum(n_entries(feature) or TERMS_PER_TEXT for feature in self.features)
        return ENCODING_BYTES * n_values + NUMBER_BYTES * dense_width


class MatrixSource(RecipeSource[Matrix]):
    def __init__(self, recipe: Recipe, dataset: Dataset, matrix: StoredMatrix, subset: Subset) -> None:
        super().__init__(recipe, dataset, subset)
        self.matrix = matrix
        if recipe.text is not None or any(feature.kind != "number" for feature in recipe.features):
            raise InputError(f"{matrix.name} is a matrix, but the model takes a table of: {listing(recipe.inputs)}")
        if self.is_supervised and matrix.y is None:
            raise InputError(
                f"{matrix.name} has no labels. A zarr group or .npz file needs an array y (or data.arrays), and a "
                ".npy file needs data.target"
            )
        self.base = 0  # the index of the first feature
        self.width = recipe.n_features  # of the rows before scaling
        if recipe.serials:
            return
        if matrix.lowest_index is not None:
            self.base = self._base(matrix.lowest_index, dataset.options.zero_based)
            self.width = max(recipe.n_features, matrix.width - self.base)
            if matrix.lowest_index < self.base:
                self.width += 1
        elif recipe.takes_wider_rows and matrix.width > recipe.n_features:
            self.width = matrix.width
        elif matrix.width != recipe.n_features:
            raise InputError(f"{matrix.name} has {matrix.width} features, but the model takes {recipe.n_features}")
        if not recipe.drops_extra_features:
            self.n_features = self.width

    def _base(self, lowest_index: int, zero_based: bool | None) -> int:
        if zero_based is not None:
            return 0 if zero_based else 1
        return lowest_index if self.recipe.index_base is None else self.recipe.index_base

    def _read(self, span: Span, with_rows: bool) -> _Stored[Matrix]:
        block = self.matrix.read(span, with_rows)
        weights = Cells(block.weight) if self.subset == "train" and block.weight is not None else None
        X = self._aligned(block.X) if with_rows else block.X
        return _Stored(X, block.y if self.is_supervised else None, weights)

    def _aligned(self, X: Matrix) -> Matrix:
        """With the model's first feature in column 0. With base 1, an index 0 is one more unseen one, and goes last."""
        if self.recipe.serials:
            return kernel_values(self.recipe, X, self.matrix.lowest_index is not None, self.matrix.name)
        if not sparse.issparse(X) and self.width == self.recipe.n_features:
            return X
        rows = sparse.csr_array(X)
        indices = np.where(rows.indices == 0, self.width, rows.indices) - 1 if self.base else rows.indices
        rows = sparse.csr_array(
            (rows.data, indices.astype(np.int32, copy=False), rows.indptr), shape=(X.shape[0], self.width)
        )
        rows.sort_indices()
        return rows

    def _take(self, X: Matrix, keep: np.ndarray) -> Matrix:
        return X[keep]

    def _encode(self, rows: RawBlock[Matrix]) -> Matrix:
        return scaled(self.recipe, rows.X)

    def _encoding_bytes(self) -> int:
        becomes_dense = self.recipe.shift or self.recipe.serials
        return ENTRY_BYTES * self.recipe.n_features if becomes_dense else 0
