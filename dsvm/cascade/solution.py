"""The outcome of a solve."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dsvm.cascade.carrying import values_to_leave
from dsvm.cascade.gradient import Gradient
from dsvm.cascade.products import product
from dsvm.cascade.start import RowValues
from dsvm.cascade.state import State
from dsvm.cascade.summary import Summary, certificate_of
from dsvm.cascade.support import positions_of
from dsvm.certificate import Certificate
from dsvm.kernels.rows import Weights
from dsvm.partitions.shared_rows import SharedRows
from dsvm.planner.cascade import PROBES
from dsvm.planner.samples import scale
from dsvm.runtime.tasks import Routine
from dsvm.solver.variables import Variables

Reason = Literal["", "max_iter", "max_time", "stalled"]


@dataclass(frozen=True)
class Solution:
    """One entry per problem, and the certificate of them all."""

    support: list[Variables]
    summaries: list[Summary]
    intercepts: list[np.ndarray]  # of each group
    steps: np.ndarray
    certificate: Certificate
    stop: Reason  # why it has not converged
    centre: (
        np.ndarray | None
    )  # if there is one, the intercepts are those of the linear kernel (a - centre)·(b - centre)
    values: RowValues | None = None  # for a later solve on nearly the same rows


def certified(state: State, gradient: Gradient, is_stalled: bool) -> Solution:
    """From a gradient that the certifier has passed."""
    batch = state.batch
    intercepts = [summary.intercepts() for summary in gradient.summaries()]
    summaries = list(gradient.summarise(dict(enumerate(intercepts))).values())
    formulations = [problem.formulation for problem in batch.problems]
    is_definite = batch.backend.kernel.is_definite
    certificate = certificate_of(summaries, formulations, state.limits.tol, is_definite, state.scale)
    stop: Reason
    if certificate.converged:
        stop = ""
    elif is_stalled or state.allowance(state.limits.tol, len(summaries)):
        stop = "stalled"
    else:
        stop = _limit(state)
    steps = np.array(state.effort.steps)
    values = None if stop else values_to_leave(state, gradient)
    return Solution(state.support, summaries, intercepts, steps, certificate, stop, batch.backend.centre, values)


def unmeasured(state: State) -> Solution:
    """A limit was reached before every row could be swept, so nothing is claimed."""
    best = state.best
    best.commit()
    support = [_scaled(v, scale(best.share)) for v in best.support]
    rows = best.partitions.fetch(positions_of(support), state.batch.backend, state.dtype)
    intercepts = state.partitions.executor.together([_rough_intercepts(state, rows, v) for v in support])
    summaries = [Summary.unknown()] * len(support)
    certificate = Certificate(False, math.inf, math.nan, None)
    centre = state.batch.backend.centre
    return Solution(support, summaries, intercepts, np.array(state.effort.steps), certificate, _limit(state), centre)


def _limit(state: State) -> Reason:
    has_steps = state.allowance(state.limits.tol, len(state.support)) is not None
    return "max_iter" if state.has_time() and not has_steps else "max_time"


def _scaled(v: Variables, factor: float) -> Variables:
    """A sample's support, in the units of the whole problem."""
    return v._replace(beta=factor * v.beta, low=factor * v.low, high=factor * v.high, target=factor * v.target)


def _rough_intercepts(state: State, rows: SharedRows, support: Variables) -> Routine[np.ndarray]:
    """From a few support vectors: the free ones, if there are enough."""
    is_free = support.is_free()
    candidates = np.sort(np.argsort(~is_free, kind="stable")[: max(PROBES, int(is_free.sum()))])
    v = support.take(candidates[:: len(candidates) // PROBES + 1])
    gradient = v.target - v.ridge * v.beta
    if v.size:
        W = Weights.of(support.key >> 1, support.beta)
        values = yield from product(rows, state.batch.backend, v.key >> 1, W, 1, state.tolerance())
        gradient -= values[:, 0]
    return Summary.of(v._replace(gradient=gradient)).intercepts()
