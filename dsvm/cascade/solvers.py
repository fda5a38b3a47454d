"""Which method solves a batch of problems on a session's partitions, and where it runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeGuard, TypeVar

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
from dsvm.data.blocks import Block
from dsvm.data.location import Location
from dsvm.kernels.backend import Backend
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.statistics import LARGEST_VALUE, DataStatistics
from dsvm.planner import linear, tabulation
from dsvm.planner.crew import product_seconds, solve_seconds
from dsvm.planner.pairs import goes_by_pairs, plan_pairs
from dsvm.planner.partitions import DataFacts, PartitionPlan, Wishes
from dsvm.planner.plan import Plan, ProblemFacts, plan_solve
from dsvm.runtime.log import RunLog
from dsvm.solver.class_pairs import ClassPairs
from dsvm.solver.problem import Problem

Result = TypeVar("Result")


@dataclass
class Checkpoints:
    """They stay until the whole session has ended well, with every solve converged."""

    locations: list[Location] = field(default_factory=list)
    is_converged: bool = True


def facts_of(statistics: DataStatistics, backend: Backend) -> DataFacts:
    counts = tuple(sorted(statistics.tally.counts.tolist()))
    return DataFacts(statistics.n_rows, statistics.nbytes, counts, backend.plan)


def _cascade(
    batch: Batch, plan: Plan, scale: KernelScale, setting: Setting
) -> tuple[Solution, Plan, Partitions | None]:
    """Also returns the plan that it ended with, and any copy of some rows that has the support vectors at hand."""
    state = State(setting.partitions, batch, plan, setting.limits, scale, setting.log, setting.checkpoint)
    return loop.solve(state, setting.start), state.plan, state.partitions.copy


def _may_tabulate(limits: Limits, start: Snapshot) -> bool:
    """There is no model until the table is whole, and it knows nothing of rows that have left."""
    return limits.deadline == math.inf and start.guesses[0].earlier is None


@dataclass(kw_only=True)
class Solvers:
    statistics: DataStatistics
    classes: np.ndarray | None
    backends: Backends
    partitions: Partitions
    cut: PartitionPlan
    wishes: Wishes
    log: RunLog
    work_dir: Location | None
    fingerprint: str
    checkpoints: Checkpoints
    tables: Tables
    nest: Callable[[Backends, Kernel, float, float, Block], "Solvers"]  # makes those of one pair of classes, in a task
    sharers: int = 1  # solves that may run side by side
    plan: Plan | None = None  # of the first solve that reports, which is the model's own
    values: RowValues | None = None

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
        names_partitions = self.wishes.partitions is not None
        row_bytes = self.partitions.stored_row_bytes
        return goes_by_pairs(counts, len(problems), row_bytes, self.partitions.executor.machines, names_partitions)

    def calibrate_pairs(
        self, kernel: Kernel, problems: ClassPairs, limits: Limits, held_out: Sequence[np.ndarray]
    ) -> Calibration:
        """Platt's sigmoids, from folds that go by pairs and the marks on their test rows."""
        return self._tiling(kernel, problems, limits, held_out).calibrate()

    def _tiling(
        self, kernel: Kernel, problems: ClassPairs, limits: Limits, held_out: Sequence[np.ndarray] = ()
    ) -> Tiling:
        machines = self.partitions.executor.machines
        backend = self.backends.for_problems(kernel, problems[:1], self.partitions)
        whole = self._plan_for(backend, ProblemFacts(fits_float32=False, has_bounds=False))
        counts = self.statistics.tally.counts.tolist()
        plan = plan_pairs(counts, len(problems.sides), self.partitions.stored_row_bytes, backend.plan, machines)
        open_cascade = partial(self.nest, self.backends, kernel, machines.task_bytes, whole.node_cache_bytes)
        job = Job(problems, backend, self.backends.scale(backend), plan, open_cascade, held_out)
        return Tiling(job, self.partitions, limits, self.log)

    def solve_together(
        self, kernel: Kernel, problems: Sequence[Problem], limits: Limits, guesses: Sequence[Guess] | None = None
    ) -> Solution:
        """As `solve`, in one cascade whatever the problems."""
        backend = self.backends.for_problems(kernel, problems, self.partitions)
        if linear.suits(backend.plan, facts_of(self.statistics, backend).largest_problem):
            return self._solve_linearly(backend, problems, limits, guesses)
        plan = self._plan_for(backend, self.backends.facts(backend, problems))
        checkpoint = self._checkpoint(kernel, problems)
        start = checkpoint.read() if checkpoint else None
        if start:
            self.log.report("resuming", round=start.rounds)
        elif guesses and any(len(guess.name) for guess in guesses):
            start = Snapshot(guesses, ROUNDS)
        else:
            start = Snapshot([NO_GUESS] * len(problems), LEAVES)
        scale = self.backends.scale(backend)
        setting = Setting(self.partitions, limits, self.log, checkpoint, start)
        table = self.tables.get(self.partitions, backend, plan, self.log) if _may_tabulate(limits, start) else None
        if table:
            batch = Batch(table.backend, problems)
            solve = partial(_cascade, batch, tabulation.plan_on_table(plan), scale)
            solution, _, _ = self._solve_whole(solve, batch, setting._replace(partitions=table.partitions))
        else:
            batch = Batch(backend, problems, plan.sole_cache_bytes)
            solve = partial(_cascade, batch, plan, scale)
            solution, last_plan, at_hand = (
                self._solve_whole(solve, batch, setting) if self.cut.has_crew else solve(setting)
            )
            self.partitions = self.partitions.with_copy(at_hand)
            self.plan = last_plan if self.plan is plan else self.plan
        self.values = solution.values or self.values
        self.checkpoints.is_converged &= solution.certificate.converged
        return solution

    def _solve_whole(self, solve: Callable[[Setting], Result], batch: Batch, setting: Setting) -> Result:
        """On a cluster, as one task that other workers help."""
        if self.partitions.executor.machines.is_local:
            return solve(setting)
        seconds = solve_seconds(self.statistics.n_rows, batch.backend.entry_cycles) * batch.depth / len(batch.column)
        return on_crew(solve, setting, seconds, [batch.backend, *batch.problems[0].folds, batch])

    def _solve_linearly(
        self, backend: Backend, problems: Sequence[Problem], limits: Limits, guesses: Sequence[Guess] | None
    ) -> Solution:
        facts = self.backends.facts(backend, problems)._replace(has_bounds=False)  # so that the plan has no samples
        self._plan_for(backend, facts)
        dtype = np.float32 if facts.fits_float32 else np.float64
        job = LinearJob(problems, guesses, self.statistics, self.classes, backend, dtype, self.backends.scale(backend))
        checkpoint = self._checkpoint(backend.kernel, problems, f"basis={limits.basis}")
        start = checkpoint.read() if checkpoint else None
        if start:
            self.log.report("resuming")
        setting = Setting(self.partitions, limits, self.log, checkpoint, start or Snapshot([NO_GUESS] * len(problems)))
        solution = on_crew(job.solve, setting, 0, [backend]) if self.cut.has_crew else job.solve(setting)
        self.checkpoints.is_converged &= solution.certificate.converged
        return solution

    def _basis_backend(self, kernel: Kernel, problems: Sequence[Problem]) -> Backend:
        """The centres' coefficients need not add up to 0, so a linear kernel's origin must stay where it is."""
        if kernel.name == "linear":
            return self.backends.for_kernel(kernel)
        return self.backends.for_problems(kernel, problems[:1], self.partitions)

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
            return held_out_product(self.partitions, backend, np.float64, W, columns, marks)
        backend = self.backends.for_problems(kernel, problems, self.partitions)
        dtype = np.float32 if self.backends.facts(backend, problems).fits_float32 else np.float64
        product = partial(held_out_product, backend=backend, dtype=dtype, W=W, columns=columns, marks=marks)
        if not self.cut.has_crew:
            return product(self.partitions)
        seconds = product_seconds(self.statistics.n_rows, len(W.row) / columns / len(marks), backend.entry_cycles)
        return with_crew("predict", product, self.partitions, seconds)

    def multiplier(self, kernel: Kernel, slack: float) -> Callable[[Weights, int], np.ndarray]:
        """A function from W, by position, and its number of columns to K @ W on every row, in float64."""
        backend = self.backends.for_kernel(kernel)
        self._plan_for(backend, ProblemFacts(fits_float32=False, has_bounds=False))
        rows = self.partitions.fetch(np.arange(self.statistics.n_rows), backend, np.float64)

        def multiply(W: Weights, columns: int) -> np.ndarray:
            [values] = self.partitions.executor.together([product(rows, backend, rows.positions, W, columns, slack)])
            if not np.abs(values).max() < LARGEST_VALUE:
                raise kernel.overflow()
            return values

        return multiply

    def _plan_for(self, backend: Backend, problems: ProblemFacts) -> Plan:
        machines = self.partitions.executor.machines
        if self.cut.has_crew:
            machines = machines.as_crew(self.sharers)
        plan = plan_solve(facts_of(self.statistics, backend), machines, self.wishes, self.cut, problems, self.sharers)
        self.plan = self.plan or plan
        return plan

    def _checkpoint(self, kernel: Kernel, problems: Sequence[Problem], method: str = "") -> Checkpoint | None:
        """A user's function has no fingerprint."""
        if self.work_dir is None or kernel.function is not None:
            return None
        checkpoint = Checkpoint(self.work_dir, self.fingerprint + method, kernel, problems)
        self.checkpoints.locations.append(checkpoint.location)
        return checkpoint
