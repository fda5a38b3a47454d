"""A model on fewer vectors, close to a given one."""

import math
from dataclasses import replace

import numpy as np
from scipy import linalg

from dsvm.certificate import Certificate
from dsvm.data.blocks import Block
from dsvm.errors import InputError
from dsvm.kernels.algebra import add_gram, blocks
from dsvm.kernels.choice import backend_for
from dsvm.kernels.pursuit import choose_centres, in_feature_space
from dsvm.kernels.rows import Rows, Weights
from dsvm.kernels.span import Span, check_basis
from dsvm.model.expansion import Expansion
from dsvm.model.model import Model
from dsvm.model.pairwise import pairs
from dsvm.planner import basis as planner
from dsvm.planner.models import sample_of
from dsvm.threads import single_threaded_blas

UNCERTIFIED = Certificate(False, math.inf, math.nan, None, exact=False)


def compressed(model: Model, basis: int) -> Model:
    """On at most `basis` of its own support vectors. As in any model, a pair of classes uses only its own."""
    if basis < 1:
        raise InputError(f"basis must be a whole number above 0, not {basis}")
    if model.type == "kernel-pca":
        raise InputError("only a support vector machine can be compressed")
    expansion = model.expansion
    n_classes = 1 if model.classes is None else len(model.classes)
    check_basis(expansion.kernel, basis, n_classes)
    if len(model.ids) <= basis:
        return replace(model, parameters=dict(model.parameters))

    role = model.labels if n_classes > 2 else np.zeros_like(model.labels)
    takes_part = np.ones((1, 1), bool)  # [role, output]
    if n_classes > 2:
        takes_part = np.array([[number in pair for pair in pairs(n_classes)] for number in range(n_classes)])
    demands = np.bincount(role, minlength=len(takes_part))
    places = _draw(role, planner.allot(planner.n_fitted(basis), demands, demands))
    vectors = _vectors_at(expansion, places)
    role = role[places]
    values = expansion(vectors.X) - expansion.intercept

    backend = backend_for(expansion.kernel, vectors.X[sample_of(len(places))])
    A = backend.prepare(vectors.X, np.arange(len(places)), vectors.ids, np.float64)
    some = _draw(role, planner.allot(planner.n_candidates(basis), demands, np.bincount(role, minlength=len(demands))))
    own_values = values[some] * takes_part[role[some]]
    chosen = some[choose_centres(in_feature_space, backend, A.select(some), role[some], own_values, basis, demands)]

    coefficients = np.zeros((len(chosen), len(expansion.intercept)))
    intercept = expansion.intercept.copy()
    statistics = model.statistics.copy()
    for output in range(len(intercept)):
        own = takes_part[role[chosen], output]
        if not own.any():  # the pair has no support vector
            continue
        span = Span.of(backend, A.select(chosen[own]))
        rows = takes_part[role, output].nonzero()[0]
        w, shift = _fit(span, A, rows, values[rows, output], values[chosen[own], output])
        coefficients[own, output] = span.coefficients(w)
        intercept[output] += shift
        statistics["norm"][output] = (w @ w) * statistics["unit"][output] ** 2
    statistics["objective"] = math.nan
    statistics["free"] = statistics["bounded"] = 0

    W = Weights.dense(coefficients)
    return replace(
        model,
        parameters=model.parameters | {"basis": basis},
        expansion=Expansion(expansion.kernel, expansion.n_features, [vectors.take(chosen)], W, intercept),
        ids=model.ids[places[chosen]],
        labels=model.labels[places[chosen]],
        sides=np.zeros(len(W.row), np.int8),
        statistics=statistics,
        certificate=UNCERTIFIED,
        witness=None,
    )


def _draw(role: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So many places of each role, ascending."""
    random = np.random.default_rng(0)
    drawn = [random.choice((role == own).nonzero()[0], count, replace=False) for own, count in enumerate(counts)]
    return np.sort(np.concatenate(drawn))


def _vectors_at(expansion: Expansion, places: np.ndarray) -> Block:
    found = []
    first = 0
    for block, _ in expansion.parts():
        found.append(block.take(places[(places >= first) & (places < first + len(block))] - first))
        first += len(block)
    return Block.join(found)


def _fit(span: Span, A: Rows, rows: np.ndarray, values: np.ndarray, at_centres: np.ndarray) -> tuple[np.ndarray, float]:
    """w, and a constant, that come close to a function with these `values` on the `rows`.

    The projection in feature space agrees with it at the centres. Least squares then spreads the error over all rows.
    """
    projection = span.coordinates(at_centres)
    m = len(projection)
    normal = np.zeros((m + 1, m + 1))
    right = np.zeros(m + 1)
    with single_threaded_blas():
        for at in blocks(len(rows), planner.ROWS_AT_ONCE):
            features = span.features(A, rows[at])
            errors = values[at] - features @ projection
            design = np.column_stack([features, np.ones(len(errors))])
            add_gram(normal, design)
            right += errors @ design
        normal[np.arange(m), np.arange(m)] += planner.FIT_RIDGE * normal.diagonal()[:m].sum() / len(rows) or 1
        factor = linalg.cho_factor(normal.T, overwrite_a=True, check_finite=False)
        correction = linalg.cho_solve(factor, right, check_finite=False)
    return projection + correction[:m], float(correction[m])
