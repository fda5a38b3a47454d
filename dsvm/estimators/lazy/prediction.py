"""Apply a model to lazy rows, chunk by chunk."""

import uuid
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, cast

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from dsvm.cascade.door import find_client
from dsvm.data.blocks import Block, Matrix, Piece
from dsvm.errors import RunError
from dsvm.estimators.containers import Column, DaskCollection, Lazy, Unevaluated, is_zarr
from dsvm.estimators.lazy.graph import Chunk, Chunks, Graph, columns_of, joint_graph
from dsvm.estimators.lazy.stores import Node
from dsvm.estimators.workers import require_dsvm_on_scheduler
from dsvm.planner.models import LAZY_PIECE_BYTES

if TYPE_CHECKING:
    import zarr

Predictor: TypeAlias = Callable[[Chunk], np.ndarray]


def predict_lazily(predict: Predictor, X: Lazy, empty: np.ndarray) -> da.Array:
    """`predict` on each chunk of rows; `empty` is its result for no rows."""
    _check_active_cluster()
    sizes: list[float]
    if is_zarr(X):
        graph, sizes = _zarr_graph(X)
    else:
        graph = Graph.of(cast(DaskCollection, X), optimise=True)
        sizes = list(X.chunks[0]) if isinstance(X, da.Array) else graph.map(len).compute()
        if graph.has_no_set_order:
            warnings.warn(
                "Dask may put the rows of this shuffled or merged DataFrame in another order each time it computes it. "
                "To match the predictions with their rows, `persist` it first",
                stacklevel=2,
            )
    graph = graph.map(partial(_predict_chunk, predict, empty))
    name = f"dsvm-predict-{uuid.uuid4().hex}"
    layer: dict[Key, Node] = {}
    for i, (output, size) in enumerate(zip(graph.outputs, sizes, strict=True)):
        key = (name, i, 0) if empty.ndim == 2 else (name, i)
        layer[key] = Task(key, _of_size, TaskRef(output), size)
    chunks = (tuple(sizes), *((width,) for width in empty.shape[1:]))
    return da.Array(graph.needed() | layer, name, chunks, meta=empty)


def _check_active_cluster() -> None:
    client = find_client(None)
    if client is not None:
        require_dsvm_on_scheduler(client)


def _zarr_graph(X: "zarr.Array") -> tuple[Graph, list[float]]:
    from dsvm.data.store.foreign import ZarrSource

    pieces = ZarrSource(X).pieces(LAZY_PIECE_BYTES)
    name = f"dsvm-read-{uuid.uuid4().hex}"
    tasks: dict[Key, Node] = {(name, i): Task((name, i), _rows_of, piece) for i, piece in enumerate(pieces)}
    return Graph(tasks, list(tasks)), [piece.span.stop - piece.span.start for piece in pieces]


def _rows_of(piece: Piece) -> Matrix:
    return piece.load().X


def _predict_chunk(predict: Predictor, empty: np.ndarray, chunk: Chunk) -> np.ndarray:
    return empty if chunk is None or not chunk.shape[0] else predict(chunk)


def _of_size(results: np.ndarray, size: float) -> np.ndarray:
    if not np.isnan(size) and len(results) != size:
        raise RunError(
            f"a chunk of X had {size:,} rows, and now has {len(results):,}: Dask gives other rows each time it "
            "computes X. Give its random steps a seed, or `persist` it first"
        )
    return results


def predict_beside_labels(predict: Predictor, X: Lazy, y: Column, weight: Column, empty: np.ndarray) -> Block:
    """A block whose X is the results, from the same evaluation as its labels and weights."""
    _check_active_cluster()
    if is_zarr(X):
        X = predict_lazily(predict, X, empty)
        predict = np.asarray
    given = Unevaluated(cast(DaskCollection, X), y, weight)
    evaluated: list[Chunks] = joint_graph(given).map(partial(_predict_chunks, predict, empty)).compute()
    results = np.concatenate([chunks.X for chunks in evaluated])
    columns = columns_of(given, evaluated, len(results))
    return Block(results, np.arange(len(results)), columns.y, columns.weight)


def _predict_chunks(predict: Predictor, empty: np.ndarray, chunks: Chunks) -> Chunks:
    return chunks._replace(X=_predict_chunk(predict, empty, chunks.X))
