"""`start_from`: the model of an earlier run as the start of this one, whatever rows were added, removed or moved."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from dsvm.cascade.door import Earlier, Guess, RowValues
from dsvm.data.blocks import Block, Matrix, load
from dsvm.data.fingerprint import fingerprint
from dsvm.data.location import Location
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.row_keys import NOWHERE, find_keys, row_keys
from dsvm.errors import InputError
from dsvm.estimators.base import KernelMachine
from dsvm.estimators.solutions import guesses_of
from dsvm.estimators.svm import SVM
from dsvm.jobs.applying import model_file, recipe_of
from dsvm.jobs.config import Config
from dsvm.jobs.progress import Progress
from dsvm.jobs.row_values import KnownRows, read_values
from dsvm.jobs.run_folder import MODEL, VALUES
from dsvm.model.file import read_model
from dsvm.model.model import TASKS, Model
from dsvm.planner.carrying import DEPARTED_BYTES


@dataclass(frozen=True)
class Start:
    file: Location
    fingerprint: str
    model: Model
    recipe: Recipe

    @classmethod
    def of(cls, config: Config) -> Self | None:
        if config.start_from is None:
            return None
        file = model_file(config.start_from, config.data)
        model = read_model(file)
        if model.expansion.kernel.name == "precomputed":
            raise InputError(f"start_from: {file} has a precomputed kernel, whose rows cannot be known again")
        return cls(file, fingerprint(file), model, recipe_of(model, config.data))

    def prepare(self, estimator: KernelMachine) -> None:
        """`gamma: scale` is a kind of scaling, so it keeps its value too."""
        if TASKS[estimator.type] != self.model.task:
            raise InputError(
                f"start_from: {self.file} is of type {self.model.type}, and model.type is {estimator.type}"
            )
        kernel = self.model.expansion.kernel
        if estimator.gamma == "scale" and estimator.kernel == kernel.name and "gamma" in kernel.parameters:
            estimator.set_params(gamma=kernel.gamma)

    def applied(
        self, estimator: KernelMachine, know_rows: Callable[[], KnownRows], width: int, progress: Progress
    ) -> AbstractContextManager[None]:
        """While this is open, the estimator's fit starts from the model's multipliers, if they are of any use."""
        obstacle = self._obstacle(estimator)
        if obstacle or not isinstance(estimator, SVM):
            progress.note(f"start_from: only the encoding is kept, since {obstacle}")
            return nullcontext()
        progress.phase("matching the rows")
        return estimator._starting_at(self._guesses(estimator, know_rows(), width, progress))

    def _obstacle(self, estimator: KernelMachine) -> str | None:
        """Why the model's multipliers are of no use to this estimator."""
        model = self.model
        if not isinstance(estimator, SVM) or model.type != estimator.type:
            return f"it is of type {model.type}"
        if model.features is not None:
            return "its features were learnt from other rows"
        if model.certificate is not None and not model.certificate.exact:
            return "its coefficients are those of a basis"
        return None

    def _guesses(self, estimator: SVM, rows: KnownRows, width: int, progress: Progress) -> list[Guess] | None:
        model = self.model
        if model.classes is not None and np.unique(np.asarray(rows.y)).tolist() != model.classes.tolist():
            progress.note("start_from: only the encoding is kept, since the classes have changed")
            return None
        places = self._support_places(rows)
        has_left = (places == NOWHERE) | ~rows.has_weight[places]  # without weight, a row has no multiplier
        progress.note(f"start_from: found {(~has_left).sum():,} of its {len(places):,} support vectors again")
        unused_ids = rows.ids[-1] + 1 + np.arange(len(places))
        moved = replace(model, ids=np.where(has_left, unused_ids, rows.ids[places]))
        guesses = estimator._guesses_from(moved)
        if len(guesses) > 1 or not np.array_equal(guesses[0].beta, guesses_of(model)[0].beta):  # or C has changed
            return guesses
        values = self._values(rows)
        n_new = len(rows.ids) - len(values.ids) if len(values.ids) else max(len(rows.ids) - model.n_rows, 0)
        earlier = Earlier(model.expansion.kernel, values, _departed(moved, has_left, width), n_new)
        return [guesses[0]._replace(earlier=earlier)]

    def _support_places(self, rows: KnownRows) -> np.ndarray:
        """Among the rows. One whose class has changed is another row."""
        model = self.model
        keys = np.concatenate([rows.keys[:0], *(row_keys(load(block).X) for block in model.expansion.blocks)])
        if model.classes is None:
            return find_keys(keys, rows.keys, once=True)
        numbers = model.classes.searchsorted(np.asarray(rows.y))
        return find_keys(keys + model.labels.astype(np.uint64), rows.keys + numbers.astype(np.uint64), once=True)

    def _values(self, rows: KnownRows) -> RowValues:
        beside = Location(self.file.url.removesuffix(MODEL) + VALUES, self.file.options)
        left = read_values(beside, self.fingerprint)
        places = find_keys(rows.keys, left.keys)
        is_known = places != NOWHERE
        return RowValues(rows.ids[is_known], left.values[places[is_known]], left.error[places[is_known]])


def _departed(model: Model, has_left: np.ndarray, width: int) -> list[Block]:
    """Those support vectors, with their β for weights. Sparse rows take the new data's `width`."""
    blocks = []
    first = 0
    for block, W in model.expansion.parts():
        own = slice(first, first + len(block))
        first = own.stop
        beta = np.bincount(W.row, W.value, len(block)) * model.statistics["unit"][0]
        gone = Block(block.X, model.ids[own], weight=beta).take(np.flatnonzero(has_left[own]))
        if gone.X.shape[1] < width:
            gone = replace(gone, X=_widened(gone.X, width))
        if len(gone):
            blocks.append(gone)
    return _joined(blocks)


def _joined(blocks: list[Block]) -> list[Block]:
    """Each block costs a pass over the partitions, so there are as few as a message's size allows."""
    numbers = np.cumsum([block.__sizeof__() for block in blocks]) // DEPARTED_BYTES
    return [Block.join([blocks[i] for i in np.flatnonzero(numbers == number)]) for number in np.unique(numbers)]


def _widened(X: Matrix, width: int) -> Matrix:
    rows = sparse.csr_array(X)
    rows.resize((X.shape[0], width))
    return rows
