"""C = inf: raise C until no multiplier is on its bound, since that solution meets the hard margin's KKT conditions."""

from collections.abc import Sequence
from dataclasses import replace

from dsvm.cascade.door import Guess, Limits, Session
from dsvm.errors import InputError
from dsvm.estimators.solutions import Solved, guesses_after
from dsvm.kernels.kernel import Kernel
from dsvm.planner.models import HARD_MARGIN_GROWTH, HARD_MARGIN_ROUGH_TOL
from dsvm.solver.class_pairs import ClassPairs
from dsvm.solver.problem import CSvc, Problem

RESOLUTION = 1e-4  # a margin thinner than this share of the data's radius counts as none


def solve_hard_margin(session: Session, kernel: Kernel, problems: Sequence[Problem], limits: Limits) -> Solved:
    radius = session.radius(kernel)
    C = HARD_MARGIN_GROWTH / radius**2
    tol = max(limits.tol, HARD_MARGIN_ROUGH_TOL)
    guesses: list[Guess] | None = None
    while True:
        bounded = (
            problems.bounded(C) if isinstance(problems, ClassPairs) else [_with_bound(each, C) for each in problems]
        )
        solution = session.solvers.solve(kernel, bounded, replace(limits, tol=tol), guesses)
        limits = replace(limits, steps=limits.steps - solution.steps.sum())
        _require_margin(solution, radius)
        if solution.stop:
            return solution
        if any(summary.n_bounded for summary in solution.summaries):
            C *= HARD_MARGIN_GROWTH
            guesses = guesses_after(solution, HARD_MARGIN_GROWTH)
        elif tol > limits.tol:
            tol = limits.tol
            guesses = guesses_after(solution, 1)
        else:
            return solution


def _with_bound(problem: Problem, C: float) -> Problem:
    old = problem.formulation
    assert isinstance(old, CSvc)
    bounded = replace(old, C_positive=min(C, old.C_positive), C_negative=min(C, old.C_negative))
    return replace(problem, formulation=bounded)


def _require_margin(solution: Solved, radius: float) -> None:
    """Any feasible β bounds the margin's width by 2 √(βᵀKβ) / Σ|β|."""
    for summary in solution.summaries:
        if not summary.mass > 0:
            continue
        width = 2 * max(summary.norm, 0) ** 0.5 / summary.mass
        if width < RESOLUTION * radius:
            raise InputError(
                f"C=inf asks for a hard margin, but the classes are not separable with this kernel: any margin is "
                f"narrower than {width:.2g}, under {RESOLUTION:g} of the data's radius. Use a finite C"
            )
