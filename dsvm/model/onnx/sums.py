"""A model's values, Σ coefficient · K(x, support vector), from matrix products.

ONNX's own SVM operators hold float32, which misses dsvm's values by far more than 1e-6.
"""

from typing import NamedTuple

import numpy as np

from dsvm.data.blocks import Matrix
from dsvm.kernels.fisher import Fisher
from dsvm.kernels.kernel import Kernel
from dsvm.model.model import Model
from dsvm.model.onnx.graph import Value, op
from dsvm.model.onnx.pairs import Pairs
from dsvm.planner.export import group_size, is_remote

KERNELS = "linear", "rbf", "poly", "sigmoid"


def _dense(X: Matrix) -> np.ndarray:
    return np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), float)


def n_coefficient_rows(model: Model) -> int:
    """How many coefficients a support vector has."""
    return len(model.expansion.intercept) if model.classes is None else len(model.classes) - 1


def fisher_scores(fisher: Fisher, X: Value, order: np.ndarray) -> Value:
    """`Mixture.scores` of rows whose columns are in this `order`, without the division by the information."""
    assert fisher.fitted is not None
    weights, means, variances = fisher.fitted
    z = (op("Unsqueeze", X.take(order.argsort(), axis=1), [1]) - means) / np.sqrt(variances)
    squares = z * z
    r = op("Softmax", squares.sum(2) * -0.5 + (np.log(weights) - np.log(variances).sum(axis=1) / 2), axis=1)
    by_feature = op("Unsqueeze", r, [2])
    parts = r - weights, op("Flatten", by_feature * z), op("Flatten", by_feature * (squares - 1.0))
    return op("Concat", *parts, axis=1)


def sums(model: Model, X: Value, order: np.ndarray) -> Value:
    """[output, row], without the intercepts, for rows whose columns are in this `order`."""
    expansion = model.expansion
    if isinstance(model.features, Fisher):
        normal = _dense(expansion.normal) / np.sqrt(np.asarray(model.features.information))
        return op("Gemm", normal, fisher_scores(model.features, X, order), transB=1)
    if not len(expansion.W.row):
        return op("Gemm", np.zeros((len(expansion.intercept), len(order))), X, transB=1)
    if expansion.kernel.name == "linear":
        return op("Gemm", _dense(expansion.normal)[:, order], X, transB=1)

    support = _Support(_dense(expansion.vectors())[:, order], _coefficients(model), model.labels)
    if not expansion.kernel.is_radial:
        return _weighed(model, support, X, by_differences=False)
    centre = np.median(support.vectors, axis=0)
    support = support._replace(vectors=support.vectors - centre)
    X = X - centre
    exponents = expansion.kernel.gamma * np.einsum("ij,ij->i", support.vectors, support.vectors)
    spread = model.recipe.target_spread if model.recipe else 1.0
    remote = is_remote(exponents, spread * np.abs(support.coefficients).max(axis=1))
    parts = [_weighed(model, support.take(remote == side), X, by_differences=side) for side in np.unique(remote)]
    return sum(parts[1:], parts[0])


class _Support(NamedTuple):
    vectors: np.ndarray
    coefficients: np.ndarray  # [vector, output], or for a classifier [vector, rival class]
    labels: np.ndarray

    def take(self, where: np.ndarray) -> "_Support":
        return _Support(self.vectors[where], self.coefficients[where], self.labels[where])


def _coefficients(model: Model) -> np.ndarray:
    W = model.expansion.W
    columns = W.column if model.classes is None else Pairs(len(model.classes)).rival(W.column, model.labels[W.row])
    coefficients = np.zeros((len(model.ids), n_coefficient_rows(model)))
    np.add.at(coefficients, (W.row, columns), W.value)
    return coefficients


def _weighed(model: Model, support: _Support, X: Value, by_differences: bool) -> Value:
    kernel = model.expansion.kernel
    if model.classes is not None and len(model.classes) > 2:
        groups = _Groups.of(support.labels, len(model.classes))
        return groups.weigh(_kernel_values(kernel, support.vectors[groups.members], X, by_differences), support)
    return op("MatMul", support.coefficients.T, _kernel_values(kernel, support.vectors, X, by_differences))


def _kernel_values(kernel: Kernel, vectors: np.ndarray, X: Value, by_differences: bool) -> Value:
    """[vector, row]. The product adds the norms or coef0 too, which spares passes over its result."""
    gamma = float(kernel.gamma)
    if by_differences:
        return op("Exp", op("ReduceSumSquare", X - vectors[:, None], [2], keepdims=0) * -gamma)
    ones = np.ones((len(vectors), 1))
    if kernel.is_radial:
        X = op("Concat", X, op("ReduceSumSquare", X, [1]), axis=1)
        factors = gamma * np.hstack([2 * vectors, -ones, -np.einsum("ij,ij->i", vectors, vectors)[:, None]])
    else:
        factors = np.hstack([gamma * vectors, kernel.coef0 * ones])
    arguments = op("Gemm", factors, op("Pad", X, [0, 0, 0, 1], 1.0), transB=1)
    if kernel.name == "poly":
        return _power(arguments, kernel.degree)
    return op("Exp" if kernel.is_radial else "Tanh", arguments)


def _power(base: Value, degree: int) -> Value:
    """By squaring, which is many times faster than Pow."""
    if degree <= 1:
        return base if degree else base * 0.0 + 1.0
    root = _power(base, degree // 2)
    return root * root * base if degree % 2 else root * root


class _Groups(NamedTuple):
    """Equal groups of support vectors, each of one class, so that one batched product weighs them all.

    A vector then meets only its own k - 1 coefficients, and not one for every pair of classes.
    """

    members: np.ndarray  # the vectors, group after group; -1 fills a class's last group
    size: int
    of_class: np.ndarray  # [class, its groups]; -1 is the last group, which is empty

    @classmethod
    def of(cls, labels: np.ndarray, n_classes: int) -> "_Groups":
        size = group_size(len(labels), n_classes)
        counts = -(-np.bincount(labels, minlength=n_classes) // size)
        members = np.full((counts.sum() + 1) * size, -1)
        of_class = np.full((n_classes, counts.max()), -1)
        for label, first in enumerate(counts.cumsum() - counts):
            own = (labels == label).nonzero()[0]
            members[first * size : first * size + len(own)] = own
            of_class[label, : counts[label]] = first + np.arange(counts[label])
        return cls(members, size, of_class)

    def weigh(self, K: Value, support: _Support) -> Value:
        """From [member, row] to [pair, row]."""
        n_classes = len(self.of_class)
        n_groups = len(self.members) // self.size
        coefficients = np.where(self.members[:, None] < 0, 0.0, support.coefficients[self.members])
        by_group = coefficients.reshape(n_groups, self.size, -1).transpose(0, 2, 1)
        by_class = op("MatMul", by_group, K.reshape(n_groups, self.size, -1)).take(self.of_class).sum(1)
        return op("Flatten", by_class, axis=2).take(Pairs(n_classes).places).sum(0)
