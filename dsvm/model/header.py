"""`model.json`: everything in a model file that is not an array."""

import math
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from dsvm.certificate import Certificate
from dsvm.errors import InputError
from dsvm.kernels.maps import FeatureMap
from dsvm.model.model import Model, Parameters

VERSION = 1
OPTIONAL_ARRAYS = ("classes", "class_weight", "sigmoids", "precedence")
ID_LIMIT = 2**62  # a variable's name is twice its row's id, plus one
DEFAULT_CACHE_SIZE = 200

Json: TypeAlias = Any
_Width = Annotated[int, Field(ge=0, lt=2**31 - 1)]
_Number = float | Literal["inf", "-inf", "nan"]  # JSON has no infinity or NaN


class Header(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: Literal["dsvm"]
    version: int
    type: str
    parameters: dict[str, Json]
    kernel: str  # `Kernel` knows the names
    gamma: float = Field(ge=0)
    coef0: float
    degree: _Width
    n_rows: int = Field(ge=0, lt=ID_LIMIT)
    n_features: _Width
    n_inputs: _Width
    feature_names: list[str] | None
    blocks: list[Annotated[int, Field(gt=0)]]  # the support vectors in each
    certificate: tuple[bool, _Number, _Number, _Number | None] | None
    exact: bool = True
    optional: list[Literal["classes", "class_weight", "sigmoids", "precedence", "recipe", "witness"]]
    features: tuple[str, dict[str, Json], list[str]] | None  # a feature map's name, settings and arrays
    threshold: float = 0.0

    def decoded_certificate(self) -> Certificate | None:
        if self.certificate is None:
            return None
        converged, gap, objective, duality_gap = self.certificate
        relative_gap = None if duality_gap is None else float(duality_gap)
        return Certificate(converged, float(gap), float(objective), relative_gap, self.exact)

    def decoded_parameters(self) -> Parameters:
        """A `cache_size` that was given is a float. The integer 200 stands for the default."""
        parameters = {name: _decoded(value) for name, value in self.parameters.items() if name != "work_dir"}
        cache_size = parameters.get("cache_size")
        if isinstance(cache_size, int) and cache_size == DEFAULT_CACHE_SIZE:
            del parameters["cache_size"]
        return parameters


def header_of(model: Model, blocks: list[int]) -> dict[str, Json]:
    """The fields of a `Header`."""
    kernel = model.expansion.kernel
    features = model.features
    fields: dict[str, Json] = {
        "format": "dsvm",
        "version": VERSION,
        "type": model.type,
        "parameters": _encoded_parameters(model.parameters),
        "kernel": kernel.name,
        "gamma": float(kernel.gamma),
        "coef0": float(kernel.coef0),
        "degree": int(kernel.degree),
        "n_rows": int(model.n_rows),
        "n_features": int(model.expansion.n_features),
        "n_inputs": int(model.n_inputs),
        "feature_names": model.feature_names,
        "blocks": blocks,
        "certificate": None if model.certificate is None else _encoded_certificate(model.certificate),
        "optional": [name for name in (*OPTIONAL_ARRAYS, "recipe", "witness") if getattr(model, name) is not None],
        "features": None if features is None else [features.name, features.settings(), list(features.arrays())],
    }
    if model.certificate and not model.certificate.exact:
        fields["exact"] = False
    return fields | {"threshold": float(model.threshold)} if model.threshold else fields


def _spelt(number: float | None) -> float | str | None:
    if number is None:
        return None
    return float(number) if math.isfinite(number) else str(float(number))


def _encoded_certificate(certificate: Certificate) -> list[Json]:
    numbers = certificate.kkt_gap, certificate.dual_objective, certificate.relative_duality_gap
    return [bool(certificate.converged), *map(_spelt, numbers)]


def _encoded_parameters(parameters: Parameters) -> dict[str, Json]:
    encoded = {name: _encoded(value) for name, value in parameters.items() if name != "work_dir"}
    if "cache_size" in encoded:
        encoded["cache_size"] = float(encoded["cache_size"])
    return encoded


def _encoded(value: object) -> Json:
    """The state of a random generator is not kept, and a feature map has members of its own."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return {"pairs": [[_encoded(key), _encoded(item)] for key, item in value.items()]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": _spelt(value)}
    if isinstance(value, np.random.RandomState | np.random.Generator | FeatureMap):
        return None
    if value is not None and not isinstance(value, str | int | float):
        raise InputError(f"the parameter value {value!r} cannot be saved: a model file holds only numbers and text")
    return value


def _decoded(value: Json) -> object:
    if not isinstance(value, dict):
        return value
    if "float" in value:
        return float(value["float"])
    return {_decoded(key): _decoded(item) for key, item in value["pairs"]}
