"""What the trials of a search say: the winner, `cv_results_`, and notes for the user."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata

from dsvm.errors import InputError
from dsvm.estimators.search.trials import Trial
from dsvm.model.model import Parameters

FEWEST_VALUES_WITH_AN_INSIDE = 3


@dataclass(frozen=True)
class Results:
    candidates: list[Parameters]
    trials: Sequence[Trial]

    def __post_init__(self) -> None:
        if np.isnan(self.means).all():
            raise InputError(
                f"every candidate failed; the first: {self.trials[0].error or 'its score is not a number'}"
            )

    @cached_property
    def scores(self) -> np.ndarray:
        """[candidate, fold]"""
        return np.array([trial.scores for trial in self.trials])

    @property
    def means(self) -> np.ndarray:
        return self.scores.mean(axis=1)

    @property
    def n_folds(self) -> int:
        return self.scores.shape[1]

    @property
    def best_index(self) -> int:
        return int(np.nanargmax(self.means))

    @property
    def best(self) -> Parameters:
        return self.candidates[self.best_index]

    def table(self) -> dict[str, Any]:
        """In the form of `GridSearchCV.cv_results_`: lists and arrays, with an entry for each candidate."""
        names = sorted({name for candidate in self.candidates for name in candidate})
        return {
            "params": self.candidates,
            **{f"param_{name}": self._values_of(name) for name in names},
            **{f"split{fold}_test_score": scores for fold, scores in enumerate(self.scores.T)},
            "mean_test_score": self.means,
            "std_test_score": self.scores.std(axis=1),
            "rank_test_score": rankdata(np.where(np.isnan(self.means), np.inf, -self.means), "min").astype(np.int32),
            "mean_fit_time": np.array([trial.fit_seconds for trial in self.trials]) / self.n_folds,
            "mean_score_time": np.array([trial.score_seconds for trial in self.trials]) / self.n_folds,
            "error": [trial.error for trial in self.trials],
        }

    def _values_of(self, name: str) -> np.ma.MaskedArray:
        values = np.ma.masked_all(len(self.candidates), object)
        for i, candidate in enumerate(self.candidates):
            if name in candidate:
                values[i] = candidate[name]
        return values

    def failures(self) -> list[str]:
        outcomes = zip(self.candidates, self.trials, strict=True)
        return [f"{candidate} failed: {trial.error}" for candidate, trial in outcomes if trial.error]

    def edges(self) -> list[str]:
        """A note for each best value beyond which the grid did not look."""
        notes = []
        for name, value in self.best.items():
            tried = sorted({each[name] for each in self.candidates if isinstance(each.get(name), Real)})
            if len(tried) >= FEWEST_VALUES_WITH_AN_INSIDE and value in (tried[0], tried[-1]):
                way = "smaller" if value == tried[0] else "larger"
                notes.append(f"the best {name}, {value:g}, lies on an edge of the grid: try {way} values")
        return notes
