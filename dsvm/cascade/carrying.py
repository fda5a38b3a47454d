"""Carrying a solution over to a data set in which some of its rows have been replaced.

A solve leaves Kβ on every row. The next one computes it only for the new rows, and then has the earlier function
everywhere: a far better estimate than any sample's. So it solves a narrow band, and sweeps only what has changed.
"""

import numpy as np

from dsvm.cascade import sweep
from dsvm.cascade.band import solve_band
from dsvm.cascade.foretelling import Foretold, foretell
from dsvm.cascade.gradient import Gradient
from dsvm.cascade.start import Earlier, Guess, RowValues, feasible_start, guessed
from dsvm.cascade.state import State
from dsvm.cascade.summary import NO_INTERCEPTS
from dsvm.cascade.sweep import Site, Values
from dsvm.data.blocks import Block
from dsvm.kernels.backend import Backend
from dsvm.kernels.matrices import Weights
from dsvm.kernels.rows import Precision
from dsvm.partitions.positions import locate
from dsvm.partitions.shared_rows import Message
from dsvm.planner import carrying as planner
from dsvm.runtime.tasks import Ref, task
from dsvm.solver.variables import Variables


def _values_left(site: Site) -> RowValues:
    labels = site.labels()
    state = site.values(labels)
    return RowValues(labels.ids, state.values[:, 0], state.error)


def values_to_leave(state: State, gradient: Gradient) -> RowValues | None:
    """Of a single problem that keeps its work, and is large enough for its sweeps to matter."""
    problems = state.batch.problems
    is_own = len(problems) == 1 and problems[0].fold is None
    is_kept = state.checkpoint is not None and state.checkpoint.outlasts_fit
    if not (is_own and is_kept) or not planner.carries(state.partitions.n_rows, state.batch.backend.plan):
        return None
    parts = gradient.executor.run([task("gather", _values_left, site) for site in gradient.sites()])
    return RowValues(*map(np.concatenate, zip(*parts, strict=True))).ordered()


def can_carry(state: State, earlier: Earlier) -> bool:
    """Packed rows lie on a grid, which those that have left may miss."""
    backend = state.batch.backend
    if earlier.kernel != backend.kernel or not planner.carries(state.partitions.n_rows, backend.plan):
        return False
    if not backend.preparation.grid:
        return True
    return all(np.isfinite(_message(backend, block, np.float32, 1).B.norms).all() for block in earlier.departed)


def _message(backend: Backend, departed: Block, dtype: Precision, sign: int) -> Message:
    rows = np.arange(len(departed))
    W = Weights.of(rows, sign * np.asarray(departed.weight))
    return Message(backend.prepare(departed.X, rows, departed.ids, dtype), W)


def _known_values(site: Site, known: Ref[RowValues]) -> Values:
    """The other rows are pending."""
    labels = site.labels()
    values, error, _ = site.values(labels)
    is_known, at = locate(known.get().ids, labels.ids)
    values[is_known, 0] = known.get().values[at]
    error[is_known] = known.get().error[at]
    return Values(values, error, ~is_known)


def _kept_support(site: Site, guess: Ref[Guess]) -> Variables:
    return guessed(site.batch.problems[0], site.labels(), guess.get()).support()


def _add_departed(state: State, gradient: Gradient, earlier: Earlier, sign: int, only_pending: bool) -> None:
    executor = gradient.executor
    for block in earlier.departed:
        [message] = executor.start([task("gather", _message, state.batch.backend, block, state.dtype, sign)])
        arguments = message, state.dtype, state.limits.tol, only_pending
        gradient.replace_values([task("sweep", sweep.sweep, site, *arguments) for site in gradient.sites()])


def _earlier_function(state: State, guess: Guess, earlier: Earlier) -> Gradient:
    """Its `support` is what has stayed of the earlier one. Its values still hold the terms of the departed rows."""
    executor = state.partitions.executor
    gradient = Gradient(state.partitions, state.batch)
    shared = executor.share(guess.ordered())
    kept = Variables.join(executor.run([task("start", _kept_support, site, shared) for site in gradient.sites()]))
    known = executor.share(earlier.values)
    gradient.replace_values([task("start", _known_values, site, known) for site in gradient.sites()])
    _add_departed(state, gradient, earlier, sign=1, only_pending=True)
    gradient.complete([kept], state.dtype, state.limits.tol)
    return gradient


def carry_over(state: State, guess: Guess, earlier: Earlier) -> Gradient:
    """Returns the gradient on all the rows, at a β that is near their solution."""
    state.log.report("estimating")
    gradient = _earlier_function(state, guess, earlier)
    foretold = _foretell(state, gradient, earlier)
    _add_departed(state, gradient, earlier, sign=-1, only_pending=False)
    if foretold is None:
        state.sweep(gradient, state.dtype)
        return gradient
    with state.log.labelled("band"):
        band = solve_band(state, gradient, foretold)
    if band is not gradient:
        state.log.report("sweeping")
        gradient.absorb(band, state.dtype, state.tolerance())
    return gradient


def _foretell(state: State, gradient: Gradient, earlier: Earlier) -> Foretold | None:
    """The support that has stayed keeps its β. The other rows take the bound that the earlier function suggests."""
    [kept] = gradient.support
    n_departed = sum(map(len, earlier.departed))
    plan = planner.plan_band(state.partitions.n_rows, kept.size, int(kept.is_free().sum()), n_departed, earlier.n_new)
    if plan is None:
        return None
    foretold = foretell(gradient, 1.0, [plan], [NO_INTERCEPTS])
    [suggested] = foretold.support
    is_new = ~locate(kept.key, suggested.key)[0]
    guess = Guess(np.append(kept.name, suggested.name[is_new]), np.append(kept.beta, suggested.beta[is_new]))
    return foretold._replace(support=feasible_start(state.partitions, state.batch.problems, [guess]))
