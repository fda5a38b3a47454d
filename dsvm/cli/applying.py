"""What the commands that take a model and data share: opening both, and streaming the one through the other."""

import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from dsvm.cli.cluster import open_cluster
from dsvm.cli.config import cluster_of
from dsvm.cli.progress import Progress, showing_progress
from dsvm.cli.run_folder import MODEL
from dsvm.data.blocks import Block, Source
from dsvm.data.dataset import Dataset, open_data
from dsvm.data.location import Location
from dsvm.data.lock import locked
from dsvm.data.options import DataOptions
from dsvm.data.recipe import Recipe
from dsvm.errors import InputError
from dsvm.model.file import read_model
from dsvm.model.model import Model
from dsvm.runtime.executor import Executor, Task

PIECE_BYTES = 8e6


class Applied(NamedTuple):
    dataset: Dataset
    recipe: Recipe
    client: Any
    progress: Progress


def open_model(path: str, options: DataOptions) -> tuple[Model, Location]:
    """A run's folder stands for its model."""
    location = Location.of(path, options.storage_options)
    if (location / MODEL).exists():
        location /= MODEL
    return read_model(location), location


def _recipe_of(model: Model, options: DataOptions) -> Recipe:
    """A model from Python or from LIBSVM takes the numbers as they are."""
    if model.recipe is not None:
        return model.recipe
    task: Any = model.task
    recipe = Recipe.plain(model.n_inputs, task, model.feature_names or ())
    if model.features is not None and model.features.takes_text:
        if not isinstance(options.text, str):
            raise InputError("this model takes strings: name their column with --set text=COLUMN")
        recipe = recipe.model_copy(update={"columns": (options.text,), "text": options.text})
    return recipe.model_copy(update={"text_labels": model.classes is not None and model.classes.dtype.kind in "UO"})


@contextmanager
def applying(args: Namespace, model: Model, options: DataOptions) -> Iterator[Applied]:
    with ExitStack() as stack:
        progress, recipe = stack.enter_context(showing_progress(args.quiet)), _recipe_of(model, options)
        connect = stack.enter_context(open_cluster(cluster_of(args)))
        folder = args.work_dir or stack.enter_context(tempfile.TemporaryDirectory(prefix="dsvm-"))
        stack.enter_context(locked(scratch := Location.of(folder, options.storage_options)))
        progress.announce_compiling()
        progress.phase("opening the data")
        dataset = open_data(args.data, options, scratch, like=recipe)
        progress.note(*dataset.notes, *(() if args.command == "verify" else recipe.survey(dataset).notes))
        yield Applied(dataset, recipe, connect(), progress)


def _itself(model: Model) -> Model:
    return model


def _apply(interpret: Callable[..., Any], model: Model, piece: Any) -> Any:
    block: Block = piece.load()
    return interpret(model, model.values(block.X), block.y)


def stream(
    executor: Executor, model: Model, source: Source, interpret: Callable[..., Any], progress: Progress
) -> Iterator[tuple[Any, Any]]:
    """Each piece with its `interpret(model, values, y)`, in order. Only a few pieces' results exist at a time."""
    executor.check_paths(source.paths)
    outputs = len(model.expansion.intercept)
    size = min(PIECE_BYTES, executor.memory()[0] / 8) * min(1, max(source.n_features, 4) / outputs)
    pieces, window = source.pieces(int(size) + 1), 2 * executor.slots
    (shared,) = executor.start([Task("model", _itself, (model,))])
    for first in range(0, len(pieces), window):
        progress.phase("predicting", first, len(pieces))
        batch = pieces[first : first + window]
        results = executor.run([Task("predict", _apply, (interpret, shared, piece)) for piece in batch])
        yield from zip(batch, results, strict=True)
