"""C = inf: raise C until no multiplier is on its bound, since that solution meets the hard margin's KKT conditions."""

import dataclasses
from typing import Any

from dsvm.cascade import (
    Limits,
    Session,
    Solution,
)
from dsvm.errors import InputError
from dsvm.estimators.svm import guesses_after
from dsvm.kernels.kernel import Kernel
from dsvm.solver.problem import Problem

RESOLUTION = 1e-4  # a margin thinner than this share of the data's radius counts as none
GROWTH = 10


def _with_bound(problem: Problem, C: float) -> Problem:
    old: Any = problem.formulation
    return dataclasses.replace(
        problem,
        formulation=dataclasses.replace(old, C_positive=min(C, old.C_positive), C_negative=min(C, old.C_negative)),
    )


def solve_hard_margin(session: Session, kernel: Kernel, problems: list[Problem], limits: Limits) -> Solution:
    radius = session.radius(kernel)
    C, guesses, tol = GROWTH / radius**2, None, max(limits.tol, 0.05)
    while True:
        solution = session.solve(
            kernel, [_with_bound(p, C) for p in problems], dataclasses.replace(limits, tol=tol), guesses
        )
        limits = dataclasses.replace(limits, steps=limits.steps - solution.steps.sum())
        growth = GROWTH if any(found.n_bounded for found in solution.summaries) else 1
        for v, found in zip(solution.support, solution.summaries, strict=True):
            # Any feasible β bounds the margin's width by 2 √(βᵀKβ) / Σ|β|.
            if v.size and (width := 2 * max(found.norm, 0) ** 0.5 / found.mass) < RESOLUTION * radius:
                raise InputError(
                    f"C=inf asks for a hard margin, but the classes are not separable with this kernel: any margin is "
                    f"narrower than {width:.2g}, under {RESOLUTION:g} of the data's radius. Use a finite C"
                )
        if solution.stop or (growth == 1 and tol == limits.tol):
            return solution
        C, tol, guesses = C * growth, tol if growth > 1 else limits.tol, guesses_after(solution, growth)
