"""What the layers above see of the cascade: partition a data set once, then solve batches of problems on it."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeGuard, TypeVar

import numpy as np

from dsvm.cascade import loop
from dsvm.cascade.backends import Backends
from dsvm.cascade.batch import Batch
from dsvm.cascade.checkpoint import LEAVES, ROUNDS, Checkpoint, Snapshot
from dsvm.cascade.delegation import Setting, on_crew, with_crew
from dsvm.cascade.linear.solve import LinearJob
from dsvm.cascade.pairs.driver import Calibration, Tiling
from dsvm.cascade.pairs.outcome import PairSolution
from dsvm.cascade.pairs.tasks import Job
from dsvm.cascade.products import held_out_product, product
from dsvm.cascade.solution import Solution
from dsvm.cascade.start import NO_GUESS, Guess, RowValues
from dsvm.cascade.state import Limits, State
from dsvm.cascade.summary import KernelScale
from dsvm.cascade.tabulation import Tables
from dsvm.data.blocks import Block, Piece, Source
from dsvm.data.location import Location
from dsvm.data.study import NO_STUDY, Study
from dsvm.kernels.backend import Backend
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.partitions.division import divide
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.reading import Input, read
from dsvm.partitions.statistics import LARGEST_VALUE, Tally
from dsvm.partitions.workspace import Workspace
from dsvm.planner import linear, tabulation
from dsvm.planner.crew import parts_folds, product_seconds, side_by_side, solve_seconds
from dsvm.planner.pairs import goes_by_pairs, plan_pairs
from dsvm.planner.partitions import DataFacts, Wishes, leads_per_worker, plan_partitions
from dsvm.planner.plan import Plan, ProblemFacts, plan_solve
from dsvm.runtime.choice import ClientChoice, open_executor
from dsvm.runtime.executor import Executor
from dsvm.runtime.local import NestedExecutor
from dsvm.runtime.log import RunLog, Status, TreeNode
from dsvm.runtime.tasks import Ref, Timing, task
from dsvm.solver.class_pairs import ClassPairs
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


@dataclass
class _Checkpoints:
    """They stay until the whole session has ended well, with every solve converged."""

    locations: list[Location] = field(default_factory=list)
    is_converged: bool = True


def _apply(function: Callable[[Block | Piece, Item], Result], piece: Ref[Block | Piece], common: Ref[Item]) -> Result:
    return function(piece.get(), common.get())


def _cascade(
    batch: Batch, plan: Plan, scale: KernelScale, setting: Setting
) -> tuple[Solution, Plan, Partitions | None]:
    """Also returns the plan that it ended with, and any copy of some rows that has the support vectors at hand."""
    state = State(setting.partitions, batch, plan, setting.limits, scale, setting.log, setting.checkpoint)
    return loop.solve(state, setting.start), state.plan, state.partitions.copy


def _may_tabulate(limits: Limits, start: Snapshot) -> bool:
    """There is no model until the table is whole, and it knows nothing of rows that have left."""
    return limits.deadline == math.inf and start.guesses[0].earlier is None


class Session:
    """The rows are counted when it opens. Most methods need a call of `partition` first."""

    def __init__(
        self, executor: Executor, rows: Input, classify: bool, work: Workspace, log: RunLog, settings: Settings
    ) -> None:
        self.statistics = rows.statistics
        self.classes = rows.statistics.tally.classes if classify else None
        self.log = log
        self.settings = settings
        self.checkpoints = _Checkpoints()
        self._executor = executor
        self._input = rows
        self._work = work
        self._backends = Backends(rows.statistics)
        self._tables = Tables(work)
        self._sharers = 1
        self._plan: Plan | None = None  # of the first solve that reports, which is the model's own
        self._values: RowValues | None = None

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
        facts = self._data_facts = self._facts(self._backends.for_kernel(kernel))
        is_passed_over = basis is not None or linear.suits(facts.product, facts.largest_problem)
        self._wishes = Wishes(
            is_in_memory=isinstance(data, Block),
            can_spill=machines.is_local or (not isinstance(data, Block) and bool(data.paths)),
            keeps_partitions=self.settings.work_dir is not None,
            partitions=self.settings.partitions,
            by_locality=self.settings.by_locality and (facts.product.prunes or not is_passed_over),
            copies=copies,
            cache_bytes=self.settings.cache_bytes,
        )
        self._cut = plan_partitions(facts, machines, self._wishes)
        if is_passed_over:
            self._cut = linear.for_passes(self._cut, facts, machines, self._wishes, basis)
        self._partitions = divide(self._executor, self._input, self.classes, self._cut, self._work, self.log)

    def solve(
        self, kernel: Kernel, problems: Sequence[Problem], limits: Limits, guesses: Sequence[Guess] | None = None
    ) -> Solution | PairSolution:
        """From a checkpoint of these very problems if there is one, or else from the `guesses`."""
        if limits.basis is not None:
            return self._solve_linearly(self._basis_backend(kernel, problems), list(problems), limits, None)
        if not self.goes_by_pairs(problems):
            return self.solve_together(kernel, list(problems), limits, guesses)
        solution = self._tiling(kernel, problems, limits).solve(guesses, self._checkpoint(kernel, problems))
        self.checkpoints.is_converged &= solution.certificate.converged
        return solution

    def goes_by_pairs(self, problems: Sequence[Problem]) -> TypeGuard[ClassPairs]:
        """Whether these are the pairs of so many classes that each is best solved on its own."""
        if not isinstance(problems, ClassPairs):
            return False
        counts = self.statistics.tally.counts.tolist()
        names_partitions = self.settings.partitions is not None
        row_bytes = self._partitions.stored_row_bytes
        return goes_by_pairs(counts, len(problems), row_bytes, self._executor.machines, names_partitions)

    def calibrate_pairs(
        self, kernel: Kernel, problems: ClassPairs, limits: Limits, held_out: Sequence[np.ndarray]
    ) -> Calibration:
        """Platt's sigmoids, from folds that go by pairs and the marks on their test rows."""
        return self._tiling(kernel, problems, limits, held_out).calibrate()

    def _tiling(
        self, kernel: Kernel, problems: ClassPairs, limits: Limits, held_out: Sequence[np.ndarray] = ()
    ) -> Tiling:
        machines = self._executor.machines
        backend = self._backends.for_problems(kernel, problems[:1], self._partitions)
        whole = self._plan_for(backend, ProblemFacts(fits_float32=False, has_bounds=False))
        counts = self.statistics.tally.counts.tolist()
        plan = plan_pairs(counts, len(problems.sides), self._partitions.stored_row_bytes, backend.plan, machines)
        open_cascade = partial(_nested, self._backends, kernel, machines.task_bytes, whole.node_cache_bytes)
        job = Job(problems, backend, self._backends.scale(backend), plan, open_cascade, held_out)
        return Tiling(job, self._partitions, limits, self.log)

    def solve_together(
        self, kernel: Kernel, problems: Sequence[Problem], limits: Limits, guesses: Sequence[Guess] | None = None
    ) -> Solution:
        """As `solve`, in one cascade whatever the problems."""
        backend = self._backends.for_problems(kernel, problems, self._partitions)
        if linear.suits(backend.plan, self._facts(backend).largest_problem):
            return self._solve_linearly(backend, problems, limits, guesses)
        plan = self._plan_for(backend, self._backends.facts(backend, problems))
        checkpoint = self._checkpoint(kernel, problems)
        start = checkpoint.read() if checkpoint else None
        if start:
            self.log.report("resuming", round=start.rounds)
        elif guesses and any(len(guess.name) for guess in guesses):
            start = Snapshot(guesses, ROUNDS)
        else:
            start = Snapshot([NO_GUESS] * len(problems), LEAVES)
        scale = self._backends.scale(backend)
        setting = Setting(self._partitions, limits, self.log, checkpoint, start)
        table = self._tables.get(self._partitions, backend, plan, self.log) if _may_tabulate(limits, start) else None
        if table:
            batch = Batch(table.backend, problems)
            solve = partial(_cascade, batch, tabulation.plan_on_table(plan), scale)
            solution, _, _ = self._solve_whole(solve, batch, setting._replace(partitions=table.partitions))
        else:
            batch = Batch(backend, problems, plan.sole_cache_bytes)
            solve = partial(_cascade, batch, plan, scale)
            solution, last_plan, at_hand = (
                self._solve_whole(solve, batch, setting) if self._cut.has_crew else solve(setting)
            )
            self._partitions = self._partitions.with_copy(at_hand)
            self._plan = last_plan if self._plan is plan else self._plan
        self._values = solution.values or self._values
        self.checkpoints.is_converged &= solution.certificate.converged
        return solution

    def _solve_whole(self, solve: Callable[[Setting], Result], batch: Batch, setting: Setting) -> Result:
        """On a cluster, as one task that other workers help."""
        if self._executor.machines.is_local:
            return solve(setting)
        seconds = solve_seconds(self.statistics.n_rows, batch.backend.entry_cycles) * batch.depth / len(batch.column)
        return on_crew(solve, setting, seconds, [batch.backend, *batch.problems[0].folds, batch])

    def _solve_linearly(
        self, backend: Backend, problems: Sequence[Problem], limits: Limits, guesses: Sequence[Guess] | None
    ) -> Solution:
        facts = self._backends.facts(backend, problems)._replace(has_bounds=False)  # so that the plan has no samples
        self._plan_for(backend, facts)
        dtype = np.float32 if facts.fits_float32 else np.float64
        job = LinearJob(problems, guesses, self.statistics, self.classes, backend, dtype, self._backends.scale(backend))
        checkpoint = self._checkpoint(backend.kernel, problems, f"basis={limits.basis}")
        start = checkpoint.read() if checkpoint else None
        if start:
            self.log.report("resuming")
        setting = Setting(self._partitions, limits, self.log, checkpoint, start or Snapshot([NO_GUESS] * len(problems)))
        solution = on_crew(job.solve, setting, 0, [backend]) if self._cut.has_crew else job.solve(setting)
        self.checkpoints.is_converged &= solution.certificate.converged
        return solution

    def _basis_backend(self, kernel: Kernel, problems: Sequence[Problem]) -> Backend:
        """The centres' coefficients need not add up to 0, so a linear kernel's origin must stay where it is."""
        if kernel.name == "linear":
            return self._backends.for_kernel(kernel)
        return self._backends.for_problems(kernel, problems[:1], self._partitions)

    def evaluate(
        self,
        kernel: Kernel,
        problems: Sequence[Problem],
        W: Weights,
        columns: int,
        marks: Sequence[np.ndarray],
        is_exact: bool = True,
    ) -> list[Block]:
        """K @ W on each set of marked rows, as the solve of the `problems` saw K. See `held_out_product`."""
        if not is_exact:  # the large coefficients of a basis cancel
            backend = self._basis_backend(kernel, problems)
            return held_out_product(self._partitions, backend, np.float64, W, columns, marks)
        backend = self._backends.for_problems(kernel, problems, self._partitions)
        dtype = np.float32 if self._backends.facts(backend, problems).fits_float32 else np.float64
        product = partial(held_out_product, backend=backend, dtype=dtype, W=W, columns=columns, marks=marks)
        if not self._cut.has_crew:
            return product(self._partitions)
        seconds = product_seconds(self.statistics.n_rows, len(W.row) / columns / len(marks), backend.entry_cycles)
        return with_crew("predict", product, self._partitions, seconds)

    def multiplier(self, kernel: Kernel, slack: float) -> Callable[[Weights, int], np.ndarray]:
        """A function from W, by position, and its number of columns to K @ W on every row, in float64."""
        backend = self._backends.for_kernel(kernel)
        self._plan_for(backend, ProblemFacts(fits_float32=False, has_bounds=False))
        rows = self._partitions.fetch(np.arange(self.statistics.n_rows), backend, np.float64)

        def multiply(W: Weights, columns: int) -> np.ndarray:
            [values] = self._executor.together([product(rows, backend, rows.positions, W, columns, slack)])
            if not np.abs(values).max() < LARGEST_VALUE:
                raise kernel.overflow()
            return values

        return multiply

    def radius(self, kernel: Kernel) -> float:
        """The root mean square distance of the rows from their centre, in feature space."""
        return self._backends.radius(kernel)

    def kernel_scale(self, kernel: Kernel, problems: Sequence[Problem]) -> KernelScale:
        """As a solve of the `problems` sees it."""
        return self._backends.scale(self._backends.for_problems(kernel, problems))

    def rows(self, positions: np.ndarray) -> Iterator[Block]:
        """The rows at some ascending positions as they came in, with class numbers for y."""
        return self._partitions.raw_rows(positions)

    def labels(self) -> Block:
        """Every row's id, y and weight, in order of id."""
        return self._partitions.labels()

    def tallies(self, folds: Sequence[np.ndarray]) -> list[Tally]:
        """Of each fold's training rows; the classes are numbers."""
        return self._partitions.tallies(folds, self.classes is not None)

    def map_pieces(self, phase: str, function: Callable[[Block | Piece, Item], Result], common: Item) -> list[Result]:
        """`function(piece, common)` on each piece of the input, which need not be partitioned."""
        shared = self._executor.share(common)
        tasks = [task(phase, _apply, function, piece, shared) for piece in self._input.pieces]
        return self._executor.run(tasks, self.log.counting(phase, len(tasks)))

    def quiet(self, copies: int) -> "Session":
        """The same partitions, for solves that report nothing, of which so many may run side by side."""
        other = copy.copy(self)
        other.log = RunLog()
        other._sharers = min(copies, self._executor.machines.threads)
        return other

    def side_by_side(self, function: Callable[[Item], None], items: Sequence[Item], allowed: bool = True) -> None:
        """Call a function that solves on each item, several at once if that is `allowed`."""
        if self._cut.has_crew:
            machines = self._executor.machines
            self._executor.team.resize(
                side_by_side(machines, leads_per_worker(self._data_facts, machines, self._wishes))
            )
        (self._executor.team if allowed else Team()).map(function, items)

    def parts_folds(self, n_chains: int) -> bool:
        """Whether each fold of so many chains of candidates is best solved on its own."""
        return self._cut.has_crew and parts_folds(n_chains, self._executor.machines)

    def run(self) -> Run:
        assert self._plan is not None, "a solve comes first"
        log = self.log
        return Run(
            time.time() - log.began,
            log.status.round,
            self._partitions.sizes,
            log.history,
            log.tree,
            self._executor.timings if log.listener else [],
            self._plan,
            self._executor.kernel_entries,
            self._values if self.checkpoints.is_converged else None,
        )

    def _facts(self, backend: Backend) -> DataFacts:
        statistics = self.statistics
        counts = tuple(sorted(statistics.tally.counts.tolist()))
        return DataFacts(statistics.n_rows, statistics.nbytes, counts, backend.plan)

    def _plan_for(self, backend: Backend, problems: ProblemFacts) -> Plan:
        machines = self._executor.machines.as_crew(self._sharers) if self._cut.has_crew else self._executor.machines
        plan = plan_solve(self._facts(backend), machines, self._wishes, self._cut, problems, self._sharers)
        self._plan = self._plan or plan
        return plan

    def _checkpoint(self, kernel: Kernel, problems: Sequence[Problem], method: str = "") -> Checkpoint | None:
        """A user's function has no fingerprint."""
        if self._work.location is None or kernel.function is not None:
            return None
        checkpoint = Checkpoint(self._work.location, self._input.fingerprint + method, kernel, problems)
        self.checkpoints.locations.append(checkpoint.location)
        return checkpoint


def _nested(backends: Backends, kernel: Kernel, task_bytes: float, cache_bytes: float, rows: Block) -> Session:
    """Inside a task, on the rows of two classes. It sees the kernel as the whole data set's `backends` do."""
    executor = NestedExecutor(task_bytes)
    log = RunLog()
    counted = read(executor, rows, True, False, log)
    session = Session(executor, counted, True, Workspace(None, ExitStack()), log, Settings(cache_bytes=cache_bytes))
    session._backends = backends
    session.partition(kernel, copies=1)
    return session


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
