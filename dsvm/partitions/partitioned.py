"""All the partitions of a data set, as the driver sees them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dsvm.data.blocks import Block
from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Precision
from dsvm.partitions.partition import Partition
from dsvm.partitions.positions import find, locate, spans
from dsvm.partitions.shared_rows import SharedRows, Unprepared
from dsvm.partitions.statistics import Tally
from dsvm.planner import partitions as planner
from dsvm.runtime.executor import Executor
from dsvm.runtime.tasks import Ref, Task, task
from dsvm.solver.problem import is_marked


def _raw_rows(partition: Ref[Partition], positions: np.ndarray) -> Block:
    held = partition.get().open()
    where = find(held.labels.position, positions)
    return Block(held.X[held.order[where]], held.labels.ids[where], held.labels.y[where])


def _labels(partition: Ref[Partition]) -> Block:
    labels = partition.get().open(with_rows=False).labels
    return Block(np.empty((len(labels.ids), 0)), labels.ids, labels.y, labels.weight)


def _tallies(partition: Ref[Partition], folds: Sequence[np.ndarray], classify: bool) -> list[Tally]:
    labels = partition.get().open(with_rows=False).labels
    return [
        Tally.of(labels.y, labels.weight * is_marked(bits, labels.ids), len(labels.ids), classify) for bits in folds
    ]


def _is_on_grid(partition: Ref[Partition], backend: Backend) -> bool:
    return bool(np.isfinite(partition.get().open().rows(backend, np.float32).norms).all())


@dataclass(frozen=True)
class Partitions:
    executor: Executor
    refs: Sequence[Ref[Partition]]
    starts: np.ndarray  # the position at which each begins
    sizes: list[int]
    is_held: bool  # in memory, so that opening one costs nothing
    stored_row_bytes: float
    positions: np.ndarray | None = None  # of a subset's rows; None for all of them
    copy: "Partitions | None" = None  # a subset in memory, which serves the requests that it can
    home: "Partitions | None" = None  # the same in the driver's own memory, which serves those that take little work

    def __len__(self) -> int:
        return len(self.refs)

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    @property
    def signature(self) -> str:
        return hashlib.sha256(repr(self.sizes).encode()).hexdigest()[:16]

    def with_copy(self, subset: "Partitions | None") -> "Partitions":
        return replace(self, copy=subset)

    def own(self, positions: np.ndarray) -> np.ndarray:
        """Those of some ascending positions that are here."""
        return positions if self.positions is None else positions[locate(self.positions, positions)[0]]

    def rows_at(self, i: int, positions: np.ndarray) -> np.ndarray:
        """Where some positions are within the partition that holds them."""
        if self.positions is None:
            return positions - self.starts[i]
        return self.positions.searchsorted(positions) - self.positions.searchsorted(self.starts[i])

    def holds(self, positions: np.ndarray) -> bool:
        return len(self.own(positions)) == len(positions)

    def fetch(self, positions: np.ndarray, backend: Backend, dtype: Precision) -> SharedRows:
        """The rows at some ascending positions. They are copied if that fits, and saves reading or sending."""
        if self.copy is not None and self.copy.holds(positions):
            return self.copy.fetch(positions, backend, dtype)
        machines = self.executor.machines
        row_bytes = backend.row_bytes(dtype)
        most_rows = int(planner.message_bytes(machines) // row_bytes) + 1
        is_small = self.n_rows * self.stored_row_bytes < planner.SMALL_BYTES and len(self) <= planner.SMALL_PARTITIONS
        is_at_hand = machines.shares_rows or (is_small and self.is_held)
        shards = [
            Unprepared(ref, backend, dtype, is_kept=machines.is_crew and dtype == np.float32) for ref in self.refs
        ]
        rows = SharedRows(self.executor, positions, self.starts, shards, most_rows, is_at_hand)
        fits = 0 < len(positions) * row_bytes < planner.SHARED_SHARE * machines.held_bytes
        if (is_at_hand and self.is_held) or not fits:
            return rows
        return rows.copied(max(len(positions) // (planner.SHARDS_PER_THREAD * machines.threads), planner.LEAF_ROWS))

    def raw_rows(self, positions: np.ndarray) -> Iterator[Block]:
        """The rows at some ascending positions as they came in, with class numbers for y, a few at a time."""
        if self.home is not None:
            yield from self.home.raw_rows(positions)
            return
        if self.copy is not None and self.copy.holds(positions):
            yield from self.copy.raw_rows(positions)
            return
        waiting: list[Task[Block]] = []
        first = 0
        for i, at in spans(positions, self.starts):
            waiting.append(task("gather", _raw_rows, self.refs[i], positions[at]))
            if (at.stop - first) * self.stored_row_bytes > planner.GATHERED_BYTES or at.stop == len(positions):
                yield Block.join(self.executor.run(waiting))
                waiting = []
                first = at.stop

    def labels(self) -> Block:
        """Every row's id, y and weight, in order of id."""
        near = self.home or self
        block = Block.join(near.executor.run([task("read", _labels, ref) for ref in near.refs]))
        return block.take(block.ids.argsort())

    def tallies(self, folds: Sequence[np.ndarray], classify: bool) -> list[Tally]:
        """Of each fold's training rows; the classes are numbers."""
        near = self.home or self
        found = near.executor.run([task("read", _tallies, ref, folds, classify) for ref in near.refs])
        return [Tally.total(parts) for parts in zip(*found, strict=True)]

    def is_on_grid(self, backend: Backend) -> bool:
        """Whether every row can be packed as the sample suggested."""
        near = self.home if self.home and self.n_rows * self.stored_row_bytes < planner.SMALL_BYTES else self
        return all(near.executor.run([task("read", _is_on_grid, ref, backend) for ref in near.refs]))
