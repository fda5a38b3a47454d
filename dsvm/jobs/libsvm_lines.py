"""The result lines of LIBSVM's programs, word for word, since scripts parse them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from dsvm.model.libsvm import Pairs
from dsvm.model.model import Model


class Agreement(NamedTuple):
    """Of predictions with their targets."""

    predicted: np.ndarray
    actual: np.ndarray

    @property
    def n_right(self) -> int:
        return int((self.predicted == self.actual).sum())

    @property
    def percent_right(self) -> float:
        return 100 * self.n_right / len(self.actual)

    @property
    def squared_error(self) -> float:
        return float(np.mean((self.predicted - self.actual) ** 2))

    @property
    @np.errstate(invalid="ignore", divide="ignore")
    def squared_correlation(self) -> float:
        covariance = np.mean((self.predicted - self.predicted.mean()) * (self.actual - self.actual.mean()))
        return float(covariance**2 / (self.predicted.var() * self.actual.var()))

    def of_test(self, task: str) -> list[str]:
        if task != "regression":
            return [f"Accuracy = {self.percent_right:g}% ({self.n_right}/{len(self.actual)}) (classification)"]
        return [
            f"Mean squared error = {self.squared_error:g} (regression)",
            f"Squared correlation coefficient = {self.squared_correlation:g} (regression)",
        ]

    def of_folds(self, task: str) -> list[str]:
        if task != "regression":
            return [f"Cross Validation Accuracy = {self.percent_right:g}%"]
        return [
            f"Cross Validation Mean squared error = {self.squared_error:g}",
            f"Cross Validation Squared correlation coefficient = {self.squared_correlation:g}",
        ]


def laplace_lines(scale: float) -> list[str]:
    return [
        "Prob. model for test data: target value = predicted value + z,",
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={scale:g}",
    ]


def solution_lines(model: Model, class_sizes: Mapping[float, int]) -> Iterator[str]:
    """A paragraph for each pair of classes, in the order of the model's file."""
    pairs = Pairs.of_model(model)
    W = model.expansion.W
    masses = np.bincount(W.column, np.abs(W.value), len(pairs.moved))
    n_rows = np.array([model.n_rows])
    if model.classes is not None:
        sizes = np.array([class_sizes[label] for label in model.classes.tolist()])
        n_rows = np.add(*(sizes[side] for side in np.triu_indices(len(sizes), 1)))
    for pair, sign in zip(pairs.moved, pairs.sign, strict=True):
        solved = model.statistics[pair]
        yield f"optimization finished, #iter = {solved['steps']}"
        if model.type == "nu-svc":
            yield f"C = {1 / solved['unit']:f}"
        elif model.type == "nu-svr":
            yield f"epsilon = {abs(solved['width']):f}"
        elif model.type != "one-class" and not model.parameters.get("class_weight"):
            yield f"nu = {masses[pair] / (model.parameters['C'] * n_rows[pair]):f}"
        yield f"obj = {-solved['objective'] / solved['unit'] ** 2:f}, rho = {-sign * model.expansion.intercept[pair]:f}"
        yield f"nSV = {solved['free'] + solved['bounded']}, nBSV = {solved['bounded']}"
    if model.classes is not None:
        yield f"Total nSV = {len(model.ids)}"
