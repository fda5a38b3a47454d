"""A data set, counted and cut into partitions on an executor."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from dsvm.data.blocks import Block, Source, load
from dsvm.data.location import Location
from dsvm.errors import InputError
from dsvm.kernels.backend import Backend
from dsvm.kernels.locality import Sketch
from dsvm.partitions.partition import Held, Stored, hold
from dsvm.partitions.pool import Pool, spans
from dsvm.partitions.shuffle import Shuffle
from dsvm.partitions.statistics import DataStatistics, Tally
from dsvm.planner.cascade import CACHE_SHARE, LEAF_ROWS, Plan
from dsvm.planner.product import LARGEST_CACHE
from dsvm.runtime.executor import Executor, Ref, Task
from dsvm.runtime.log import RunLog
from dsvm.solver.problem import is_marked
from dsvm.threads import usable_cores

SMALL_BYTES, SMALL_PARTITIONS = 32e6, 8  # workers copy such data whole, which takes fewer tasks than cutting rows out


def _count(piece: Any, *arguments: Any) -> DataStatistics:
    return DataStatistics.of(load(piece), *arguments)


def _raw(partition: Any, where: np.ndarray) -> Block:
    held = partition.open()
    return Block(held.X[held.order[where]], held.labels.ids[where], held.labels.y[where])


def _tally(partition: Any, folds: Sequence[np.ndarray], classify: bool) -> list[Tally]:
    ids, y, weight, _, _ = partition.open(False).labels
    return [Tally.of(y, weight * is_marked(bits, ids), len(ids), classify) for bits in folds]


class Layout:
    """Counting happens at once; `divide` then makes the partitions."""

    def __init__(self, executor: Executor, data: Block | Source, classify: bool, log: RunLog, hashed: bool) -> None:
        self.executor, self.data, self.log = executor, data, log
        self.task_memory, self.total_memory = executor.memory()
        if isinstance(data, Block):
            self.statistics = DataStatistics.of(data, len(data), classify, hashed)
        else:
            executor.check_paths(data.paths)
            self.pieces = self._pieces(min(self.task_memory / 8, 32e6))
            expected = getattr(data, "n_expected", 0) or max(data.n_rows, 1)
            tasks = [Task("read", _count, (piece, expected, classify, hashed)) for piece in self.pieces]
            parts = executor.run(tasks, log.counting("reading", len(tasks)))
            if not any(part.n_rows for part in parts):
                raise InputError("there are no rows to train on")
            self.statistics, self.piece_sizes = DataStatistics.total(parts), [part.n_rows for part in parts]
        if not self.statistics.tally.counts.sum():
            raise InputError("every sample weight is zero, so there are no rows to train on")
        self.classes = self.statistics.tally.classes if classify else None
        self.fingerprint = f"{self.statistics.digest:016x}-{self.statistics.n_rows}x{self.statistics.sample.X.shape[1]}"
        self.partitions: list[Ref] = []
        self.sharers = 1  # solves that may hold a cache at once
        self._divide: Callable[[], tuple[list[Ref], list[int]]]

    def _pieces(self, max_bytes: float) -> list[Ref]:
        assert not isinstance(self.data, Block)
        return [self.executor.adopt(piece) for piece in self.data.pieces(int(max_bytes))]

    def plan(self, backend: Backend) -> Plan:
        stored = self.statistics.nbytes / self.statistics.n_rows
        return Plan(
            self.task_memory, self.executor.slots, stored, backend.row_bytes(np.float64), self.executor.workers == 1
        )

    def _cache_room(self) -> float:
        """For a sole partition. In this process, the cores that a fit leaves to others take their memory with them."""
        if not self.executor.is_local:
            return min(self.task_memory * CACHE_SHARE, LARGEST_CACHE)
        return min(min(self.executor.slots / usable_cores(-1), 1) * self.total_memory / 4, LARGEST_CACHE)

    def _is_one_node(self, backend: Backend) -> bool:
        """Dear entries are best computed once, by one node on all the rows, if a quarter of its matrix would fit.

        A cascade computes about three times as many, which more than two workers make up for.
        """
        is_one_pair = len(self.statistics.tally.counts) <= 2 and self.executor.workers <= 2
        fits = is_one_pair and LEAF_ROWS < self.statistics.n_rows < self._cache_room() ** 0.5
        return fits and backend.plan.is_expensive

    def cache_bytes(self, backend: Backend) -> float:
        """For a cache that outlives the leaf's task."""
        is_alone = len(self.partitions) == 1 and isinstance(self.partitions[0], Held)
        return self._cache_room() / self.sharers if is_alone and self._is_one_node(backend) else 0

    def divide(self, backend: Backend, wanted: int | None, by_locality: bool, copies: int, work: "Workspace") -> None:
        """Make partitions on which `copies` folds of every class pair can be solved together."""
        statistics, plan, counts = self.statistics, self.plan(backend), np.sort(self.statistics.tally.counts)
        columns = copies * max(len(counts) - 1, 1)
        if wanted is None:
            wanted = 1 if self._is_one_node(backend) else plan.leaves(int(counts[-2:].sum()), backend.entry_cycles)
        count = max(wanted, -(-statistics.n_rows // plan.partition_rows(columns)))
        count = min(count, statistics.n_rows)
        fits = statistics.nbytes + statistics.n_rows * (plan.row_bytes + 64) < self.total_memory
        if isinstance(self.data, Block):
            self._divide = partial(self._place, self.data, count, by_locality)
        elif not by_locality:
            self._divide = self._in_place
        else:
            shuffle = Shuffle(
                self.executor, self.pieces, statistics.sample, self.classes, count, plan.partition_rows(columns)
            )
            self._divide = shuffle.into_memory
            if work.location or (not fits and (self.data.paths or self.executor.is_local)):
                folder, counting = (
                    work.folder() / f"partitions-{self.fingerprint}",
                    partial(self.log.counting, "partitioning"),
                )
                self._divide = partial(shuffle.into_zarr, folder, statistics.nbytes + 24 * statistics.n_rows, counting)
        self._fits = fits
        self.rebuild()

    def rebuild(self) -> None:
        self.log.report("partitioning")
        self.partitions, sizes = self._divide()
        if self._fits and isinstance(self.partitions[0], Stored):
            self.partitions = self.executor.start([Task("partition", Stored.open, (p,), True) for p in self.partitions])
        self._is_held = not isinstance(self.partitions[0], Stored)
        self.starts, self.sizes = np.cumsum([0, *sizes[:-1]]), sizes

    @property
    def signature(self) -> str:
        return hashlib.sha256(repr(self.sizes).encode()).hexdigest()[:16]

    def _place(self, block: Block, count: int, by_locality: bool) -> tuple[list[Ref], list[int]]:
        n = len(block)
        order = (
            Sketch.learn(self.statistics.sample.X).order(block.X)
            if by_locality and (count > 1 or n > 1000)
            else np.arange(n)
        )
        cuts = [i * n // count for i in range(count + 1)]
        makers = [partial(Held.of, block, order[cuts[i] : cuts[i + 1]], self.classes, cuts[i]) for i in range(count)]
        return [self.executor.place(make) for make in makers], [cuts[i + 1] - cuts[i] for i in range(count)]

    def _in_place(self) -> tuple[list[Ref], list[int]]:
        pieces = [piece for piece, size in zip(self.pieces, self.piece_sizes, strict=True) if size]
        sizes = [size for size in self.piece_sizes if size]
        placed = list(zip(pieces, np.cumsum([0, *sizes]).tolist(), strict=False))
        if hasattr(pieces[0], "load"):
            return [Stored(piece, self.classes, first) for piece, first in placed], sizes
        return self.executor.start(
            [Task("partition", hold, (piece, None, self.classes, first)) for piece, first in placed]
        ), sizes

    def fetch(self, positions: np.ndarray, backend: Backend, dtype: Any) -> Pool:
        """The rows at some sorted, distinct positions. They are copied if that fits, and saves reading or sending."""
        executor, row_bytes = self.executor, backend.row_bytes(dtype)
        most_rows = int(self.plan(backend).message_bytes // row_bytes) + 1
        is_small = self.statistics.nbytes < SMALL_BYTES and len(self.partitions) <= SMALL_PARTITIONS
        is_at_hand = executor.workers == 1 or (is_small and self._is_held)
        pool = Pool(executor, positions, self.starts, self.partitions, most_rows, (backend, dtype), is_at_hand)
        if (is_at_hand and self._is_held) or not 0 < len(positions) * row_bytes < self.total_memory / 2:
            return pool
        return pool.gathered(max(len(positions) // (4 * executor.slots), LEAF_ROWS))

    def raw_rows(self, positions: np.ndarray) -> Iterator[Block]:
        """The same as they came in, with class numbers for y, a few partitions at a time."""
        hit, waiting, size = list(spans(positions, self.starts)), [], 0.0
        for k, (i, at) in enumerate(hit):
            waiting.append(Task("gather", _raw, (self.partitions[i], positions[at] - self.starts[i])))
            size += (at.stop - at.start) * self.statistics.nbytes / self.statistics.n_rows
            if size > 32e6 or k == len(hit) - 1:
                yield Block.join(self.executor.run(waiting))
                waiting, size = [], 0.0

    def tallies(self, folds: Sequence[np.ndarray]) -> list[Tally]:
        """Of each fold's training rows; the classes are numbers."""
        tasks = [Task("read", _tally, (partition, folds, self.classes is not None)) for partition in self.partitions]
        return [Tally.total(parts) for parts in zip(*self.executor.run(tasks), strict=True)]


class Workspace:
    """The folder for partitions and checkpoints: `work_dir`, locked against other runs, or else a temporary one."""

    def __init__(self, location: Location | None, stack: ExitStack) -> None:
        self.location, self._stack = location, stack
        self.is_converged = True
        self.checkpoints: list[Location] = []
        if location:
            from dsvm.data.lock import locked

            stack.enter_context(locked(location))

    def folder(self) -> Location:
        return self.location or Location.of(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="dsvm-")))
