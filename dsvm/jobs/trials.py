"""Fits of samples in this process, timed and scored, from which a run's cost is foretold."""

import math
import time
import warnings
from dataclasses import dataclass

from sklearn.base import clone

from dsvm.data.blocks import Block, Matrix
from dsvm.errors import InputError
from dsvm.estimators.base import KernelMachine
from dsvm.jobs.progress import Progress
from dsvm.planner import forecast as planner
from dsvm.planner.forecast import Trial


@dataclass(frozen=True)
class Trials:
    estimator: KernelMachine
    sample: Block  # shuffled
    progress: Progress

    @property
    def is_scored(self) -> bool:
        return hasattr(self.estimator, "score")

    def growing(self) -> list[Trial]:
        """Exact fits of doubling samples. The last rows are held out of all but a fit of the whole sample."""
        n_rows = len(self.sample)
        sizes = planner.trial_sizes(n_rows - self._n_held_out)
        trials: list[Trial] = []
        for rows in dict.fromkeys([*sizes, n_rows]):
            if planner.are_enough(trials, rows):
                break
            try:
                trial = self._try(rows, None)
            except InputError:  # a small sample may lack a class
                if rows == n_rows and not trials:
                    raise
                continue
            trials.append(self._try(rows, None) if planner.may_have_compiled(trial.seconds, trials) else trial)
        return trials

    def on_bases(self, exact: Trial, given: int | None) -> dict[int, list[Trial]]:
        """On the rows of the `exact` trial, and on fewer. Only a basis that was `given` must be possible."""
        found: dict[int, list[Trial]] = {}
        for basis in planner.bases_to_try(exact.n_support, given):
            try:
                if not found:
                    self._try(min(exact.rows, planner.COMPILING_ROWS), basis)
                found[basis] = [self._try(rows, basis) for rows in planner.basis_trial_sizes(exact.rows)]
            except InputError:
                if basis == given:
                    raise
        return found

    @property
    def _n_held_out(self) -> int:
        return planner.held_out_rows(len(self.sample)) if self.is_scored else 0

    def _try(self, rows: int, basis: int | None) -> Trial:
        self.progress.phase(f"fitting {rows:,} rows" + (f" on a basis of {basis:,}" if basis else ""))
        estimator = clone(self.estimator)
        if hasattr(estimator, "basis"):
            estimator.set_params(basis=basis)
        part = self.sample.take(slice(rows))
        held_out = self.sample.take(slice(max(rows, len(self.sample) - self._n_held_out), None))
        score = None
        with warnings.catch_warnings(action="ignore"):
            began = time.perf_counter()
            estimator.fit(self._against(part, part), part.y, part.weight, client=False)
            seconds = time.perf_counter() - began
            if len(held_out):
                score = float(estimator.score(self._against(held_out, part), held_out.y, held_out.weight))
        is_known = score is not None and math.isfinite(score)
        return Trial(rows, len(estimator.model_.ids), round(seconds, 4), score if is_known else None)

    def _against(self, rows: Block, training: Block) -> Matrix:
        """The columns of a precomputed kernel are rows too."""
        return rows.X[:, training.ids] if self.estimator.kernel == "precomputed" else rows.X
