"""Wide rows that do not fit in memory: compute each entry of their kernel matrix once, and solve on that."""

import os
import shutil
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dsvm.data.location import Location, explained
from dsvm.errors import RunError
from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Rows
from dsvm.kernels.simd import padded
from dsvm.kernels.tabulated import TabulatedBackend
from dsvm.partitions.partition import Held, Partition
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.workspace import Workspace
from dsvm.planner import tabulation as planner
from dsvm.planner.plan import Plan
from dsvm.runtime.log import RunLog
from dsvm.runtime.tasks import Ready, Ref, task
from dsvm.solver.problem import Labels


class Table(NamedTuple):
    backend: TabulatedBackend
    partitions: Partitions  # a sole one with the same positions, whose rows are those numbers


def _prepared(partition: Ref[Partition], backend: Backend) -> Rows:
    return partition.get().open().rows(backend, np.float64)


def _write_half(partitions: Sequence[Ref[Partition]], backend: Backend, half: Location) -> None:
    """The columns of the first partition, from the diagonal down. The others stream past it."""
    A = _prepared(partitions[0], backend)
    targets = np.arange(len(A.ids))

    def block(B: Rows, sources: np.ndarray) -> bytes:
        K = np.empty((len(sources), padded(len(targets), A.data.dtype)))
        backend.fill(K, 0, A, targets, B, sources)
        return K[:, : len(targets)].tobytes()

    with explained(half, "write", RunError), half.replacing(durable=False) as file:
        file.write(block(A, targets))
        for other in partitions[1:]:
            B = _prepared(other, backend)
            file.write(block(B, np.arange(len(B.ids))))
            del B


def _write_lines(partition: Ref[Partition], i: int, halves: Sequence[str], bounds: np.ndarray, to: Location) -> Labels:
    sizes = np.diff(bounds)
    lines = np.empty((sizes[i], bounds[-1]))
    for j in range(i):
        offset = 8 * sizes[j] * (bounds[i] - bounds[j])
        block = np.fromfile(halves[j], count=sizes[i] * sizes[j], offset=offset)
        lines[:, bounds[j] : bounds[j + 1]] = block.reshape(sizes[i], sizes[j])
    lines[:, bounds[i] :] = np.fromfile(halves[i]).reshape(-1, sizes[i]).T
    with explained(to, "write", RunError), to.replacing(durable=False) as file:
        file.write(lines.data)
    return partition.get().open(with_rows=False).labels


def _tabulate(partitions: Partitions, backend: Backend, folder: Location, log: RunLog) -> Table:
    executor = partitions.executor
    refs = partitions.refs
    bounds = np.append(partitions.starts, partitions.n_rows)
    halves = [folder / f"half-{i}" for i in range(len(refs))]
    files = [folder / f"lines-{i}" for i in range(len(refs))]
    tasks = [task("tabulate", _write_half, refs[i:], backend, half) for i, half in enumerate(halves)]
    executor.run(tasks, log.counting("tabulating", len(tasks)))
    paths = [half.path for half in halves]
    found = executor.run([task("tabulate", _write_lines, refs[i], i, paths, bounds, to) for i, to in enumerate(files)])
    for path in paths:
        os.remove(path)

    labels = Labels(*map(np.concatenate, zip(*found, strict=True)))
    numbered = Held(labels.position[:, None], np.arange(partitions.n_rows), labels)
    tabulated = TabulatedBackend(
        backend.kernel, backend.preparation, planner.PRODUCT, [file.path for file in files], bounds
    )
    return Table(tabulated, Partitions(executor, [Ready(numbered)], np.zeros(1, int), [partitions.n_rows], True, 8))


class Tables:
    """One session's, which serve its folds and its other values of C too."""

    def __init__(self, work: Workspace) -> None:
        self._work = work
        self._folder: Location | None = None
        self._made: dict[tuple[bytes, str], Table] = {}
        self._lock = threading.Lock()

    def get(self, partitions: Partitions, backend: Backend, plan: Plan, log: RunLog) -> Table | None:
        """None if the plan has no table, or the disk no room."""
        if not planner.tabulates(plan.data, plan.partitions):
            return None
        name = backend.token, repr(backend.kernel)
        with self._lock:
            folder = self._folder = self._folder or self._work.scratch("kernel-matrices")
            if name not in self._made and folder.is_local:
                os.makedirs(folder.path, exist_ok=True)
                if shutil.disk_usage(folder.path).free > planner.disk_bytes(partitions.n_rows):
                    self._made[name] = _tabulate(partitions, backend, folder / str(len(self._made)), log)
            return self._made.get(name)
