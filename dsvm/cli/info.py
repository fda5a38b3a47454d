"""`dsvm info`."""

from argparse import Namespace
from typing import Any

from dsvm.cli.applying import open_model
from dsvm.cli.config import options_of
from dsvm.cli.results import plain, show
from dsvm.cli.run_folder import MODEL, SUMMARY, UNFINISHED, read_json
from dsvm.cli.summary import brief, describe_model
from dsvm.data.location import Location
from dsvm.data.store import describe, is_store
from dsvm.errors import InputError
from dsvm.model.model import Model

NOTABLE = "kernel", "C", "nu", "epsilon", "delta", "n_components", "class_weight", "probability"


def _insight(model: Model) -> dict[str, Any]:
    names = (*NOTABLE, *{"poly": ("degree", "coef0"), "sigmoid": ("coef0",)}.get(model.expansion.kernel.name, ()))
    facts = describe_model(model)
    facts["parameters"] = plain({name: model.parameters[name] for name in names if name in model.parameters}, str)
    if model.classes is not None:
        facts["support_by_class"] = {name: (model.labels == i).sum() for i, name in enumerate(facts["classes"])}
    if model.recipe is not None and model.recipe.columns:
        facts |= {"columns": model.recipe.inputs, "target": model.recipe.target}
    return facts


def run(args: Namespace) -> None:
    options = options_of(args)
    location = Location.of(args.path, options.storage_options)
    is_unfinished, has_model = (location / UNFINISHED).exists(), (location / MODEL).exists()
    if is_unfinished or has_model:
        facts = {"state": "unfinished: train again to resume" if is_unfinished else "finished"}
        facts |= (_insight(open_model(args.path, options)[0]) if has_model else {}) | brief(
            read_json(location / SUMMARY)
        )
    elif is_store(location):
        facts = describe(location)
    elif location.fs.isdir(location.path):
        raise InputError(f"{location} is neither a zarr store nor a run's folder")
    else:
        facts = _insight(open_model(args.path, options)[0])
    show({"path": str(location)} | facts, args.json)
