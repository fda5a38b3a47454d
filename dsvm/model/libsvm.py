"""LIBSVM's model files: their words, and writing one. `libsvm_reader` reads them.

With k classes, a support vector of class c has k - 1 coefficients: number r is against class r, or r + 1 from c on.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block
from dsvm.data.location import Location, explained
from dsvm.errors import InputError, RunError
from dsvm.kernels.matrices import Weights
from dsvm.model.model import Model
from dsvm.model.svm_scale import range_file, ranges

TYPES = {"svc": "c_svc", "nu-svc": "nu_svc", "one-class": "one_class", "svr": "epsilon_svr", "nu-svr": "nu_svr"}
KERNELS = {"linear": "linear", "poly": "polynomial", "rbf": "rbf", "sigmoid": "sigmoid", "precomputed": "precomputed"}
SETTINGS = {"poly": ("degree", "gamma", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}


class Pairs(NamedTuple):
    """The file's classes come in any order, and ours are sorted: pairs move, and some turn round."""

    rank: np.ndarray  # our number for each of the file's classes
    number: np.ndarray  # [class, class]: the place of a pair among all pairs
    moved: np.ndarray  # our number for each of the file's pairs
    sign: np.ndarray  # -1 where it turns round

    @staticmethod
    def of(labels: np.ndarray) -> "Pairs":
        rank = labels.argsort().argsort()
        i, j = np.triu_indices(len(labels), 1)
        number = np.zeros((len(labels), len(labels)), np.int64)
        number[i, j] = number[j, i] = np.arange(len(i))
        return Pairs(rank, number, number[rank[i], rank[j]], np.sign(rank[j] - rank[i]))

    @staticmethod
    def of_model(model: Model) -> "Pairs":
        """Its file lists the classes in the order in which they win tied votes."""
        return Pairs.of(np.arange(_n_classes(model)) if model.precedence is None else model.precedence)

    def in_our_order(self, values: np.ndarray) -> np.ndarray:
        return values[self.moved.argsort()]

    def weights(self, coefficients: np.ndarray, own: np.ndarray) -> Weights:
        """`own` is each support vector's class in the file."""
        row, slot, value = Weights.dense(coefficients)
        other = np.where(slot >= own[row], slot + 1, slot)
        theirs = self.number[own[row], other]
        return Weights(row, self.moved[theirs], self.sign[theirs] * value)


def _obstacle(model: Model) -> str | None:
    classes = model.classes
    recipe = model.recipe
    if model.type == "kernel-pca":
        return "it has no kernel PCA"
    if model.features is not None or model.expansion.kernel.name not in KERNELS:
        return f"it has no {model.features.name if model.features else 'callable'} kernel"
    if classes is not None and (classes.dtype.kind not in "biuf" or np.abs(classes.astype(float)).max() >= 2**31):
        return f"its labels are 32-bit integers, and this model's are {classes[:3].tolist()}; map them with data.labels"
    encoded = [] if recipe is None else [feature for feature in recipe.features if feature.kind != "number"]
    if encoded:
        verb = "one-hot encode" if encoded[0].kind == "category" else f"make numbers of the {encoded[0].kind} in"
        return f"it cannot {verb} the column {encoded[0].name!r}"
    if recipe is not None and recipe.factor and recipe.index_base == 0:
        return "svm-scale cannot scale features that are numbered from 0"
    return None


def export_libsvm(model: Model, location: Location, overwrite: bool = False) -> list[Location]:
    """Write the model, and beside it the range file if it scales its features. Returns the files written."""
    lines = _lines(model, None)
    beside = range_file(location)
    recipe = model.recipe
    try:
        taken = [place for place in (location, beside) if not overwrite and place.exists()]
        if taken:
            raise InputError(f"{taken[0]} already exists; use --overwrite to replace it")
        with location.replacing() as file:
            file.writelines(lines)
            if recipe is None or not recipe.factor:
                beside.remove()  # an older model's would be taken for this one's
                return [location]
            with beside.replacing() as scaling:
                scaling.write(ranges(recipe).encode())
    except OSError as error:
        raise RunError(f"cannot write {location}: {location.redact(error)}") from None
    return [location, beside]


def write_libsvm(model: Model, location: Location, laplace_scale: float | None) -> None:
    """As svm-train does: the model alone, over any earlier one."""
    lines = _lines(model, laplace_scale)
    with explained(location, "write", RunError), location.replacing() as file:
        file.writelines(lines)


def _lines(model: Model, laplace_scale: float | None) -> Iterator[bytes]:
    """A model that has none is refused at once."""
    obstacle = _obstacle(model)
    if obstacle:
        raise InputError(f"this model cannot be exported to LIBSVM: {obstacle}")
    lines = itertools.chain(_header_lines(model, laplace_scale), _support_lines(model))
    return (f"{line}\n".encode() for line in lines)


def _spelt(numbers: np.ndarray) -> str:
    return " ".join(map(repr, numbers.tolist()))


def _header_lines(model: Model, laplace_scale: float | None) -> Iterator[str]:
    """Huber and least-squares models predict as an ε-SVR does. A threshold shifts the intercept and the sigmoid."""
    kernel = model.expansion.kernel
    pairs = Pairs.of_model(model)
    intercept = pairs.sign * (model.expansion.intercept + model.threshold)[pairs.moved]
    yield f"svm_type {TYPES.get(model.type, 'epsilon_svr')}"
    yield f"kernel_type {KERNELS[kernel.name]}"
    yield from (f"{name} {getattr(kernel, name)}" for name in SETTINGS.get(kernel.name, ()))
    yield f"nr_class {_n_classes(model)}"
    yield f"total_sv {len(model.ids)}"
    yield f"rho {_spelt(-(model.recipe.restore_target(intercept) if model.recipe else intercept))}"
    if model.classes is not None:
        yield f"label {_spelt(model.classes[pairs.rank].astype(int))}"
        if model.sigmoids is not None:
            slopes, offsets = model.sigmoids[pairs.moved].T
            yield f"probA {_spelt(slopes)}"
            yield f"probB {_spelt(pairs.sign * (offsets - slopes * model.threshold))}"
        yield f"nr_sv {_spelt(np.bincount(model.labels, minlength=_n_classes(model))[pairs.rank])}"
    if laplace_scale is not None:
        yield f"probA {laplace_scale!r}"
    yield "SV"


def _n_classes(model: Model) -> int:
    return 2 if model.classes is None else len(model.classes)


def _support_lines(model: Model) -> Iterator[str]:
    """Class by class. A scaled target is folded into the coefficients."""
    k = _n_classes(model)
    spread = model.recipe.target_spread if model.recipe and model.recipe.scale_target else 1.0
    pair_sums = np.add(*np.triu_indices(k, 1))  # less one of a pair's classes, it gives the other
    pairs = Pairs.of_model(model)
    place = pairs.rank.argsort()  # of each of our classes in the file
    sign = pairs.in_our_order(pairs.sign)
    for own in pairs.rank[np.isin(pairs.rank, model.labels)]:
        first = 0
        for block, W in model.expansion.parts():
            is_own = model.labels[first : first + len(block)] == own
            first += len(block)
            at = is_own[W.row]
            other = place[pair_sums[W.column[at]] - own]
            slot = np.where(other > place[own], other - 1, other)
            coefficients = np.zeros((len(block), k - 1))
            np.add.at(coefficients, (W.row[at], slot), spread * sign[W.column[at]] * W.value[at])
            for head, tail in zip(coefficients[is_own], _vectors(block.take(is_own), model), strict=True):
                yield f"{_spelt(head)} {tail} "


def _vectors(block: Block, model: Model) -> Iterator[str]:
    recipe = model.recipe
    if model.expansion.kernel.name == "precomputed":
        serials = block.ids + 1
        if recipe is not None and min(recipe.serials, default=0) > 0:
            serials = np.array(recipe.serials)[block.ids]
        yield from (f"0:{serial}" for serial in serials.tolist())
        return
    base = 0 if recipe is not None and recipe.index_base == 0 else 1
    X = sparse.csr_array(block.X)
    for at in map(slice, X.indptr[:-1], X.indptr[1:]):
        yield " ".join(map("{}:{!r}".format, (X.indices[at] + base).tolist(), X.data[at].tolist()))
