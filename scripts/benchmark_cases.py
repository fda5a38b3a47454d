"""The benchmark's fixed cases, and their data."""

import bz2
import io
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file, make_classification
from sklearn.preprocessing import normalize, scale

GENERATED = {
    "generated-3": (3, 4.0, 0.0),
    "generated-20": (20, 1.0, 0.05),
    "generated-300": (300, 1.0, 0.3),
    "generated-500": (500, 2.0, 0.01),
    "generated-2000": (2000, 2.0, 0.01),
}
"""Features, class separation and the share of flipped labels."""
CLASSES = {"classes-100": (100, 64, 0.5), "classes-400": (400, 24, 1.0)}
"""Classes, features, and the spread of the classes' centres."""
TABLES = {
    "bank": ("bank.csv", {"sep": ";"}),
    "wine": ("winequality-white.csv", {"sep": ";"}),
    "splice": ("splice.csv", {"header": None}),
    "adult": ("adult.csv.gz", {"header": None}),
}
"""The file, and how pandas reads it. The target is the last column."""


@dataclass(frozen=True)
class Case:
    """`action` is timed on the first `rows` rows of `data`. intelex tries each of `caches`, in MB."""

    name: str
    data: str
    rows: int | None
    parameters: dict[str, Any]
    estimator: str = "SVC"
    action: str = "fit"
    peers: tuple[str, ...] = ("intelex",)
    caches: tuple[int, ...] = (200, 2000)
    timeout: float = 20
    marks: str = ""  # any of: timed, aside, quick, corner, later
    queries: int = 0  # rows to predict
    grid: dict[str, list[float]] = field(default_factory=dict)

    @property
    def groups(self) -> set[str]:
        marks = set(self.marks.split())
        source = "generated" if self.data in GENERATED or self.data in CLASSES else "real"
        others = {group for group, but in (("open", {"aside"}), ("fixed", {"corner", "later"})) if not marks & but}
        return {"all", self.name, self.action, source, *marks, *others}


def timed(name: str, C: float, gamma: float, *caches: int, rows: int | None = None, marks: str = "") -> Case:
    return Case(name, name, rows, {"C": C, "gamma": gamma}, caches=caches, timeout=200, marks=f"timed {marks}")


def later(
    name: str,
    data: str,
    rows: int | None,
    parameters: dict[str, Any],
    estimator: str = "SVC",
    peers: tuple[str, ...] = ("intelex",),
) -> Case:
    """A case that nothing was tuned to."""
    return Case(name, data, rows, parameters, estimator, peers=peers, timeout=60, marks="later")


def predict(name: str, data: str, rows: int, parameters: dict[str, Any], queries: int, marks: str = "") -> Case:
    return Case(name, data, rows, parameters, "SVC", "predict", BOTH, (200,), marks=marks, queries=queries)


def search(data: str, Cs: list[float], gammas: list[float], marks: str = "") -> Case:
    peers, grid = ("intelex", "dsvm-grid"), {"C": Cs, "gamma": gammas}
    return Case(f"search-{data}", data, 15_000, {}, "SVC", "search", peers, (200,), 75, marks, grid=grid)


BOTH, LIBSVM, SKLEARN = ("intelex", "libsvm"), ("libsvm",), ("sklearn",)
POLY, SIGMOID = {"kernel": "poly", "degree": 3, "coef0": 1}, {"kernel": "sigmoid", "coef0": -1}
CASES = [
    timed("ijcnn1", 32, 2, 200, 2000, marks="quick"),
    timed("a9a", 1, 0.08, 200, 2000),
    timed("w8a", 8, 0.05, 2000, 200),
    timed("connect4", 1, 0.036, 200),
    Case("skin", "skin", None, {"C": 8, "gamma": 32}, peers=BOTH, caches=(2000, 200), timeout=200, marks="timed"),
    timed("casp", 10, 1, 1000),
    timed("mnist", 10, 0.02, 2000),
    timed("covtype", 32, 32, 16_000, rows=100_000),
    Case("200-rows", "generated-20", 200, {"gamma": 0.05}, peers=BOTH, caches=(200,), marks="quick"),
    Case("small", "svmguide1", None, {"gamma": 0.25}, peers=BOTH, caches=(200,), marks="aside"),
    Case("noisy", "generated-20", 20_000, {"gamma": 0.05}, marks="quick"),
    Case("few-support", "generated-3", 500_000, {"gamma": 0.1}, peers=BOTH, caches=(200,)),
    Case("wide", "generated-500", 10_000, {"gamma": 0.001}, marks="aside"),
    Case("wide-long", "generated-500", 40_000, {"gamma": 0.001}, caches=(2000, 200), timeout=60),
    Case("very-wide", "generated-2000", 8000, {"gamma": 0.00025}),
    Case("large-C", "ijcnn1", 20_000, {"C": 1000, "gamma": 0.5}, marks="aside"),
    Case("small-C", "casp", 25_000, {"C": 0.01, "gamma": 0.1}, marks="aside"),
    Case("large-gamma", "casp", 15_000, {"C": 10, "gamma": 30}, marks="aside"),
    Case("linear", "a9a", 20_000, {"kernel": "linear"}, peers=("intelex", "liblinear")),
    Case("poly", "ijcnn1", 25_000, POLY | {"C": 8, "gamma": 1}),
    Case("sigmoid", "a9a", 15_000, SIGMOID | {"gamma": 0.01}, marks="aside"),
    Case("nu-svc", "ijcnn1", 25_000, {"nu": 0.05, "gamma": 2}, "NuSVC"),
    Case("svr", "cadata", None, {"C": 10, "gamma": 0.5}, "SVR", marks="quick"),
    Case("nu-svr", "cadata", 12_000, {"C": 1, "gamma": 0.5}, "NuSVR", marks="aside"),
    Case("one-class", "casp", 20_000, {"nu": 0.1, "gamma": 0.5}, "OneClassSVM", peers=LIBSVM),
    Case("huber", "cadata", 10_000, {"gamma": 0.5}, "HuberSVR", peers=(), marks="aside"),
    Case("least-squares", "cadata", 20_000, {"C": 1, "gamma": 0.5}, "LeastSquaresSVR", peers=SKLEARN, timeout=45),
    Case("kernel-pca", "casp", 20_000, {"n_components": 10, "gamma": 0.1}, "KernelPCA", peers=SKLEARN, timeout=45),
    Case("letter", "letter", None, {"C": 16, "gamma": 4}, peers=BOTH, caches=(200,), marks="quick"),
    Case("covtype-classes", "covtype-classes", 15_000, {"C": 32, "gamma": 8}, peers=BOTH, caches=(200,), marks="aside"),
    Case("mnist-digits", "mnist-digits", 10_000, {"C": 10, "gamma": 0.02}, caches=(200,), marks="aside"),
    Case("news20", "news20", 3000, {"C": 10, "gamma": 1}, peers=BOTH, caches=(200,)),
    Case("news20-all", "news20", None, {"C": 10, "gamma": 1}, caches=(200,)),
    Case("text-two", "news20-two", None, {"C": 10, "gamma": 1}, marks="corner"),
    Case("embeddings", "news20-dense", None, {"C": 4, "gamma": 1}, marks="corner"),
    Case("wide-noisy", "generated-300", 45_000, {"gamma": 0.0033}, caches=(8000, 2000), timeout=60, marks="corner"),
    later("classes-100", "classes-100", 12_000, {"C": 4, "gamma": 0.012}, peers=BOTH),
    later("classes-400", "classes-400", 8000, {"gamma": 0.02}, peers=LIBSVM),
    later("adult-table", "adult", None, {"C": 2, "gamma": 0.02}),
    later("bank-probability", "bank", None, {"gamma": 0.02, "probability": True}, peers=BOTH),
    later("wine", "wine", None, {"C": 3, "gamma": 0.3}, "SVR", BOTH),
    later("splice", "splice", None, {"C": 4, "gamma": 0.01}, peers=BOTH),
    later("connect4-nu", "connect4", 25_000, {"nu": 0.35, "gamma": 0.05}, "NuSVC"),
    later("w8a-one-class", "w8a", 25_000, {"nu": 0.2, "gamma": 0.02}, "OneClassSVM", LIBSVM),
    later("mnist-poly", "mnist", 15_000, POLY | {"C": 1, "gamma": 0.01}),
    later("topics", "news20-topics", 10_000, {"C": 4, "gamma": 1}),
    predict("predict-million", "generated-3", 20_000, {"gamma": 0.1}, 1_000_000),
    predict("predict-ijcnn1", "ijcnn1", 15_000, {"C": 32, "gamma": 2}, 50_000, "quick"),
    predict("predict-mnist", "mnist", 3000, {"C": 10, "gamma": 0.02}, 5000, "aside"),
    predict("predict-one", "ijcnn1", 15_000, {"C": 32, "gamma": 2}, 1, "quick"),
    search("ijcnn1", [1, 4, 16, 64], [0.5, 1, 2]),
    search("a9a", [0.25, 1, 4, 16], [0.01, 0.03, 0.08]),
    search("casp", [0.25, 1, 4, 16], [0.25, 0.5, 1], "aside"),
    Case("convert", "covtype", None, {}, action="convert", peers=SKLEARN),
]


def load_table(name: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Numbers are standardised, and words are one-hot."""
    file, options = TABLES[name]
    table = pd.read_csv(folder / file, **options)
    target = table.pop(table.columns[-1])
    for column in table.select_dtypes("number"):
        table[column] = scale(table[column].astype(float))
    y = target.to_numpy(float) if pd.api.types.is_numeric_dtype(target) else pd.factorize(target)[0]
    return np.ascontiguousarray(pd.get_dummies(table), float), y


def load(name: str, rows: int | None, folder: Path) -> tuple[Any, np.ndarray]:
    """X is float64, and dense except for text."""
    if name in GENERATED:
        width, separation, flipped = GENERATED[name]
        options = {"n_informative": min(width, 10), "n_redundant": 0, "class_sep": separation, "flip_y": flipped}
        return make_classification(rows, width, random_state=0, **options)
    if name in CLASSES:
        n_classes, width, spread = CLASSES[name]
        random = np.random.default_rng(0)
        y = random.integers(n_classes, size=rows)
        return spread * random.normal(size=(n_classes, width))[y] + random.normal(size=(len(y), width)), y
    if name in TABLES:
        return load_table(name, folder)
    if name.startswith("mnist"):
        with np.load(folder / "mnist.npz") as file:
            digits = file["y"][:rows].astype(int)
            return file["X"][:rows] / 255, digits if name == "mnist-digits" else digits % 2
    if name.startswith("news20-"):  # odd groups against even ones, or all the topics; dense after a random projection
        X, y = load("news20", rows, folder)
        if name != "news20-two":
            X = normalize(X @ np.random.default_rng(0).standard_normal((X.shape[1], 384)))
        return X, y if name == "news20-topics" else y % 2
    if name == "covtype-classes":
        return load("covtype", rows, folder)[0], np.load(folder / "covtype-classes.npz")["train"][:rows]
    with open(folder / name, "rb") if name == "svmguide1" else bz2.open(folder / f"{name}.bz2") as lines:
        if name == "news20":  # sorted in places, so take rows from all over
            X, y = load_svmlight_file(io.BytesIO(lines.read()))
            kept = np.random.default_rng(0).permutation(len(y))[:rows]
            return normalize(X[kept]), y[kept]
        X, y = load_svmlight_file(io.BytesIO(b"".join(islice(lines, rows))))
    return X.toarray(), y
