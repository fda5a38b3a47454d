"""Score the folds of many classes, where every held-out row's value for every pair would not fit in memory."""

from collections.abc import Iterator, Sequence

import numpy as np

from dsvm.cascade.door import PairSolution, distinct
from dsvm.data.blocks import Block
from dsvm.estimators.folds import Folds
from dsvm.estimators.solutions import DecisionFunctions
from dsvm.kernels.kernel import Kernel
from dsvm.model.expansion import Expansion
from dsvm.solver.problem import Problem, is_marked


def fold_models(
    folds: Folds, kernel: Kernel, problems: Sequence[Problem], solution: PairSolution
) -> Iterator[tuple[Block, Expansion]]:
    """Each fold's test rows as they came in, in order of id, and the function that gives their values."""
    session = folds.session
    rows = Block.join(list(session.rows(np.arange(session.statistics.n_rows))))
    labels = session.labels()
    by_id = rows.ids.argsort()
    functions = DecisionFunctions.of(solution, problems)
    per_fold = len(problems) // len(folds)
    for fold, marks in enumerate(folds.test):
        W = functions.W.take(functions.W.column // per_fold == fold)
        positions = distinct(W.row)
        W = W._replace(row=positions.searchsorted(W.row), column=W.column % per_fold)
        intercept = functions.intercept[fold * per_fold : (fold + 1) * per_fold]
        expansion = Expansion(kernel, rows.X.shape[1], [rows.take(positions)], W, intercept)
        is_test = is_marked(marks, labels.ids)
        test = labels.take(is_test.nonzero()[0])
        yield Block(rows.X[by_id[is_test]], test.ids, test.y, test.weight), expansion.uncentred(solution.centre)
