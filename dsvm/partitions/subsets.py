"""Some of the rows as partitions of their own: a sample, or a band. The rows keep their positions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dsvm.data.blocks import stack
from dsvm.partitions.digest import scrambled
from dsvm.partitions.partition import Held, Partition
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.positions import spans
from dsvm.planner.partitions import SubsetPlan
from dsvm.runtime.tasks import Ready, Ref, task
from dsvm.solver.problem import Labels


@dataclass(frozen=True)
class Filtered:
    """Some rows of a partition, taken whenever that is opened."""

    whole: Ref[Partition]
    bits: np.ndarray  # packed, one for each of its rows

    def open(self, with_rows: bool = True) -> Held:
        held = self.whole.get().open(with_rows)
        where = np.unpackbits(self.bits).nonzero()[0]
        labels = Labels(*(column[where] for column in held.labels))
        if held is self.whole.get():
            return Held(held.X, held.order[where], labels)
        return Held(held.X[held.order[where]], np.arange(len(where)), labels)  # a view would keep all that was read


def _join(refs: Sequence[Ref[Held]]) -> Held:
    parts = [ref.get() for ref in refs]
    labels = Labels(*map(np.concatenate, zip(*(part.labels for part in parts), strict=True)))
    if all(part.X is parts[0].X for part in parts):
        return Held(parts[0].X, np.concatenate([part.order for part in parts]), labels)
    return Held(stack([part.X[part.order] for part in parts]), np.arange(len(labels.ids)), labels)


def _bits(rows: np.ndarray) -> np.ndarray:
    is_marked = np.zeros(rows[-1] + 1, bool)
    is_marked[rows] = True
    return np.packbits(is_marked)


def subset(whole: Partitions, positions: np.ndarray, plan: SubsetPlan) -> Partitions:
    """The rows at some ascending positions. If they are held, neighbours are joined, which saves tasks."""
    executor = whole.executor
    hit = list(spans(positions, whole.starts))
    filtered = [Filtered(whole.refs[i], _bits(whole.rows_at(i, positions[at]))) for i, at in hit]
    begins = np.array([at.start for _, at in hit])
    refs: Sequence[Ref[Partition]] = [Ready(part) for part in filtered]
    if plan.is_held:
        taken = executor.derive([task("gather", part.open) for part in filtered])
        first = np.unique(begins // math.ceil(len(positions) / plan.n_partitions), return_index=True)[1]
        groups = np.split(np.arange(len(taken)), first[1:])
        refs = executor.derive([task("gather", _join, [taken[i] for i in group]) for group in groups], spread=True)
        begins = begins[first]
    sizes = np.diff(begins, append=len(positions)).tolist()
    return Partitions(executor, refs, positions[begins], sizes, plan.is_held, whole.stored_row_bytes, positions)


class Lots(NamedTuple):
    """Rows with a fixed random number each. Those below a share are a sample, and hold every smaller one."""

    positions: np.ndarray
    numbers: np.ndarray

    def below(self, share: float) -> np.ndarray:
        return self.positions[self.numbers < share]


def _draw(partition: Ref[Partition], share: float) -> Lots:
    labels = partition.get().open(with_rows=False).labels
    numbers = scrambled(labels.ids)
    is_drawn = numbers < share
    return Lots(labels.position[is_drawn], numbers[is_drawn].astype(np.float32))


def draw_lots(partitions: Partitions, share: float) -> Lots:
    found = partitions.executor.run([task("read", _draw, ref, share) for ref in partitions.refs])
    return Lots(*map(np.concatenate, zip(*found, strict=True)))


class Overlap(NamedTuple):
    """The rows that a partition of a subset has in common with one of the whole."""

    inner: int
    inner_rows: slice
    outer: int
    outer_rows: np.ndarray


def overlaps(inner: Partitions, outer: Partitions) -> Iterator[Overlap]:
    assert inner.positions is not None
    for i, own in spans(inner.positions, inner.starts):
        positions = inner.positions[own]
        for j, at in spans(positions, outer.starts):
            yield Overlap(i, at, j, outer.rows_at(j, positions[at]))
