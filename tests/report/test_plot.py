import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs

import dsvm
from dsvm.report import charts

X, y = make_blobs(200, centers=2, cluster_std=3, random_state=1)


@pytest.fixture
def ax():
    return Figure().subplots()


def marked(ax, label):
    [dots] = [dots for dots in ax.collections if dots.get_label().strip() == label]
    return {tuple(point) for point in dots.get_offsets().tolist()}


def test_boundary_tells_free_from_bounded_support_vectors(ax):
    model = dsvm.SVC(C=2, tol=1e-8).fit(X, y)
    assert dsvm.plot.boundary(model, X, y, ax) is ax
    bounded = np.abs(model.dual_coef_[0]) == 2
    assert marked(ax, "bounded support vector") == set(map(tuple, model.support_vectors_[bounded]))
    assert marked(ax, "free support vector") == set(map(tuple, model.support_vectors_[~bounded]))


def test_lines_follow_the_margins_on_a_slice_through_the_medians(ax):
    table = pd.DataFrame({"noise": np.random.default_rng(0).random(200), "a": X[:, 0], "b": X[:, 1]})
    model = dsvm.SVC(kernel="linear").fit(table, y)
    dsvm.plot.boundary(model, table, y, ax, features=("b", "a"))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "a")
    for level, path in zip((-1, 0, 1), ax.collections[0].get_paths(), strict=True):
        points = pd.DataFrame({"noise": table.noise.median(), "a": path.vertices[:, 1], "b": path.vertices[:, 0]})
        np.testing.assert_allclose(model.decision_function(points), level, atol=1e-6)


def test_class_names_are_drawn_as_typed(ax):
    names = np.array([r"$\bad{$", "$5", "_x"])[np.arange(200) % 3]
    dsvm.plot.boundary(dsvm.SVC().fit(X, names), X, names, ax).figure.savefig(io.BytesIO())
    assert {text.get_text().strip() for text in ax.get_legend().get_texts()} >= set(names)


def test_one_class_boundary_marks_every_support_vector(ax):
    model = dsvm.OneClassSVM(nu=0.2).fit(X)
    dsvm.plot.boundary(model, X, ax=ax)
    assert len(marked(ax, "free support vector") | marked(ax, "bounded support vector")) == len(model.support_)


@pytest.mark.parametrize(
    ("estimator", "rows", "features", "message"),
    [
        (dsvm.SVR, 200, (0, 1), "needs a classifier"),
        (dsvm.SVC, 200, None, "choose two"),
        (dsvm.SVC, 200, (0, "age"), "no numeric column 'age'"),
        (dsvm.SVC, 20, (0, 1), "trained on"),
    ],
)
def test_boundary_explains_bad_input(ax, estimator, rows, features, message):
    wide = np.c_[X, X]
    with pytest.raises(dsvm.InputError, match=message):
        dsvm.plot.boundary(estimator().fit(wide, y), wide[:rows], ax=ax, features=features)


def test_convergence_ends_at_the_certificate(ax):
    model = dsvm.SVC(partitions=4).fit(X, y)
    assert dsvm.plot.convergence(model, ax).lines[0].get_ydata()[-1] <= model.tol
    line = dsvm.plot.convergence(model, Figure().subplots(), objective=True).lines[0]
    assert line.get_ydata()[-1] == pytest.approx(model.certificate_.dual_objective)


def test_search_puts_each_score_in_its_cell(ax):
    search = dsvm.SearchCV(dsvm.SVC(), {"C": [10, 0.001, 2], "gamma": [0.1, 50]}, cv=3).fit(X, y)
    cells = dsvm.plot.search(search, ax).images[0].get_array()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.001", "2", "10"]
    for params, mean in zip(search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True):
        assert cells[[0.1, 50].index(params["gamma"]), [0.001, 2, 10].index(params["C"])] == mean


def test_tree_shades_each_node_by_the_share_that_it_keeps(ax):
    nodes = dsvm.SVC(partitions=4).fit(X, y).run_.tree
    cells = charts.tree(ax, [node._asdict() for node in nodes]).images[0].get_array().tolist()
    assert [cells[node.level][node.first] for node in nodes] == [node.support / node.rows for node in nodes]
