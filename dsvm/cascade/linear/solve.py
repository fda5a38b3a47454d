"""A batch of problems in linear time: choose the space, approach in the primal, finish in the dual."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dsvm.cascade.delegation import Setting
from dsvm.cascade.linear.approach import approach
from dsvm.cascade.linear.bookmarks import Bookmark, Bookmarks
from dsvm.cascade.linear.centres import Sample, choose_basis, draw_sample
from dsvm.cascade.linear.effort import Effort, Level
from dsvm.cascade.linear.finish import finish, survey_all
from dsvm.cascade.linear.multipliers import Multipliers, Wanted, support
from dsvm.cascade.linear.passes import Passes, Selection
from dsvm.cascade.linear.spaces import CentreProducts, CentreSpace, LinearSpace, Space
from dsvm.cascade.solution import Reason, Solution
from dsvm.cascade.start import NO_GUESS, Guess
from dsvm.cascade.state import Limits
from dsvm.cascade.summary import KernelScale, Summary, certificate_of
from dsvm.cascade.support import EMPTY
from dsvm.certificate import Certificate
from dsvm.kernels.backend import Backend
from dsvm.kernels.rows import Precision
from dsvm.partitions.partition import labels_of
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.statistics import DataStatistics
from dsvm.planner import linear as planner
from dsvm.planner.basis import pilot_share
from dsvm.runtime.log import RunLog
from dsvm.solver.problem import Problem
from dsvm.solver.variables import GROUPS, Variables
from dsvm.threads import single_threaded_blas


@dataclass(frozen=True, kw_only=True)
class RestrictedSolution(Solution):
    """Its `support` is the centres, with their coefficients for β. The summaries are of the `multipliers`."""

    multipliers: list[Multipliers]


class _Outcome(NamedTuple):
    """Of one problem."""

    support: Variables
    summary: Summary
    intercepts: np.ndarray
    multipliers: Multipliers
    steps: int


@dataclass(frozen=True)
class LinearJob:
    """The part of a solve's arguments that is the same wherever it runs."""

    problems: Sequence[Problem]
    guesses: Sequence[Guess] | None
    statistics: DataStatistics
    classes: np.ndarray | None
    backend: Backend
    dtype: Precision  # that may steer
    scale: KernelScale

    def solve(self, setting: Setting) -> Solution:
        """However it ends, the checkpoint holds what it has reached."""
        limits = replace(setting.limits, steps=setting.limits.steps / len(self.problems))
        bookmarks = Bookmarks(setting.checkpoint, setting.start)
        solver = _Solver(self, setting.partitions, limits, setting.log, bookmarks)
        try:
            with single_threaded_blas():
                return solver.exactly() if limits.basis is None else solver.on_basis(limits.basis)
        finally:
            bookmarks.write()


@dataclass(frozen=True)
class _Solver:
    job: LinearJob
    partitions: Partitions
    limits: Limits  # of each problem
    log: RunLog
    bookmarks: Bookmarks

    def exactly(self) -> Solution:
        """With the linear kernel."""
        job = self.job
        space = LinearSpace(job.backend)

        def solve(q: int) -> _Outcome:
            effort = self._effort(job.problems[q], space, partial(self.bookmarks.keep, q, NO_GUESS.name))
            outcome = _solve(effort, job.guesses[q].ordered() if job.guesses else NO_GUESS, self.bookmarks.marks[q])
            return outcome._replace(support=_linear_support(effort, outcome))

        return self._solution(self.partitions.executor.team.map(solve, range(len(job.problems))))

    def on_basis(self, basis: int) -> RestrictedSolution:
        """Each fold has its own centres, so that its held-out rows leave no trace. A pair uses its own classes'."""
        outcomes = []
        for _, group in itertools.groupby(enumerate(self.job.problems), lambda item: item[1].fold):
            own = dict(group)
            centres = self._centres(own, basis)
            outcomes += [self._on_centres(q, problem, centres) for q, problem in own.items()]
        solution = self._solution(outcomes)
        solution = replace(solution, certificate=replace(solution.certificate, exact=False))
        return RestrictedSolution(**vars(solution), multipliers=[outcome.multipliers for outcome in outcomes])

    def _centres(self, problems: dict[int, Problem], basis: int) -> Sample:
        """Of one fold. A fit that resumes takes those that it had."""
        self.log.report("choosing centres")
        first = min(problems)
        counts = self.job.statistics.tally.counts
        sample = draw_sample(self.partitions, problems[first], counts, basis)
        mark = self.bookmarks.marks[first]
        if mark:
            return sample.take(np.isin(sample.labels.ids, mark.centres).nonzero()[0])
        share = pilot_share(basis, counts.sum())
        return choose_basis(sample, share, self.job.backend, self.job.dtype, list(problems.values()), basis)

    def _on_centres(self, q: int, problem: Problem, centres: Sample) -> _Outcome:
        all_ids = centres.labels.ids
        centres = centres.take(np.isin(centres.labels.role, problem.roles).nonzero()[0])
        keys = 2 * centres.labels.position
        names = 2 * centres.labels.ids
        if not len(keys):  # a fold that lacks both classes
            nothing = _terms(keys, names, np.empty(0))
            return _Outcome(nothing, Summary.of(nothing), np.zeros(GROUPS), Multipliers(NO_GUESS), 0)
        prepared = {np.dtype(dtype): centres.rows(self.job.backend, dtype) for dtype in {self.job.dtype, np.float64}}
        space = CentreSpace(CentreProducts(self.job.backend, prepared))
        effort = self._effort(problem, space, partial(self.bookmarks.keep, q, all_ids))
        mark = self.bookmarks.marks[q]
        outcome = _solve(effort, NO_GUESS, mark if mark and np.array_equal(mark.centres, all_ids) else None)
        return outcome._replace(support=_terms(keys, names, effort.point[:-GROUPS]))

    def _effort(self, problem: Problem, space: Space, keeper: Callable[[np.ndarray, Level], None]) -> Effort:
        executor = self.partitions.executor
        labels = labels_of(self.job.statistics.sample, self.job.classes, 0)
        probe = problem.variables(labels)
        ones = np.ones(1)
        sides = problem.formulation.terms(ones, ones)
        counts = self.job.statistics.tally.counts
        counts = counts[list(problem.roles)] if len(problem.roles) > 1 else counts
        n_variables = float(counts.sum() * len(sides))
        is_linear = isinstance(space, LinearSpace)
        row_bytes = self.job.backend.row_bytes(np.float64 if is_linear else self.job.dtype)
        facts = planner.LinearFacts(
            n_variables=n_variables,
            rarest_class=float(counts.min()),
            size=space.size,
            row_bytes=row_bytes,
            feature_bytes=row_bytes if is_linear else 8.0 * space.size,
            has_kinks=not np.any(sides[0].ridge),
            is_wide=is_linear and planner.is_wide(self.job.backend.plan, n_variables),
            may_use_float32=self.job.dtype == np.float32 and not is_linear,
            machines=executor.machines,
        )
        passes = Passes(executor, self.partitions.refs, executor.share(space.products))
        return Effort(problem, space, passes, probe, facts, self.limits, self.job.scale, self.log, keeper)

    def _solution(self, outcomes: Sequence[_Outcome]) -> Solution:
        summaries = [outcome.summary for outcome in outcomes]
        if any(summary.gap == math.inf for summary in summaries):
            certificate = Certificate(False, math.inf, math.nan, None)
        else:
            formulations = [problem.formulation for problem in self.job.problems]
            certificate = certificate_of(summaries, formulations, self.limits.tol, True, self.job.scale)
        steps = np.array([outcome.steps for outcome in outcomes])
        supports = [outcome.support for outcome in outcomes]
        stop: Reason = ""
        if not certificate.converged:
            stop = "stalled"
            if time.time() >= self.limits.deadline:
                stop = "max_time"
            elif steps.max() + 1 > self.limits.steps:
                stop = "max_iter"
        intercepts = [outcome.intercepts for outcome in outcomes]
        return Solution(supports, summaries, intercepts, steps, certificate, stop, self.job.backend.centre)


def _solve(effort: Effort, guess: Guess, mark: Bookmark | None) -> _Outcome:
    """Without its support. If a limit cuts it short, `effort.point` is the best function, and nothing is claimed."""
    multipliers = Multipliers(guess)
    if effort.facts.is_approached:
        if mark:
            effort.point = mark.point
        smoothing = approach(effort, mark.level if mark else None)
        if smoothing is None:
            return _unmeasured(effort)
        multipliers = Multipliers(NO_GUESS, effort.point, smoothing)
    finished = finish(effort, multipliers)
    summary = finished.summary
    is_cut_short = not effort.may_improve() and summary.gap > max(multipliers.smoothing.width, effort.limits.tol)
    if multipliers.reference is not None and is_cut_short:
        effort.point = multipliers.reference
        return _unmeasured(effort)
    return _Outcome(EMPTY, summary, summary.intercepts(), finished.multipliers, effort.steps)


def _unmeasured(effort: Effort) -> _Outcome:
    return _Outcome(EMPTY, Summary.unknown(), effort.point[-GROUPS:], Multipliers(NO_GUESS), effort.steps)


def _terms(keys: np.ndarray, names: np.ndarray, coefficients: np.ndarray) -> Variables:
    """The terms of a function, in the form of a support."""
    zeros = np.zeros(len(keys))
    return Variables(
        keys, names, zeros.astype(np.int8), zeros - np.inf, zeros + np.inf, zeros, zeros, coefficients, zeros
    )


def _linear_support(effort: Effort, outcome: _Outcome) -> Variables:
    """Without multipliers, a few rows' coefficients that add up to the normal vector, and to 0 for centred rows."""
    passes = effort.passes.select(Selection(effort.problem))
    if outcome.summary.gap < math.inf:
        return Variables.join(passes.run(support, outcome.multipliers, effort.point))
    w = effort.point[:-GROUPS]
    if not w.any():
        return EMPTY
    plan = planner.plan_finish(effort.facts, math.inf)
    wanted = Wanted(effort.point[-GROUPS:], -math.inf, -math.inf, plan.share, NO_GUESS.name)
    shard = survey_all(passes, outcome.multipliers, effort.point, wanted, plan.joining).found
    system = sparse.vstack([sparse.csr_array(shard.A.matrix()).T, np.ones((1, shard.v.size))], format="csr")
    sizes = sparse.linalg.norm(system, axis=1)
    scaling = 1 / np.where(sizes > 0, sizes, 1)
    coefficients = sparse.linalg.lsqr(sparse.diags_array(scaling) @ system, scaling * np.append(w, 0))[0]
    return _terms(shard.v.key, shard.v.name, coefficients - coefficients.mean())
