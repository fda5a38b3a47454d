"""The cascade, from any feasible start to a certificate."""

import math
import time
from collections import deque

import numpy as np

from dsvm.cascade.band import LimitReached
from dsvm.cascade.carrying import can_carry, carry_over
from dsvm.cascade.certifier import Certifier, Improve, Recheck, Step, Stop, UseFloat64
from dsvm.cascade.checkpoint import LEAVES, Snapshot
from dsvm.cascade.gradient import Gradient
from dsvm.cascade.rounds import solve_rounds
from dsvm.cascade.samples import first_samples, samples_pay, solve_samples
from dsvm.cascade.solution import Solution, certified, unmeasured
from dsvm.cascade.start import Guess
from dsvm.cascade.state import State
from dsvm.cascade.tree import merge_upward, solve_leaves
from dsvm.kernels.rows import Precision
from dsvm.threads import OutOfTime


def cascade(state: State, samples: deque[State], guess: Guess) -> Solution:
    certifier = state.certifier()
    if samples:
        gradient = solve_samples(state, samples)  # leaves and merges on the smallest, then a band at each size
    elif guess.earlier is not None and can_carry(state, guess.earlier):
        gradient = carry_over(state, guess, guess.earlier)  # a band around the margin of the earlier solution
    else:
        solve_leaves(state)
        merge_upward(state)
        gradient = Gradient(state.partitions, state.batch)
        state.sweep(gradient, _first_precision(state))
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


def solve(state: State, start: Snapshot) -> Solution:
    """The cascade within its time limit. However it ends, the checkpoint holds what it has reached."""
    samples = _begin(state, start)
    executor = state.partitions.executor
    executor.set_deadline(time.monotonic() + state.limits.deadline - time.time() + state.grace)
    try:
        return cascade(state, samples, start.guesses[0])
    except (OutOfTime, LimitReached):
        executor.set_deadline(math.inf)
        return unmeasured(state)
    finally:
        executor.set_deadline(math.inf)
        state.save(now=True)


def _begin(state: State, start: Snapshot) -> deque[State]:
    """Restore the start where it belongs. Returns the samples that are still to be solved."""
    is_cold = start.stage == LEAVES and not start.partitioning
    if is_cold and state.plan.samples and not samples_pay(state):
        state.plan = state.plan.without_samples()
    samples: deque[State] = deque()
    if start.share in state.plan.samples or (is_cold and state.plan.samples):
        samples = first_samples(state, least_share=0 if is_cold else start.share)
        state.best = samples[0]
    state.best.restore(start)
    return samples


def _first_precision(state: State) -> Precision:
    """A sole leaf has usually finished, so its first sweep is the check, unless a cache makes float32 nearly free."""
    return np.float64 if len(state.partitions) == 1 and not state.batch.cache_bytes else state.dtype


def _ask(certifier: Certifier, state: State, gradient: Gradient) -> Step:
    summaries = gradient.summaries()
    state.report(summaries)
    may_improve = state.allowance(state.limits.tol, len(summaries)) is not None
    return certifier.decide(summaries, state.effort.steps, may_improve)
