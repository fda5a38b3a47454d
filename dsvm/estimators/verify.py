"""Recompute a model's certificate from its file and the data alone: float64 throughout, no pruning, nothing cached."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dsvm.cascade.door import (
    ClientChoice,
    Guess,
    KernelScale,
    Session,
    Settings,
    Summary,
    certificate_of,
    guessed,
    labels_of,
    open_session,
    scrambled,
)
from dsvm.certificate import Certificate
from dsvm.data.blocks import Block, Matrix, Piece, Source, load
from dsvm.errors import InputError
from dsvm.estimators.base import KernelMachine, Listener
from dsvm.estimators.feature_maps import with_features
from dsvm.estimators.solutions import guesses_of
from dsvm.estimators.svm import SVM
from dsvm.estimators.witnesses import Restricted, split_by_output
from dsvm.estimators.workers import sendable
from dsvm.model.model import Model
from dsvm.planner.prediction import interpreted_rows
from dsvm.solver.problem import Problem

# What two float64 evaluations of the same thing may differ by.
GAP_ROUNDING = 1e-6  # of `tol`
BOUND_ROUNDING = 1e-14  # of β: a ν-SVC's coefficients were divided by their unit
SIGNATURE_ROUNDING = 1e-9  # of a row's size


class Verdict(NamedTuple):
    certificate: Certificate
    intercept_error: float  # how far the stored intercept is from LIBSVM's rule, at worst
    faults: list[str]  # empty if the model is the optimum for this data


class _Claim(NamedTuple):
    """That this model solves these problems."""

    model: Model
    problems: Sequence[Problem]
    guesses: Sequence[Guess]
    intercepts: np.ndarray  # [problem, group], in the units of β
    restricted: Sequence[Restricted]  # for each problem, if the model was trained on a basis


@dataclass(frozen=True)
class _Evidence:
    """What some of the rows say of a claim."""

    summaries: list[Summary]  # one for each problem
    n_matched: int  # coefficients that found their variable
    support_ids: np.ndarray
    signatures: np.ndarray  # of those rows
    at_centres: list[np.ndarray]  # Kβ, for each restricted problem

    @classmethod
    def join(cls, parts: Sequence["_Evidence"]) -> "_Evidence":
        return cls(
            [Summary.join(each) for each in zip(*(part.summaries for part in parts), strict=True)],
            sum(part.n_matched for part in parts),
            np.concatenate([part.support_ids for part in parts]),
            np.concatenate([part.signatures for part in parts]),
            [np.sum(each, axis=0) for each in zip(*(part.at_centres for part in parts), strict=True)],
        )


def verify(
    estimator: KernelMachine, source: Block | Source, client: ClientChoice = None, progress: Listener | None = None
) -> Verdict:
    """`source` holds the training rows as the model's recipe gives them."""
    if not isinstance(estimator, SVM) or estimator.certificate_ is None:
        raise InputError("only a support vector machine that dsvm trained can be verified")
    model = estimator.model_
    if not estimator.certificate_.exact and model.witness is None:
        fault = "this model is not exact: it was compressed, and solves no training problem. Verify the original"
        return Verdict(estimator.certificate_, np.nan, [fault])
    rows = with_features(source, model.features)
    with open_session(rows, model.classes is not None, Settings(client, listener=progress)) as session:
        mismatch = _mismatch(model, session)
        if mismatch:
            return Verdict(Certificate(False, np.inf, np.nan, None, model.witness is None), np.nan, [mismatch])
        problems = list(estimator._problems(session.statistics.tally, model.classes))
        scale = session.kernel_scale(model.expansion.kernel, problems)
        claim = _claim_of(sendable(replace(model, recipe=None), client), problems)
        evidence = _Evidence.join(session.map_pieces("verifying", _examine, claim))
    return _judge(claim, evidence, estimator.tol, scale)


def _mismatch(model: Model, session: Session) -> str:
    """Why these cannot be the training rows, if one look tells."""
    if session.statistics.n_rows != model.n_rows:
        return f"the model was trained on {model.n_rows:,} rows, but this data has {session.statistics.n_rows:,}"
    if model.classes is not None and np.asarray(session.classes).tolist() != model.classes.tolist():
        return "the data's classes are not the model's"
    return ""


def _claim_of(model: Model, problems: Sequence[Problem]) -> _Claim:
    middle = model.expansion.intercept * model.statistics["unit"]
    width = model.statistics["width"]
    guesses = [guess.ordered() for guess in guesses_of(model)]
    restricted = split_by_output(model) if model.witness else []
    return _Claim(model, problems, guesses, np.stack([middle - width, middle + width], axis=1), restricted)


def _examine(piece: Block | Piece, claim: _Claim) -> _Evidence:
    block = load(piece)
    model = claim.model
    labels = labels_of(block, model.classes, 0)
    support = np.isin(block.ids, model.ids).nonzero()[0]
    found = _Evidence([], 0, block.ids[support], _signatures(block.X[support]), [])
    if claim.restricted:
        for problem, restricted, intercepts in zip(claim.problems, claim.restricted, claim.intercepts, strict=True):
            v, at_centres = restricted.examine(block, problem.variables(labels))
            found.summaries.append(Summary.of(v, intercepts=intercepts))
            found.at_centres.append(at_centres)
        return found
    sums = _own_sums(model, block.X, labels.role)
    summaries = []
    n_matched = 0
    for q, problem in enumerate(claim.problems):
        v = guessed(problem, labels, claim.guesses[q])
        for bound in (v.low, v.high):
            np.copyto(v.beta, bound, where=np.abs(v.beta - bound) <= BOUND_ROUNDING * np.abs(v.beta))
        rows = v.key >> 1
        v.gradient[:] -= (
            sums[rows, sum(problem.roles) - labels.role[rows]] * model.statistics["unit"][q] + v.ridge * v.beta
        )
        summaries.append(Summary.of(v, intercepts=claim.intercepts[q]))
        n_matched += int(np.count_nonzero(v.beta))
    return replace(found, summaries=summaries, n_matched=n_matched)


def _own_sums(model: Model, X: Matrix, role: np.ndarray) -> np.ndarray:
    """[row, the other class of a pair]: the values without intercepts, of only those pairs that a row belongs to."""
    expansion = model.expansion
    n_outputs = len(expansion.intercept)
    if n_outputs == 1:
        return expansion(X, pruned=False) - expansion.intercept
    n_classes = len(np.asarray(model.classes))
    output = np.zeros((n_classes, n_classes), np.int64)
    output[np.triu_indices(n_classes, 1)] = np.arange(n_outputs)
    output = output + output.T
    sums = np.empty((len(role), n_classes))
    size = interpreted_rows(n_outputs)
    for start in range(0, len(role), size):
        at = slice(start, start + size)
        own = output[role[at]]
        sums[at] = np.take_along_axis(expansion(X[at], pruned=False), own, axis=1) - expansion.intercept[own]
    return sums


def _judge(claim: _Claim, evidence: _Evidence, tol: float, scale: KernelScale) -> Verdict:
    model = claim.model
    summaries = evidence.summaries
    formulations = [problem.formulation for problem in claim.problems]
    allowed = tol * (1 + GAP_ROUNDING)
    is_definite = model.expansion.kernel.is_definite or model.witness is not None
    certificate = certificate_of(summaries, formulations, allowed, is_definite, scale)
    tolerances = np.array([summary.tolerance(tol, scale) for summary in summaries])

    scalings = [each.scaling(summary.intercepts()) for each, summary in zip(formulations, summaries, strict=True)]
    right_units, right_intercepts, _ = np.array(scalings).T
    units = model.statistics["unit"]
    intercept_errors = np.abs(right_intercepts * right_units - model.expansion.intercept * units)

    faults = []
    if not _has_the_support_vectors(model, evidence):
        faults.append("the support vectors are not rows of this data")
    if not all(map(Summary.is_feasible, summaries, formulations)):
        faults.append("the multipliers break their bounds or sums")
    if not all(summary.is_optimal(allowed, scale) for summary in summaries):
        faults.append(f"the KKT gap is {certificate.kkt_gap:.3g}, above tol={tolerances.min():g}")
    if not (intercept_errors <= tolerances).all():
        faults.append(f"the intercept is off by {intercept_errors.max():.3g}")
    if not (np.abs(right_units - units) <= tolerances).all():
        faults.append("the coefficients have the wrong scale")
    if claim.restricted:
        mismatches = np.array(list(map(Restricted.mismatch, claim.restricted, evidence.at_centres)))
        if not (mismatches <= tolerances).all():
            faults.append(
                f"the coefficients do not follow from the multipliers: a value is off by {mismatches.max():.3g}"
            )
    certificate = replace(certificate, converged=not faults, exact=not claim.restricted)
    return Verdict(certificate, float((intercept_errors / units).max()), faults)


def _has_the_support_vectors(model: Model, evidence: _Evidence) -> bool:
    ids = evidence.support_ids
    is_matched = model.witness is not None or evidence.n_matched == len(model.sides)
    if not is_matched or not np.array_equal(np.sort(ids), np.sort(model.ids)):
        return False
    stored = np.concatenate([np.empty((0, 2)), *(_signatures(block.X) for block, _ in model.expansion.parts())])
    stored = stored[model.ids.argsort()]
    found = evidence.signatures[ids.argsort()]
    return bool((np.abs(stored - found) <= SIGNATURE_ROUNDING * stored[:, 1:]).all())


def _signatures(X: Matrix) -> np.ndarray:
    """Two fixed projections of each row: a signed one to tell rows apart, and an unsigned one for its size."""
    entries = sparse.csr_array(X)
    n_rows = entries.shape[0]
    rows = np.repeat(np.arange(n_rows), np.diff(entries.indptr))
    terms = entries.data * (0.5 + scrambled(entries.indices + 1))
    return np.stack([np.bincount(rows, part, n_rows) for part in (terms, np.abs(terms))], axis=1)
