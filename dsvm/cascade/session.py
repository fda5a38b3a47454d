"""What the layers above see of the cascade: partition a data set once, then solve batches of problems on it."""

import copy
import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dsvm.cascade import driver
from dsvm.cascade.checkpoint import LEAVES, ROUNDS, Checkpoint, Snapshot
from dsvm.cascade.driver import Solution
from dsvm.cascade.rounds import product
from dsvm.cascade.start import NO_GUESS, Guess
from dsvm.cascade.state import Limits, State
from dsvm.cascade.sweep import Batch
from dsvm.data.blocks import Block, Source
from dsvm.data.location import Location
from dsvm.kernels.backend import Backend
from dsvm.kernels.choice import choose_backend
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.preparation import Preparation
from dsvm.kernels.rows import Weights
from dsvm.partitions.layout import Layout, Workspace
from dsvm.partitions.pool import distinct
from dsvm.partitions.statistics import Tally
from dsvm.runtime.executor import Steps, Task, Timing, open_executor
from dsvm.runtime.log import RunLog, Status, TreeNode
from dsvm.solver.problem import Labels, Problem, is_marked


def _evaluate(
    partition: Any, marks: Sequence[np.ndarray], backend: Backend, dtype: Any, message: Any, columns: int
) -> list[Block]:
    held, blocks = partition.open(), []
    ids, y, weight, _, _ = held.labels
    for k, bits in enumerate(marks):
        rows = is_marked(bits, ids).nonzero()[0]
        values = np.zeros((len(rows), columns))
        if message is not None:
            B, W = message
            W = W._replace(column=W.column - k * columns).take(W.column // columns == k)
            values = backend.product(held.rows(backend, dtype), rows, B, W, columns, 1e-6)
        blocks.append(Block(values, ids[rows], y[rows], weight[rows]))
    return blocks


def _is_on_grid(partition: Any, backend: Backend) -> bool:
    return bool(np.isfinite(partition.open().rows(backend, np.float32).norms).all())


def _labels(partition: Any) -> Block:
    ids, y, weight, _, _ = partition.open(False).labels
    return Block(np.empty((len(ids), 0)), ids, y, weight)


@dataclass(frozen=True)
class Settings:
    """How a session works. None of this changes the optimum."""

    client: Any = None  # a Dask client; None for the active one, and False for this process
    n_jobs: int | None = None
    work_dir: Location | None = None
    listener: Callable[[Status], None] | None = None
    partitions: int | None = None
    by_locality: bool = True
    cache_bytes: float | None = None  # for kernel values; None leaves it to the planner


class Run(NamedTuple):
    """How a fit went."""

    seconds: float
    rounds: int
    partitions: list[int]  # their rows
    history: list[Status]
    tree: list[TreeNode]
    timings: list[Timing]


class Session:
    def __init__(self, layout: Layout, work: Workspace, settings: Settings) -> None:
        self.settings = settings
        self.classes = layout.classes
        self.layout, self.work, self.statistics, self.log = layout, work, layout.statistics, layout.log
        self._preparations: dict[str, Preparation] = {}
        self._checked: set[bytes] = set()

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.layout.data, Block)

    @property
    def n_ids(self) -> int:
        """Every row's id is below this."""
        data = self.layout.data
        return len(data) if isinstance(data, Block) else data.n_rows

    def partition(self, kernel: Kernel, copies: int) -> None:
        """Make partitions on which `copies` folds of every class pair can be solved together."""
        settings = self.settings
        self.layout.divide(self.backend(kernel), settings.partitions, settings.by_locality, copies, self.work)

    def run(self) -> Run:
        log = self.log
        timings = self.layout.executor.timings() if log.listener else []
        return Run(time.time() - log.began, log.status.round, self.layout.sizes, log.history, log.tree, timings)

    def rows(self, positions: np.ndarray) -> Iterator[Block]:
        """The rows at some sorted positions as they came in, with class numbers for y."""
        return self.layout.raw_rows(positions)

    def tallies(self, folds: Sequence[np.ndarray]) -> list[Tally]:
        return self.layout.tallies(folds)

    def side_by_side(self, function: Callable[[Any], None], items: Sequence[Any], allowed: bool = True) -> None:
        self.layout.executor.side_by_side(function, items, allowed)

    def map_pieces(self, phase: str, function: Callable[[Any, Any], Any], common: Any) -> list[Any]:
        """`function(piece, common)` on each piece of the input, which need not be partitioned."""
        layout, shared = self.layout, self.layout.executor.share(common)
        pieces = [layout.data] if self.is_in_memory else layout.pieces
        tasks = [Task(phase, function, (piece, shared)) for piece in pieces]
        return layout.executor.run(tasks, self.log.counting(phase, len(tasks)))

    def radius(self, kernel: Kernel) -> float:
        """The root mean square distance of the rows from their centre, in feature space."""
        sample = self.statistics.sample
        rows = np.arange(0, len(sample), len(sample) // 256 + 1)
        backend = self.backend(kernel)
        A = backend.prepare(sample.X, rows, sample.ids[rows], np.float64)
        K = backend.gram(A, np.arange(len(rows)))[:, : len(rows)]
        return float(np.sqrt(abs(K.diagonal().mean() - K.mean()))) or 1.0

    def multiplier(self, kernel: Kernel, slack: float) -> Callable[[Weights, int], np.ndarray]:
        """A function from W, by position, and its number of columns to K @ W on every row, in float64."""
        backend = self.backend(kernel)
        pool = self.layout.fetch(np.arange(self.statistics.n_rows), backend, np.float64)

        def multiply(W: Weights, columns: int) -> np.ndarray:
            results = []

            def routine() -> Steps:
                results.append((yield from product(pool, backend, pool.positions, W, columns, slack)))

            pool.executor.together([routine()])
            if not np.abs(results[0]).max() < 1e140:
                raise kernel.overflow()
            return results[0]

        return multiply

    def quiet(self, copies: int) -> "Session":
        """The same partitions, for solves that report nothing, of which so many may run side by side."""
        other = copy.copy(self)
        other.layout = copy.copy(self.layout)
        other.log = other.layout.log = RunLog()
        other.layout.sharers = min(copies, self.layout.executor.slots)
        return other

    def labels(self) -> Block:
        """Every row's id, y and weight, in order of id."""
        tasks = [Task("read", _labels, (partition,)) for partition in self.layout.partitions]
        block = Block.join(self.layout.executor.run(tasks))
        return block.take(block.ids.argsort())

    def backend(self, kernel: Kernel) -> Backend:
        if kernel.name not in self._preparations:
            self._preparations[kernel.name] = Preparation.learn(kernel, self.statistics.sample.X)
        return choose_backend(kernel, self._preparations[kernel.name])

    def _checked_backend(self, kernel: Kernel) -> Backend:
        """The sample's grid holds only if every row lies on it."""
        backend = self.backend(kernel)
        if backend.preparation.grid and backend.token not in self._checked:
            tasks = [Task("read", _is_on_grid, (partition, backend)) for partition in self.layout.partitions]
            if not all(self.layout.executor.run(tasks)):
                self._preparations[kernel.name] = backend.preparation.unpacked()
                return self.backend(kernel)
            self._checked.add(backend.token)
        return backend

    def precision(self, kernel: Kernel, problems: Sequence[Problem]) -> Any:
        """float32 where it can steer, judged by the sizes of X, of the bounds and of the targets."""
        entries, tally = self.statistics.entries, self.statistics.tally
        y = (
            np.array([tally.y.mean + tally.y.variance**0.5] * 2)
            if tally.y.count
            else np.array(problems[-1].roles[:1] + (1,), float)
        )
        probe = Labels(np.arange(2), y, np.full(2, tally.heaviest), np.array(problems[-1].roles * 2)[:2], 0)
        v = Problem(problems[-1].formulation, problems[-1].roles).variables(probe)
        weight = np.minimum(v.high - v.low, 1 / np.maximum(v.ridge, 1e-300)).max()
        if not weight > 1e-6 or np.abs(v.target).max() > 1e6:
            return np.float64
        return self.backend(kernel).precision(abs(entries.mean) + abs(entries.squares) ** 0.5, weight)

    def solve(
        self, kernel: Kernel, problems: Sequence[Problem], limits: Limits, guesses: Sequence[Guess] | None = None
    ) -> Solution:
        """From a checkpoint of these very problems if there is one, or else from the `guesses`."""
        backend, checkpoint, start = self._checked_backend(kernel), None, None
        if self.work.location and kernel.function is None:
            identity = hashlib.sha256(repr((self.layout.fingerprint, kernel, problems)).encode())
            for bits in problems[0].folds:
                identity.update(bits.tobytes())
            checkpoint = Checkpoint(self.work.location / f"checkpoint-{identity.hexdigest()[:24]}.npz")
            self.work.checkpoints.append(checkpoint.location)
            if start := checkpoint.read():
                self.log.report("resuming", round=start.rounds)
        is_warm = guesses is not None and any(len(guess.name) for guess in guesses)
        start = start or Snapshot(list(guesses or [NO_GUESS] * len(problems)), ROUNDS if is_warm else LEAVES)
        batch = Batch(backend, problems, self.layout.cache_bytes(backend))
        state = State(self.layout, batch, limits, self.precision(kernel, problems), checkpoint)
        solution = driver.solve(state, start)
        self.work.is_converged &= solution.certificate.converged
        return solution

    def evaluate(
        self, kernel: Kernel, problems: Sequence[Problem], W: Weights, columns: int, marks: Sequence[Any]
    ) -> list[Block]:
        """K @ W on each set of marked rows, with the next `columns` of W: blocks in order of id, whose X is that."""
        layout, backend, dtype = self.layout, self.backend(kernel), self.precision(kernel, problems)
        totals = list[Block]()
        for message in layout.fetch(distinct(W.row), backend, dtype).publish(W) if len(W.row) else [None]:
            arguments = marks, backend, dtype, message, columns
            parts = layout.executor.run([Task("predict", _evaluate, (p, *arguments)) for p in layout.partitions])
            blocks = [Block.join(part) for part in zip(*parts, strict=True)]
            for total, block in zip(totals, blocks, strict=False):
                block.X[:] += total.X
            totals = blocks
        return [block.take(block.ids.argsort()) for block in totals]


@contextmanager
def open_session(data: Block | Source, classify: bool, settings: Settings) -> Iterator[Session]:
    """The checkpoints stay until the whole session has ended well, with every solve converged."""
    with open_executor(settings.client, settings.n_jobs) as executor, ExitStack() as stack:
        work = Workspace(settings.work_dir, stack)
        layout = Layout(executor, data, classify, RunLog(settings.listener), hashed=settings.work_dir is not None)
        yield Session(layout, work, settings)
        for checkpoint in work.checkpoints if work.is_converged else ():
            checkpoint.remove()
