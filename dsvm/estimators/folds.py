"""Cross-validation on the cascade. A fold is the same problem without its held-out rows; all folds form one batch."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from dsvm.cascade import (
    Session,
    Solution,
)
from dsvm.data.blocks import Block
from dsvm.estimators.svm import SVM, Outputs
from dsvm.kernels.kernel import Kernel
from dsvm.solver.problem import Problem


class Folds:
    """`train` and `test` mark each fold's rows by id, as packed bits."""

    def __init__(self, session: Session, train: Sequence[np.ndarray], test: Sequence[np.ndarray]) -> None:
        self.session, self.train, self.test, classes = session, train, test, session.classes
        self.tallies = session.tallies(train)
        if classes is not None:
            self.tallies = [dataclasses.replace(t, classes=classes[t.classes.astype(int)]) for t in self.tallies]

    def problems(self, estimators: Sequence[SVM], **options: Any) -> list[Problem]:
        """From one estimator for each fold; fold by fold."""
        return [
            dataclasses.replace(problem, fold=fold, folds=self.train)
            for fold, (estimator, tally) in enumerate(zip(estimators, self.tallies, strict=True))
            for problem in estimator._problems(tally, self.session.classes, **options)
        ]

    def held_out(self, kernel: Kernel, problems: Sequence[Problem], solution: Solution) -> list[Block]:
        """Each fold's test rows, with its model's decision values for X."""
        count, outputs = len(problems) // len(self.train), Outputs.of(solution, problems, range(len(problems)))
        blocks = self.session.evaluate(kernel, problems, outputs.W, count, self.test)
        for block, intercept in zip(blocks, outputs.intercept.reshape(-1, count), strict=True):
            block.X[:] += intercept
        return blocks
