"""Route a source's rows into locality partitions, in the workers' memory or in zarr.

One pass deals each piece into a bounded number of regions, so the fragments grow only linearly with the data. The
regions are then cut into equal partitions, and each partition is ordered within itself.
"""

import json
import shutil
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dsvm.data.blocks import Block, Piece, load
from dsvm.data.location import Location
from dsvm.errors import DamagedFile, RunError
from dsvm.kernels.locality import Sketch
from dsvm.partitions.fragments import Extent, read_fragment, write_fragments
from dsvm.partitions.partition import Held, Partition, Stored, hold
from dsvm.partitions.reading import Input
from dsvm.partitions.regions import Split
from dsvm.planner import partitions as planner
from dsvm.planner.partitions import PartitionPlan
from dsvm.runtime.executor import Executor
from dsvm.runtime.log import RunLog
from dsvm.runtime.tasks import Ready, Ref, task

INDEX = "partitions.json"  # their sizes. It is written last, and so marks a finished shuffle


class Cut(NamedTuple):
    """The rows `start:stop` of the fragment that a piece has in a region."""

    piece: int
    region: int
    start: int
    stop: int


def _cuts(counts: np.ndarray, n_partitions: int) -> list[list[Cut]]:
    """Lay the fragments, whose sizes are `counts[piece, region]`, end to end by region, and cut them evenly."""
    sizes = counts.T.ravel()
    starts = sizes.cumsum() - sizes
    total = int(sizes.sum())
    partitions = []
    for share in range(n_partitions):
        low, high = (np.clip(total * k // n_partitions - starts, 0, sizes).tolist() for k in (share, share + 1))
        touched = np.less(low, high).nonzero()[0].tolist()
        partitions.append([Cut(i % len(counts), i // len(counts), low[i], high[i]) for i in touched])
    return partitions


def _size(cuts: Sequence[Cut]) -> int:
    return sum(cut.stop - cut.start for cut in cuts)


def _deal(piece: Ref[Block | Piece], split: Split, sketch: Sketch) -> list[Block]:
    return split.deal(sketch, load(piece.get()))


def _sizes(fragments: Ref[list[Block]]) -> list[int]:
    return [len(fragment) for fragment in fragments.get()]


def _cut(fragments: Ref[list[Block]], cuts: Sequence[Cut]) -> Block:
    return Block.join([fragments.get()[cut.region].take(slice(cut.start, cut.stop)) for cut in cuts])


def _hold(parts: Sequence[Ref[Block]], sketch: Sketch, classes: np.ndarray | None, first: int) -> Held:
    return hold(Block.join([part.get() for part in parts]), sketch, classes, first)


def _spill(piece: Ref[Block | Piece], split: Split, sketch: Sketch, location: Location) -> list[Extent]:
    return write_fragments(location, _deal(piece, split, sketch))


def _assemble(spills: Location, parts: Sequence[tuple[Cut, Extent]], width: int, sketch: Sketch, to: Location) -> None:
    from dsvm.data.block_files import write_block

    def rows(cut: Cut, extent: Extent) -> Block:
        return read_fragment(spills / str(cut.piece), extent, width).take(slice(cut.start, cut.stop))

    block = Block.join([rows(*part) for part in parts])
    write_block(to, block.take(sketch.order(block.X)))


def _has_rows(partition: Stored, size: int) -> bool:
    try:
        return len(partition.open().order) == size
    except DamagedFile:
        return False


class Shuffle:
    """Each route returns the partitions and their sizes."""

    def __init__(self, executor: Executor, rows: Input, classes: np.ndarray | None, plan: PartitionPlan) -> None:
        self.executor = executor
        self.rows = rows
        self.classes = classes
        self.plan = plan
        sample = rows.statistics.sample.X
        self.sketch = Sketch.learn(sample)
        self.split = Split.learn(self.sketch.of(sample), planner.regions(plan.count, len(rows.pieces)))

    def into_memory(self) -> tuple[list[Ref[Partition]], list[int]]:
        start = self.executor.start
        dealt = start([task("partition", _deal, piece, self.split, self.sketch) for piece in self.rows.pieces])
        counts = np.array(self.executor.run([task("partition", _sizes, fragments) for fragments in dealt]))
        tasks = []
        sizes: list[int] = []
        for cuts in _cuts(counts, self.plan.count):
            by_piece = groupby(sorted(cuts), key=lambda cut: cut.piece)
            parts = start([task("partition", _cut, dealt[piece], list(some)) for piece, some in by_piece])
            tasks.append(task("partition", _hold, parts, self.sketch, self.classes, sum(sizes)))
            sizes.append(_size(cuts))
        return [*start(tasks, spread=True)], sizes

    def onto_disk(self, folder: Location, log: RunLog) -> tuple[list[Ref[Partition]], list[int]]:
        sizes = self._reusable(folder) or self._write(folder, log)
        stored = self._stored(folder, sizes)
        if self.plan.is_held:
            return [*self.executor.start([task("partition", each.open) for each in stored], spread=True)], sizes
        return [Ready(each) for each in stored], sizes

    def _stored(self, folder: Location, sizes: Sequence[int]) -> list[Stored]:
        return [Stored(folder / str(i), self.classes, sum(sizes[:i])) for i in range(len(sizes))]

    def _reusable(self, folder: Location) -> list[int] | None:
        """The sizes of the partitions that an earlier run left, if those suit the plan and are all whole."""
        index = folder / INDEX
        try:
            sizes = [int(size) for size in json.loads(index.fs.cat_file(index.path))]
        except (FileNotFoundError, ValueError, TypeError):
            return None
        if sum(sizes) != self.rows.statistics.n_rows or max(sizes) > self.plan.most_rows:
            return None
        if len(sizes) < self.plan.count // 2:
            return None
        self.executor.check_paths([index])
        tasks = [task("partition", _has_rows, *pair) for pair in zip(self._stored(folder, sizes), sizes, strict=True)]
        return sizes if all(self.executor.run(tasks)) else None

    def _write(self, folder: Location, log: RunLog) -> list[int]:
        spills = folder / "runs"
        folder.remove()
        with (spills / "mark").replacing() as file:
            file.write(b"dsvm")
        self._check_space(folder)
        self.executor.check_paths([spills / "mark"])

        numbered = enumerate(self.rows.pieces)
        spilling = [task("partition", _spill, piece, self.split, self.sketch, spills / str(i)) for i, piece in numbered]
        extents = self.executor.run(spilling, log.counting("partitioning", len(spilling)))
        partitions = _cuts(np.array([[extent.n_rows for extent in piece] for piece in extents]), self.plan.count)
        width = self.rows.statistics.sample.X.shape[1]
        tasks = []
        for i, cuts in enumerate(partitions):
            parts = [(cut, extents[cut.piece][cut.region]) for cut in cuts]
            tasks.append(task("partition", _assemble, spills, parts, width, self.sketch, folder / str(i)))
        self.executor.run(tasks, log.counting("partitioning", len(tasks)))

        spills.remove()
        sizes = [_size(cuts) for cuts in partitions]
        with (folder / INDEX).replacing() as file:
            file.write(json.dumps(sizes).encode())
        return sizes

    def _check_space(self, folder: Location) -> None:
        statistics = self.rows.statistics
        needed = planner.SHUFFLE_COPIES * (statistics.nbytes + planner.STORED_LABEL_BYTES * statistics.n_rows)
        free = shutil.disk_usage(folder.url).free if folder.is_local else needed
        if free < needed:
            raise RunError(
                f"partitioning needs {needed / 1e9:.2f} GB in {folder}, which has {free / 1e9:.2f} GB free: "
                "name a larger `work_dir`, or train in place with `partitioning: chunks`"
            )
