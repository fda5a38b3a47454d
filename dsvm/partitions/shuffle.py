"""Route a source's rows into locality partitions, in the workers' memory or in zarr.

One pass deals each piece into a bounded number of regions, so the fragments grow only linearly with the data. The
regions are then cut into equal partitions, and each partition is ordered within itself.
"""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from dsvm.data.blocks import Block, load
from dsvm.data.location import Location
from dsvm.errors import RunError
from dsvm.kernels.locality import Sketch
from dsvm.partitions.partition import Stored, hold
from dsvm.partitions.regions import Split
from dsvm.runtime.executor import Executor, Ref, Task

FAN_OUT, FRAGMENTS = 64, 2048  # regions for any number of pieces; up to four times as many while the fragments are few
HEADER_BYTES = 512  # of a spilt fragment
Cut = tuple[int, int, int, int]  # piece, region, and the first and last row taken from that fragment


def _cuts(counts: np.ndarray, n_partitions: int) -> list[list[Cut]]:
    """Lay the fragments, whose sizes are `counts[piece, region]`, end to end by region, and cut them evenly."""
    sizes, partitions = counts.T.ravel(), []
    starts, total = sizes.cumsum() - sizes, int(sizes.sum())
    for share in range(n_partitions):
        low, high = (np.clip(total * k // n_partitions - starts, 0, sizes).tolist() for k in (share, share + 1))
        partitions.append(
            [(i % len(counts), i // len(counts), low[i], high[i]) for i in np.less(low, high).nonzero()[0].tolist()]
        )
    return partitions


def _deal(piece: Any, split: Split, sketch: Sketch) -> list[Block]:
    return split.deal(sketch, load(piece))


def _sizes(fragments: list[Block]) -> list[int]:
    return [len(fragment) for fragment in fragments]


def _cut(fragments: list[Block], cuts: tuple[Cut, ...]) -> Block:
    return Block.join([fragments[region].take(slice(low, high)) for _, region, low, high in cuts])


def _hold(fragments: list[Block], *arguments: Any) -> Any:
    return hold(Block.join(fragments), *arguments)


def _spill(piece: Any, split: Split, sketch: Sketch, run: Location) -> list[tuple[int, int, int]]:
    """Write a piece's fragments end to end in one file. Returns each one's rows and byte range."""
    spans = []
    with run.replacing(durable=False) as file:
        for fragment in _deal(piece, split, sketch):
            start = file.tell()
            arrays = fragment.arrays()
            header = json.dumps({name: (a.dtype.str, a.shape) for name, a in arrays.items()})
            file.write(header.encode().ljust(HEADER_BYTES))
            for values in arrays.values():
                file.write(values.tobytes())
            spans.append((len(fragment), start, file.tell()))
    return spans


def _unspill(content: bytes) -> dict[str, Any]:
    """A fragment's arrays, without copying them."""
    at, arrays = HEADER_BYTES, {}
    for name, (dtype, shape) in json.loads(content[:at]).items():
        arrays[name] = np.ndarray(shape, dtype, content, at)
        at += arrays[name].nbytes
    return arrays


def _assemble(runs: Location, parts: list[tuple[Cut, int, int]], width: int, sketch: Sketch, to: Location) -> None:
    from dsvm.data.block_files import write_block

    fragments = []
    for cut, start, stop in parts:
        saved = _unspill(runs.fs.cat_file((runs / str(cut[0])).path, start=start, end=stop))
        fragments.append(Block.from_arrays(saved, width).take(slice(*cut[2:])))
    block = Block.join(fragments)
    del fragments, saved
    write_block(to, block.take(sketch.order(block.X)))


@dataclass
class Shuffle:
    executor: Executor
    pieces: Sequence[Ref]
    sample: Block
    classes: np.ndarray | None
    n_partitions: int
    most_rows: int

    def __post_init__(self) -> None:
        self.sketch = Sketch.learn(self.sample.X)
        affordable = int(np.clip(FRAGMENTS // len(self.pieces), FAN_OUT, 4 * FAN_OUT))
        regions = min(1 + 16 * (self.n_partitions - 1), affordable)  # so that few rows lie in regions that a cut splits
        self.split = Split.learn(self.sketch.of(self.sample.X), regions)

    def into_memory(self) -> tuple[list[Ref], list[int]]:
        """The partitions and their sizes."""
        start = self.executor.start
        dealt = start([Task("partition", _deal, (piece, self.split, self.sketch)) for piece in self.pieces])
        counts = np.array(self.executor.run([Task("partition", _sizes, (ref,)) for ref in dealt]))
        tasks, sizes = [], list[int]()
        for cuts in _cuts(counts, self.n_partitions):
            by_piece = groupby(sorted(cuts), key=lambda cut: cut[0])
            fragments = start([Task("partition", _cut, (dealt[piece], tuple(some))) for piece, some in by_piece])
            tasks.append(Task("partition", _hold, (fragments, self.sketch, self.classes, sum(sizes)), spread=True))
            sizes.append(sum(high - low for _, _, low, high in cuts))
        return start(tasks), sizes

    def into_zarr(self, folder: Location, nbytes: float, counting: Callable[[int], Any]) -> tuple[list[Ref], list[int]]:
        """Likewise, reusing what an earlier run left in `folder` if its partitions are small enough."""
        index, runs = folder / "partitions.json", folder / "runs"
        sizes = json.loads(index.fs.cat_file(index.path)) if index.exists() else []
        if not sizes or max(sizes) > self.most_rows or len(sizes) < self.n_partitions // 2:
            folder.remove()
            with (runs / "mark").replacing() as file:
                file.write(b"dsvm")
            if folder.is_local and (free := shutil.disk_usage(folder.url).free) < 2 * nbytes:
                raise RunError(
                    f"partitioning needs {2 * nbytes / 1e9:.2f} GB in {folder}, which has {free / 1e9:.2f} GB free: "
                    "name a larger `work_dir`, or train in place with `partitioning: chunks`"
                )
            self.executor.check_paths([runs / "mark"])
            tasks = [
                Task("partition", _spill, (piece, self.split, self.sketch, runs / str(i)))
                for i, piece in enumerate(self.pieces)
            ]
            spans = np.array(self.executor.run(tasks, counting(len(tasks))))
            tasks, sizes = [], []
            for i, cuts in enumerate(_cuts(spans[..., 0], self.n_partitions)):
                parts = [(cut, *spans[cut[:2]][1:].tolist()) for cut in cuts]
                tasks.append(
                    Task("partition", _assemble, (runs, parts, self.sample.X.shape[1], self.sketch, folder / str(i)))
                )
                sizes.append(sum(high - low for _, _, low, high in cuts))
            self.executor.run(tasks, counting(len(tasks)))
            runs.remove()
            with index.replacing() as file:
                file.write(json.dumps(sizes).encode())
        self.executor.check_paths([index])
        return [Stored(folder / str(i), self.classes, sum(sizes[:i])) for i in range(len(sizes))], sizes
