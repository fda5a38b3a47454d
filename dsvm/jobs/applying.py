"""What the jobs that take a model and data share: opening both, and streaming the one through the other."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import numpy as np

from dsvm.data.blocks import Piece, Source
from dsvm.data.dataset import Dataset, open_data
from dsvm.data.location import Location
from dsvm.data.lock import locked
from dsvm.data.options import DataOptions
from dsvm.data.preprocessing.recipe import LearningTask, Recipe
from dsvm.data.preprocessing.survey import survey as survey_rows
from dsvm.errors import InputError
from dsvm.jobs.cluster import Workforce, open_cluster
from dsvm.jobs.config import Cluster
from dsvm.jobs.progress import Progress
from dsvm.jobs.run_folder import MODEL
from dsvm.model.file import read_model
from dsvm.model.model import Model
from dsvm.planner.streaming import plan_stream
from dsvm.runtime.executor import Executor
from dsvm.runtime.tasks import Ref, task

if TYPE_CHECKING:
    from dsvm.estimators.base import KernelMachine

Result = TypeVar("Result")
Interpret = Callable[[Model, np.ndarray, np.ndarray | None], Result]
"""From a model, its raw values on some rows, and their targets if they have any. It runs on the workers."""


@dataclass(frozen=True)
class NewData:
    """The data for a fitted model, how to read it, and where to do the work."""

    location: Location
    options: DataOptions
    cluster: Cluster
    work_dir: str | os.PathLike[str] | None = None  # keeps the converted input; by default a temporary folder holds it

    @property
    def files(self) -> list[Location]:
        """What no output may replace."""
        location = self.location
        return [location, *map(Location.of, location.fs.glob(location.path))] if location.is_local else [location]


class OpenData(NamedTuple):
    dataset: Dataset
    recipe: Recipe
    client: Workforce


class OpenModel(NamedTuple):
    model: Model
    files: list[Location]  # what it was read from, which no output may replace


def model_file(path: str | os.PathLike[str], options: DataOptions) -> Location:
    """A run's folder stands for its model."""
    location = Location.of(path, options.storage_options)
    return location / MODEL if (location / MODEL).exists() else location


def open_model(model: "KernelMachine | str | os.PathLike[str]", options: DataOptions) -> OpenModel:
    if isinstance(model, str | os.PathLike):
        file = model_file(model, options)
        return OpenModel(read_model(file), [file])
    fitted = getattr(model, "best_estimator_", model)
    if not hasattr(fitted, "model_"):
        raise InputError("`model` must be one of dsvm's estimators, fitted, or a model file or a run's folder")
    return OpenModel(fitted.model_, [])


@contextmanager
def open_for(model: Model, data: NewData, progress: Progress, survey: bool = True) -> Iterator[OpenData]:
    """`survey` takes a pass over the rows, to tell of empty cells and unseen categories."""
    recipe = recipe_of(model, data.options)
    with ExitStack() as stack:
        connect = stack.enter_context(open_cluster(data.cluster))
        folder = data.work_dir or stack.enter_context(tempfile.TemporaryDirectory(prefix="dsvm-"))
        scratch = Location.of(folder, data.options.storage_options)
        stack.enter_context(locked(scratch))
        progress.libraries_loaded()
        progress.phase("opening the data")
        dataset = open_data(data.location, data.options, scratch, like=recipe)
        progress.note(*dataset.notes)
        if survey:
            progress.note(*survey_rows(recipe, dataset).notes)
        yield OpenData(dataset, recipe, connect())


def recipe_of(model: Model, options: DataOptions) -> Recipe:
    """A model from Python has none of its own, and takes the numbers as they are."""
    if model.recipe is not None:
        return model.recipe
    precomputed = model.expansion.kernel.name == "precomputed"
    recipe = Recipe.plain(model.n_inputs, cast(LearningTask, model.task), model.feature_names or (), precomputed)
    if model.features is not None and model.features.takes_text:
        if not isinstance(options.text, str):
            raise InputError("this model takes strings: name their column with --set text=COLUMN")
        recipe = recipe.model_copy(update={"columns": (options.text,), "text": options.text})
    return recipe.model_copy(update={"text_labels": model.classes is not None and model.classes.dtype.kind in "UO"})


def for_workers(model: Model, client: Workforce) -> Model:
    if not client:
        return model
    from dsvm.estimators.workers import sendable  # a job in this process does without the training stack

    return sendable(model, client)


def _apply(interpret: Interpret[Result], shared: Ref[Model], piece: Piece, for_labels: bool) -> Result:
    model = shared.get()
    block = piece.load()
    return interpret(model, model.values_for_labels(block.X) if for_labels else model.values(block.X), block.y)


def stream(
    executor: Executor,
    model: Model,
    source: Source,
    interpret: Interpret[Result],
    progress: Progress,
    for_labels: bool = False,
) -> Iterator[tuple[Piece, Result]]:
    """Each piece with its result, in order. Only a few pieces' results exist at a time.

    `for_labels` says that `interpret` passes the values only to `predict`.
    """
    executor.check_paths(source.paths)
    machines = executor.machines
    plan = plan_stream(machines.task_bytes, machines.threads, source.n_features, len(model.expansion.intercept))
    pieces = source.pieces(plan.piece_bytes)
    shared = executor.share(model)
    for first in range(0, len(pieces), plan.pieces_at_once):
        progress.phase("predicting", first, len(pieces))
        batch = pieces[first : first + plan.pieces_at_once]
        results = executor.run([task("predict", _apply, interpret, shared, piece, for_labels) for piece in batch])
        yield from zip(batch, results, strict=True)
