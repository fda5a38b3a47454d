"""Evaluate Dask rows once and keep the result, so that every pass of a fit sees the same rows at the same ids.

In this process they are kept in memory, or beyond a limit in a temporary file. On a cluster they stay with the workers,
and Dask recomputes what a lost worker held: a chunk that then differs from the first evaluation raises `RowsChanged`.
"""

import os
import threading
import uuid
import warnings
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

import dask
import numpy as np

from dsvm.cascade.door import Executor, Ref, Settings, find_client, open_executor, task
from dsvm.data.blocks import Block, Matrix, Piece, load, matrix_arrays, matrix_bytes
from dsvm.data.location import Location
from dsvm.errors import InputError, RunError
from dsvm.estimators.containers import Column, Unevaluated, as_matrix
from dsvm.estimators.lazy.graph import Chunk, Chunks, Graph, RowColumns, columns_of, joint_graph, width_of
from dsvm.estimators.workers import require_dsvm_on_scheduler
from dsvm.model.spool import Spool
from dsvm.planner.models import LAZY_PIECE_BYTES, MOST_HELD_DASK_BYTES

if TYPE_CHECKING:
    from distributed import Client, Future


class RowsChanged(RunError):
    """A recomputed chunk is not the one that the fit began with."""


class _Divisible(Piece, Protocol):
    def take(self, rows: slice) -> "_Divisible": ...


class _Part(NamedTuple):
    piece: _Divisible
    n_rows: int
    nbytes: int


class EvaluatedSource:
    """A `Source` of rows that need no file."""

    paths: Sequence[Location] = ()

    def __init__(self, parts: list[_Part], n_features: int) -> None:
        self._parts = parts
        self.n_rows = sum(part.n_rows for part in parts)
        self.n_features = n_features

    def pieces(self, max_bytes: int) -> Sequence[Piece]:
        """Smaller parts take the place of those they are cut from, so that the workers hold each row once."""
        self._parts = [smaller for part in self._parts for smaller in _divided(part, max_bytes)]
        return [part.piece for part in self._parts]


def _even_slices(n_rows: int, nbytes: int, max_bytes: int) -> list[slice]:
    count = min(nbytes // max(max_bytes, 1) + 1, n_rows)
    return [slice(i * n_rows // count, (i + 1) * n_rows // count) for i in range(count)]


def _divided(part: _Part, max_bytes: int) -> list[_Part]:
    slices = _even_slices(part.n_rows, part.nbytes, max_bytes)
    if len(slices) == 1:
        return [part]
    return [_Part(part.piece.take(rows), rows.stop - rows.start, part.nbytes // len(slices)) for rows in slices]


class Evaluation(NamedTuple):
    source: EvaluatedSource
    groups: Column


def evaluate(given: Unevaluated, settings: Settings) -> Evaluation:
    client = find_client(settings.client)
    # Left alone, Dask would choose a shuffle for the default client, which need not be this one.
    shuffle = dask.config.get("dataframe.shuffle.method", None) or ("p2p" if client else "disk")
    with dask.config.set({"dataframe.shuffle.method": shuffle}):
        graph = joint_graph(given).map(_with_matrix)
    with open_executor(client or False, settings.n_jobs, settings.max_time) as executor:
        if client:
            return _on_cluster(graph, given, client, executor)
        return _in_process(graph, given, executor.machines.threads, settings.work_dir)


def _with_matrix(chunks: Chunks) -> Chunks:
    return chunks._replace(X=np.empty((0, 0)) if chunks.X is None else _matrix_of(chunks.X))


def _matrix_of(chunk: Chunk) -> Matrix:
    try:
        if hasattr(chunk, "to_numpy"):
            is_single = all(dtype == np.float32 for dtype in chunk.dtypes)
            chunk = chunk.to_numpy(np.float32 if is_single else np.float64, na_value=np.nan)
        return as_matrix(chunk)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold only numbers: {error}") from None


class _Labels(NamedTuple):
    """What a run of rows needs beside X to be a block."""

    first: int
    y: np.ndarray | None
    weight: np.ndarray | None

    def block(self, X: Matrix) -> Block:
        return Block(X, np.arange(self.first, self.first + X.shape[0]), self.y, self.weight)


def _labels_by_run(columns: RowColumns, sizes: Sequence[int]) -> list[_Labels]:
    y, weight, _ = columns
    runs = []
    first = 0
    for size in sizes:
        rows = slice(first, first + size)
        runs.append(_Labels(first, None if y is None else y[rows], None if weight is None else weight[rows]))
        first += size
    return runs


# In this process


class _Kept(NamedTuple):
    rows: Block | Piece
    n_rows: int
    nbytes: int


@dataclass(frozen=True)
class _LocalPiece:
    load: Callable[[], Block]

    def take(self, rows: slice) -> "_LocalPiece":
        return _LocalPiece(lambda: self.load().take(rows))


class _Keeper:
    """Holds rows in memory until it has its share, and spools the rest."""

    def __init__(self, work_dir: Location | None) -> None:
        self._folder = work_dir.url if work_dir is not None and work_dir.is_local else None
        self._room = MOST_HELD_DASK_BYTES
        self._spool: Spool | None = None
        self._lock = threading.Lock()

    def __call__(self, chunks: Chunks) -> Chunks:
        X = chunks.X
        slices = _even_slices(X.shape[0], matrix_bytes(X), LAZY_PIECE_BYTES)
        return chunks._replace(X=[self._keep(X[rows]) for rows in slices])

    def _keep(self, X: Matrix) -> _Kept:
        block = Block(X, np.arange(X.shape[0]))
        nbytes = matrix_bytes(X)
        with self._lock:
            self._room -= nbytes
            if self._room < 0 and self._spool is None:
                if self._folder:
                    os.makedirs(self._folder, exist_ok=True)
                self._spool = Spool(self._folder)
        return _Kept(block if self._spool is None else self._spool.put(block), len(block), nbytes)


def _in_process(graph: Graph, given: Unevaluated, threads: int, work_dir: Location | None) -> Evaluation:
    evaluated: list[Chunks] = graph.map(_Keeper(work_dir)).compute_here(threads)
    kept: list[_Kept] = [each for chunks in evaluated for each in chunks.X]
    sizes = [each.n_rows for each in kept]
    columns = columns_of(given, evaluated, sum(sizes))
    parts = [
        _Part(_LocalPiece(partial(_labelled, each.rows, labels)), each.n_rows, each.nbytes)
        for each, labels in zip(kept, _labels_by_run(columns, sizes), strict=True)
    ]
    return Evaluation(EvaluatedSource(parts, width_of(given.X)), columns.groups)


def _labelled(rows: Block | Piece, labels: _Labels) -> Block:
    return labels.block(load(rows).X)


# On a cluster


class _Description(NamedTuple):
    n_rows: int
    nbytes: int
    checksum: int

    @classmethod
    def of(cls, X: Matrix) -> "_Description":
        checksum = 0
        for array in matrix_arrays(X).values():
            checksum = zlib.crc32(np.ascontiguousarray(array).reshape(-1).data, checksum)
        return cls(X.shape[0], matrix_bytes(X), checksum)


@dataclass(frozen=True)
class _RemotePiece:
    """The executor gives tasks the `future` itself, so the rows never pass through the driver."""

    future: "Future[Block]"

    def load(self) -> Block:
        return self.future.result()

    def then(self, function: Callable[[Block], Block]) -> "_RemotePiece":
        return _RemotePiece(self.future.client.submit(function, self.future, key=f"dsvm-piece-{uuid.uuid4().hex}"))

    def take(self, rows: slice) -> "_RemotePiece":
        return self.then(partial(_copy_of, rows=rows))


def _copy_of(block: Block, rows: slice) -> Block:
    """A view would keep the whole block in memory."""
    return block.take(np.arange(rows.start, rows.stop))


def _describe(evaluated: Ref[Chunks]) -> Chunks:
    chunks = evaluated.get()
    return chunks._replace(X=_Description.of(chunks.X))


def _confirm(description: _Description, labels: _Labels, chunks: Chunks) -> Block:
    if _Description.of(chunks.X) != description:
        raise RowsChanged(
            "workers were lost, and each time Dask recomputed X it gave other rows, or the same in another order. "
            "Give its random steps a seed, or write it to Parquet or zarr first"
        )
    return labels.block(chunks.X)


def _on_cluster(graph: Graph, given: Unevaluated, client: "Client", executor: Executor) -> Evaluation:
    require_dsvm_on_scheduler(client)
    executor.check_paths(graph.paths)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # the user's array, or labels, which are sent once
        futures = client.get(graph.needed(), graph.outputs, sync=False)
    evaluated = executor.run([task("read", _describe, executor.borrow(future)) for future in futures])
    descriptions: list[_Description] = [chunks.X for chunks in evaluated]
    sizes = [description.n_rows for description in descriptions]
    columns = columns_of(given, evaluated, sum(sizes))
    blocks = [
        client.submit(partial(_confirm, description, labels), future, key=f"dsvm-piece-{uuid.uuid4().hex}")
        for future, description, labels in zip(futures, descriptions, _labels_by_run(columns, sizes), strict=True)
    ]
    parts = [
        _Part(_RemotePiece(block), description.n_rows, description.nbytes)
        for block, description in zip(blocks, descriptions, strict=True)
        if description.n_rows
    ]
    return Evaluation(EvaluatedSource(parts, width_of(given.X)), columns.groups)
