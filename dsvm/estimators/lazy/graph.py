"""One Dask graph for X, y and the weights together.

Evaluated apart, they may come in different orders: a shuffle on disk, or a user's own random function, gives other
rows each time. Dask's optimiser would also give X and y a shuffle each, so their graphs are joined unoptimised.
"""

import re
import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key

from dsvm.data.location import Location
from dsvm.errors import InputError
from dsvm.estimators.containers import (
    Column,
    DaskCollection,
    Lazy,
    Unevaluated,
    as_column,
    as_labels,
    as_weights,
    is_dask,
    is_zarr,
)
from dsvm.estimators.lazy.stores import Node, StrictStores

if TYPE_CHECKING:
    from distributed import Future

Chunk: TypeAlias = Any
"""Whatever a collection's tasks give: a NumPy or sparse array, or a pandas frame or series."""

_SHUFFLE_STEP = re.compile(r"shuffle-partition-|shuffle-transfer-|hash-join-transfer-|(task|simple)shuffle-")
_DISK_SHUFFLE_STEP = "shuffle-partition-"


class Chunks(NamedTuple):
    """The nth chunk of each collection; None for one that is in memory, or has fewer. Their lengths may differ."""

    X: Chunk
    y: Chunk
    weight: Chunk
    groups: Chunk


@dataclass(frozen=True)
class Graph:
    """Tasks, of which `outputs` name one for each chunk of rows, in order."""

    tasks: dict[Key, Node]
    outputs: list[Key]
    paths: Sequence[Location] = ()  # of the zarr stores that it reads

    @classmethod
    def of(cls, collection: DaskCollection, optimise: bool) -> Self:
        """To `optimise` a DataFrame is to read only the columns that it needs."""
        if isinstance(collection, da.Array):
            optimise = False  # that would drop the futures of a persisted array
            if collection.ndim == 2:
                collection = collection.rechunk({1: -1}, method="tasks")
        chunks = np.array(collection.to_delayed(optimize_graph=optimise), object).ravel()
        stores = StrictStores()
        tasks = stores.replace(dict(chunks[0].dask))
        return cls(tasks, [chunk.key for chunk in chunks], stores.paths)

    def map(self, function: Callable[[Chunk], object]) -> Self:
        """`function` on each output. It is a node of its own, so it travels once however large it is."""
        name = f"dsvm-chunk-{uuid.uuid4().hex}"
        function_key = f"dsvm-function-{uuid.uuid4().hex}"
        layer: dict[Key, Node] = {
            (name, i): Task((name, i), _call, TaskRef(function_key), TaskRef(key)) for i, key in enumerate(self.outputs)
        }
        tasks = self.tasks | layer | {function_key: DataNode(function_key, function)}
        return replace(self, tasks=tasks, outputs=list(layer))

    def needed(self) -> dict[Key, Node]:
        return cull(self.tasks, self.outputs)[0]

    def compute_here(self, threads: int) -> list[Any]:
        """The outputs, from threads of this process. Chunks that were persisted on a cluster are fetched."""
        fetches = {key: (future.result,) for key, future in _futures_in(self.tasks).items()}
        tasks = replace(self, tasks=self.tasks | fetches).needed()
        return list(dask.threaded.get(tasks, self.outputs, num_workers=threads))

    def compute(self) -> list[Any]:
        """The outputs, from whichever scheduler the user's own `compute` would use."""
        schedule = dask.base.get_scheduler(cls=da.Array)
        return list(schedule(self.needed(), self.outputs))

    @cached_property
    def _steps(self) -> set[str]:
        return {str(key[0]) for key in self.needed() if isinstance(key, tuple)}

    @property
    def shuffles(self) -> set[str]:
        return set(filter(_SHUFFLE_STEP.match, self._steps))

    @property
    def shuffles_on_disk(self) -> bool:
        """Its tasks append their rows in whichever order they happen to run. Dask's other shuffles are stable."""
        return any(step.startswith(_DISK_SHUFFLE_STEP) for step in self._steps)

    @property
    def has_no_set_order(self) -> bool:
        """Dask also cuts Parquet files, and so a shuffle of them, by which of their columns are asked for."""
        reads_parquet = any("parquet" in step for step in self._steps)
        return self.shuffles_on_disk or (reads_parquet and bool(self.shuffles))


def _futures_in(tasks: dict[Key, Node]) -> "dict[Key, Future[Chunk]]":
    if "distributed" not in sys.modules:
        return {}
    from distributed import futures_of

    values = [node.args if isinstance(node, Task) else node for node in tasks.values()]
    return {future.key: future for future in futures_of(values)}


def _call(function: Callable[[Chunk], object], chunk: Chunk) -> object:
    return function(chunk)


def width_of(X: DaskCollection) -> int:
    width = len(X.columns) if hasattr(X, "columns") else X.shape[-1]
    if X.ndim != 2 or not width > 0:
        raise InputError("X must have two dimensions, and a known number of columns")
    return int(width)


def _column_graph(column: Column) -> Graph | None:
    """None for a column that is not Dask's, and for a single number."""
    if is_dask(column) and getattr(column, "shape", ()) != ():
        return Graph.of(column, optimise=False)
    return None


def joint_graph(given: Unevaluated) -> Graph:
    """Each output is a `Chunks`."""
    columns = {"y": given.y, "sample_weight": given.weight, "groups": given.groups}
    is_alone = not any(map(is_dask, columns.values()))
    rows = Graph.of(given.X, optimise=is_alone)
    column_graphs = [_column_graph(column) for column in columns.values()]
    graphs = [rows, *filter(None, column_graphs)]
    tasks = {key: task for graph in graphs for key, task in graph.tasks.items()}

    rows = replace(rows, tasks=tasks)
    for (name, column), graph in zip(columns.items(), column_graphs, strict=True):
        if graph is not None:
            _require_one_order(rows, replace(graph, tasks=tasks), name)
        elif column is not None and not np.isscalar(column):
            _require_one_order(rows, None, name)

    layer = f"dsvm-chunks-{uuid.uuid4().hex}"
    references = [[] if graph is None else map(TaskRef, graph.outputs) for graph in (rows, *column_graphs)]
    joined: dict[Key, Node] = {
        (layer, i): Task((layer, i), Chunks, *chunks) for i, chunks in enumerate(zip_longest(*references))
    }
    return Graph(tasks | joined, list(joined), [path for graph in graphs for path in graph.paths])


def _require_one_order(rows: Graph, column: Graph | None, name: str) -> None:
    """A column that was parted from its rows before a shuffle cannot always be matched with them again."""
    if column is None:
        may_differ = rows.has_no_set_order
    elif rows.shuffles == column.shuffles:
        may_differ = False
    else:
        are_both_shuffled = bool(rows.shuffles and column.shuffles)
        are_cut_differently = are_both_shuffled and len(rows.outputs) != len(column.outputs)
        may_differ = are_cut_differently or rows.shuffles_on_disk or column.shuffles_on_disk
    if may_differ:
        raise InputError(
            f"X and {name} do not come from the same evaluation of a shuffled or merged Dask DataFrame, so their rows "
            "may be in different orders. Pass both as columns of that DataFrame, with no `to_dask_array`, `values` or "
            "`compute`, or `persist` it first"
        )


class RowColumns(NamedTuple):
    """One entry for each row."""

    y: np.ndarray | None
    weight: np.ndarray | None
    groups: Column


def columns_of(given: Unevaluated, evaluated: Sequence[Chunks], n_rows: int) -> RowColumns:
    """From their chunks if they were in the graph, and otherwise as given."""
    y = _joined([chunks.y for chunks in evaluated], given.y)
    weight = _joined([chunks.weight for chunks in evaluated], given.weight)
    if is_zarr(y):
        y = computed(y, "y")
    if is_zarr(weight):
        weight = computed(weight, "weight")
    return RowColumns(
        None if y is None else as_labels(as_column(y, "y", n_rows)),
        None if weight is None else as_weights(weight, n_rows),
        _joined([chunks.groups for chunks in evaluated], given.groups),
    )


def _joined(chunks: Sequence[Chunk], otherwise: Column) -> Column:
    arrays = [np.asarray(chunk) for chunk in chunks if chunk is not None]
    if not arrays:
        return otherwise
    return np.concatenate([array for array in arrays if len(array)] or arrays)  # an empty chunk may have any type


def computed(column: Lazy, role: str) -> Column:
    if is_zarr(column):
        from dsvm.data.store.gaps import vouched

        return vouched(column, role, allow_missing=False)[:]
    graph = _column_graph(column)
    return column if graph is None else _joined(graph.compute(), None)
