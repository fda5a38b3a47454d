"""The facts about a model and a run that `summary.json` and `dsvm info` give."""

from collections import defaultdict
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel

from dsvm.jobs.records import Record, record

if TYPE_CHECKING:
    from dsvm.cascade.door import Run
    from dsvm.model.model import Model

MOST_HISTORY = 500  # entries: the file does not grow with the run
BRIEF = (
    "type",
    "n_rows",
    "n_features",
    "n_support",
    "rounds",
    "seconds",
    "best_params",
    "best_score",
    "certificate",
    "restriction",
)
MOST_BRIEF_COLUMNS = 5
UNTESTED = "untested"


class _Certificate(BaseModel):
    converged: bool
    kkt_gap: float | None


class _Candidate(BaseModel):
    params: dict[str, object]


class _Search(BaseModel):
    candidates: list[_Candidate]


class Summary(BaseModel):
    """A summary's `facts`, and those of them that a job acts on."""

    facts: dict[str, object]
    certificate: _Certificate
    problem: str | None = None  # its digest
    test_stamp: str | None = UNTESTED  # the fingerprint of `data.test`, once the tests are done
    search: _Search | None = None

    @classmethod
    def of(cls, facts: Record) -> Self:
        return cls.model_validate({**facts, "facts": facts})

    @property
    def searched_parameters(self) -> list[str]:
        """Those that every candidate of the search set."""
        candidates = [candidate.params for candidate in self.search.candidates] if self.search else []
        return [name for first in candidates[:1] for name in first if all(name in other for other in candidates)]

    def is_within(self, tol: float) -> bool:
        gap = self.certificate.kkt_gap
        return self.certificate.converged and gap is not None and gap <= tol


def restriction_of(model: "Model") -> str | None:
    """In words, for a model that is not exact."""
    if model.certificate is None or model.certificate.exact:
        return None
    if model.witness is None:
        return f"not exact: compressed to {len(model.ids):,} vectors, with nothing certified"
    return f"not exact: the certificate is for the problem restricted to {len(model.ids):,} centres"


def describe_model(model: "Model") -> Record:
    recipe = model.recipe
    kernel = model.expansion.kernel
    facts: dict[str, object] = {
        "type": model.type,
        "certificate": model.certificate,
        "restriction": restriction_of(model),
        "tol": model.parameters.get("tol"),
        "definite": kernel.is_definite,
        "gamma": kernel.gamma if "gamma" in kernel.parameters else None,
        "n_rows": (recipe and recipe.n_train) or model.n_rows,
        "n_features": model.expansion.n_features,
        "classes": None if model.classes is None else [str(name) for name in model.classes.tolist()],
        "n_support": len(model.ids),
        "notes": recipe.notes if recipe else (),
    }
    if model.threshold:
        facts["threshold"] = model.threshold
    if model.type != "kernel-pca" and model.certificate:
        facts["margin"] = model.margin[0] if len(model.margin) == 1 else model.margin
        if model.certificate.exact:  # a basis's centres are neither
            facts["n_free"] = model.statistics["free"].sum()
            facts["n_bounded"] = model.statistics["bounded"].sum()
    return record(facts)


def describe_run(run: "Run") -> Record:
    spent = defaultdict[tuple[str, str], float](float)
    for timing in run.timings:
        spent[timing.phase, timing.worker] += timing.seconds
    stride = len(run.history) // (MOST_HISTORY - 1) + 1
    course = {
        "partitions": run.partitions,
        "history": [*run.history[:-1:stride], *run.history[-1:]],
        "tree": run.tree,
        "time": [{"phase": phase, "worker": worker, "seconds": seconds} for (phase, worker), seconds in spent.items()],
    }
    facts = {
        "rounds": run.rounds,
        "seconds": round(run.seconds, 3),
        "kernel_entries": run.kernel_entries,
        "plan": run.plan,
        "run": course,
    }
    return record(facts)


def brief(summary: Record) -> Record:
    """What a person reads at the end of a run."""
    facts = {key: summary[key] for key in (*BRIEF, "threshold", "test") if key in summary}
    drops = summary.get("importance")
    if isinstance(drops, dict):
        facts["importance"] = dict(list(drops.items())[:MOST_BRIEF_COLUMNS])
    return facts
