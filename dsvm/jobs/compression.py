"""Compressing a model into a new file, and measuring what that changes."""

from dataclasses import dataclass

import numpy as np

from dsvm.data.files import check_replaceable
from dsvm.data.location import Location
from dsvm.data.preprocessing.sources import source_of
from dsvm.jobs.applying import NewData, OpenModel, for_workers, open_for, stream
from dsvm.jobs.progress import Progress
from dsvm.jobs.records import Record, record
from dsvm.model.compression import compressed
from dsvm.model.file import write_model
from dsvm.model.model import Model
from dsvm.runtime.choice import open_executor
from dsvm.threads import Team, usable_cores


@dataclass
class _Changes:
    """Of the predictions so far."""

    are_labels: bool
    rows: int = 0
    changed: int = 0
    squares: float = 0.0
    largest: float = 0.0

    def add(self, before: np.ndarray, after: np.ndarray) -> None:
        self.rows += len(before)
        self.changed += int(np.count_nonzero(before != after))
        if not self.are_labels:
            self.squares += float(np.square(after - before).sum())
            self.largest = float(np.abs(after - before).max(initial=self.largest))

    def result(self) -> dict[str, object]:
        rows = max(self.rows, 1)
        if self.are_labels:
            return {"rows": self.rows, "changed": self.changed, "changed_share": self.changed / rows}
        return {"rows": self.rows, "rms_change": (self.squares / rows) ** 0.5, "largest_change": self.largest}


def compress(
    opened: OpenModel, basis: int, output: Location, data: NewData | None, overwrite: bool, progress: Progress
) -> Record:
    """The file is written last, so that data which cannot be read leaves nothing behind."""
    model = opened.model
    inputs = opened.files if data is None else [*opened.files, *data.files]
    check_replaceable(output, overwrite, inputs, folder=False)
    progress.phase("compressing")
    with Team(usable_cores()).working():
        small = compressed(model, basis)
    facts: dict[str, object] = {"n_support_before": len(model.ids), "n_support": len(small.ids)}
    if data is not None:
        facts |= _compare(model, small, data, progress)
    write_model(small, output)
    return record(facts | {"output": str(output)})


def _compare(model: Model, small: Model, data: NewData, progress: Progress) -> dict[str, object]:
    changes = _Changes(are_labels=model.task != "regression")
    with open_for(model, data, progress) as (dataset, recipe, client), open_executor(client) as executor:
        source = source_of(recipe, dataset, "all")
        before = stream(executor, for_workers(model, client), source, _predict, progress)
        after = stream(executor, for_workers(small, client), source, _predict, progress)
        for (_, old), (_, new) in zip(before, after, strict=True):
            changes.add(old, new)
    return changes.result()


def _predict(model: Model, values: np.ndarray, _: np.ndarray | None) -> np.ndarray:
    return model.predict(values)
