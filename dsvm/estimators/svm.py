"""How a support vector machine is trained. A subclass supplies only its problems."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np

from dsvm.cascade.door import Guess, Limits, RestrictedSolution, Session, Tally, distinct
from dsvm.data.blocks import Block
from dsvm.estimators.attributes import SupportVectorAttributes
from dsvm.estimators.base import KernelMachine
from dsvm.estimators.containers import Predicted, Rows
from dsvm.estimators.folds import Folds, HeldOut
from dsvm.estimators.kernel_choice import kernel_for
from dsvm.estimators.parameters import COUNT, check_parameters
from dsvm.estimators.solutions import STOP_REASONS, DecisionFunctions, Solved, guesses_of, rescaled
from dsvm.estimators.support import collect
from dsvm.estimators.training import warn_unconverged
from dsvm.estimators.witnesses import witness_of
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.span import check_basis
from dsvm.model.expansion import Expansion
from dsvm.model.model import Model, Parameters
from dsvm.planner.models import RENUMBERED_AT_ONCE
from dsvm.solver.problem import Problem
from dsvm.threads import Team, usable_cores

MEGABYTE = 2**20  # LIBSVM's
CACHE_SIZE_NOT_GIVEN = 200.0
"""Equal to scikit-learn's default, and told from a caller's own 200 by identity, which `clone` keeps."""


@dataclass(kw_only=True, eq=False, repr=False)
class SVM(KernelMachine, SupportVectorAttributes):
    shrinking: bool = True
    cache_size: float = CACHE_SIZE_NOT_GIVEN
    max_iter: int = -1
    max_time: float | None = None
    warm_start: bool = False
    basis: int | None = None

    def __getstate__(self) -> dict[str, object]:
        """Pickle does not keep identity. Without the entry, the class's own default shows through."""
        state = super().__getstate__()
        if self.cache_size is CACHE_SIZE_NOT_GIVEN:
            state.pop("cache_size", None)
        return state

    def parameters(self) -> Parameters:
        parameters = super().parameters()
        if self.cache_size is CACHE_SIZE_NOT_GIVEN:
            parameters.pop("cache_size", None)
        return parameters

    @property
    def _cache_bytes(self) -> float | None:
        return None if self.cache_size is CACHE_SIZE_NOT_GIVEN else float(self.cache_size) * MEGABYTE

    @property
    def _basis(self) -> int | None:
        return self.basis

    def _check_against(self, session: Session) -> None:
        if self.basis is not None:
            check_basis(kernel_for(self, session), self.basis, len(session.statistics.tally.classes))

    def _problems(self, tally: Tally, classes: np.ndarray | None) -> Sequence[Problem]:
        """For training rows with this tally. A fold's tally may lack some of the `classes`."""
        raise NotImplementedError

    def _limits(self, began: float) -> Limits:
        steps = math.inf if self.max_iter < 0 else self.max_iter
        seconds = math.inf if self.max_time is None else self.max_time
        return Limits(float(self.tol), steps, began + seconds, None if self.basis is None else int(self.basis))

    def _warm_guesses(self, classes: np.ndarray | None) -> list[Guess] | None:
        if "_given_guesses" in self.__dict__:
            return self._given_guesses
        if not self.warm_start or not self.__sklearn_is_fitted__():
            return None
        old = self.model_
        if old.certificate and not old.certificate.exact:  # its coefficients are no multipliers
            return None
        if not np.array_equal(np.asarray(old.classes), np.asarray(classes)):
            return None
        return self._guesses_from(old)

    def _guesses_from(self, old: Model) -> list[Guess]:
        ratio = getattr(self, "C", 1) / old.parameters.get("C", getattr(self, "C", 1))
        return [
            rescaled(guess, record["objective"], record["norm"], ratio)
            for guess, record in zip(guesses_of(old), old.statistics, strict=True)
        ]

    @contextmanager
    def _starting_at(self, guesses: list[Guess] | None) -> Iterator[None]:
        """For a fit on the very rows whose ids they name."""
        self._given_guesses = guesses
        try:
            yield
        finally:
            del self._given_guesses

    def _solve(
        self, session: Session, kernel: Kernel, problems: Sequence[Problem], guesses: Sequence[Guess] | None
    ) -> Solved:
        return session.solvers.solve(kernel, problems, self._limits(session.log.began), guesses)

    def _held_out(self, folds: Folds, kernel: Kernel, problems: Sequence[Problem], guesses: list[Guess]) -> HeldOut:
        """Every fold starts from the same `guesses`, if there are any."""
        solution = self._solve(folds.session, kernel, problems, guesses * len(folds) or None)
        return HeldOut(Block.join(folds.held_out(kernel, problems, solution)), solution.stop)

    def _train(self, session: Session) -> Model:
        kernel = kernel_for(self, session)
        problems = self._problems(session.statistics.tally, session.classes)
        solution = self._solve(session, kernel, problems, self._warm_guesses(session.classes))
        if solution.stop:
            gap = f"the KKT gap is {solution.certificate.kkt_gap:.3g}, with tol={self.tol:g}"
            warn_unconverged(f"Solver terminated early: {STOP_REASONS[solution.stop]}; {gap}")

        functions = DecisionFunctions.of(solution, problems)
        W = functions.W
        positions = distinct(W.row)
        support = collect(session, positions)
        for start in range(0, len(W.row), RENUMBERED_AT_ONCE):
            rows = W.row[start : start + RENUMBERED_AT_ONCE]
            rows[:] = positions.searchsorted(rows)
        expansion = Expansion(kernel, session.statistics.sample.X.shape[1], support.blocks, W, functions.intercept)
        return Model(
            type=self.type,
            parameters=self.parameters(),
            expansion=expansion.uncentred(solution.centre),
            ids=support.ids,
            labels=support.class_numbers,
            sides=functions.sides,
            statistics=functions.statistics,
            n_rows=session.statistics.n_rows,
            certificate=solution.certificate,
            classes=session.classes,
            witness=witness_of(solution) if isinstance(solution, RestrictedSolution) else None,
        )

    def compress(self, basis: int) -> Self:
        """A new fitted estimator on at most `basis` of this one's support vectors, whose function is close to this.

        It needs no data. Its certificate is not `exact`, and claims nothing.
        """
        from dsvm.model.compression import compressed

        check_parameters("compress", {"basis": basis}, {"basis": COUNT})
        with Team(usable_cores(self.n_jobs)).working():
            return self._of(compressed(self._current_model(), int(basis)))

    def predict(self, X: Rows) -> Predicted:
        return self._apply(Model.predict, X)
