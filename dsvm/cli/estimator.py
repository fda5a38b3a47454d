"""The `model:` section and the grid, whose keys are an estimator's parameters."""

import dataclasses
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from dsvm.cli.config import unknown_key
from dsvm.errors import InputError
from dsvm.estimators.base import KernelMachine
from dsvm.estimators.catalogue import ESTIMATORS
from dsvm.kernels.maps import FeatureMap


def _kernel(value: Any) -> Any:
    settings = dict(value) if isinstance(value, dict) else {"name": value}
    name = str(settings.pop("name", None))
    if not isinstance(value, dict) and name not in FeatureMap.known:
        return value
    if name not in FeatureMap.known:
        raise InputError(f"model.kernel.name must be one of {', '.join(FeatureMap.known)}")
    try:
        return FeatureMap.named(name)(**settings)
    except TypeError as error:
        raise InputError(f"model.kernel: {error}") from None


def _parameter(kind: type[KernelMachine], section: str, key: Any, value: Any) -> Any:
    """A value in its parameter's type where it has one; the estimator itself refuses the rest."""
    types: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(kind) if field.name != "work_dir"}
    if key not in types:
        raise InputError(f"{unknown_key(section, key, [*types, 'type'])} (model.type is {kind.type})")
    if key == "kernel":
        return _kernel(value)
    if not isinstance(value, bool):
        with suppress(ValidationError):
            return TypeAdapter((types | {"gamma": float})[key]).validate_python(value)
    return value


def build_estimator(section: dict[str, Any]) -> Any:
    name = str(section.get("type", "svc")).lower().replace("_", "-")
    if name not in ESTIMATORS:
        raise InputError(f"model.type must be one of {', '.join(ESTIMATORS)}; got {name!r}")
    kind = ESTIMATORS[name]
    estimator = kind(**{key: _parameter(kind, "model.", key, value) for key, value in section.items() if key != "type"})
    estimator.parameters()
    return estimator


def build_grid(estimator: KernelMachine, grid: Any) -> Any:
    """A mapping from parameters to their values, or a list of such."""
    if not isinstance(grid, dict):
        return grid and [build_grid(estimator, part) for part in grid]
    lists = {key: values if isinstance(values, list) else [values] for key, values in grid.items()}
    if empty := [key for key, values in lists.items() if not values]:
        raise InputError(f"tune.grid.{empty[0]} lists no values")
    return {key: [_parameter(type(estimator), "tune.grid.", key, v) for v in values] for key, values in lists.items()}
