"""What counts as solved, as rounding noise, and as no progress."""

import math

TINY = 0.05  # decision values of this size or more are held to `tol` itself, as in LIBSVM
LEAST_TOLERANCE = 1e-13  # float64 resolves no smaller difference between two gradients
FLOAT64_NOISE = 5e-16  # of the size of the terms, in a gradient
FEASIBLE = 1e-9  # of Σ|β|: by how much a group's sum may have drifted

FIRST_GOAL, GOAL_DECAY, LEAST_GOAL = 0.9, 0.8, 0.3  # of the tolerance. Each failed recheck makes the solver aim lower
EXACT_SLACK = 1e-7  # of the tolerance: all that pruning may drop from a float64 value
OBJECTIVE_NOISE = 1e-6  # relative: the documented accuracy of the objective
FEW_SUPPORT = 0.06  # of the rows. So few cost little to recompute, and their errors do not average out
PESSIMISM = 25  # an error bound is at least about this many times the error
POLISHED_REDUCTION, POLISHED_TOLERANCES = 0.03, 8  # the gap that the next rounds aim at, and the least that matters

PATIENT_STEPS, PATIENT_STEPS_PER_ROW = 2e7, 500  # in which the gap must halve; LIBSVM gives up after 1e7 in all
FLOAT32_PATIENCE = 1 / 8  # of those steps, since float64 is still to be tried
PATIENT_SWEEPS, FLOAT32_SWEEPS = 100, 12  # likewise
TASK_PATIENCE = 1 / 4  # of those steps in one task, so that a lack of progress is noticed


def tolerance(tol: float, size: float) -> float:
    """The gap at which a problem is solved, from the `size` of its decision function's terms.

    `tol` is in the units of the decision function, so it says nothing once tiny bounds or targets make all of that
    smaller. It is then relative to the function's size.
    """
    return max(tol * size, min(tol, LEAST_TOLERANCE)) if size < TINY else tol


def resolved_gap(gap: float, size: float, norm: float, offset: float) -> float:
    """The gap, or what float64 can tell of it where large terms cancel: in Kβ, or in a model's w·x + b.

    `norm` is |w|², and `offset` is how far the rows lie from the origin.
    """
    noise = FLOAT64_NOISE * max(size, math.sqrt(max(norm, 0)) * offset)
    return noise if noise > gap else gap


def patience(n_rows: int) -> float:
    return PATIENT_STEPS + PATIENT_STEPS_PER_ROW * n_rows


def is_spoilt(gap: float, tol: float, error_bound: float, n_terms: float) -> bool:
    """Whether the next rounds would polish digits that rounding has probably spoilt.

    A bound adds up the worst case of every term, while the errors themselves partly cancel.
    """
    likely_error = error_bound / max(PESSIMISM, math.sqrt(n_terms))
    return max(POLISHED_REDUCTION * gap, POLISHED_TOLERANCES * tol) < likely_error
