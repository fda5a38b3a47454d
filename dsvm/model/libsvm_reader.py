"""Reading LIBSVM's model files, whose layout `libsvm` describes."""

import io
import math
from typing import IO, NamedTuple, cast

import numpy as np
from scipy import sparse

from dsvm.data.blocks import MOST_CLASSES, Block, Matrix
from dsvm.data.formats.svmlight import MAX_INDEX, read_svmlight
from dsvm.data.location import Location
from dsvm.data.preprocessing.recipe import LIBSVM, LearningTask, Recipe
from dsvm.errors import InputError
from dsvm.kernels.kernel import Kernel
from dsvm.model.archive import reading, require
from dsvm.model.expansion import Expansion
from dsvm.model.libsvm import KERNELS, SETTINGS, TYPES, Pairs
from dsvm.model.model import STATISTICS, TASKS, Model
from dsvm.model.svm_scale import range_file, with_ranges


class _Header(dict[str, list[str]]):
    def __missing__(self, key: str) -> list[str]:
        raise ValueError(f"it has no {key} line")

    def numbers(self, key: str, count: int, dtype: type = float) -> np.ndarray:
        values: np.ndarray = np.array(self[key], dtype)
        require(len(values) == count and np.isfinite(values).all(), f"its {key} line needs {count} finite number(s)")
        return values

    def integer(self, key: str) -> int:
        return int(self.numbers(key, 1, int)[0])

    def choice(self, key: str, names: dict[str, str]) -> str:
        """Our name for the value."""
        ours = [name for name, theirs in names.items() if [theirs] == self[key]]
        require(ours, f"its {key} is {' '.join(self[key])[:40]!r}")
        return ours[0]


class LibsvmFile(NamedTuple):
    model: Model
    laplace_scale: float | None  # of a regressor's residuals, if it was trained with probabilities


def read_libsvm(file: IO[bytes], location: Location) -> Model:
    """`read_model` calls this, and explains whatever it raises. A range file beside the model is applied."""
    return _read(file, range_file(location)).model


def read_as_libsvm_does(location: Location) -> LibsvmFile:
    """With no range file: the rows will come scaled."""
    with reading(location) as file:
        return _read(file, None)


def _read(file: IO[bytes], ranges: Location | None) -> LibsvmFile:
    top, _, body = file.read().replace(b"\r", b"").partition(b"\nSV\n")
    header = _Header((words[0], words[1:]) for words in map(str.split, top.decode().split("\n")) if words)
    kind = header.choice("svm_type", TYPES)
    task = cast(LearningTask, TASKS[kind])
    classifies = task == "classification"
    name = header.choice("kernel_type", KERNELS)
    settings = {key: header.numbers(key, 1, int if key == "degree" else float).item() for key in SETTINGS.get(name, ())}
    require(settings.get("gamma", 0) >= 0 and 0 <= settings.get("degree", 0) < 2**31, "gamma or degree is out of range")
    k = header.integer("nr_class")
    n = header.integer("total_sv")
    if not 2 <= k <= (MOST_CLASSES if classifies else 2):
        raise InputError(f"nr_class is {k}; a classifier may have 2 to {MOST_CLASSES} classes, and other models have 2")

    coefficients, written = _support(body, n, k, lines_before=top.count(b"\n") + 2)
    X, recipe = _serials(written, task) if name == "precomputed" else _vectors(written, task, ranges)
    labels = header.numbers("label", k, int) if classifies else np.arange(2)
    counts = header.numbers("nr_sv", k, int) if classifies else np.array([n, 0])
    require(counts.min() >= 0 and sum(counts.tolist()) == n, "nr_sv does not add up to total_sv")
    require(len(set(labels.tolist())) == k, "a label is listed twice")
    pairs = Pairs.of(labels)
    n_outputs = len(pairs.moved)
    own = np.repeat(np.arange(k), counts)
    W = pairs.weights(coefficients, own)
    intercept = pairs.in_our_order(-pairs.sign * header.numbers("rho", n_outputs))
    ids = np.arange(n)
    statistics = np.zeros(n_outputs, STATISTICS)
    statistics["unit"] = 1
    statistics[["objective", "norm"]] = math.nan
    model = Model(
        type=kind,
        parameters={"kernel": name, **settings},
        expansion=Expansion(Kernel(name, **settings), X.shape[1], [Block(X, ids)] if n else [], W, intercept),
        ids=ids,
        labels=pairs.rank[own].astype(np.int32),
        sides=((W.value < 0) & (task == "regression")).astype(np.int8),
        statistics=statistics,
        n_rows=n,
        n_inputs=X.shape[1],
        recipe=recipe,
    )
    if classifies:
        model.classes = np.sort(labels)
        model.precedence = pairs.rank
    if classifies and "probA" in header:
        sigmoids = np.c_[header.numbers("probA", n_outputs), pairs.sign * header.numbers("probB", n_outputs)]
        model.sigmoids = pairs.in_our_order(sigmoids)
        model.parameters["probability"] = True
    has_scale = task == "regression" and "probA" in header
    return LibsvmFile(model, header.numbers("probA", 1).item() if has_scale else None)


def _vectors(written: sparse.csr_array, task: LearningTask, ranges: Location | None) -> tuple[Matrix, Recipe]:
    n, width = written.shape
    recipe = Recipe(task=task, n_features=width, index_base=0, origin=LIBSVM)
    X = written
    if written.indices.all():
        recipe = Recipe(task=task, n_features=width - 1, index_base=1, origin=LIBSVM)
        X = sparse.csr_array((written.data, written.indices - 1, written.indptr), (n, width - 1))
    if ranges is not None and ranges.exists():
        recipe = with_ranges(recipe, ranges)
        X.resize((n, recipe.n_features))
    return X, recipe


def _serials(written: sparse.csr_array, task: LearningTask) -> tuple[Matrix, Recipe]:
    """The recipe picks the support vectors' columns from new rows. Their own kernel values are never used."""
    n = written.shape[0]
    serials = written[:, [0]].toarray().ravel()
    are_serials = (serials == np.rint(serials)) & (serials >= 1) & (serials <= MAX_INDEX)
    require(n > 0 and are_serials.all(), "a support vector of a precomputed kernel is not 0:serial")
    recipe = Recipe(task=task, n_features=n, serials=tuple(serials.astype(int).tolist()), origin=LIBSVM)
    return np.zeros((n, n), np.float32), recipe


def _support(body: bytes, n: int, k: int, lines_before: int) -> tuple[np.ndarray, sparse.csr_array]:
    """The coefficients, and the vectors with their indices as written."""
    lines = [line.split(None, k - 1) for line in body.split(b"\n")[:-1] if line.strip()]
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
