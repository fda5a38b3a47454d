"""Rows that many tasks need, in shards: prepared once and kept on the workers, or else taken from the partitions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Precision, Rows, Weights, join
from dsvm.partitions.partition import Partition
from dsvm.partitions.positions import distinct, find, spans
from dsvm.runtime.executor import Executor
from dsvm.runtime.tasks import Ref, task


class Unprepared(NamedTuple):
    """A shard that is a whole partition. Its rows go by their positions."""

    partition: Ref[Partition]
    backend: Backend
    dtype: Precision
    is_kept: bool = False  # all its rows are prepared at the first call, for the many that follow

    def view(self, positions: np.ndarray) -> tuple[Rows, np.ndarray]:
        held = self.partition.get().open()
        if self.is_kept:
            held.rows(self.backend, self.dtype)
        return held.view(find(held.labels.position, positions), self.backend, self.dtype)


class Prepared(NamedTuple):
    """A shard that is a copy. Its rows are numbered from 0."""

    rows: Ref[Rows]

    def view(self, where: np.ndarray) -> tuple[Rows, np.ndarray]:
        return self.rows.get(), where


class Excerpt(NamedTuple):
    """Some rows of one shard."""

    shard: Unprepared | Prepared
    where: np.ndarray

    def view(self) -> tuple[Rows, np.ndarray]:
        """In a task: prepared rows, and where these are among them."""
        return self.shard.view(self.where)


class Message(NamedTuple):
    """Rows with their weights: the right-hand side of a product."""

    B: Rows
    W: Weights


def assemble(excerpts: Sequence[Excerpt]) -> Rows:
    views = [excerpt.view() for excerpt in excerpts]
    A, where = views[0]
    is_whole = len(views) == 1 and np.array_equal(where, np.arange(len(A.ids)))
    return A if is_whole else join(views)


def _message(excerpts: Sequence[Excerpt], W: Weights) -> Message:
    return Message(assemble(excerpts), W)


@dataclass(frozen=True)
class SharedRows:
    executor: Executor
    positions: np.ndarray  # ascending
    starts: np.ndarray  # the position at which each shard begins
    shards: Sequence[Unprepared] | Sequence[Prepared]
    most_rows: int  # that one task may receive
    is_at_hand: bool  # any task may name any shard, because moving one costs little or nothing

    @property
    def _is_copy(self) -> bool:
        return isinstance(self.shards[0], Prepared)

    def copied(self, rows_each: int) -> "SharedRows":
        """With the rows prepared now. Small neighbouring shards are joined: a task costs a millisecond on a cluster."""
        excerpts, stretches = zip(*self.by_shard(self.positions), strict=True)
        copies = self._cut_out([[excerpt] for excerpt in excerpts])
        begins = np.array([at.start for at in stretches])
        first = np.unique(begins // min(rows_each, self.most_rows), return_index=True)[1]
        if len(first) < len(copies):
            groups = np.split(np.arange(len(copies)), first[1:])
            copies = self._cut_out([[copies[i] for i in group] for group in groups])
        shards = [copy.shard for copy in copies if isinstance(copy.shard, Prepared)]
        return replace(self, starts=self.positions[begins[first]], shards=shards)

    def _cut_out(self, groups: Sequence[Sequence[Excerpt]]) -> list[Excerpt]:
        """Each group's rows as a shard of their own."""
        refs = self.executor.derive([task("gather", assemble, group) for group in groups])
        sizes = [sum(len(excerpt.where) for excerpt in group) for group in groups]
        return [Excerpt(Prepared(ref), np.arange(size)) for ref, size in zip(refs, sizes, strict=True)]

    def by_shard(self, positions: np.ndarray) -> list[tuple[Excerpt, slice]]:
        """Each shard's part of the sorted positions, with its stretch of them."""
        if not self._is_copy:
            return [(Excerpt(self.shards[i], positions[at]), at) for i, at in spans(positions, self.starts)]
        index = self.positions.searchsorted(positions)
        first = self.positions.searchsorted(self.starts)
        return [(Excerpt(self.shards[i], index[at] - first[i]), at) for i, at in spans(index, first)]

    def select(self, positions: np.ndarray) -> list[Excerpt]:
        """If the shards together are too large to bring to one task, the rows are cut out where they lie."""
        excerpts = [excerpt for excerpt, _ in self.by_shard(positions)]
        shard_rows = len(self.positions) / len(self.shards)
        if self.is_at_hand or (self._is_copy and len(excerpts) * shard_rows <= self.most_rows):
            return excerpts
        return self._cut_out([[excerpt] for excerpt in excerpts])

    def publish(self, W: Weights) -> Iterator[tuple[Ref[Message], np.ndarray]]:
        """Weights by position, with their rows, as messages that each fit a task. Each comes with its positions."""
        positions = distinct(W.row)
        for start in range(0, len(positions), self.most_rows):
            part = positions[start : start + self.most_rows]
            at = slice(W.row.searchsorted(part[0]), W.row.searchsorted(part[-1], "right"))
            numbered = Weights(part.searchsorted(W.row[at]), W.column[at], W.value[at])
            yield self.executor.derive([task("gather", _message, self.select(part), numbered)])[0], part
