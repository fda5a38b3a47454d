"""Platt scaling: a sigmoid for each pair of classes, fitted to decision values of held-out rows."""

import numpy as np

from dsvm.cascade.door import Session
from dsvm.data.blocks import Block
from dsvm.estimators.folds import Folds, Marks
from dsvm.estimators.splits import study_folds
from dsvm.model.pairwise import pairs
from dsvm.model.platt import fit_sigmoids

CALIBRATION_FOLDS = 5  # as in LIBSVM


def random_folds(session: Session, random: np.random.RandomState, within: Marks | None) -> Folds:
    """Of all rows, or of those that `within` marks. Groups and times, if the rows have any, replace chance."""
    if session.settings.study.ties_rows:
        return study_folds(session, CALIBRATION_FOLDS, within)
    n_ids = session.n_ids if within is None else 8 * len(within)
    fold_of_row = random.permutation(np.resize(np.arange(CALIBRATION_FOLDS, dtype=np.int8), n_ids))
    test = [np.packbits(fold_of_row == fold) for fold in range(CALIBRATION_FOLDS)]
    train = [~marks for marks in test]
    if within is None:
        return Folds.of(session, train, test)
    return Folds.of(session, [marks & within for marks in train], [marks & within for marks in test])


def sigmoids_of(held_out: Block, n_classes: int) -> np.ndarray:
    """`held_out` has decision values for X, and class numbers for y."""
    y = np.asarray(held_out.y)
    weight = np.asarray(held_out.weight)
    members = [((y == number) & (weight > 0)).nonzero()[0] for number in range(n_classes)]
    sigmoids = []
    for pair, (first, second) in enumerate(pairs(n_classes)):
        rows = np.concatenate([members[first], members[second]])
        sigmoids.append(fit_sigmoids(held_out.X[rows, pair], y[rows] == first, weight[rows], np.array([0, len(rows)])))
    return np.concatenate(sigmoids)
