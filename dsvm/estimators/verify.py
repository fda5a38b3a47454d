"""Recompute a model's certificate from its file and the data alone: float64 throughout, no pruning, nothing cached."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dsvm.cascade import (
    Guess,
    Settings,
    Summary,
    certificate_of,
    guessed,
    labels_of,
    open_session,
    scrambled,
)
from dsvm.certificate import Certificate
from dsvm.data.blocks import Block, Source, load
from dsvm.errors import InputError
from dsvm.estimators.feature_maps import with_features
from dsvm.estimators.solutions import guesses_of
from dsvm.estimators.svm import SVM
from dsvm.estimators.workers import sendable
from dsvm.model.model import Model
from dsvm.solver.problem import Problem

ROUNDING = 1e-6  # of `tol`: what two float64 evaluations may differ by


class Verdict(NamedTuple):
    certificate: Certificate
    intercept_error: float  # how far the stored intercept is from LIBSVM's rule, at worst
    faults: list[str]  # empty if the model is the optimum for this data


def _signatures(X: Any) -> np.ndarray:
    """Two fixed projections of each row: a signed one to tell rows apart, and an unsigned one for its size."""
    X = sparse.csr_array(X)
    rows, terms = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr)), X.data * (0.5 + scrambled(X.indices + 1))
    return np.stack([np.bincount(rows, part, X.shape[0]) for part in (terms, np.abs(terms))], axis=1)


def _examine(piece: Any, shared: tuple[Model, list[Problem], list[Guess], np.ndarray]) -> tuple[Any, ...]:
    """A summary for each problem, how many coefficients found their variable, and the support rows."""
    block, (model, problems, guesses, levels) = load(piece), shared
    values = model.expansion(block.X, pruned=False) - model.expansion.intercept
    labels, summaries, matched = labels_of(block, model.classes, 0), [], 0
    for q, problem in enumerate(problems):
        v = guessed(problem, labels, guesses[q])
        for bound in (v.low, v.high):  # a ν-SVC's coefficients were divided by their unit, and rounded
            np.copyto(v.beta, bound, where=np.abs(v.beta - bound) <= 1e-14 * np.abs(v.beta))
        v.gradient[:] -= values[v.key >> 1, q] * model.statistics["unit"][q] + v.ridge * v.beta
        summaries.append(Summary.of(v, intercepts=levels[q]))
        matched += int(np.count_nonzero(v.beta))
    rows = np.isin(block.ids, model.ids).nonzero()[0]
    return summaries, matched, block.ids[rows], _signatures(block.X[rows])


def verify(estimator: Any, source: Block | Source, client: Any = None, progress: Any = None) -> Verdict:
    """`source` holds the training rows as the model's recipe gives them."""
    if not isinstance(estimator, SVM) or estimator.certificate_ is None:
        raise InputError("only a support vector machine that dsvm trained can be verified")
    model, unknown = estimator.model_, Certificate(False, np.inf, np.nan, None)
    data = with_features(source, model.features)
    with open_session(data, model.classes is not None, Settings(client, listener=progress)) as session:
        if session.statistics.n_rows != model.n_rows:
            fault = f"the model was trained on {model.n_rows:,} rows, but this data has {session.statistics.n_rows:,}"
            return Verdict(unknown, np.nan, [fault])
        if model.classes is not None and np.asarray(session.classes).tolist() != model.classes.tolist():
            return Verdict(unknown, np.nan, ["the data's classes are not the model's"])
        problems = estimator._problems(session.statistics.tally, model.classes)
        diagonal = session.diagonal(model.expansion.kernel, problems)
        guesses = [guess.ordered() for guess in guesses_of(model)]
        middle, width = model.expansion.intercept * model.statistics["unit"], model.statistics["width"]
        levels = np.stack([middle - width, middle + width], axis=1)
        shared = sendable(dataclasses.replace(model, recipe=None), client), problems, guesses, levels
        summaries, matched, ids, signatures = zip(*session.map_pieces("verifying", _examine, shared), strict=True)
    found = [Summary.join(parts) for parts in zip(*summaries, strict=True)]
    formulations, tol = [problem.formulation for problem in problems], estimator.tol
    certificate = certificate_of(
        found, formulations, tol * (1 + ROUNDING), model.expansion.kernel.is_definite, diagonal
    )
    tolerance = min(summary.tolerance(tol, diagonal) for summary in found)
    is_optimal = all(summary.is_optimal(tol * (1 + ROUNDING), diagonal) for summary in found)
    wanted = np.array([f.scaling(s.intercepts()) for f, s in zip(formulations, found, strict=True)])
    units = model.statistics["unit"]
    errors = np.abs(wanted[:, 1] * wanted[:, 0] - model.expansion.intercept * units)
    checks = {
        "the support vectors are not rows of this data": sum(matched) == len(model.sides)
        and _are_the_same(model, np.concatenate(ids), np.concatenate(signatures)),
        "the multipliers break their bounds or sums": all(map(Summary.is_feasible, found, formulations)),
        f"the KKT gap is {certificate.kkt_gap:.3g}, above tol={tolerance:g}": is_optimal,
        f"the intercept is off by {errors.max():.3g}": errors.max() <= tol,
        "the coefficients have the wrong scale": np.abs(wanted[:, 0] - units).max() <= tol,
    }
    faults = [fault for fault, holds in checks.items() if not holds]
    return Verdict(dataclasses.replace(certificate, converged=not faults), float((errors / units).max()), faults)


def _are_the_same(model: Model, ids: np.ndarray, signatures: np.ndarray) -> bool:
    if not np.array_equal(np.sort(ids), np.sort(model.ids)):
        return False
    stored = np.concatenate([np.empty((0, 2)), *(_signatures(block.X) for block, _ in model.expansion.parts())])
    ours, theirs = stored[model.ids.argsort()], signatures[ids.argsort()]
    return bool((np.abs(ours - theirs) <= 1e-9 * ours[:, 1:]).all())
