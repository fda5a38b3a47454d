"""LIBSVM's model files.

With k classes, a support vector of class c has k - 1 coefficients: number r is against class r, or r + 1 from c on.
"""

import io
import math
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from scipy import sparse

from dsvm.data.blocks import MOST_CLASSES, Block
from dsvm.data.formats.svmlight import read_svmlight
from dsvm.data.location import Location
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.errors import InputError, RunError
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.model.archive import require
from dsvm.model.expansion import Expansion
from dsvm.model.model import STATISTICS, TASKS, Model
from dsvm.model.svm_scale import range_file, ranges, with_ranges

TYPES = {"svc": "c_svc", "nu-svc": "nu_svc", "one-class": "one_class", "svr": "epsilon_svr", "nu-svr": "nu_svr"}
KERNELS = {"linear": "linear", "poly": "polynomial", "rbf": "rbf", "sigmoid": "sigmoid", "precomputed": "precomputed"}
SETTINGS = {"poly": ("degree", "gamma", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}


def _obstacle(model: Model) -> str | None:
    classes, recipe = model.classes, model.recipe
    if model.type == "kernel-pca":
        return "it has no kernel PCA"
    if model.features is not None or model.expansion.kernel.name not in KERNELS:
        return f"it has no {model.features.name if model.features else 'callable'} kernel"
    if classes is not None and (classes.dtype.kind not in "biuf" or np.abs(classes.astype(float)).max() >= 2**31):
        return f"its labels are 32-bit integers, and this model's are {classes[:3].tolist()}; map them with data.labels"
    if recipe is not None and (encoded := [feature.name for feature in recipe.features if feature.categories]):
        return f"it cannot one-hot encode the column {encoded[0]!r}"
    if recipe is not None and recipe.factor and recipe.index_base == 0:
        return "svm-scale cannot scale features that are numbered from 0"
    return None


def export_libsvm(model: Model, location: Location, overwrite: bool = False) -> list[Location]:
    """Write the model, and beside it the range file if it scales its features. Returns the files written."""
    if obstacle := _obstacle(model):
        raise InputError(f"this model cannot be exported to LIBSVM: {obstacle}")
    beside, recipe = range_file(location), model.recipe
    try:
        if taken := [place for place in (location, beside) if not overwrite and place.exists()]:
            raise InputError(f"{taken[0]} already exists; use --overwrite to replace it")
        with location.replacing() as file:
            file.writelines(f"{line}\n".encode() for line in _lines(model))
            if recipe is None or not recipe.factor:
                beside.remove()  # an older model's would be taken for this one's
                return [location]
            with beside.replacing() as scaling:
                scaling.write(ranges(recipe).encode())
    except OSError as error:
        raise RunError(f"cannot write {location}: {location.redact(error)}") from None
    return [location, beside]


def _spelt(numbers: np.ndarray) -> str:
    return " ".join(map(repr, numbers.tolist()))


def _lines(model: Model) -> Iterator[str]:
    """A scaled target is folded into the coefficients. Huber and least-squares models predict as an ε-SVR does."""
    expansion, kernel, recipe = model.expansion, model.expansion.kernel, model.recipe
    k, base = 2 if model.classes is None else len(model.classes), int(recipe is None or recipe.index_base != 0)
    spread = recipe.target_spread if recipe and recipe.scale_target else 1.0
    yield f"svm_type {TYPES.get(model.type, 'epsilon_svr')}\nkernel_type {KERNELS[kernel.name]}"
    yield from (f"{name} {getattr(kernel, name)}" for name in SETTINGS.get(kernel.name, ()))
    yield f"nr_class {k}\ntotal_sv {len(model.ids)}"
    yield f"rho {_spelt(-(recipe.restore_target(expansion.intercept) if recipe else expansion.intercept))}"
    if model.classes is not None:
        yield f"label {_spelt(model.classes.astype(int))}"
        if model.sigmoids is not None:
            yield f"probA {_spelt(model.sigmoids[:, 0])}\nprobB {_spelt(model.sigmoids[:, 1])}"
        yield f"nr_sv {_spelt(np.bincount(model.labels, minlength=k))}"
    yield "SV"
    both = np.add(*np.triu_indices(k, 1))
    for own in np.unique(model.labels):
        first = 0
        for block, W in expansion.parts():
            is_own, first = model.labels[first : first + len(block)] == own, first + len(block)
            at, coefficients = is_own[W.row], np.zeros((len(block), k - 1))
            other = both[W.column[at]] - own
            np.add.at(coefficients, (W.row[at], other - (other > own)), spread * W.value[at])
            for head, tail in zip(coefficients[is_own], _vectors(block.take(is_own), kernel, base), strict=True):
                yield f"{_spelt(head)} {tail} "


def _vectors(block: Block, kernel: Kernel, base: int) -> Iterator[str]:
    if kernel.name == "precomputed":
        yield from (f"0:{row + 1}" for row in block.ids.tolist())
        return
    X = sparse.csr_array(block.X)
    for at in map(slice, X.indptr[:-1], X.indptr[1:]):
        yield " ".join(map("{}:{!r}".format, (X.indices[at] + base).tolist(), X.data[at].tolist()))


class _Header(dict[str, list[str]]):
    def __missing__(self, key: str) -> list[str]:
        raise ValueError(f"it has no {key} line")

    def numbers(self, key: str, count: int, dtype: Any = float) -> np.ndarray:
        values = np.array(self[key], dtype)
        require(len(values) == count and np.isfinite(values).all(), f"its {key} line needs {count} finite number(s)")
        return values

    def choice(self, key: str, names: dict[str, str]) -> str:
        """Our name for the value."""
        ours = [name for name, theirs in names.items() if [theirs] == self[key]]
        require(ours, f"its {key} is {' '.join(self[key])[:40]!r}")
        return ours[0]


def read_libsvm(file: IO[bytes], location: Location) -> Model:
    """`read_model` calls this, and explains whatever it raises. A range file beside the model is applied."""
    top, _, body = file.read().replace(b"\r", b"").partition(b"\nSV\n")
    header = _Header((words[0], words[1:]) for line in top.decode().split("\n") if (words := line.split()))
    kind, name = header.choice("svm_type", TYPES), header.choice("kernel_type", KERNELS)
    if name == "precomputed":
        raise InputError("a LIBSVM model with a precomputed kernel does not say how many training rows there were")
    settings = {key: header.numbers(key, 1, int if key == "degree" else float).item() for key in SETTINGS.get(name, ())}
    require(settings.get("gamma", 0) >= 0 and 0 <= settings.get("degree", 0) < 2**31, "gamma or degree is out of range")
    classifies, k, n = (
        TASKS[kind] == "classification",
        *(header.numbers(key, 1, int).item() for key in ("nr_class", "total_sv")),
    )
    if not 2 <= k <= (MOST_CLASSES if classifies else 2):
        raise InputError(f"nr_class is {k}; a classifier may have 2 to {MOST_CLASSES} classes, and other models have 2")
    coefficients, X = _support(body, n, k, top.count(b"\n") + 2)
    base, ids, outputs = int(X.indices.all()), np.arange(n), k * (k - 1) // 2
    X = sparse.csr_array((X.data, X.indices - base, X.indptr), (n, X.shape[1] - base))
    recipe = Recipe(task=TASKS[kind], n_features=X.shape[1], index_base=base, origin="libsvm")  # type: ignore[arg-type]
    if range_file(location).exists():
        recipe = with_ranges(recipe, range_file(location))
        X.resize((n, recipe.n_features))

    # The file's classes come in any order, and ours are sorted: pairs move, and some turn round.
    labels = header.numbers("label", k, int) if classifies else np.arange(2)
    counts = header.numbers("nr_sv", k, int) if classifies else np.array([n, 0])
    require(counts.min() >= 0 and sum(counts.tolist()) == n, "nr_sv does not add up to total_sv")
    require(len(set(labels.tolist())) == k, "a label is listed twice")
    rank, pair, (i, j) = labels.argsort().argsort(), np.zeros((k, k), np.int64), np.triu_indices(k, 1)
    pair[i, j] = pair[j, i] = np.arange(outputs)
    moved, sign = pair[rank[i], rank[j]], np.sign(rank[j] - rank[i])
    own, (row, slot, value) = np.repeat(np.arange(k), counts), Weights.dense(coefficients)
    theirs, back = pair[own[row], slot + (slot >= own[row])], moved.argsort()
    W, intercept = Weights(row, moved[theirs], sign[theirs] * value), (-sign * header.numbers("rho", outputs))[back]
    model = Model(
        kind,
        {"kernel": name, **settings},
        Expansion(Kernel(name, **settings), X.shape[1], [Block(X, ids)] if n else [], W, intercept),
        ids,
        rank[own].astype(np.int32),
        ((W.value < 0) & (TASKS[kind] == "regression")).astype(np.int8),
        np.zeros(outputs, STATISTICS),
        n,
        n_inputs=X.shape[1],
        recipe=recipe,
    )
    model.statistics["unit"], model.statistics[["objective", "norm"]] = 1, math.nan
    if classifies:
        model.classes, model.precedence = np.sort(labels), rank
    if classifies and "probA" in header:
        model.sigmoids = np.c_[header.numbers("probA", outputs), sign * header.numbers("probB", outputs)][back]
        model.parameters["probability"] = True
    return model


def _support(body: bytes, n: int, k: int, lines_before: int) -> tuple[np.ndarray, Any]:
    """The coefficients, and the vectors with their indices as written."""
    lines = [words for line in body.split(b"\n")[:-1] if (words := line.split(None, k - 1))]
    require(len(lines) == n, f"it lists {len(lines)} whole support vectors, and total_sv is {n}")
    require(all(len(words) >= k - 1 for words in lines), f"a support vector lacks some of its {k - 1} coefficients")
    coefficients = np.array([words[: k - 1] for words in lines], float).reshape(n, k - 1)
    require(np.isfinite(coefficients).all(), "a coefficient is NaN or infinite")
    text = b"\n" * lines_before + b"".join(b"0 %s\n" % b"".join(words[k - 1 :]) for words in lines)
    parts = [sparse.csr_array((0, 2)), *(block.X for block in read_svmlight(io.BytesIO(text), "support vectors"))]
    width = max(X.shape[1] for X in parts)
    for X in parts:
        X.resize((X.shape[0], width))
    return coefficients, sparse.vstack(parts, format="csr")
