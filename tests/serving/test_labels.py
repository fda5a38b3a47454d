"""Labels come from cheap estimates, and must be those of the float64 product."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm

import dsvm
from dsvm.model.vectors import Estimate
from dsvm.model.votes import is_vote_open
from dsvm.threads import Team

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1900, 6))
SCORE = X[:, 0] + X[:, 1] ** 2 + RNG.normal(0, 0.5, len(X))
THIRDS = np.digitize(SCORE, [0, 1.5])
PIXELS = RNG.integers(0, 256, (len(X), 200)) / 255


def exact_labels(estimator, rows):
    return estimator.model_.predict(estimator.model_.values(rows))


def at_the_boundary(estimator, rows):
    """Pairs of rows with different labels, closer together than float32 can tell."""
    labels = exact_labels(estimator, rows)
    low = rows[labels == labels[0]][:20]
    high = rows[labels != labels[0]][:20]
    for _ in range(32):
        middle = (low + high) / 2
        is_low = (exact_labels(estimator, middle) == labels[0])[:, None]
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return np.vstack([low, high])


@pytest.mark.parametrize(
    ("estimator", "rows", "y"),
    [
        (dsvm.SVC(), X, SCORE > 1),
        (dsvm.SVC(gamma=2), X + 500, SCORE > 1),
        (dsvm.SVC(kernel="poly", coef0=1, C=0.1), X, SCORE > 1),
        (dsvm.SVC(kernel="sigmoid", gamma=0.02), X, SCORE > 1),
        (dsvm.SVC(), X, THIRDS),
        (dsvm.SVC(break_ties=True), X, np.digitize(SCORE, [-1, 0, 1, 2])),
        (dsvm.OneClassSVM(nu=0.3), X, THIRDS),
        (dsvm.SVC(), PIXELS, PIXELS[:, 0] > 0.5),
    ],
)
def test_most_rows_stay_in_float32_and_none_changes_its_label(estimator, rows, y, any_grid):
    estimator.fit(rows[:600], y[:600])
    queries = np.vstack([rows[600:], at_the_boundary(estimator, rows), rows[:2] * 1e25])
    expected = exact_labels(estimator, queries)
    with Team().working() as team:
        labels = estimator.model_.apply(type(estimator.model_).predict, queries)
    assert (labels == expected).all()
    assert 0 < team.float64_entries < team.entries / 4
    assert [estimator.predict(row[None])[0] for row in queries[-42:]] == list(expected[-42:])


def test_the_threshold_is_where_doubt_lies():
    estimator = dsvm.SVC().fit(sparse.csr_array(X[:600]), SCORE[:600] > 1)
    estimator.model_.threshold = 0.4
    queries = np.vstack([X, at_the_boundary(estimator, X)])
    assert (estimator.predict(queries) == (estimator.decision_function(queries) >= 0.4)).all()


def test_rows_off_the_grid_of_the_support_vectors_stay_in_float32(any_grid):
    model = dsvm.SVC().fit(PIXELS[:300], PIXELS[:300, 0] > 0.5).model_
    queries = PIXELS[300:] + RNG.normal(0, 0.01, PIXELS[300:].shape)
    estimate = model.expansion.estimate(queries)
    assert (np.abs(estimate.values - model.values(queries))[:, 0] < estimate.error).all()
    assert estimate.error.max() < 0.01


def test_a_row_alone_has_its_label_in_a_batch_even_at_a_tie():
    rows = np.array([[1.0, 2.0], [-1.0, -2.0]])
    queries = np.vstack([rows * 1e-30, [[2.0, -1.0], [0.0, 0.0]]] * 3)
    for kernel in "rbf", "poly", "sigmoid":
        model = dsvm.SVC(kernel=kernel).fit(rows, [0, 1])
        assert [model.predict(row[None])[0] for row in queries] == model.predict(queries).tolist()


def test_a_vote_is_open_only_if_doubtful_pairs_could_change_it():
    values = np.array([[1, 1, 1e-9], [1e-9, 1, 1], [1, -1, 1], [-1, 1e-9, 1], [np.nan, 1, 1]])
    assert is_vote_open(Estimate(values, np.full(5, 1e-6)), 3).tolist() == [False, True, True, False, True]


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize("rows", [X, X * (np.abs(X) > 1.3), X.astype(np.float32), X + 500])
def test_a_few_rows_have_the_values_of_a_batch(kernel, rows):
    gamma = 0.1 if kernel == "rbf" else 0.05 / (rows**2).mean()
    ours = dsvm.SVC(kernel=kernel, gamma=gamma, decision_function_shape="ovo", tol=1e-7).fit(rows[:150], THIRDS[:150])
    batch = ours.decision_function(rows[:50])
    np.testing.assert_allclose(ours.decision_function(rows[:3].tolist()), batch[:3], rtol=0, atol=1e-12)
    np.testing.assert_allclose(
        ours.model_.expansion.directly(sparse.csr_array(rows[:1])), batch[:1], rtol=0, atol=1e-12
    )
    if kernel == "rbf":
        theirs = svm.SVC(gamma=gamma, decision_function_shape="ovo", tol=1e-7).fit(rows[:150], THIRDS[:150])
        np.testing.assert_allclose(batch[:3], theirs.decision_function(rows[:3]), atol=1e-4)
