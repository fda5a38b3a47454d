import numpy as np
import pytest

from dsvm.solver.working_set import working_set


@pytest.mark.parametrize("seed", range(20))
def test_a_working_set_holds_the_free_and_the_worst(seed):
    rng = np.random.default_rng(seed)
    n, size = int(rng.integers(70, 3000)), int(rng.integers(16, 64))
    violations = np.where(rng.random((2, n)) < 0.3, -np.inf, rng.normal(size=(2, n)) * 10.0 ** rng.integers(-9, 9))
    free = rng.permutation(n)[: rng.integers(size // 2)]
    where, rest = working_set(violations, size, free)
    assert sorted([*where, *rest]) == list(range(n)) and (np.diff(where) > 0).all() and len(where) <= size
    assert {*free, *violations.argmax(axis=1)} <= {*where}
    weakest = violations[:, np.setdiff1d(where, free)].max(axis=0).min()
    assert weakest > 0 and violations[:, rest].max(axis=1).min() <= violations[:, where].max(axis=1).min()


def test_ties_are_spread_over_all_the_rows():
    where, _ = working_set(np.ones((2, 10_000)), 100, np.empty(0, np.int64))
    assert len(where) == 100 and np.diff(where).max() <= 210
