"""Cut the input into partitions, by the route that the plan names."""

import itertools
from dataclasses import replace

import numpy as np

from dsvm.data.blocks import Block, Piece, load
from dsvm.kernels.locality import Sketch
from dsvm.partitions.partition import Held, Partition, Stored, hold
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.reading import Input
from dsvm.partitions.shuffle import Shuffle
from dsvm.partitions.statistics import DataStatistics
from dsvm.partitions.workspace import Workspace
from dsvm.planner.partitions import PartitionPlan
from dsvm.runtime.executor import Executor
from dsvm.runtime.local import LocalExecutor
from dsvm.runtime.log import RunLog
from dsvm.runtime.tasks import Ready, Ref, task
from dsvm.threads import Team


def divide(
    executor: Executor, rows: Input, classes: np.ndarray | None, plan: PartitionPlan, work: Workspace, log: RunLog
) -> Partitions:
    log.report("partitioning")
    if isinstance(rows.data, Block):
        return _place(executor, rows.data, rows.statistics, classes, plan)
    if plan.route == "chunks":
        refs, sizes = _in_place(executor, rows, classes, plan)
    elif plan.route == "shuffle in memory":
        refs, sizes = Shuffle(executor, rows, classes, plan).into_memory()
    else:
        folder = work.folder() / f"partitions-{rows.fingerprint}"
        refs, sizes = Shuffle(executor, rows, classes, plan).onto_disk(folder, log)
    starts = np.cumsum([0, *sizes[:-1]])
    return Partitions(executor, refs, starts, sizes, plan.is_held, rows.statistics.nbytes / rows.statistics.n_rows)


def _place(
    executor: Executor, block: Block, statistics: DataStatistics, classes: np.ndarray | None, plan: PartitionPlan
) -> Partitions:
    order = Sketch.learn(statistics.sample.X).order(block.X) if plan.is_ordered else np.arange(len(block))
    cuts = [i * len(block) // plan.count for i in range(plan.count + 1)]
    here = [Ready(Held.of(block, order[first:stop], classes, first)) for first, stop in itertools.pairwise(cuts)]
    sizes = [stop - first for first, stop in itertools.pairwise(cuts)]
    home = Partitions(executor, here, np.array(cuts[:-1]), sizes, True, statistics.nbytes / statistics.n_rows)
    if executor.machines.is_local:
        return home
    refs = executor.place([ref.get for ref in here])
    return replace(home, refs=refs, home=replace(home, executor=LocalExecutor(Team())))


def _hold(piece: Ref[Block | Piece], classes: np.ndarray | None, first: int) -> Held:
    return hold(load(piece.get()), None, classes, first)


def _in_place(
    executor: Executor, rows: Input, classes: np.ndarray | None, plan: PartitionPlan
) -> tuple[list[Ref[Partition]], list[int]]:
    """The source's own pieces. Those that a cluster has computed are in its memory whatever the plan."""
    pieces = list(itertools.compress(rows.pieces, rows.sizes))
    sizes = [size for size in rows.sizes if size]
    placed = list(zip(pieces, itertools.accumulate(sizes, initial=0), strict=False))
    if plan.is_held or not isinstance(pieces[0], Ready):
        tasks = [task("partition", _hold, piece, classes, first) for piece, first in placed]
        return [*executor.start(tasks, spread=plan.is_held)], sizes
    return [Ready(Stored(piece.get(), classes, first)) for piece, first in placed], sizes
