"""Cross-validation on the cascade. A fold is the same problem without its held-out rows; all folds form one batch."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from dsvm.cascade.door import Reason, Session, Tally
from dsvm.data.blocks import Block
from dsvm.estimators.solutions import DecisionFunctions, Solved
from dsvm.kernels.kernel import Kernel
from dsvm.solver.class_pairs import ClassPairs
from dsvm.solver.problem import Problem

Marks: TypeAlias = np.ndarray
"""A set of rows: one packed bit for each id."""
ProblemMaker: TypeAlias = Callable[[Tally, np.ndarray | None], Sequence[Problem]]


class HeldOut(NamedTuple):
    rows: Block  # of all the folds, with their decision values for X
    stop: Reason  # why a fold ended early, if one did


@dataclass(frozen=True)
class Folds:
    session: Session
    train: Sequence[Marks]
    test: Sequence[Marks]
    tallies: Sequence[Tally]  # of each fold's training rows

    @classmethod
    def of(cls, session: Session, train: Sequence[Marks], test: Sequence[Marks]) -> Self:
        tallies = session.tallies(train)
        classes = session.classes
        if classes is not None:  # the partitions know classes only by number
            tallies = [dataclasses.replace(tally, classes=classes[tally.classes.astype(int)]) for tally in tallies]
        return cls(session, train, test, tallies)

    def __len__(self) -> int:
        return len(self.train)

    def alone(self, fold: int) -> Self:
        own = slice(fold, fold + 1)
        return dataclasses.replace(self, train=self.train[own], test=self.test[own], tallies=self.tallies[own])

    def problems(self, makers: Sequence[ProblemMaker]) -> Sequence[Problem]:
        """From one maker for each fold; fold by fold."""
        made = [make(tally, self.session.classes) for make, tally in zip(makers, self.tallies, strict=True)]
        pairs = [each for each in made if isinstance(each, ClassPairs)]
        if pairs:
            return dataclasses.replace(pairs[0], sides=[each.sides[0] for each in pairs], folds=self.train)
        return [
            dataclasses.replace(problem, fold=fold, folds=self.train)
            for fold, problems in enumerate(made)
            for problem in problems
        ]

    def held_out(self, kernel: Kernel, problems: Sequence[Problem], solution: Solved) -> list[Block]:
        """Each fold's test rows, with its model's decision values for X."""
        per_fold = len(problems) // len(self)
        functions = DecisionFunctions.of(solution, problems)
        blocks = self.session.solvers.evaluate(
            kernel, problems, functions.W, per_fold, self.test, solution.certificate.exact
        )
        for block, intercept in zip(blocks, functions.intercept.reshape(-1, per_fold), strict=True):
            block.X[:] += intercept
        return blocks
