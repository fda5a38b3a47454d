"""Models to and from one file, which docs/model-format.md describes. Compiled code trusts what is read here."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
from pydantic import ValidationError
from scipy import sparse

from dsvm.data.blocks import Block, Piece, load, matrix_bytes
from dsvm.data.location import Location
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.errors import InputError, RunError
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.maps import FeatureMap
from dsvm.kernels.matrices import Weights
from dsvm.model.archive import Archive, Archived, reading, require, within
from dsvm.model.expansion import Expansion
from dsvm.model.header import ID_LIMIT, OPTIONAL_ARRAYS, VERSION, Header, header_of
from dsvm.model.model import STATISTICS, TASKS, Model
from dsvm.model.spool import Spool
from dsvm.model.witness import LEVELS, Witness
from dsvm.planner.models import MOST_HELD_VECTOR_BYTES

LIBSVM_START = b"svm_type"
ZIP_START = b"PK"


def write_model(model: Model, location: Location) -> None:
    """Whole or not at all, with one block of support vectors in memory at a time."""
    if model.expansion.kernel.function is not None:
        raise InputError(
            "a model with a callable kernel cannot be saved, because a model file holds no code: "
            "write the kernel as a `dsvm.kernels.FeatureMap`, or use kernel='precomputed'"
        )
    try:
        with location.replacing() as file, Archive(file, "w") as archive:
            sizes: list[int] = []
            for block in filter(len, map(load, model.expansion.blocks)):
                archive.put_block(f"vectors/{len(sizes)}", block.X)
                sizes.append(len(block))
            for name, array in _arrays_of(model).items():
                archive.put_array(name, np.array(array.tolist()) if array.dtype.kind in "OT" else array)
            if model.recipe is not None:
                archive.put("recipe.json", model.recipe.to_json().encode())
            archive.put("model.json", json.dumps(header_of(model, sizes), indent=1, allow_nan=False).encode())
    except OSError as error:
        raise RunError(f"cannot write {location}: {location.redact(error)}") from None


def _arrays_of(model: Model) -> dict[str, np.ndarray]:
    W = model.expansion.W
    arrays = {"ids": model.ids, "labels": model.labels, "sides": model.sides, "statistics": model.statistics}
    arrays |= {"row": np.asarray(W.row, np.int64), "column": np.asarray(W.column, np.int64)}
    arrays |= {"value": W.value, "intercept": model.expansion.intercept}
    arrays |= {name: getattr(model, name) for name in OPTIONAL_ARRAYS if getattr(model, name) is not None}
    if model.witness is not None:
        arrays |= {f"witness/{name}": array for name, array in model.witness._asdict().items()}
    if model.features is not None:
        arrays |= {f"features/{name}": array for name, array in model.features.arrays().items()}
    return arrays


def read_model(location: Location, outlives_file: bool = False) -> Model:
    """The model in one of our files, or in one of LIBSVM's.

    A large model reads its support vectors from the file as it goes, or from a temporary copy if it `outlives_file`.
    """
    with reading(location) as file:
        start = file.read(len(LIBSVM_START))
        file.seek(0)
        if start == LIBSVM_START:
            from dsvm.model.libsvm_reader import read_libsvm

            return read_libsvm(file, location)
        if not start.startswith(ZIP_START):
            raise InputError("this is neither a dsvm nor a LIBSVM model file" if start else "the file is empty")
        with Archive(file) as archive:
            return _Reader(archive, location, outlives_file).model()


def _read_header(archive: Archive) -> Header:
    if "model.json" not in archive.NameToInfo:
        raise InputError("this zip file holds no model.json, so it is damaged or not a dsvm model")
    fields = json.loads(archive.get("model.json"))
    if fields["version"] != VERSION:
        raise InputError(f"the file has format version {fields['version']!r:.20}, and this dsvm reads {VERSION}")
    try:
        return Header.model_validate(fields)
    except ValidationError as error:
        raise ValueError("{loc[0]} in model.json: {msg}".format(**error.errors()[0])) from None


class _Reader:
    """Checks every member against the header and against the others."""

    def __init__(self, archive: Archive, location: Location, outlives_file: bool) -> None:
        self.archive = archive
        self.location = location
        self.outlives_file = outlives_file
        self.header = _read_header(archive)

    def model(self) -> Model:
        archive = self.archive
        header = self.header
        require(header.type in TASKS, f"its type is {header.type!r}")
        ids = archive.array("ids", ("i8",), (sum(header.blocks),))
        expansion = self._expansion(ids)
        n_outputs = len(expansion.intercept)
        model = Model(
            type=header.type,
            parameters=header.decoded_parameters(),
            expansion=expansion,
            ids=ids,
            labels=archive.array("labels", ("i4",), ids.shape),
            sides=archive.array("sides", ("i1",), expansion.W.row.shape),
            statistics=archive.array("statistics", (STATISTICS,), (n_outputs,)),
            n_rows=header.n_rows,
            certificate=header.decoded_certificate(),
            n_inputs=header.n_inputs,
            feature_names=header.feature_names,
            threshold=header.threshold,
        )
        if model.task == "classification":
            self._add_classes(model, n_outputs)
        else:
            require(n_outputs == 1 or model.type == "kernel-pca", f"it has {n_outputs} outputs")
        n_classes = 1 if model.classes is None else len(model.classes)
        require(n_classes == 2 or not model.threshold, "it has a threshold, but not two classes")
        require(within(model.labels, n_classes) and within(model.sides, 2), "a label is out of range")
        if "recipe" in header.optional:
            model.recipe = Recipe.from_json(archive.get("recipe.json"))
        if "witness" in header.optional:
            model.witness = self._witness(expansion)
        if header.features:
            name, settings, array_names = header.features
            arrays = {each: archive.array(f"features/{each}") for each in array_names}
            model.features = FeatureMap.named(name).restore(settings, arrays)
            model.parameters["kernel"] = model.features
        _check_widths(model)
        return model

    def _expansion(self, ids: np.ndarray) -> Expansion:
        archive = self.archive
        header = self.header
        intercept = archive.array("intercept", ("f8",), (None,))
        row = archive.array("row", ("i8",), (None,))
        W = Weights(row, archive.array("column", ("i8",), row.shape), archive.array("value", ("f8",), row.shape))
        require(within(row, len(ids)) and within(W.column, len(intercept)), "a coefficient is out of range")
        require((row[1:] >= row[:-1]).all(), "the coefficients are out of order")
        kernel = Kernel(header.kernel, header.gamma, header.coef0, header.degree)
        require(kernel.name != "callable", "its kernel is a function, which a file cannot hold")
        id_limit = header.n_features if kernel.name == "precomputed" else ID_LIMIT
        require(within(ids, id_limit), "a row id is out of range")
        return Expansion(kernel, header.n_features, self._blocks(ids), W, intercept)

    def _blocks(self, ids: np.ndarray) -> list[Block | Piece]:
        """Every block is checked now, even one that is not kept."""
        archive = self.archive
        width = self.header.n_features
        stored_bytes = sum(info.file_size for info in archive.infolist() if info.filename.startswith("vectors/"))
        is_held = stored_bytes <= MOST_HELD_VECTOR_BYTES
        spool = Spool() if self.outlives_file and not is_held else None
        blocks: list[Block | Piece] = []
        first = 0
        read_bytes = 0
        for number, size in enumerate(self.header.blocks):
            folder = f"vectors/{number}"
            block = archive.block(folder, ids[first : first + size], width)
            first += size
            read_bytes += matrix_bytes(block.X)
            require(read_bytes <= 2 * archive.start_dir, "its members overlap")
            is_precomputed = self.header.kernel == "precomputed"
            require(not (is_precomputed and sparse.issparse(block.X)), "a precomputed kernel is sparse")
            if is_held:
                blocks.append(block)
                continue
            piece = Archived(self.location, folder, block.ids, width, matrix_bytes(block.X), archive.checksums(folder))
            if spool is not None:
                with suppress(RunError):  # with no room for a copy, the file itself still serves
                    piece = replace(piece, copy=spool.put(block))
            blocks.append(piece)
        return blocks

    def _witness(self, expansion: Expansion) -> Witness:
        archive = self.archive
        counts = archive.array("witness/counts", ("i8",), expansion.intercept.shape)
        names = archive.array("witness/names", ("i8",), (None,))
        require(within(counts, len(names) + 1) and counts.sum() == len(names), "its multipliers do not add up")
        return Witness(
            reference=archive.array("witness/reference", ("f8",), expansion.W.row.shape),
            levels=archive.array("witness/levels", ("f8",), (len(counts), LEVELS)),
            counts=counts,
            names=names,
            beta=archive.array("witness/beta", ("f8",), names.shape),
        )

    def _add_classes(self, model: Model, n_pairs: int) -> None:
        archive = self.archive
        present = self.header.optional
        model.classes = classes = archive.array("classes", (), (None,))
        n_classes = len(classes)
        fits = n_classes > 1 and n_pairs == n_classes * (n_classes - 1) // 2
        require(fits and (classes[1:] > classes[:-1]).all(), "the classes do not fit")
        if "class_weight" in present:
            model.class_weight = archive.array("class_weight", ("f8",), (n_classes,))
        if "sigmoids" in present:
            model.sigmoids = archive.array("sigmoids", ("f8",), (n_pairs, 2))
        if "precedence" in present:
            model.precedence = archive.array("precedence", ("i8",), (n_classes,))
            require((np.sort(model.precedence) == np.arange(n_classes)).all(), "the order of the classes is not one")


def _check_widths(model: Model) -> None:
    """Raw rows pass through the recipe, the feature map and the kernel, and must fit each."""
    width = model.n_inputs
    require(model.recipe is None or model.recipe.n_features == width, "the data recipe does not fit the inputs")
    require(model.feature_names is None or len(model.feature_names) == width, "the names do not fit the inputs")
    if model.features is not None:
        no_rows = np.empty(0, object) if model.features.takes_text else np.empty((0, width))
        width = model.features.transform(no_rows).shape[1]
    require(width == model.expansion.n_features > 0, "the inputs do not fit the support vectors")
