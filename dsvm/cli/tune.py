"""`dsvm tune`."""

import csv
import io
import json
from argparse import Namespace
from typing import Any

import dsvm
from dsvm.cli.config import Config
from dsvm.cli.progress import Progress
from dsvm.cli.results import plain
from dsvm.cli.train import Fitted, conduct


def _table(results: dict[str, Any]) -> str:
    """Every candidate's parameters and scores, as CSV."""
    names = list(dict.fromkeys(name for params in results["params"] for name in params))
    columns = {name: [plain(params.get(name), float) for params in results["params"]] for name in names}
    columns |= {key: plain(values) for key, values in results.items() if key.endswith("_test_score") or key == "error"}
    text = io.StringIO()
    rows = ([json.dumps(v) if isinstance(v, dict) else v for v in row] for row in zip(*columns.values(), strict=True))
    csv.writer(text, lineterminator="\n").writerows([list(columns), *rows])
    return text.getvalue()


def _search(config: Config, estimator: Any, source: Any, client: Any, progress: Progress) -> Fitted:
    from dsvm.cli.estimator import build_grid
    from dsvm.cli.run_folder import SEARCH

    tune, recipe = config.tune, source.recipe
    scoring = tune.scoring or ("accuracy" if recipe.task == "classification" else "r2")
    search = dsvm.SearchCV(estimator, build_grid(estimator, tune.grid), tune.folds, scoring, recipe.scale_target)
    results = search.fit(source, client=client, progress=progress).cv_results_
    progress.note(*search.notes_)
    columns = plain(results["params"], str), results["mean_test_score"], results["std_test_score"], results["error"]
    candidates = [dict(zip(("params", "mean", "std", "error"), row, strict=True)) for row in zip(*columns, strict=True)]
    facts = {
        "best_params": plain(search.best_params_, str),
        "best_score": search.best_score_,
        "search": {"scoring": scoring, "candidates": candidates},
        "notes": [*recipe.notes, *search.notes_],
    }
    return Fitted(search.best_estimator_, facts, {SEARCH: _table(results)})


def run(args: Namespace) -> int:
    return conduct(args, _search)
