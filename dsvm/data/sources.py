"""A recipe applied to a dataset: which rows, with what targets, a piece at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block
from dsvm.data.cells import Cells, as_number, find_column, listing, require_column, spelt
from dsvm.data.dataset import PASS_BYTES, Dataset
from dsvm.data.encoding import DENSE_WIDTH, Place, encode, numbers_of, rebased, scaled, slots_of, unnamed_columns
from dsvm.data.matrices import Span, StoredMatrix
from dsvm.data.recipe import Feature, Recipe, Rows, Survey
from dsvm.data.selection import Strata, chosen
from dsvm.data.store import StoredTable
from dsvm.errors import InputError


@dataclass(frozen=True)
class RawRows:
    """The chosen rows of a span, before encoding and scaling."""

    X: Any  # a Matrix, or a table's list of Cells
    place: Place
    y: np.ndarray | None
    weight: np.ndarray | None


class RecipeSource:
    def __init__(self, recipe: Recipe, dataset: Dataset, rows: Rows) -> None:
        if rows == "test" and not recipe.cuts:
            raise InputError("no rows were held out: set data.test_fraction or data.test")
        options = dataset.options
        if rows in ("labelled", "all"):  # another file may spell things in ways of its own
            more = {"labels": recipe.labels | options.labels, "missing": (*recipe.missing, *options.missing)}
            recipe = recipe.model_copy(update=more)
        self.recipe, self.data, self.rows, self.features = recipe, dataset.data, rows, recipe.features
        self.n_rows, self.n_features, self.paths = dataset.n_rows, recipe.n_features, [dataset.location]
        self.n_expected = recipe.n_train if rows == "train" else 0  # a sample may be far smaller than `n_rows`
        self.supervised = rows != "all" and recipe.task != "unsupervised"
        self.weighted = rows == "train" and recipe.weight is not None
        if isinstance(self.data, StoredTable):
            self._match_table(self.data, options.target)
        else:
            self._match_matrix(self.data, options.zero_based)

    def _match_table(self, table: StoredTable, target: int | str | None) -> None:
        recipe, names = self.recipe, table.columns
        if recipe.columns and not table.header:
            if recipe.header:
                raise InputError(f"{table.name} has no header, but the model needs: {listing(recipe.inputs)}")
            if names != recipe.columns:
                names = tuple(unnamed_columns(recipe, len(names), table.name))
        if recipe.target is not None and (target is None or find_column(recipe.target, names) is not None):
            target = recipe.target
        if not recipe.columns:  # a model of a plain matrix takes the other columns in order
            label = None if target is None else find_column(target, names)
            self.features = tuple(Feature(name=name) for i, name in enumerate(names) if i != label)
            if len(self.features) != recipe.n_features:
                raise InputError(
                    f"{table.name} has {len(self.features)} columns, but the model takes {recipe.n_features} "
                    "features. data.target names a column of labels"
                )
        inputs = recipe.inputs if recipe.columns else [feature.name for feature in self.features]
        self.positions = [require_column(name, names, table.name, "a feature of the model") for name in inputs]
        self.extras = []  # the target, then the weight
        if self.supervised:
            if target is None:
                raise InputError(f"set data.target to one of the columns of {table.name}: {listing(names)}")
            self.extras.append(require_column(target, names, table.name, "data.target"))
        if self.weighted:
            self.extras.append(require_column(str(recipe.weight), names, table.name, "data.weight"))

    def _match_matrix(self, matrix: StoredMatrix, zero_based: bool | None) -> None:
        recipe, width = self.recipe, matrix.X.shape[1]
        if recipe.text is not None or any(feature.categories for feature in recipe.features):
            raise InputError(f"{matrix.name} is a matrix, but the model takes a table of: {listing(recipe.inputs)}")
        if self.supervised and matrix.y is None:
            raise InputError(
                f"{matrix.name} has no labels. A zarr group or .npz file needs an array y (or data.arrays), and a "
                ".npy file needs data.target"
            )
        self.base = 0
        if matrix.lowest_index is not None:
            trained = matrix.lowest_index if recipe.index_base is None else recipe.index_base
            self.base = trained if zero_based is None else int(not zero_based)
            self.n_features = max(recipe.n_features, width - self.base) + (matrix.lowest_index < self.base)
        elif recipe.origin == "libsvm" and width > recipe.n_features:  # such a model does not know its rows' width
            self.n_features = width
        elif width != recipe.n_features:
            raise InputError(f"{matrix.name} has {width} features, but the model takes {recipe.n_features}")

    def pieces(self, max_bytes: int) -> Sequence["RecipePiece"]:
        recipe = self.recipe
        if isinstance(self.data, StoredTable):
            grown = 24 * len(self.features) + (8 * recipe.n_features if recipe.n_features <= DENSE_WIDTH else 0)
        else:
            grown = 12 * recipe.n_features if recipe.shift else 0
        return [RecipePiece(self, span) for span in self.data.spans(max_bytes, grown)]

    def scan(self, with_rows: bool = True) -> Iterator[RawRows]:
        return (self.raw(span, with_rows) for span in self.data.spans(PASS_BYTES))

    def raw(self, span: Span, with_rows: bool = True) -> RawRows:
        recipe, place = self.recipe, Place(self.data.name, np.arange(*span))
        keep, y, weight = np.ones(len(place.ids), bool), None, None
        if isinstance(self.data, StoredTable):
            dropping = recipe.drop_incomplete and self.rows in ("train", "test")
            positions = self.positions if with_rows or dropping else []
            columns = self.data.read(*span, [*positions, *self.extras])
            X = columns[: len(positions)]
            if self.supervised:
                y, keep = self._targets(columns[len(positions)], place)
            if self.weighted:
                weight = numbers_of(columns[-1], str(recipe.weight), recipe.missing, place)
            for feature, cells in zip(self.features, X, strict=False) if dropping else ():
                keep &= ~cells.without(recipe.missing, numeric=feature.categories is None).is_empty
        else:
            block = self.data.read(*span, with_rows)
            X, weight = block.X, block.weight if self.rows == "train" else None
            if sparse.issparse(X) or self.n_features > recipe.n_features:
                X = rebased(sparse.csr_array(X), self.base, self.n_features)
            if self.supervised and block.y is not None:
                y, keep = self._targets(block.y, place)
        if recipe.cuts and self.rows in ("train", "test"):
            strata = self.strata(place.ids[keep], None if y is None else y[keep])
            keep[keep.copy()] = chosen(strata, recipe.cuts, recipe.seed, self.rows == "test")
        if not keep.all():
            X = [cells[keep] for cells in X] if isinstance(X, list) else X[keep]
            y, weight = (None if values is None else values[keep] for values in (y, weight))
            place = Place(place.name, place.ids[keep])
        if weight is not None and len(bad := np.flatnonzero(~(weight >= 0))):
            raise InputError(f"{place.cell(recipe.weight or 'weight', bad[0])}: a weight must be a number, 0 or more")
        return RawRows(X, place, y, weight)

    def strata(self, ids: np.ndarray, y: np.ndarray | None) -> Strata:
        if y is None or self.recipe.task != "classification":
            return ids, np.zeros(len(ids), int), [""] if len(ids) else []
        classes, codes = np.unique(y, return_inverse=True)
        return ids, codes, [name if isinstance(name, str) else spelt(name) for name in classes.tolist()]

    def label_cells(self, labels: Cells | np.ndarray) -> Cells:
        """The targets as cells, renamed by `labels`."""
        recipe = self.recipe
        if not isinstance(labels, Cells):
            text = labels.dtype.kind == "U"
            labels = Cells(np.full(len(labels), np.nan), labels.astype(object)) if text else Cells(labels.astype(float))
        if recipe.labels or labels.text is not None:
            codes, names = labels.distinct()
            names = [recipe.labels.get(name, name) for name in names]
            numbers = np.array([as_number(name) for name in names])[codes]
            labels = Cells(numbers, np.array(names, object)[codes])
        return labels.without(recipe.missing)

    def _targets(self, labels: Cells | np.ndarray, place: Place) -> tuple[np.ndarray, np.ndarray]:
        """The targets, and which rows have one."""
        recipe = self.recipe
        if isinstance(labels, np.ndarray) and labels.dtype.kind in "biu" and not (recipe.labels or recipe.text_labels):
            return labels, np.ones(len(labels), bool)
        cells = self.label_cells(labels)
        if recipe.text_labels:
            codes, names = cells.distinct()
            y = np.array(names, str)[codes]
            return y, y != ""
        y = numbers_of(cells, recipe.target or "target", recipe.missing, place)
        present = ~np.isnan(y)
        whole = np.where(present, y, 0.0)
        if recipe.task == "classification" and (whole == np.rint(whole)).all() and (np.abs(whole) <= 2**53).all():
            return whole.astype(np.int64), present
        return y, present

    def load(self, span: Span) -> Block:
        recipe, rows = self.recipe, self.raw(span)
        X = encode(recipe, self.features, rows.X, rows.place) if isinstance(rows.X, list) else scaled(recipe, rows.X)
        y = rows.y
        if y is not None and recipe.task == "regression":
            y = (y.astype(np.float64) - recipe.target_shift) / recipe.target_spread
        return Block(X, rows.place.ids, y, rows.weight)

    def survey(self) -> Survey:
        unseen, imputed, missing = Counter[str](), Counter[str](), self.recipe.missing
        for rows in self.scan() if isinstance(self.data, StoredTable) else ():
            for feature, cells in zip(self.features, rows.X, strict=False):
                if feature.categories is None:
                    imputed[feature.name] += int(np.isnan(numbers_of(cells, feature.name, missing, rows.place)).sum())
                else:
                    unseen[feature.name] += int((slots_of(cells, feature.categories, missing) < 0).sum())
        return Survey(unseen=+unseen, imputed=+imputed)


@dataclass(frozen=True)
class RecipePiece:
    source: RecipeSource
    span: Span

    def load(self) -> Block:
        return self.source.load(self.span)
