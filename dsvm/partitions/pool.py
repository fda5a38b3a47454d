"""Rows that many tasks need: prepared once and kept on the workers in shards, or else taken from the partitions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dsvm.kernels.rows import Rows, Weights, join
from dsvm.runtime.executor import Executor, Ref, Task

Part = list[Any]  # [shard, rows of it or None], or [partition, rows of it, backend, type]. Dask looks into lists
Selection = list[Part]


def opened(part: Part) -> tuple[Rows, np.ndarray]:
    source, where, *preparation = part
    if preparation:
        return source.open().view(where, *preparation)
    return source, np.arange(len(source.ids)) if where is None else where


def assemble(selection: Selection) -> Rows:
    (A, where), *others = parts = [opened(part) for part in selection]
    return A if not others and np.array_equal(where, np.arange(len(A.ids))) else join(parts)


def _publish(selection: Selection, W: Weights) -> tuple[Rows, Weights]:
    return assemble(selection), W


def spans(positions: np.ndarray, starts: np.ndarray) -> Iterator[tuple[int, slice]]:
    """For sorted positions and the sorted `starts` of some groups: each group that is hit, and its stretch."""
    cuts = [*positions.searchsorted(starts).tolist(), len(positions)]
    return ((i, slice(cuts[i], cuts[i + 1])) for i in range(len(starts)) if cuts[i] < cuts[i + 1])


def distinct(ordered: np.ndarray) -> np.ndarray:
    return ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])] if len(ordered) else ordered


@dataclass(frozen=True)
class Pool:
    executor: Executor
    positions: np.ndarray  # sorted
    starts: np.ndarray  # the position at which each shard begins
    shards: Sequence[Ref]
    most_rows: int  # that one task may receive
    preparation: tuple[Any, ...]  # a back end and a type, as long as the shards are the partitions themselves
    is_at_hand: bool  # any task may name any shard, because moving one costs little or nothing

    def gathered(self, rows_each: int) -> "Pool":
        """With the rows prepared now. Small neighbouring shards are joined: a task costs a millisecond on a cluster."""
        parts, stretches = zip(*self.by_shard(self.positions), strict=True)
        shards, begins = self._assembled([[part] for part in parts]), np.array([at.start for at in stretches])
        first = np.unique(begins // min(rows_each, self.most_rows), return_index=True)[1]
        if len(first) < len(shards):
            groups = np.split(np.arange(len(shards)), first[1:])
            shards = self._assembled([[[shards[i], None] for i in group] for group in groups])
        return replace(self, starts=self.positions[begins[first]], shards=shards, preparation=())

    def _assembled(self, selections: list[Selection]) -> list[Ref]:
        return self.executor.start([Task("gather", assemble, (selection,)) for selection in selections])

    def by_shard(self, positions: np.ndarray) -> list[tuple[Part, slice]]:
        """Each shard's part of the sorted positions, with its stretch of them."""
        index, first = positions, self.starts
        if not self.preparation:
            index, first = self.positions.searchsorted(positions), self.positions.searchsorted(self.starts)
        return [([self.shards[i], index[at] - first[i], *self.preparation], at) for i, at in spans(index, first)]

    def select(self, positions: np.ndarray) -> Selection:
        """If the shards together are too large to bring to one task, the rows are cut out where they lie."""
        selection = [part for part, _ in self.by_shard(positions)]
        is_small = not self.preparation and len(selection) * len(self.positions) <= self.most_rows * len(self.shards)
        if self.is_at_hand or is_small:
            return selection
        return [[ref, None] for ref in self._assembled([[part] for part in selection])]

    def publish(self, W: Weights) -> Iterator[Ref]:
        """Weights by position, with their rows, as messages that each fit a task."""
        positions = distinct(W.row)
        for start in range(0, len(positions), self.most_rows):
            part = positions[start : start + self.most_rows]
            at = slice(W.row.searchsorted(part[0]), W.row.searchsorted(part[-1], "right"))
            local = Weights(part.searchsorted(W.row[at]), W.column[at], W.value[at])
            yield self.executor.start([Task("gather", _publish, (self.select(part), local))])[0]
