"""The cascade, from any feasible start to a certificate."""

import math
import time

import numpy as np

from dsvm.cascade.certifier import Certifier, Improve, Recheck, Step, Stop, UseFloat64
from dsvm.cascade.gradient import Gradient
from dsvm.cascade.rounds import solve_rounds
from dsvm.cascade.solution import Solution, certified, unmeasured
from dsvm.cascade.state import State
from dsvm.cascade.tree import merge_upward, solve_leaves
from dsvm.threads import OutOfTime


def cascade(state: State) -> Solution:
    solve_leaves(state)
    merge_upward(state)
    certifier = _certifier(state)
    gradient = Gradient(state.partitions, state.batch)
    state.sweep(gradient, np.float64 if certifier.is_exact else state.dtype)
    while True:
        match _ask(certifier, state, gradient):
            case Improve(goals):
                moved = solve_rounds(state, gradient, goals)  # feedback and the root
                state.sweep(gradient, state.dtype, moved)
            case Recheck(floors, with_support):
                state.log.report("checking")
                gradient.recheck(floors, with_support, state.tolerance())
            case UseFloat64():
                state.dtype = np.float64
                gradient = Gradient(state.partitions, state.batch)
                state.sweep(gradient, np.float64)
            case Stop(is_stalled):
                return certified(state, gradient, is_stalled)


def solve(state: State) -> Solution:
    """The cascade within its time limit. However it ends, the checkpoint holds what it has reached."""
    executor = state.partitions.executor
    executor.set_deadline(time.monotonic() + state.limits.deadline - time.time() + state.grace)
    try:
        return cascade(state)
    except OutOfTime:
        executor.set_deadline(math.inf)
        return unmeasured(state)
    finally:
        executor.set_deadline(math.inf)
        state.save(now=True)


def _certifier(state: State) -> Certifier:
    # A sole leaf has usually finished, so its first sweep is the check, unless a cache makes float32 nearly free.
    is_finished = len(state.partitions) == 1 and not state.batch.cache_bytes
    return Certifier(
        tol=state.limits.tol,
        diagonal=state.diagonal,
        n_rows=state.partitions.n_rows,
        steers_in_float32=state.dtype == np.float32,
        is_exact=state.dtype == np.float64 or is_finished,
        has_close_bound=state.batch.backend.has_close_bound,
        reports_objective=state.batch.problems[0].fold is None,
    )


def _ask(certifier: Certifier, state: State, gradient: Gradient) -> Step:
    summaries = gradient.summaries()
    state.report(summaries)
    may_improve = state.allowance(state.limits.tol, len(summaries)) is not None
    return certifier.decide(summaries, state.steps, may_improve)
