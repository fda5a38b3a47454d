"""From a caller's rows to an open session of the cascade."""

import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

from sklearn.exceptions import ConvergenceWarning

from dsvm.cascade.door import Run, Session, Settings, Status, open_session
from dsvm.data.blocks import Block, Source
from dsvm.errors import InputError
from dsvm.estimators import feature_maps
from dsvm.estimators.containers import Column, Unevaluated
from dsvm.estimators.inputs import TrainingInput
from dsvm.kernels.maps import FeatureMap
from dsvm.model.model import Model
from dsvm.planner.models import EVALUATIONS, fits_on_one_thread

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 2  # of `verbose`, within one phase


class Columns(NamedTuple):
    """What the rows in a session no longer tell of the caller's columns."""

    n_inputs: int
    names: list[str] | None
    features: FeatureMap | None  # as learnt from the rows
    groups: Column  # a search's, in the order of the rows' ids


class Fitted(NamedTuple):
    model: Model
    run: Run


class Training(NamedTuple):
    """Everything that decides how a session is opened."""

    given: TrainingInput
    features: FeatureMap | None
    classify: bool
    settings: Settings
    copies: int  # folds that are solved together
    groups: Column = None

    def run(self, work: Callable[[Session, Columns], T]) -> T:
        """`work` may be called again, on a new session, so it changes nothing but what it returns."""
        rows = self.given.rows
        if not isinstance(rows, Unevaluated):
            return self._run_on(rows, work)
        from dsvm.estimators.lazy.training import RowsChanged

        began = time.time()
        for _ in range(EVALUATIONS - 1):
            try:
                return self._evaluate_and_run(rows, work, began)
            except RowsChanged:
                continue  # the rows that the fit began with are gone for good, so it begins again with new ones
        return self._evaluate_and_run(rows, work, began)

    def _evaluate_and_run(self, rows: Unevaluated, work: Callable[[Session, Columns], T], began: float) -> T:
        from dsvm.estimators.lazy.training import evaluate

        source, groups = evaluate(rows._replace(groups=self.groups), self.settings)
        return self._replace(groups=groups)._run_on(source, work, began)

    def _run_on(self, rows: Block | Source, work: Callable[[Session, Columns], T], began: float | None = None) -> T:
        features = None if self.features is None else feature_maps.learn(self.features, rows)
        rows = feature_maps.with_features(rows, features)
        settings = self.settings
        if isinstance(rows, Block) and fits_on_one_thread(len(rows), rows.X.size * self.copies):
            settings = replace(settings, n_jobs=1)
        with open_session(rows, self.classify, settings) as session:
            if began is not None:
                session.log.began = began
            if self.classify and len(session.statistics.tally.classes) < 2:
                raise InputError(
                    "The number of classes has to be greater than one; got 1 class (among the rows that have weight)"
                )
            return work(session, Columns(self.given.n_inputs, self.given.feature_names, features, self.groups))


def warn_unconverged(message: str) -> None:
    """The warning points at the first caller outside this package."""
    frame = sys._getframe()
    level = 1
    while frame.f_back is not None and frame.f_globals["__name__"].startswith("dsvm.estimators."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, ConvergenceWarning, stacklevel=level)


class Printer:
    """The listener of a fit that is `verbose`."""

    def __init__(self) -> None:
        self._last = Status("")

    def __call__(self, status: Status) -> None:
        if status.phase != self._last.phase or status.seconds > self._last.seconds + SECONDS_BETWEEN_LINES:
            self._last = status
            print(f"[dsvm] {status}", file=sys.stderr)
