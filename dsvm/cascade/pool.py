"""Prepared rows that many tasks need, kept on the workers in shards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsvm.cascade.executor import Executor, Ref, Task
from dsvm.kernels.rows import Rows, Weights, join

Selection = list[list[Any]]  # [shard, rows of it] pairs, which a task passes to `assemble`


def assemble(selection: Selection) -> Rows:
    parts = [(A, np.arange(len(A.ids)) if where is None else where) for A, where in selection]
    (A, where), *others = parts
    return A if not others and np.array_equal(where, np.arange(len(A.ids))) else join(parts)


def _publish(selection: Selection, W: Weights) -> tuple[Rows, Weights]:
    return assemble(selection), W


def spans(positions: np.ndarray, starts: np.ndarray) -> Iterator[tuple[int, slice]]:
    """For sorted positions and the sorted `starts` of some groups: each group that is hit, and its stretch."""
    cuts = [*positions.searchsorted(starts).tolist(), len(positions)]
    return ((i, slice(cuts[i], cuts[i + 1])) for i in range(len(starts)) if cuts[i] < cuts[i + 1])


def distinct(ordered: np.ndarray) -> np.ndarray:
    return ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])] if len(ordered) else ordered


@dataclass
class Pool:
    executor: Executor
    positions: np.ndarray  # sorted
    starts: np.ndarray  # where each shard begins in `positions`
    shards: Sequence[Ref]
    most_rows: int  # that one task may receive

    def regrouped(self, rows_each: int) -> "Pool":
        """Join neighbouring shards that are small: a task costs a millisecond on a cluster."""
        first = np.unique(self.starts // min(rows_each, self.most_rows), return_index=True)[1]
        if len(first) == len(self.starts):
            return self
        groups = np.split(np.arange(len(self.starts)), first[1:])
        tasks = [Task("gather", assemble, ([[self.shards[i], None] for i in group],)) for group in groups]
        return Pool(self.executor, self.positions, self.starts[first], self.executor.start(tasks), self.most_rows)

    def by_shard(self, positions: np.ndarray) -> list[tuple[Ref, np.ndarray, slice]]:
        """Each shard that holds some of the sorted positions, with their rows in it and their stretch."""
        index = self.positions.searchsorted(positions)
        return [(self.shards[i], index[at] - self.starts[i], at) for i, at in spans(index, self.starts)]

    def select(self, positions: np.ndarray) -> Selection:
        """If the shards together are too large to bring to one task, the rows are cut out where they lie."""
        selection = [[shard, where] for shard, where, _ in self.by_shard(positions)]
        if self.executor.is_local or len(selection) * len(self.positions) <= self.most_rows * len(self.shards):
            return selection
        return [[ref, None] for ref in self.executor.start([Task("gather", assemble, ([part],)) for part in selection])]

    def publish(self, W: Weights) -> Iterator[Ref]:
        """Weights by position, with their rows, as messages that each fit a task."""
        positions = distinct(W.row)
        for start in range(0, len(positions), self.most_rows):
            part = positions[start : start + self.most_rows]
            at = slice(W.row.searchsorted(part[0]), W.row.searchsorted(part[-1], "right"))
            local = Weights(part.searchsorted(W.row[at]), W.column[at], W.value[at])
            yield self.executor.start([Task("gather", _publish, (self.select(part), local))])[0]
