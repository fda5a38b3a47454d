"""The `model:` section and the grid, whose keys are an estimator's parameters."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import cast

from pydantic import TypeAdapter, ValidationError

from dsvm.errors import InputError
from dsvm.estimators.base import KernelMachine
from dsvm.estimators.catalogue import ESTIMATORS
from dsvm.jobs.config import TOP_LEVEL_PARAMETERS, Grid
from dsvm.jobs.validation import unknown_key
from dsvm.kernels.maps import FeatureMap

ParameterLists = dict[str, list[object]]
NUMBER_OR_FLAG = bool, int, float, int | None, float | None


def build_estimator(section: Mapping[str, object], threshold: object = None) -> KernelMachine:
    name = str(section.get("type", "svc")).lower().replace("_", "-")
    if name not in ESTIMATORS:
        raise InputError(f"model.type must be one of {', '.join(ESTIMATORS)}, or auto; got {name!r}")
    kind = ESTIMATORS[name]
    parameters = {key: _parameter(kind, "model.", key, value) for key, value in section.items() if key != "type"}
    if threshold is not None:
        if not hasattr(kind, "threshold"):
            raise InputError(f"threshold is for a classifier of two classes, and model.type is {name}")
        parameters["threshold"] = threshold
    estimator = kind().set_params(**parameters)
    estimator.parameters()  # checks them
    return estimator


def build_grid(estimator: KernelMachine, grid: Grid | None) -> ParameterLists | list[ParameterLists] | None:
    if isinstance(grid, list):
        return [_parameter_lists(type(estimator), part) for part in grid]
    return None if grid is None else _parameter_lists(type(estimator), grid)


def _parameter_lists(kind: type[KernelMachine], grid: Mapping[str, object]) -> ParameterLists:
    lists = {}
    for key, given in grid.items():
        values = given if isinstance(given, list) else [given]
        if not values:
            raise InputError(f"tune.grid.{key} lists no values")
        lists[key] = [_parameter(kind, "tune.grid.", key, value) for value in values]
    return lists


def _parameter(kind: type[KernelMachine], prefix: str, key: str, value: object) -> object:
    """`1e6` becomes an integer where one is wanted, and `no` a flag. The estimator itself refuses what fits nothing."""
    types = {field.name: field.type for field in dataclasses.fields(kind) if field.name not in TOP_LEVEL_PARAMETERS}
    if key not in types:
        raise InputError(f"{unknown_key(prefix, key, [*types, 'type'])} (model.type is {kind.type})")
    if key == "kernel":
        return _kernel(value)
    wanted = float if key == "gamma" else types[key]
    if wanted in NUMBER_OR_FLAG and not isinstance(value, bool):
        with suppress(ValidationError):
            return TypeAdapter(cast(type, wanted)).validate_python(value)
    return value


def _kernel(value: object) -> object:
    """A feature map is given by its name, or by its name and settings."""
    if callable(value):
        raise InputError("model.kernel: a model file holds no code, so write the function as a dsvm.kernels.FeatureMap")
    if not isinstance(value, dict) and str(value) not in FeatureMap.names():
        return value
    settings = dict(value) if isinstance(value, dict) else {"name": value}
    name = str(settings.pop("name", None))
    if name not in FeatureMap.names():
        raise InputError(f"model.kernel.name must be one of {', '.join(FeatureMap.names())}")
    try:
        return FeatureMap.named(name)(**settings)
    except TypeError as error:
        raise InputError(f"model.kernel: {error}") from None
