"""Predicting every row by the fold that held it out."""

from typing import NamedTuple

import numpy as np

from dsvm.cascade.door import Session
from dsvm.data.blocks import Source
from dsvm.estimators.base import Listener
from dsvm.estimators.folds import Folds
from dsvm.estimators.kernel_choice import kernel_for
from dsvm.estimators.solutions import STOP_REASONS
from dsvm.estimators.svm import SVM
from dsvm.estimators.training import Columns, warn_unconverged
from dsvm.model.model import Interpreter


class CrossPrediction(NamedTuple):
    predicted: np.ndarray  # in the order of the rows
    is_converged: bool


def cross_predict(estimator: SVM, rows: Source, n_folds: int, progress: Listener) -> CrossPrediction:
    """The folds are stratified, and always the same. With more folds than rows, each row is one."""
    copies = min(n_folds, rows.n_rows)

    def work(session: Session, _: Columns) -> CrossPrediction:
        estimator._check_against(session)
        kernel = kernel_for(estimator, session)
        session.partition(kernel, copies)
        folds = _dealt_folds(session, copies)
        held_out = estimator._held_out(folds, kernel, folds.problems([estimator._problems] * copies), [])
        if held_out.stop:
            warn_unconverged(f"a fold ended early: {STOP_REASONS[held_out.stop]}")
        interpreter = Interpreter()
        interpreter.type = estimator.type
        interpreter.parameters = {}
        interpreter.classes = session.classes
        interpreter.recipe = None
        values = held_out.rows.X[held_out.rows.ids.argsort()]
        return CrossPrediction(interpreter.predict(values), not held_out.stop)

    return estimator._training(rows, None, None, False, progress)._replace(copies=copies).run(work)


def _dealt_folds(session: Session, n_folds: int) -> Folds:
    """The rows are shuffled, sorted by class and dealt out, which also suits a class with fewer rows than folds."""
    rows = session.labels()
    order = np.random.default_rng(0).permutation(len(rows))
    if session.classes is not None:
        order = order[np.asarray(rows.y)[order].argsort(kind="stable")]
    fold_of_id = np.full(session.n_ids, -1)
    fold_of_id[rows.ids[order]] = np.arange(len(rows)) % n_folds
    test = [np.packbits(fold_of_id == fold) for fold in range(n_folds)]
    return Folds.of(session, [~marks for marks in test], test)
