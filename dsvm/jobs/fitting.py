"""The two ways to a fitted estimator: one fit, or a search and then a fit of the best."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from dsvm.data.preprocessing.sources import RecipeSource
from dsvm.estimators.base import KernelMachine
from dsvm.jobs.cluster import Workforce
from dsvm.jobs.config import Tune
from dsvm.jobs.estimator import build_grid
from dsvm.jobs.progress import Progress
from dsvm.jobs.records import Plain, Record, plain, record
from dsvm.jobs.run_folder import SEARCH


class Fitted(NamedTuple):
    estimator: KernelMachine
    facts: Record  # for the summary
    files: dict[str, str]  # for the run's folder, by name


def fit(estimator: KernelMachine, rows: RecipeSource, client: Workforce, progress: Progress) -> Fitted:
    return Fitted(estimator.fit(rows, client=client, progress=progress), {}, {})


def search(tune: Tune, estimator: KernelMachine, rows: RecipeSource, client: Workforce, progress: Progress) -> Fitted:
    from dsvm.estimators.search.cv import SearchCV  # a plain fit does without scikit-learn's scorers

    recipe = rows.recipe
    scoring = tune.scoring or _default_scoring(estimator, recipe.task)
    searcher = SearchCV(estimator, build_grid(estimator, tune.grid), tune.folds, scoring, recipe.scale_target)
    results = searcher.fit(rows, client=client, progress=progress).cv_results_
    progress.note(*searcher.notes_)
    tried = cast(list[dict[str, object]], results["params"])
    candidates = [
        {
            "params": plain(parameters, str),
            "mean": results["mean_test_score"][i],
            "std": results["std_test_score"][i],
            "error": results["error"][i],
        }
        for i, parameters in enumerate(tried)
    ]
    facts: dict[str, object] = {
        "best_params": plain(searcher.best_params_, str),
        "best_score": searcher.best_score_,
        "search": {"scoring": scoring, "candidates": candidates},
        "notes": [*recipe.notes, *searcher.notes_],
    }
    scores = {key: column for key, column in results.items() if key.endswith("_test_score") or key == "error"}
    return Fitted(searcher.best_estimator_, record(facts), {SEARCH: _table(tried, scores)})


def _default_scoring(estimator: KernelMachine, task: str) -> str:
    """Candidates are scored before any threshold is chosen, so with one, the score must not depend on the cut."""
    if getattr(estimator, "threshold", None) is not None:
        return "average_precision"
    return "accuracy" if task == "classification" else "r2"


def _table(candidates: Sequence[Mapping[str, object]], scores: Mapping[str, Sequence[object]]) -> str:
    """Every candidate's parameters and scores, as CSV."""
    names = list(dict.fromkeys(name for candidate in candidates for name in candidate))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*names, *scores])
    for i, candidate in enumerate(candidates):
        parameters = [_cell(plain(candidate.get(name), float)) for name in names]
        writer.writerow([*parameters, *(plain(column[i]) for column in scores.values())])
    return text.getvalue()


def _cell(value: Plain) -> Plain:
    """JSON's quotes also keep a spreadsheet from running text that starts like a formula."""
    is_odd_text = isinstance(value, str) and not value[:1].isalpha()
    return json.dumps(value) if is_odd_text or isinstance(value, dict) else value
