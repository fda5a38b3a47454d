"""The facts about a model and a run that `summary.json` and `dsvm info` give."""

from collections import Counter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dsvm.cascade import Run
    from dsvm.model.model import Model

MOST_HISTORY = 500


def describe_model(model: "Model") -> dict[str, Any]:
    recipe, kernel = model.recipe, model.expansion.kernel
    facts = {
        "type": model.type,
        "certificate": model.certificate,
        "tol": model.parameters.get("tol"),
        "definite": kernel.is_definite,
        "gamma": kernel.gamma if kernel.name in ("rbf", "poly", "sigmoid") else None,
        "n_rows": (recipe and recipe.n_train) or model.n_rows,
        "n_features": model.expansion.n_features,
        "classes": None if model.classes is None else [str(name) for name in model.classes.tolist()],
        "n_support": len(model.ids),
        "notes": recipe.notes if recipe else (),
    }
    if model.type != "kernel-pca" and model.certificate:
        facts["margin"] = model.margin[0] if len(model.margin) == 1 else model.margin
        facts |= {"n_free": model.statistics["free"].sum(), "n_bounded": model.statistics["bounded"].sum()}
    return facts


def describe_run(run: "Run") -> dict[str, Any]:
    spent: Any = Counter()
    for timing in run.timings:
        spent[timing.phase, timing.worker] += timing.seconds
    stride = len(run.history) // (MOST_HISTORY - 1) + 1
    return {
        "rounds": run.rounds,
        "seconds": round(run.seconds, 3),
        "run": {
            "partitions": run.partitions,
            "history": [*run.history[:-1:stride], *run.history[-1:]],
            "tree": run.tree,
            "time": [{"phase": phase, "worker": worker, "seconds": s} for (phase, worker), s in spent.items()],
        },
    }


def brief(summary: dict[str, Any]) -> dict[str, Any]:
    """What a person reads at the end of a run."""
    keys = "type", "n_rows", "n_features", "n_support", "rounds", "seconds", "best_params", "best_score", "certificate"
    return {key: summary[key] for key in (*keys, "test") if key in summary}
