import math
import pickle
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn import svm
from sklearn.base import clone
from sklearn.metrics.pairwise import laplacian_kernel, sigmoid_kernel
from sklearn.mixture import GaussianMixture

import dsvm
from dsvm.data.dataset import open_data
from dsvm.data.location import Location
from dsvm.data.options import DataOptions
from dsvm.data.preprocessing.learning import learn
from dsvm.data.preprocessing.sources import source_of
from dsvm.kernels import FeatureMap, Fisher, Spectrum, check_mercer, spectrum

RANDOM = np.random.default_rng(0)
TEXTS = ["".join(RANDOM.choice(list("acgt"), RANDOM.integers(1, 40))) for _ in range(150)]
HAS_MOTIF, UNSEEN = np.array(["gat" in text for text in TEXTS]), ["gatxyzgat", "", "zzzz", "ac"]
X = RANDOM.normal(size=(200, 3)) + 3 * (RANDOM.random((200, 1)) < 0.4)
Y = X[:, 0] > X[:, 1]


def brute_force(A, B, k, normalize=True):
    def dot(a, b):
        first, second = (Counter(text[i : i + k] for i in range(len(text) - k + 1)) for text in (a, b))
        return sum(count * second[word] for word, count in first.items())

    return np.array([[dot(a, b) / (normalize and math.sqrt(dot(a, a) * dot(b, b)) or 1) for b in B] for a in A])


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("k", [1, 2, 3, 20])
def test_spectrum_counts_substrings_of_any_alphabet(k, normalize, monkeypatch):
    monkeypatch.setattr(spectrum, "BATCH_CHARACTERS", 200)
    train = np.array([*TEXTS[:20], "", "é🙂é🙂 a ", "a\0\0a\0", "  "], object)
    new = np.array([*TEXTS[15:25], *UNSEEN, "🙂é🙂", "a\0", "a  "], object)
    features = Spectrum(k, normalize).learn([train[:7], train[:0], train[7:]])
    assert features.transform(new).has_canonical_format
    K = (features.transform(new) @ features.transform(train).T).toarray()
    assert pytest.approx(K) == brute_force(new, train, k, normalize)


def test_a_spectrum_svm_is_the_svm_of_its_gram_matrix(where, tmp_path):
    oracle = svm.SVC(kernel="precomputed", tol=1e-7).fit(brute_force(TEXTS[:80], TEXTS[:80], 3), HAS_MOTIF[:80])
    model = clone(dsvm.SVC(kernel=Spectrum(k=3), tol=1e-7, partitions=2)).fit(TEXTS[:80], HAS_MOTIF[:80], client=where)
    values = model.decision_function(new := TEXTS[80:90] + UNSEEN)
    assert values == pytest.approx(oracle.decision_function(brute_force(new, TEXTS[:80], 3)), abs=1e-5)
    model.save(tmp_path / "model.dsvm")
    for other in (dsvm.load(tmp_path / "model.dsvm"), pickle.loads(pickle.dumps(model))):
        assert other.kernel == Spectrum(k=3) and np.array_equal(other.decision_function(new), values)


def test_a_text_column_of_a_table(where, tmp_path):
    (table := pd.DataFrame({"dna": TEXTS, "site": HAS_MOTIF * 1})).to_csv(tmp_path / "dna.csv", index=False)
    options = DataOptions(target="site", text="dna")
    dataset = open_data(tmp_path / "dna.csv", options, Location.of(tmp_path / "scratch"))
    recipe, model = learn(dataset, options, "classification"), dsvm.SVC(kernel=Spectrum(), tol=1e-7)
    model.fit(source_of(recipe, dataset, "train"), client=where).model_.recipe = recipe
    model.save(tmp_path / "model.dsvm")
    expected = clone(model).fit(TEXTS, HAS_MOTIF).decision_function(TEXTS)
    assert dsvm.load(tmp_path / "model.dsvm").decision_function(table) == pytest.approx(expected, abs=1e-5)


def test_fisher_scores_are_the_gradient_of_the_log_likelihood():
    mixture = GaussianMixture(2, covariance_type="diag", random_state=0).fit(X)

    def log_likelihood(point):
        means, spreads = point[2:].reshape(2, 2, 3)
        return np.log(norm.pdf(X[:, None], means, spreads).prod(axis=2) @ softmax(point[:2]))

    point = np.r_[np.log(mixture.weights_), mixture.means_.ravel(), np.sqrt(mixture.covariances_).ravel()]
    scores = np.array([log_likelihood(point + h) - log_likelihood(point - h) for h in 1e-5 * np.eye(14)]).T / 2e-5
    expected = scores / np.sqrt((scores**2).mean(axis=0))
    assert Fisher(mixture).learn([X[:50], X[50:]]).transform(X) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("mixture", [2, GaussianMixture(2, covariance_type="diag", random_state=0)], ids=str)
def test_a_fisher_svm_trains_anywhere_and_reloads(mixture, where, tmp_path):
    rows = np.c_[X, np.full(200, 0.1)]
    features = Fisher(2).learn([rows]).transform(rows)
    expected = svm.SVC(kernel="linear", tol=1e-7).fit(features, Y).decision_function(features)
    model = clone(dsvm.SVC(kernel=Fisher(mixture), tol=1e-7)).fit(da.from_array(rows, (70, 4)), Y, client=where)
    assert model.decision_function(rows) == pytest.approx(expected, abs=1e-3)
    model.save(tmp_path / "model.dsvm")
    loaded = dsvm.load(tmp_path / "model.dsvm")
    assert np.array_equal(loaded.decision_function(rows), model.decision_function(rows))
    assert clone(loaded).fit(rows, Y).decision_function(rows) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Spectrum(k=0), "whole number"),
        (lambda: dsvm.SVC(kernel=Spectrum(k=50)).fit(TEXTS, HAS_MOTIF), "no training string has k=50"),
        (lambda: dsvm.SVC(kernel=Spectrum()).fit(X, Y), "one string per row"),
        (lambda: Fisher(GaussianMixture()), "diag"),
        (lambda: dsvm.SVC(kernel=Fisher(300)).fit(X, Y), "too few"),
        (lambda: dsvm.SVC(kernel=Fisher()).fit(X * np.nan, Y), "NaN"),
        (lambda: FeatureMap.named("spectre"), "spectrum"),
        (lambda: check_mercer(lambda A, B: A, X), "shape"),
    ],
)
def test_bad_input_is_named(attempt, cause):
    with pytest.raises(dsvm.InputError, match=cause):
        attempt()


def test_mercers_condition():
    assert check_mercer(laplacian_kernel, X) and check_mercer(Spectrum(), TEXTS)
    indefinite, lopsided = check_mercer(sigmoid_kernel, X), check_mercer(lambda A, B: A @ (B + 1).T, X)
    assert not indefinite and indefinite.is_symmetric and indefinite.lowest_eigenvalue < -1e-3
    assert not lopsided and not lopsided.is_symmetric


@pytest.mark.parametrize("page", ["extending.md", "other-methods.md"])
def test_the_manuals_examples_run(page, tmp_path):
    """In a process of their own, because they register new types."""
    blocks = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text(), re.DOTALL)
    result = subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, capture_output=True, text=True)
    assert len(blocks) >= 3 and result.returncode == 0, result.stderr
