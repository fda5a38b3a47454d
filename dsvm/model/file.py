"""Models to and from one file, which docs/model-format.md describes. Compiled code trusts what is read here."""

import dataclasses
import json
import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from scipy import sparse

from dsvm.certificate import Certificate
from dsvm.data.blocks import Block, Piece, load, matrix_bytes
from dsvm.data.location import Location
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.errors import InputError, RunError
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.maps import FeatureMap
from dsvm.kernels.rows import Weights
from dsvm.model.archive import Archive, Archived, reading, require, within
from dsvm.model.expansion import Expansion
from dsvm.model.model import STATISTICS, TASKS, Model, Parameters
from dsvm.planner.models import MOST_HELD_VECTOR_BYTES

VERSION = 1
DEFAULT_CACHE_SIZE = 200
OPTIONAL = ("classes", "class_weight", "sigmoids", "precedence")
_Width = Annotated[int, Field(ge=0, lt=2**31 - 1)]
_Number = float | Literal["inf", "-inf", "nan"]


class Header(BaseModel):
    """model.json. JSON has no infinity or NaN, so these are spelt as text."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: Literal["dsvm"]
    version: int
    type: str
    parameters: dict[str, Any]
    kernel: str  # `Kernel` knows the names
    gamma: float = Field(ge=0)
    coef0: float
    degree: _Width
    n_rows: int = Field(ge=0, lt=2**62)
    n_features: _Width
    n_inputs: _Width
    feature_names: list[str] | None
    blocks: list[Annotated[int, Field(gt=0)]]  # the support vectors in each
    certificate: tuple[bool, _Number, _Number, _Number | None] | None
    optional: list[Literal["classes", "class_weight", "sigmoids", "precedence", "recipe"]]
    features: tuple[str, dict[str, Any], list[str]] | None  # a feature map's name, settings and arrays


def _spelt(number: float | None) -> Any:
    return None if number is None else float(number) if math.isfinite(number) else str(float(number))


def _encoded(value: Any) -> Any:
    """A parameter as JSON. The state of a random generator is not kept."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, dict):
        return {"pairs": [[_encoded(key), _encoded(item)] for key, item in value.items()]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": _spelt(value)}
    if isinstance(value, np.random.RandomState | np.random.Generator | FeatureMap):
        return None
    if value is not None and not isinstance(value, str | int | float):
        raise InputError(f"the parameter value {value!r} cannot be saved: a model file holds only numbers and text")
    return value


def _decoded(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return float(value["float"]) if "float" in value else {_decoded(k): _decoded(v) for k, v in value["pairs"]}


def _encoded_parameters(parameters: Parameters) -> dict[str, Any]:
    encoded = {name: _encoded(value) for name, value in parameters.items() if name != "work_dir"}
    if "cache_size" in encoded:
        encoded["cache_size"] = float(encoded["cache_size"])
    return encoded


def _decoded_parameters(encoded: dict[str, Any]) -> Parameters:
    """A `cache_size` that was given is a float. The integer 200 stands for the default."""
    parameters = {name: _decoded(value) for name, value in encoded.items() if name != "work_dir"}
    if isinstance(parameters.get("cache_size"), int) and parameters["cache_size"] == DEFAULT_CACHE_SIZE:
        del parameters["cache_size"]
    return parameters


def write_model(model: Model, location: Location) -> None:
    """Whole or not at all, with one block of support vectors in memory at a time."""
    expansion, kernel, W, features = model.expansion, model.expansion.kernel, model.expansion.W, model.features
    if kernel.function is not None:
        raise InputError(
            "a model with a callable kernel cannot be saved, because a model file holds no code: "
            "write the kernel as a `dsvm.kernels.FeatureMap`, or use kernel='precomputed'"
        )
    learnt, certificate = features.arrays() if features else {}, model.certificate
    parameters = _encoded_parameters(model.parameters)
    arrays = {"ids": model.ids, "labels": model.labels, "sides": model.sides, "statistics": model.statistics}
    arrays |= {"row": W.row, "column": W.column, "value": W.value, "intercept": expansion.intercept}
    arrays |= {name: getattr(model, name) for name in OPTIONAL if getattr(model, name) is not None}
    arrays |= {f"features/{name}": array for name, array in learnt.items()}
    try:
        with location.replacing() as file, Archive(file, "w") as archive:
            sizes: list[int] = []
            for block in filter(len, map(load, expansion.blocks)):
                archive.put_block(f"vectors/{len(sizes)}", block.X)
                sizes.append(len(block))
            for name, array in arrays.items():
                archive.put_array(name, np.array(array.tolist()) if array.dtype.kind in "OT" else array)
            if model.recipe is not None:
                archive.put("recipe.json", model.recipe.to_json().encode())
            header = {
                "format": "dsvm",
                "version": VERSION,
                "type": model.type,
                "parameters": parameters,
                "kernel": kernel.name,
                "gamma": float(kernel.gamma),
                "coef0": float(kernel.coef0),
                "degree": int(kernel.degree),
                "n_rows": int(model.n_rows),
                "n_features": int(expansion.n_features),
                "n_inputs": int(model.n_inputs),
                "feature_names": model.feature_names,
                "blocks": sizes,
                "certificate": certificate
                and [bool(certificate.converged), *map(_spelt, dataclasses.astuple(certificate)[1:])],
                "optional": [name for name in (*OPTIONAL, "recipe") if getattr(model, name) is not None],
                "features": features and [features.name, features.settings(), list(learnt)],
            }
            archive.put("model.json", json.dumps(header, indent=1, allow_nan=False).encode())
    except OSError as error:
        raise RunError(f"cannot write {location}: {location.redact(error)}") from None


def read_model(location: Location) -> Model:
    """The model in one of our files, or in one of LIBSVM's."""
    with reading(location) as file:
        start = file.read(8)
        file.seek(0)
        if start == b"svm_type":
            from dsvm.model.libsvm_reader import read_libsvm

            return read_libsvm(file, location)
        if not start.startswith(b"PK"):
            raise InputError("this is neither a dsvm nor a LIBSVM model file" if start else "the file is empty")
        with Archive(file) as archive:
            return _read(archive, location)


def _header(archive: Archive) -> Header:
    if "model.json" not in archive.NameToInfo:
        raise InputError("this zip file holds no model.json, so it is damaged or not a dsvm model")
    fields = json.loads(archive.get("model.json"))
    if fields["version"] != VERSION:
        raise InputError(f"the file has format version {fields['version']!r:.20}, and this dsvm reads {VERSION}")
    try:
        return Header.model_validate(fields)
    except ValidationError as error:
        raise ValueError("{loc[0]} in model.json: {msg}".format(**error.errors()[0])) from None


def _read(archive: Archive, location: Location) -> Model:
    header = _header(archive)
    require(header.type in TASKS, f"its type is {header.type!r}")
    n, intercept = sum(header.blocks), archive.array("intercept", ("f8",), (None,))
    outputs, row = len(intercept), archive.array("row", ("i8",), (None,))
    W = Weights(row, archive.array("column", ("i8",), row.shape), archive.array("value", ("f8",), row.shape))
    require(within(row, n) and within(W.column, outputs), "a coefficient is out of range")
    require((row[1:] >= row[:-1]).all(), "the coefficients are out of order")
    ids, kernel = archive.array("ids", ("i8",), (n,)), Kernel(header.kernel, header.gamma, header.coef0, header.degree)
    require(kernel.name != "callable", "its kernel is a function, which a file cannot hold")
    require(within(ids, header.n_features if kernel.name == "precomputed" else 2**62), "a row id is out of range")
    model = Model(
        header.type,
        _decoded_parameters(header.parameters),
        Expansion(kernel, header.n_features, _blocks(archive, location, header, ids), W, intercept),
        ids,
        archive.array("labels", ("i4",), (n,)),
        archive.array("sides", ("i1",), row.shape),
        archive.array("statistics", (STATISTICS,), (outputs,)),
        header.n_rows,
        n_inputs=header.n_inputs,
        feature_names=header.feature_names,
    )
    if header.certificate:
        converged, gap, dual, relative = header.certificate
        model.certificate = Certificate(
            converged, float(gap), float(dual), None if relative is None else float(relative)
        )
    k = 1
    if model.task == "classification":
        model.classes = classes = archive.array("classes", (), (None,))
        k = len(classes)
        require(k > 1 and outputs == k * (k - 1) // 2 and (classes[1:] > classes[:-1]).all(), "the classes do not fit")
        for name, shape in (("class_weight", (k,)), ("sigmoids", (outputs, 2))):
            if name in header.optional:
                setattr(model, name, archive.array(name, ("f8",), shape))
        if "precedence" in header.optional:
            model.precedence = archive.array("precedence", ("i8",), (k,))
            require((np.sort(model.precedence) == np.arange(k)).all(), "the order of the classes is not one")
    else:
        require(outputs == 1 or model.type == "kernel-pca", f"it has {outputs} outputs")
    require(within(model.labels, k) and within(model.sides, 2), "a label is out of range")
    if "recipe" in header.optional:
        model.recipe = Recipe.from_json(archive.get("recipe.json"))
    if header.features:
        name, settings, names = header.features
        model.features = FeatureMap.named(name).restore(settings, {a: archive.array(f"features/{a}") for a in names})
        model.parameters["kernel"] = model.features
    _check_widths(model)
    return model


def _blocks(archive: Archive, location: Location, header: Header, ids: np.ndarray) -> list[Block | Piece]:
    """Every block is checked now, even one that is not kept."""
    blocks: list[Block | Piece] = []
    is_held = (
        sum(info.file_size for info in archive.infolist() if info.filename.startswith("vectors/"))
        <= MOST_HELD_VECTOR_BYTES
    )
    first = total = 0
    for number, size in enumerate(header.blocks):
        folder, part = f"vectors/{number}", ids[first : first + size]
        block = archive.block(folder, part, header.n_features)
        first, total = first + size, total + matrix_bytes(block.X)
        require(total <= 2 * archive.start_dir, "its members overlap")
        require(header.kernel != "precomputed" or not sparse.issparse(block.X), "a precomputed kernel is sparse")
        blocks.append(
            block if is_held else Archived(location, folder, part, header.n_features, archive.checksums(folder))
        )
    return blocks


def _check_widths(model: Model) -> None:
    """Raw rows pass through the recipe, the feature map and the kernel, and must fit each."""
    width, features = model.n_inputs, model.features
    require(model.recipe is None or model.recipe.n_features == width, "the data recipe does not fit the inputs")
    require(model.feature_names is None or len(model.feature_names) == width, "the names do not fit the inputs")
    if features is not None:
        width = features.transform(np.empty(0, object) if features.takes_text else np.empty((0, width))).shape[1]
    require(width == model.expansion.n_features > 0, "the inputs do not fit the support vectors")
