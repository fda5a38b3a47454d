"""Solve and certify many small problems in float64 and without returning to Python.

Each runs SMO on a working set that the worst violators join. After every run the gradient is computed afresh from β, so
the last one is the certificate. A problem that this does not settle is left `UNFINISHED`.
"""

import math
from typing import NamedTuple

import numpy as np

from dsvm.cascade import summary
from dsvm.cascade.pairs.lines import Lines, provide
from dsvm.cascade.pairs.outcome import SOLVED
from dsvm.cascade.start import ROUNDING
from dsvm.cascade.summary import BOUNDED, FREE, FREE_GRADIENT, MASS, NORM, OBJECTIVE, SLACK, SQUARES, SUM, TOTALS
from dsvm.jit import ZERO, bare, step
from dsvm.kernels.simd import lanes, padded
from dsvm.planner import certification
from dsvm.planner.certification import FEASIBLE
from dsvm.planner.pairs import FIRST_MEMBERS, GROWING_REDUCTION, WHOLE_ROWS
from dsvm.planner.solver import MARGIN
from dsvm.solver.smo import WORK_ROWS, smo_steps
from dsvm.solver.variables import GROUPS, Variables, find_extremes, find_violations
from dsvm.solver.working_set import BUCKETS, choose_worst
from dsvm.threads import scratch

_tolerance = step(certification.tolerance)
_resolved_gap = step(certification.resolved_gap)
_intercept = step(summary.intercept)


class Problems(NamedTuple):
    """Laid end to end. Each stands on two runs of neighbouring columns of its lines."""

    v: Variables  # named as `Lines` says, whose β is a guess
    cuts: np.ndarray  # where each run begins in `v`
    sums: np.ndarray  # [problem, group]


class Goal(NamedTuple):
    tol: float
    steps: int  # for each problem
    diagonal: float  # these two are a `KernelScale`
    offset: float


class Room(NamedTuple):
    """Working memory for one problem at a time."""

    gram: np.ndarray  # of the members
    members: np.ndarray  # of the working set, as they joined
    is_member: np.ndarray
    is_chosen: np.ndarray
    beta: np.ndarray
    smo: np.ndarray
    violations: np.ndarray
    counts: np.ndarray
    extremes: np.ndarray
    totals: np.ndarray

    @classmethod
    def for_rows(cls, n: int, most_members: int) -> "Room":
        stride = padded(most_members, np.float64)
        return cls(
            gram=scratch("pair gram", most_members * stride, np.float64),
            members=np.empty(most_members, np.int64),
            is_member=np.empty(n, bool),
            is_chosen=np.empty(n, bool),
            beta=np.empty(most_members),
            smo=scratch("smo", WORK_ROWS * stride, np.float64),
            violations=np.empty((2, n)),
            counts=np.empty(BUCKETS, np.int64),
            extremes=np.empty((GROUPS, 2)),
            totals=np.empty((GROUPS, TOTALS)),
        )


@bare
def solve_small(
    lines: Lines,
    problems: Problems,
    chosen: np.ndarray,
    goal: Goal,
    room: Room,
    outcomes: np.ndarray,
    levels: np.ndarray,
) -> None:
    """Solve the `chosen` problems. Each gets its β, gradient and outcome, and its groups' intercepts as `levels`."""
    for q in chosen:
        first = problems.cuts[2 * q]
        v = _part(problems.v, first, problems.cuts[2 * q + 2])
        _make_feasible(v, problems.sums[q])
        outcome = outcomes[q]
        n_support = 0
        for beta in v.beta:
            n_support += beta != 0
        if n_support > len(room.members):
            continue
        outcome["steps"] = _solve(lines, v, problems.cuts[2 * q + 1] - first, goal, room)
        _judge(v, problems.sums[q], goal, room, outcome, levels[q])


@step
def _part(v: Variables, first: int, stop: int) -> Variables:
    at = slice(first, stop)
    return Variables(
        v.key[at], v.name[at], v.group[at], v.low[at], v.high[at], v.ridge[at], v.target[at], v.beta[at], v.gradient[at]
    )


@step
def _make_feasible(v: Variables, sums: np.ndarray) -> None:
    """Clip β. Then restore each group's sum by moves toward zero, and only if those are not enough, away from it."""
    for group in range(GROUPS):
        missing = sums[group]
        mass = abs(missing)
        for i in range(len(v.beta)):
            if v.group[i] == group:
                v.beta[i] = min(max(v.beta[i], v.low[i]), v.high[i])
                missing -= v.beta[i]
                mass += abs(v.beta[i])
        for may_grow in range(2):
            for i in range(len(v.beta)):
                if abs(missing) <= ROUNDING * mass:
                    break
                bound = v.high[i] if missing > 0 else v.low[i]
                end = bound if may_grow else 0.0
                room = end - v.beta[i]
                if v.group[i] == group and room * missing > 0:
                    is_used_up = abs(room) <= abs(missing) + ROUNDING * mass
                    v.beta[i] = end if is_used_up else v.beta[i] + missing
                    missing = missing - room if is_used_up else 0.0


@step
def _solve(lines: Lines, v: Variables, split: int, goal: Goal, room: Room) -> int:
    """Returns the steps. `room` is left with the extremes of a fresh gradient."""
    n = len(v.beta)
    pitch = -(-min(n, len(room.members)) // lanes(room.gram)) * lanes(room.gram)
    is_whole = n <= min(WHOLE_ROWS, len(room.members))
    for i in range(n):
        room.is_member[i] = False
        room.is_chosen[i] = v.beta[i] != 0 or (is_whole and v.low[i] < v.high[i])
    size = _admit(lines, v, ZERO, pitch, room)
    steps = 0
    while True:
        terms = _refresh_gradient(lines, v, room.members[:size], split) * goal.diagonal
        find_extremes(v.gradient, v.beta, v.low, v.high, v.group, room.beta[:0], room.extremes)
        gap = _gap(room.extremes)
        tolerance = _tolerance(goal.tol, terms) if terms else goal.tol
        if not gap > tolerance or steps >= goal.steps:
            return steps
        aim = MARGIN * tolerance
        if not is_whole:
            find_violations(v.gradient, v.beta, v.low, v.high, v.group, room.extremes, room.violations)
            wanted = size
            for side in range(2):
                violations = room.violations[side, :n]
                wanted += choose_worst(violations, max(FIRST_MEMBERS, size // 2), room.counts, room.is_chosen)
            if wanted > len(room.members):
                return steps
            if wanted > size:
                size = _admit(lines, v, size, pitch, room)
                aim = max(aim, GROWING_REDUCTION * gap)
        taken = _run_smo(v, size, pitch, aim, goal.steps - steps, room)
        if not taken:
            return steps
        steps += taken


@step
def _gap(extremes: np.ndarray) -> float:
    """NaN stays NaN."""
    gap = extremes[0, 0] + extremes[0, 1]
    other = extremes[1, 0] + extremes[1, 1]
    gap = other if other > gap else gap
    return 0.0 if gap < 0 else gap


@step
def _refresh_gradient(lines: Lines, v: Variables, members: np.ndarray, split: int) -> float:
    """Returns |β|."""
    squares = 0.0
    for i in range(len(v.beta)):
        v.gradient[i] = v.target[i]
    for a in range(len(members)):
        beta = v.beta[members[a]]
        if beta:
            squares += beta**2
            line = lines.K[lines.line[a]]
            _subtract(v.gradient[:split], beta, line[v.name[0] :])
            _subtract(v.gradient[split:], beta, line[v.name[split] :])
    return math.sqrt(squares)


@step
def _subtract(out: np.ndarray, factor: float, values: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] -= factor * values[i]


@step
def _admit(lines: Lines, v: Variables, former_size: int, pitch: int, room: Room) -> int:
    """Make members of the chosen variables, and extend the members' Gram matrix. Returns how many there are now."""
    size = former_size
    for i in range(len(v.beta)):
        if room.is_chosen[i] and not room.is_member[i] and size < len(room.members):
            room.is_member[i] = True
            room.members[size] = i
            size += 1
    provide(lines, v, room.members[:size], former_size)
    for a in range(size):
        source = lines.K[lines.line[a]]
        line = room.gram[a * pitch :]
        for b in range(np.uint64(former_size if a < former_size else 0), np.uint64(size)):
            line[b] = source[np.uint64(v.name[np.uint64(room.members[b])])]
        for b in range(np.uint64(size), np.uint64(min(size + lanes(line), pitch))):
            line[b] = 0
    return size


@step
def _run_smo(v: Variables, size: int, pitch: int, aim: float, most_steps: int, room: Room) -> int:
    members = room.members[:size]
    stride = -(-size // lanes(room.gram)) * lanes(room.gram)
    for a in range(size):
        room.beta[a] = v.beta[members[a]]
    steps = smo_steps(room.gram, pitch, stride, v, members, room.beta, room.smo, aim, most_steps)
    for a in range(size):
        v.beta[members[a]] = room.beta[a]
    return steps


@step
def _judge(v: Variables, sums: np.ndarray, goal: Goal, room: Room, outcome: np.void, levels: np.ndarray) -> None:
    """As a `Summary` would. Only the duality gap needs the intercepts, which come from the first pass."""
    totals = room.totals
    for _ in range(2):
        for group in range(GROUPS):
            for what in range(TOTALS):
                totals[group, what] = 0
        summary.add_up(v, levels, totals)
        for group in range(GROUPS):
            ends = room.extremes[group]
            levels[group] = _intercept(ends[0], ends[1], totals[group, FREE], totals[group, FREE_GRADIENT])
    is_feasible = True
    for group in range(GROUPS):
        is_feasible &= abs(totals[group, SUM] - sums[group]) <= FEASIBLE * totals[group, MASS]
    both = totals[0]
    for what in range(TOTALS):
        both[what] += totals[1, what]
    terms = math.sqrt(both[SQUARES]) * goal.diagonal
    outcome["gap"] = _resolved_gap(_gap(room.extremes), terms, both[NORM], goal.offset)
    outcome["objective"] = both[OBJECTIVE]
    outcome["duality_gap"] = both[SLACK]
    outcome["norm"] = both[NORM]
    outcome["mass"] = both[MASS]
    outcome["n_free"] = both[FREE]
    outcome["n_bounded"] = both[BOUNDED]
    if is_feasible and outcome["gap"] <= _tolerance(goal.tol, terms):
        outcome["status"] = SOLVED
