"""Describing a store, a model file or a run's folder."""

from dsvm.data.files import is_store
from dsvm.data.location import Location
from dsvm.data.store import opening
from dsvm.errors import InputError
from dsvm.jobs.records import Record, record
from dsvm.jobs.run_folder import MODEL, SUMMARY, UNFINISHED, read_record
from dsvm.jobs.summary import brief, describe_model
from dsvm.model.file import read_model
from dsvm.model.model import Model

NOTABLE = "kernel", "C", "nu", "epsilon", "delta", "basis", "n_components", "class_weight", "probability"
NOTABLE_BY_KERNEL = {"poly": ("degree", "coef0"), "sigmoid": ("coef0",)}


def describe(location: Location) -> Record:
    if (location / UNFINISHED).exists() or (location / MODEL).exists():
        return _describe_run(location)
    if is_store(location):
        return record(opening.describe(location))
    if location.fs.isdir(location.path):
        raise InputError(f"{location} is neither a zarr store nor a run's folder")
    return _describe_closely(read_model(location))


def _describe_run(folder: Location) -> Record:
    facts: Record = {"state": "unfinished: train again to resume" if (folder / UNFINISHED).exists() else "finished"}
    if (folder / MODEL).exists():
        facts |= _describe_closely(read_model(folder / MODEL))
    summary = read_record(folder / SUMMARY)
    return facts | brief(summary) | {key: summary[key] for key in ("kernel_entries", "plan") if key in summary}


def _describe_closely(model: Model) -> Record:
    names = *NOTABLE, *NOTABLE_BY_KERNEL.get(model.expansion.kernel.name, ())
    facts: dict[str, object] = {
        "parameters": record({name: model.parameters[name] for name in names if name in model.parameters}, str)
    }
    if model.classes is not None:
        classes = enumerate(model.classes.tolist())
        facts["support_by_class"] = {str(name): (model.labels == i).sum() for i, name in classes}
    if model.recipe is not None and model.recipe.columns:
        facts["columns"] = model.recipe.inputs
        facts["target"] = model.recipe.target
    return describe_model(model) | record(facts)
