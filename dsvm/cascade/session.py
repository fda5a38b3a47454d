"""What the layers above see of the cascade: partition a data set once, then solve batches of problems on it."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from dsvm.cascade.backends import Backends
from dsvm.cascade.solvers import Checkpoints, Solvers, facts_of
from dsvm.cascade.start import RowValues
from dsvm.cascade.summary import KernelScale
from dsvm.cascade.tabulation import Tables
from dsvm.data.blocks import Block, Piece, Source
from dsvm.data.location import Location
from dsvm.data.study import NO_STUDY, Study
from dsvm.kernels.kernel import Kernel
from dsvm.partitions.division import divide
from dsvm.partitions.reading import Input, read
from dsvm.partitions.statistics import Tally
from dsvm.partitions.workspace import Workspace
from dsvm.planner import linear
from dsvm.planner.crew import parts_folds, side_by_side
from dsvm.planner.partitions import Wishes, leads_per_worker, plan_partitions
from dsvm.planner.plan import Plan
from dsvm.runtime.choice import ClientChoice, open_executor
from dsvm.runtime.executor import Executor
from dsvm.runtime.local import NestedExecutor
from dsvm.runtime.log import RunLog, Status, TreeNode
from dsvm.runtime.tasks import Ref, Timing, task
from dsvm.solver.problem import Problem
from dsvm.threads import Team

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Settings:
    """How a session works. None of this changes the optimum."""

    client: ClientChoice = None
    n_jobs: int | None = None
    work_dir: Location | None = None
    listener: Callable[[Status], None] | None = None
    partitions: int | None = None
    by_locality: bool = True
    cache_bytes: float | None = None  # for kernel values; None leaves it to the planner
    max_time: float | None = None  # after which a cluster that has no working worker is no longer waited for
    study: Study = NO_STUDY  # for whoever makes folds of the rows


class Run(NamedTuple):
    """How a fit went."""

    seconds: float
    rounds: int
    partitions: list[int]  # their rows
    history: list[Status]
    tree: list[TreeNode]
    timings: list[Timing]
    plan: Plan
    kernel_entries: int
    values: RowValues | None = None  # the model's Kβ, if the fit had a `work_dir` and that is worth keeping


def _apply(function: Callable[[Block | Piece, Item], Result], piece: Ref[Block | Piece], common: Ref[Item]) -> Result:
    return function(piece.get(), common.get())


class Session:
    """The rows are counted when it opens. Its `solvers`, and most methods, need a call of `partition` first."""

    def __init__(
        self, executor: Executor, rows: Input, classify: bool, work: Workspace, log: RunLog, settings: Settings
    ) -> None:
        self.statistics = rows.statistics
        self.classes = rows.statistics.tally.classes if classify else None
        self.log = log
        self.settings = settings
        self.checkpoints = Checkpoints()
        self._executor = executor
        self._input = rows
        self._work = work
        self._backends = Backends(rows.statistics)

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self._input.data, Block)

    @property
    def n_ids(self) -> int:
        """Every row's id is below this."""
        data = self._input.data
        return len(data) if isinstance(data, Block) else data.n_rows

    def partition(self, kernel: Kernel, copies: int, basis: int | None = None) -> None:
        """Make partitions on which `copies` folds of every class pair can be solved together."""
        data = self._input.data
        machines = self._executor.machines
        facts = self._facts = facts_of(self.statistics, self._backends.for_kernel(kernel))
        is_passed_over = basis is not None or linear.suits(facts.product, facts.largest_problem)
        wishes = Wishes(
            is_in_memory=isinstance(data, Block),
            can_spill=machines.is_local or (not isinstance(data, Block) and bool(data.paths)),
            keeps_partitions=self.settings.work_dir is not None,
            partitions=self.settings.partitions,
            by_locality=self.settings.by_locality and (facts.product.prunes or not is_passed_over),
            copies=copies,
            cache_bytes=self.settings.cache_bytes,
        )
        cut = plan_partitions(facts, machines, wishes)
        if is_passed_over:
            cut = linear.for_passes(cut, facts, machines, wishes, basis)
        self.solvers = Solvers(
            statistics=self.statistics,
            classes=self.classes,
            backends=self._backends,
            partitions=divide(self._executor, self._input, self.classes, cut, self._work, self.log),
            cut=cut,
            wishes=wishes,
            log=self.log,
            work_dir=self._work.location,
            fingerprint=self._input.fingerprint,
            checkpoints=self.checkpoints,
            tables=Tables(self._work),
            nest=_nested,
        )

    def radius(self, kernel: Kernel) -> float:
        """The root mean square distance of the rows from their centre, in feature space."""
        return self._backends.radius(kernel)

    def kernel_scale(self, kernel: Kernel, problems: Sequence[Problem]) -> KernelScale:
        """As a solve of the `problems` sees it."""
        return self._backends.scale(self._backends.for_problems(kernel, problems))

    def rows(self, positions: np.ndarray) -> Iterator[Block]:
        """The rows at some ascending positions as they came in, with class numbers for y."""
        return self.solvers.partitions.raw_rows(positions)

    def labels(self) -> Block:
        """Every row's id, y and weight, in order of id."""
        return self.solvers.partitions.labels()

    def tallies(self, folds: Sequence[np.ndarray]) -> list[Tally]:
        """Of each fold's training rows; the classes are numbers."""
        return self.solvers.partitions.tallies(folds, self.classes is not None)

    def map_pieces(self, phase: str, function: Callable[[Block | Piece, Item], Result], common: Item) -> list[Result]:
        """`function(piece, common)` on each piece of the input, which need not be partitioned."""
        shared = self._executor.share(common)
        tasks = [task(phase, _apply, function, piece, shared) for piece in self._input.pieces]
        return self._executor.run(tasks, self.log.counting(phase, len(tasks)))

    def quiet(self, copies: int) -> "Session":
        """The same partitions, for solves that report nothing, of which so many may run side by side."""
        other = copy.copy(self)
        other.log = RunLog()
        other.solvers = replace(self.solvers, log=other.log, sharers=min(copies, self._executor.machines.threads))
        return other

    def side_by_side(self, function: Callable[[Item], None], items: Sequence[Item], allowed: bool = True) -> None:
        """Call a function that solves on each item, several at once if that is `allowed`."""
        if self.solvers.cut.has_crew:
            machines = self._executor.machines
            self._executor.team.resize(
                side_by_side(machines, leads_per_worker(self._facts, machines, self.solvers.wishes))
            )
        (self._executor.team if allowed else Team()).map(function, items)

    def parts_folds(self, n_chains: int) -> bool:
        """Whether each fold of so many chains of candidates is best solved on its own."""
        return self.solvers.cut.has_crew and parts_folds(n_chains, self._executor.machines)

    def run(self) -> Run:
        assert self.solvers.plan is not None, "a solve comes first"
        log = self.log
        return Run(
            time.time() - log.began,
            log.status.round,
            self.solvers.partitions.sizes,
            log.history,
            log.tree,
            self._executor.timings if log.listener else [],
            self.solvers.plan,
            self._executor.kernel_entries,
            self.solvers.values if self.checkpoints.is_converged else None,
        )


def _nested(backends: Backends, kernel: Kernel, task_bytes: float, cache_bytes: float, rows: Block) -> Solvers:
    """Inside a task, on the rows of two classes. It sees the kernel as the whole data set's `backends` do."""
    executor = NestedExecutor(task_bytes)
    log = RunLog()
    counted = read(executor, rows, True, False, log)
    session = Session(executor, counted, True, Workspace(None, ExitStack()), log, Settings(cache_bytes=cache_bytes))
    session._backends = backends
    session.partition(kernel, copies=1)
    return session.solvers


@contextmanager
def open_session(data: Block | Source, classify: bool, settings: Settings) -> Iterator[Session]:
    with open_executor(settings.client, settings.n_jobs, settings.max_time) as executor, ExitStack() as stack:
        work = Workspace(settings.work_dir, stack)
        log = RunLog(settings.listener)
        rows = read(executor, data, classify, settings.work_dir is not None, log)
        session = Session(executor, rows, classify, work, log, settings)
        yield session
        if session.checkpoints.is_converged:
            for location in session.checkpoints.locations:
                location.remove()
