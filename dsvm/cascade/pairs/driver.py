"""Deal the pairs into tiles, run those within the limits, and put their results together."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from dsvm.cascade.checkpoint import Checkpoint, Snapshot
from dsvm.cascade.pairs.groups import TileClasses, gather
from dsvm.cascade.pairs.outcome import (
    NO_ENTRIES,
    SOLVED,
    UNFINISHED,
    Entries,
    PairSolution,
    TileSupport,
    no_outcomes,
)
from dsvm.cascade.pairs.tasks import CalibratedTile, Job, SolvedTile, calibrate_tile, problem_numbers, solve_tile
from dsvm.cascade.solution import Reason
from dsvm.cascade.start import Guess
from dsvm.cascade.state import Limits
from dsvm.cascade.summary import certificate_from_totals
from dsvm.partitions.partitioned import Partitions
from dsvm.planner.cascade import grace
from dsvm.runtime.executor import Done
from dsvm.runtime.log import RunLog
from dsvm.runtime.tasks import Task, task
from dsvm.threads import OutOfTime

Result = TypeVar("Result")


class Calibration(NamedTuple):
    sigmoids: np.ndarray  # [pair, (A, B)]
    stop: Reason  # why a fold ended early, if one did


class Tiling:
    """One job's tiles."""

    def __init__(self, job: Job, partitions: Partitions, limits: Limits, log: RunLog) -> None:
        self.job = job
        self.limits = limits
        self.log = log
        self.executor = partitions.executor
        self._shared = self.executor.share(job)
        self._is_out_of_time = False
        classes = [range(first, stop) for first, stop in pairwise([*job.plan.firsts, job.problems.n_classes])]
        groups = gather(self.executor, partitions.refs, classes)
        meetings = [(a, b) for a, b in combinations_with_replacement(range(len(classes)), 2) if a < b or classes[a][1:]]
        self._tiles = [TileClasses(classes[a], classes[b]) for a, b in meetings]
        self._groups = [[groups[a]] if a == b else [groups[a], groups[b]] for a, b in meetings]

    def solve(self, guesses: Sequence[Guess] | None, checkpoint: Checkpoint | None) -> PairSolution:
        """With a limit on the steps, those that one pass has left over go to the problems that it has not finished."""
        outcomes = no_outcomes(len(self.job.problems))
        start = self._start(guesses, checkpoint)
        solved: dict[int, TileSupport] = {}

        def entries(i: int) -> Entries:
            return solved[i].entries() if i in solved else start[i]

        def save() -> None:
            if checkpoint:
                problem, ids, beta = Entries.join([entries(i) for i in range(len(start))])
                checkpoint.write(Snapshot([Guess(ids * len(outcomes) + problem, beta)]))

        def done(place: int, tile: SolvedTile) -> None:
            numbers = tile.support.problems
            steps = outcomes["steps"][numbers] + tile.outcomes["steps"]
            outcomes[numbers] = tile.outcomes
            outcomes["steps"][numbers] = steps
            solved[todo[place]] = tile.support
            if checkpoint and checkpoint.is_due():
                save()

        todo = list(range(len(start)))
        try:
            while todo:
                spent = outcomes["steps"].sum()
                limits = self._share_of_limits(spent, int((outcomes["status"] == UNFINISHED).sum()))
                arguments = [(self._tiles[i], self._groups[i], entries(i), limits) for i in todo]
                self._run([task("pairs", solve_tile, self._shared, *own) for own in arguments], done)
                if self._is_out_of_time or outcomes["steps"].sum() == spent:
                    break
                todo = [i for i in todo if (outcomes["status"][solved[i].problems] == UNFINISHED).any()]
        finally:
            save()
        return self._solution([solved[i] for i in sorted(solved)], outcomes)

    def calibrate(self) -> Calibration:
        problems = self.job.problems
        sigmoids = np.zeros((problems.n_pairs, 2))
        statuses = np.full((len(problems.sides), problems.n_pairs), UNFINISHED, np.int8)

        def done(i: int, tile: CalibratedTile) -> None:
            pairs = problems.number(*self._tiles[i].pairs())
            sigmoids[pairs] = tile.sigmoids
            statuses[:, pairs] = tile.statuses

        limits = self._share_of_limits(0, len(problems))
        arguments = zip(self._tiles, self._groups, strict=True)
        self._run([task("pairs", calibrate_tile, self._shared, *own, limits) for own in arguments], done)
        return Calibration(sigmoids, self._stop(statuses))

    def _start(self, guesses: Sequence[Guess] | None, checkpoint: Checkpoint | None) -> list[Entries]:
        """Each tile's. A checkpoint holds one guess, whose names tell the problem too."""
        problems = self.job.problems
        snapshot = checkpoint.read() if checkpoint else None
        if snapshot:
            self.log.report("resuming")
            [(names, beta, _)] = snapshot.guesses
            entries = Entries(names % len(problems), names // len(problems), beta)
        elif guesses:
            entries = Entries.of(guesses)
        else:
            return [NO_ENTRIES] * len(self._tiles)
        tile_of_problem = np.empty(len(problems), np.int32)
        for i, classes in enumerate(self._tiles):
            tile_of_problem[problem_numbers(problems, classes)] = i
        return entries.split(tile_of_problem[entries.problem], len(self._tiles))

    def _share_of_limits(self, spent: int, n_problems: int) -> Limits:
        """For each of so many problems. The executor keeps the time."""
        left = self.limits.steps - spent
        each = left // n_problems if left < math.inf else left
        return replace(self.limits, steps=each, deadline=math.inf)

    def _run(self, tasks: Sequence[Task[Result]], done: Done[Result]) -> None:
        count = self.log.counting("pairs", len(tasks))
        left = set(range(len(tasks)))

        def hear(i: int, result: Result) -> None:
            left.discard(i)
            done(i, result)
            count(i, result)

        deadline = self.limits.deadline
        self.executor.set_deadline(time.monotonic() + deadline - time.time() + grace(deadline - self.log.began))
        try:
            with suppress(OutOfTime):
                self.executor.run(tasks, hear, spread=True)
        finally:
            self.executor.set_deadline(math.inf)
        self._is_out_of_time = bool(left)

    def _stop(self, statuses: np.ndarray) -> Reason:
        if (statuses == SOLVED).all():
            return ""
        if self._is_out_of_time:
            return "max_time"
        return "max_iter" if (statuses == UNFINISHED).any() else "stalled"

    def _solution(self, tiles: Sequence[TileSupport], outcomes: np.ndarray) -> PairSolution:
        stop = self._stop(outcomes["status"])
        gap = float(outcomes["gap"].max())
        objective = float(outcomes["objective"].sum())
        duality_gap = float(outcomes["duality_gap"].sum()) if math.isfinite(gap) else math.nan
        backend = self.job.backend
        certificate = certificate_from_totals(not stop, gap, objective, duality_gap, backend.kernel.is_definite)
        used = [tile.positions[np.diff(tile.beta.indptr) > 0] for tile in tiles]
        n_support = len(np.unique(np.concatenate(used))) if used else 0
        self.log.report(None, kkt_gap=gap, objective=objective, n_support=n_support)
        return PairSolution(tiles, outcomes, certificate, stop, backend.centre)
