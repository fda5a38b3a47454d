"""The certifier alone, on summaries of a handful of made-up variables."""

import numpy as np
import pytest

from dsvm.cascade.certifier import Certifier, Improve, Recheck, Stop, UseFloat64
from dsvm.cascade.summary import KernelScale, Summary, certificate_of
from dsvm.solver.problem import CSvc
from dsvm.solver.variables import Variables


def summary(gap, error=(0, 0, 0, 0), far=-1.0, size=1.0, shift=0.0):
    """Two free variables whose gradients differ by `gap`, one at its bound, and one at zero with the gradient `far`."""
    beta = size * np.array([0.5, 0.5, -1.0, 0.0])
    low, high = size * np.array([[0, 0, -1.0, 0], [1, 1, 0, 1]])
    gradient = np.array([0, gap, -1, far]) + shift * np.array([1, 1, 0, 0])
    keys = np.arange(4)
    v = Variables(keys, keys, np.zeros(4, np.int8), low, high, np.zeros(4), np.ones(4), beta, gradient)
    return Summary.of(v, np.array(error, float) if any(error) else None)


def certifier(**options):
    defaults = {"n_rows": 4, "steers_in_float32": True, "has_close_bound": True, "reports_objective": True}
    return Certifier(tol=1e-3, scale=KernelScale(), **defaults | options)


def test_only_unsolved_problems_are_improved():
    step = certifier().decide([summary(1e-4), summary(0.5)], [0, 0], may_improve=True)
    assert step == Improve({1: pytest.approx(9e-4)})


@pytest.mark.parametrize(
    ("error", "far", "kind"),
    [
        ((0, 0, 0, 0), -1e-9, Stop),
        ((1e-9, 0, 0, 0), -1, Recheck),  # the intercept comes from the free rows
        ((0, 0, 0, 0.5), -1, Stop),
        ((0, 0, 0, 0.5), -0.4, Recheck),  # it may be the worst violator
    ],
)
def test_no_stop_while_an_error_bound_could_hide_a_violator(error, far, kind):
    assert type(certifier().decide([summary(1e-4, error, far)], [0], may_improve=True)) is kind


def test_a_limit_ends_the_rounds_but_not_the_recheck():
    judge = certifier()
    assert type(judge.decide([summary(0.5, (1e-6,) * 4)], [0], may_improve=False)) is Recheck
    assert judge.decide([summary(0.5)], [0], may_improve=False) == Stop(is_stalled=False)


def test_a_recheck_that_finds_a_violator_lowers_the_goal():
    judge = certifier()
    judge.decide([summary(9e-4, (1e-3,) * 4)], [0], may_improve=True)
    assert judge.decide([summary(1.2e-3)], [0], may_improve=True).goals[0] < 9e-4


@pytest.mark.parametrize(("shift", "kind"), [(1e-10, Stop), (1e-4, Recheck)])
def test_the_whole_support_is_rechecked_only_if_the_objective_proves_noisy(shift, kind):
    judge = certifier()
    assert not judge.decide([summary(1e-4, (0.01,) * 4)], [0], may_improve=True).with_support
    step = judge.decide([summary(1e-4, (0, 0, 0.01, 0.01), shift=shift)], [0], may_improve=True)
    assert type(step) is kind and (kind is Stop or step.with_support)


def test_spoilt_digits_are_rechecked_before_they_are_polished():
    assert type(certifier().decide([summary(0.01, (5,) * 4, far=-9)], [0], may_improve=True)) is Recheck


def test_a_solve_that_does_not_move_tries_float64_and_then_gives_up():
    judge = certifier()
    steps = [judge.decide([summary(0.5)], [7], may_improve=True) for _ in range(5)]
    assert [type(step) for step in steps] == [Improve, Improve, UseFloat64, Improve, Stop]
    assert steps[-1].is_stalled


def test_tiny_bounds_get_a_tolerance_of_their_own_size():
    tiny = summary(1e-4, size=1e-4)
    assert certifier().decide([tiny], [0], may_improve=True).goals[0] < 2e-7
    assert not certificate_of([tiny], [CSvc(0, 1, 1)], 1e-3, True, KernelScale(1)).converged
    assert certificate_of([tiny], [CSvc(0, 1, 1)], 1e-3, True, KernelScale(1e4)).converged


def test_no_gap_is_claimed_below_what_float64_resolves():
    certificate = certificate_of([summary(0)], [CSvc(0, 1, 1)], 1e-3, True, KernelScale(1e15))
    assert not certificate.converged and certificate.kkt_gap > 0.1
