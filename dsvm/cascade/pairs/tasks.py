"""The tasks that solve one tile: its small pairs in compiled code, and each of the others by a cascade of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from dsvm.cascade.pairs.groups import Group, Tile, TileClasses
from dsvm.cascade.pairs.lines import Lines
from dsvm.cascade.pairs.outcome import SOLVED, STALLED, UNFINISHED, Entries, TileSupport, no_outcomes
from dsvm.cascade.pairs.small import Goal, Problems, Room, solve_small
from dsvm.cascade.solution import Solution
from dsvm.cascade.start import Guess, wanted_sums
from dsvm.cascade.state import Limits
from dsvm.cascade.summary import KernelScale
from dsvm.data.blocks import Block
from dsvm.kernels.backend import Backend
from dsvm.kernels.choice import tile_formula
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.model.platt import fit_sigmoids
from dsvm.partitions.positions import locate
from dsvm.planner.pairs import CALL_ROWS, SMALL_PAIR_STEPS, PairPlan
from dsvm.runtime.tasks import Ref
from dsvm.solver.class_pairs import ClassPairs, Side, pair_formulation
from dsvm.solver.problem import CSvc, Problem, is_marked
from dsvm.solver.variables import GROUPS, Variables
from dsvm.threads import team

UNIT_SIDE = Side(1.0, 1.0)


class Cascade(Protocol):
    """A session on the rows of one pair, inside a task."""

    def solve_together(
        self, kernel: Kernel, problems: Sequence[Problem], limits: Limits, guesses: Sequence[Guess] | None
    ) -> Solution: ...

    def evaluate(
        self, kernel: Kernel, problems: Sequence[Problem], W: Weights, columns: int, marks: Sequence[np.ndarray]
    ) -> list[Block]: ...


class Job(NamedTuple):
    """What all the tiles have in common."""

    problems: ClassPairs
    backend: Backend
    scale: KernelScale
    plan: PairPlan
    open_cascade: Callable[[Block], Cascade]
    held_out: Sequence[np.ndarray] = ()  # for a calibration: marks on each fold's test rows


class SolvedTile(NamedTuple):
    outcomes: np.ndarray
    support: TileSupport


class CalibratedTile(NamedTuple):
    sigmoids: np.ndarray
    statuses: np.ndarray  # [fold, pair]


def problem_numbers(problems: ClassPairs, classes: TileClasses) -> np.ndarray:
    """A tile's problems, fold after fold."""
    folds = np.arange(len(problems.sides))
    return np.add.outer(folds * problems.n_pairs, problems.number(*classes.pairs())).reshape(-1)


def solve_tile(
    job: Ref[Job], classes: TileClasses, groups: Sequence[Ref[Group]], start: Entries, limits: Limits
) -> SolvedTile:
    """The steps of the `limits` are for each problem."""
    tile = Tile(classes, [group.get() for group in groups])
    numbers = problem_numbers(job.get().problems, classes)
    solver = _TileSolver(job.get(), tile, limits)
    if len(start.beta):
        solver.guess(numbers.searchsorted(start.problem), start)
    solver.solve()
    n_folds, n_slots = solver.beta.shape
    starts = np.append(np.add.outer(n_slots * np.arange(n_folds), tile.starts[:-1]), solver.beta.size)
    by_problem = solver.beta.reshape(-1), np.tile(tile.row, n_folds).astype(np.int32), starts.astype(np.int32)
    beta = sparse.csc_array(by_problem, shape=(len(tile.y), len(numbers)))
    beta.eliminate_zeros()
    return SolvedTile(solver.outcomes.reshape(-1), TileSupport(beta.tocsr(), numbers, tile.positions, tile.rows.ids))


def calibrate_tile(job: Ref[Job], classes: TileClasses, groups: Sequence[Ref[Group]], limits: Limits) -> CalibratedTile:
    """Each pair's sigmoid, from the decision values of its held-out rows. Nothing else of the folds leaves the task."""
    tile = Tile(classes, [group.get() for group in groups])
    solver = _TileSolver(job.get(), tile, limits)
    solver.solve()
    values = np.zeros(len(tile.row))
    weight = np.zeros(len(tile.row))
    for marks, outcomes, product in zip(job.get().held_out, solver.outcomes, solver.product, strict=True):
        is_held_out = is_marked(marks, tile.rows.ids)[tile.row]
        unit, intercept = (np.repeat(outcomes[name], tile.sizes) for name in ("unit", "intercept"))
        np.copyto(values, product / unit + intercept, where=is_held_out)
        np.copyto(weight, tile.weight, where=is_held_out)
    return CalibratedTile(fit_sigmoids(values, tile.side == 0, weight, tile.starts), solver.outcomes["status"].copy())


class _TileSolver:
    def __init__(self, job: Job, tile: Tile, limits: Limits) -> None:
        self.job = job
        self.tile = tile
        self.limits = limits
        n_folds = len(job.problems.sides)
        self.beta = np.zeros((n_folds, len(tile.row)))
        self.product = np.zeros(self.beta.shape)  # Kβ, at least of the held-out rows
        self.outcomes = no_outcomes(n_folds * len(tile.sizes)).reshape(n_folds, -1)
        self._levels = np.zeros((*self.outcomes.shape, GROUPS))
        self._formulation = pair_formulation(0, UNIT_SIDE, UNIT_SIDE, job.problems.nu)

    def guess(self, problems: np.ndarray, entries: Entries) -> None:
        """`problems` numbers those of the `entries` within the tile. Rows that are not their pair's are ignored."""
        tile = self.tile
        fold, pair = np.divmod(problems, len(tile.sizes))
        id_limit = max(tile.rows.ids.max(), entries.ids.max()) + 1
        names = np.repeat(np.arange(len(tile.sizes)), tile.sizes) * id_limit + tile.rows.ids[tile.row]
        order = names.argsort()
        is_here, at = locate(names[order], pair * id_limit + entries.ids)
        self.beta[fold[is_here], order[at]] = entries.beta[is_here]

    def solve(self) -> None:
        tile = self.tile
        plan = self.job.plan
        has_gram = plan.has_gram(len(tile.y), int(tile.sizes.max()))
        small = (tile.sizes <= (plan.gram_rows if has_gram else plan.small_rows)).nonzero()[0]
        if len(small):
            n_rows = int(tile.sizes[small].max())
            lines = self._lines(has_gram, n_rows)
            room = Room.for_rows(n_rows, min(len(lines.K), n_rows))
            for fold in range(len(self.beta)):
                self._solve_small(lines, room, fold, small)
            team().count_entries(int(lines.entries[0]), lines.K.itemsize)
        is_left = (self.outcomes["status"] != SOLVED) & (self.outcomes["steps"] < self.limits.steps)
        for pair in is_left.any(axis=0).nonzero()[0].tolist():
            self._solve_by_cascade(pair, is_left[:, pair].nonzero()[0].tolist())
        outcomes = self.outcomes.reshape(-1)
        levels = self._levels.reshape(-1, GROUPS).T
        outcomes["unit"], outcomes["intercept"], outcomes["width"] = self._formulation.scaling(levels)

    def _lines(self, has_gram: bool, n_rows: int) -> Lines:
        """For pairs of up to so many rows."""
        backend = self.job.backend
        A = self.tile.prepared(backend)
        formula = tile_formula(backend)
        if has_gram or formula is None:
            return Lines.of_gram(self.tile.gram(backend, A), A)
        return Lines.on_demand(formula, A, self.job.plan.most_members(n_rows), n_rows)

    def _problem(self, fold: int, first: int, second: int) -> Problem:
        """On the rows of two classes, which are numbered 0 and 1."""
        problem = self.job.problems.problem(fold, first, second)
        assert isinstance(problem.formulation, CSvc)
        return replace(problem, formulation=replace(problem.formulation, positive=0), roles=(0,))

    def _variables(self, fold: int, has_gram: bool) -> Variables:
        """One for each slot. Those of rows outside the fold cannot move."""
        tile = self.tile
        problems = self.job.problems
        bounds = np.array([side.bound for side in problems.sides[fold]])[tile.y] * tile.rows.weight
        if problems.folds:
            bounds[~is_marked(problems.folds[fold], tile.rows.ids)] = 0
        [terms] = self._formulation.terms(tile.side, bounds[tile.row])
        n = len(tile.row)
        low, high, ridge, target = (np.full(n, each) for each in (terms.low, terms.high, terms.ridge, terms.target))
        group = np.full(n, terms.group, np.int8)
        column = tile.row if has_gram else np.arange(n) - np.repeat(tile.starts[:-1], tile.sizes)
        return Variables(tile.row, column, group, low, high, ridge, target, self.beta[fold], np.zeros(n))

    def _sums(self, fold: int) -> np.ndarray:
        tile = self.tile
        if not any(self._formulation.sums()):
            return np.zeros((len(tile.sizes), GROUPS))
        pairs = zip(tile.first.tolist(), tile.second.tolist(), strict=True)
        return wanted_sums([self.job.problems.problem(fold, first, second) for first, second in pairs])

    def _solve_small(self, lines: Lines, room: Room, fold: int, pairs: np.ndarray) -> None:
        v = self._variables(fold, lines.is_gram)
        problems = Problems(v, self.tile.cuts, self._sums(fold))
        goal = Goal(self.limits.tol, int(min(self.limits.steps, SMALL_PAIR_STEPS)), *self.job.scale)
        per_call = CALL_ROWS // len(room.is_member) + 1
        for first in range(0, len(pairs), per_call):
            team().check()
            solve_small(
                lines, problems, pairs[first : first + per_call], goal, room, self.outcomes[fold], self._levels[fold]
            )
        if np.isnan(self.outcomes[fold]["gap"]).any():
            raise self.job.backend.kernel.overflow()
        self.product[fold] = v.target - v.gradient

    def _solve_by_cascade(self, pair: int, folds: list[int]) -> None:
        job = self.job
        tile = self.tile
        kernel = job.backend.kernel
        slots = tile.slots(pair)
        rows = replace(tile.rows.take(tile.row[slots]), y=tile.side[slots])
        by_id = rows.ids.argsort()

        def slots_of(ids: np.ndarray) -> np.ndarray:
            return slots.start + by_id[rows.ids.searchsorted(ids, sorter=by_id)]

        problems = [self._problem(fold, int(tile.first[pair]), int(tile.second[pair])) for fold in folds]
        guesses = [Guess(2 * rows.ids[beta != 0], beta[beta != 0]) for beta in self.beta[folds, slots]]
        steps = (self.limits.steps - self.outcomes["steps"][folds, pair]).sum()
        cascade = job.open_cascade(rows)
        solution = cascade.solve_together(kernel, problems, replace(self.limits, steps=steps), guesses)
        for q, fold in enumerate(folds):
            support = solution.support[q]
            self.beta[fold, slots] = 0
            self.beta[fold, slots_of(support.name >> 1)] = support.beta
            self._record(solution, q, self.outcomes[fold, pair])
            self._levels[fold, pair] = solution.intercepts[q]
            if job.held_out:
                W = Weights.of(support.key >> 1, support.beta)
                [held_out] = cascade.evaluate(kernel, problems, W, 1, [job.held_out[fold]])
                self.product[fold, slots_of(held_out.ids)] = held_out.X[:, 0]

    def _record(self, solution: Solution, q: int, outcome: np.void) -> None:
        summary = solution.summaries[q]
        for name in ("objective", "duality_gap", "norm", "mass", "n_free", "n_bounded"):
            outcome[name] = getattr(summary, name)
        outcome["gap"] = summary.resolved_gap(self.job.scale)
        outcome["steps"] += solution.steps[q]
        outcome["status"] = {"": SOLVED, "stalled": STALLED}.get(solution.stop, UNFINISHED)
