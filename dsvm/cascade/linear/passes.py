"""Passes over a problem's variables, whose results have a size that does not depend on the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np

from dsvm.cascade.linear.spaces import Products, Shard
from dsvm.kernels.algebra import blocks
from dsvm.kernels.rows import Precision
from dsvm.partitions.digest import scrambled
from dsvm.partitions.partition import Held, Partition
from dsvm.partitions.positions import find
from dsvm.runtime.executor import Executor
from dsvm.runtime.local import NestedExecutor
from dsvm.runtime.tasks import Ready, Ref, Task, task
from dsvm.solver.problem import Labels, Problem

P = ParamSpec("P")
T = TypeVar("T")


class Selection(NamedTuple):
    """Which of a partition's variables a pass takes, and in what precision."""

    problem: Problem
    share: float = 1.0  # of the rows
    dtype: Precision = np.float64

    def of(self, held: Held, products: Products) -> Shard:
        labels = held.labels
        if self.share < 1:
            drawn = (scrambled(labels.ids) < self.share).nonzero()[0]
            labels = Labels(*(column[drawn] for column in labels))
        v = self.problem.variables(labels)
        A, rows = products.rows(held, find(held.labels.position, v.key >> 1), self.dtype)
        return Shard(A, rows, v)


def _visit(
    function: Callable[Concatenate[Shard, Products, P], T],
    part: Ref[Partition] | Ref[Shard],
    products: Ref[Products],
    selection: Ref[Selection] | None,
    *arguments: P.args,
    **options: P.kwargs,
) -> T:
    found = part.get()
    if not isinstance(found, Shard):
        assert selection is not None
        found = selection.get().of(found.open(), products.get())
    return function(found, products.get(), *arguments, **options)


def _join(parts: Sequence[Ref[Shard]]) -> Shard:
    return Shard.packed([part.get() for part in parts])


@dataclass(frozen=True)
class Passes:
    """Over a selection from the partitions, or over shards that were cut out of them."""

    executor: Executor
    parts: Sequence[Ref[Partition] | Ref[Shard]]
    products: Ref[Products]
    selection: Ref[Selection] | None = None

    def select(self, selection: Selection) -> Self:
        return replace(self, selection=self.executor.share(selection))

    def task(
        self, i: int, function: Callable[Concatenate[Shard, Products, P], T], *arguments: P.args, **options: P.kwargs
    ) -> Task[T]:
        """`function(shard, products, ...)` on one part."""
        visit = partial(_visit, function, self.parts[i], self.products, self.selection, *arguments, **options)
        return Task("pass", visit)

    def tasks(
        self, function: Callable[Concatenate[Shard, Products, P], T], *arguments: P.args, **options: P.kwargs
    ) -> list[Task[T]]:
        return [self.task(i, function, *arguments, **options) for i in range(len(self.parts))]

    def run(
        self, function: Callable[Concatenate[Shard, Products, P], T], *arguments: P.args, **options: P.kwargs
    ) -> list[T]:
        return self.executor.run(self.tasks(function, *arguments, **options))

    def on_workers(self, shards: Sequence[Ref[Shard]], count: int) -> "Passes":
        """The shards, joined into `count`, since a task should outweigh its scheduling."""
        if len(shards) > 2 * count:
            shards = self.executor.start(
                [task("gather", _join, shards[at]) for at in blocks(len(shards), -(-len(shards) // count))], spread=True
            )
        return Passes(self.executor, shards, self.products)

    def on_driver(self, shards: Sequence[Ref[Shard]], products: Products) -> "Passes":
        [shard] = self.executor.run([task("gather", _join, shards)])
        return Passes(NestedExecutor(self.executor.machines.task_bytes), [Ready(shard)], Ready(products))
