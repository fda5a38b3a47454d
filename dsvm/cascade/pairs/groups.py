"""The rows of a few neighbouring classes, taken out of all the partitions, and the tiles that two such groups make."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dsvm.data.blocks import Block
from dsvm.jit import bare
from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import spread_pitch
from dsvm.kernels.stored import turn
from dsvm.partitions.partition import Partition
from dsvm.planner.pairs import DIAGONAL_ROWS
from dsvm.runtime.executor import Executor
from dsvm.runtime.tasks import Ref, task
from dsvm.threads import scratch


@dataclass(frozen=True)
class Group:
    """Rows that have weight, with class numbers for y. Once it is whole, they are in order of class."""

    rows: Block
    positions: np.ndarray

    def __sizeof__(self) -> int:
        """Dask decides what to spill by this."""
        return self.rows.__sizeof__()

    @classmethod
    def join(cls, parts: Sequence["Group"]) -> "Group":
        if len(parts) == 1:
            return parts[0]
        return cls(Block.join([part.rows for part in parts]), np.concatenate([part.positions for part in parts]))


def _cut_out(partitions: Sequence[Ref[Partition]], classes: range) -> Group:
    parts = []
    for partition in partitions:
        held = partition.get().open()
        labels = held.labels
        at = ((labels.y >= classes.start) & (labels.y < classes.stop) & (labels.weight > 0)).nonzero()[0]
        rows = Block(held.X[held.order[at]], labels.ids[at], labels.y[at].astype(np.int64), labels.weight[at])
        parts.append(Group(rows, labels.position[at]))
    return _in_order(Group.join(parts))


def _merge(parts: Sequence[Ref[Group]]) -> Group:
    return _in_order(Group.join([part.get() for part in parts]))


def _in_order(group: Group) -> Group:
    order = np.lexsort((group.rows.ids, np.asarray(group.rows.y)))
    return Group(group.rows.take(order), group.positions[order])


def gather(executor: Executor, partitions: Sequence[Ref[Partition]], groups: Sequence[range]) -> list[Ref[Group]]:
    """On several workers, rows are cut out where they lie, and only then brought together."""
    if executor.machines.workers == 1 or len(partitions) == 1:
        return executor.start([task("gather", _cut_out, partitions, classes) for classes in groups])
    parts = executor.start([task("gather", _cut_out, [ref], classes) for classes in groups for ref in partitions])
    firsts = range(0, len(parts), len(partitions))
    return executor.start([task("gather", _merge, parts[i : i + len(partitions)]) for i in firsts], spread=True)


class TileClasses(NamedTuple):
    """Two groups, or the same one twice."""

    first: range
    second: range

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's first class, and its second."""
        first, second = np.less.outer(self.first, self.second).nonzero()
        return first + self.first.start, second + self.second.start


class Tile:
    """The rows of its pairs, laid end to end. Such a place is a *slot*: a row has one for each of its pairs."""

    def __init__(self, classes: TileClasses, groups: Sequence[Group]) -> None:
        whole = Group.join(groups)
        self.rows = whole.rows
        self.positions = whole.positions
        self.y = np.asarray(whole.rows.y)
        self.first, self.second = classes.pairs()
        self._split = len(groups[0].rows)

        halves = np.stack([self.first, self.second], axis=1).reshape(-1)
        begins = self.y.searchsorted(halves)
        sizes = self.y.searchsorted(halves, "right") - begins
        self.cuts = np.concatenate([[0], sizes.cumsum()])  # where each pair's two classes begin among the slots
        self.row = np.repeat(begins - self.cuts[:-1], sizes) + np.arange(self.cuts[-1])
        self.side = np.repeat(np.arange(len(halves)) % 2, sizes)
        self.starts = self.cuts[::2].copy()
        self.sizes = np.diff(self.starts)

    @cached_property
    def weight(self) -> np.ndarray:
        return np.asarray(self.rows.weight)[self.row]

    def slots(self, pair: int) -> slice:
        return slice(self.starts[pair], self.starts[pair + 1])

    def prepared(self, backend: Backend) -> Rows:
        return backend.prepare(self.rows.X, np.arange(len(self.y)), self.rows.ids, np.float64)

    def gram(self, backend: Backend, A: Rows) -> np.ndarray:
        """The float64 entries that its pairs need; the others are left as they were. Valid until the next call."""
        n = len(self.y)
        split = self._split
        everything = np.arange(n)
        pitch = spread_pitch(n, np.float64)
        K = scratch("tile gram", n * pitch, np.float64)[: n * pitch].reshape(n, pitch)
        if split == n:
            backend.fill(K, 0, A, everything, A, everything)
            return K
        firsts = np.diff(self.y, prepend=-1).nonzero()[0]
        _, joined = np.unique(firsts // DIAGONAL_ROWS, return_index=True)
        for own in np.split(everything, firsts[joined[1:]]):  # each class against itself, small ones together
            backend.fill(K[own[0] : own[-1] + 1], int(own[0]), A, own, A, own)
        backend.fill(K[:split], split, A, everything[split:], A, everything[:split])
        _mirror(K.reshape(-1), pitch, split, n)
        return K


@bare
def _mirror(K: np.ndarray, pitch: int, split: int, n: int) -> None:
    turn(K, split, pitch, split, n - split, K, split * pitch, pitch)
