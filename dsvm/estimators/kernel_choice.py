"""From an estimator's kernel parameters, and the data's statistics, to a kernel."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

import numpy as np
from scipy import sparse

from dsvm.cascade.door import Session
from dsvm.data.blocks import Matrix
from dsvm.errors import InputError
from dsvm.kernels.kernel import Formula, Kernel
from dsvm.kernels.maps import FeatureMap

KernelParameter: TypeAlias = str | FeatureMap | Callable[[Matrix, Matrix], np.ndarray]
Gamma: TypeAlias = float | str | None


class KernelParameters(Protocol):
    kernel: KernelParameter
    gamma: Gamma
    coef0: float
    degree: int


def kernel_for(parameters: KernelParameters, session: Session) -> Kernel:
    choice = parameters.kernel
    statistics = session.statistics
    width = statistics.sample.X.shape[1]
    if isinstance(choice, FeatureMap) or choice == "linear":
        return Kernel("linear")
    if callable(choice):
        return Kernel("callable", function=choice)
    if choice == "precomputed":
        if statistics.n_rows != width or sparse.issparse(statistics.sample.X):
            raise InputError(
                f"Precomputed matrix must be a square matrix, and dense. Input is a {statistics.n_rows}x{width} matrix."
            )
        return Kernel("precomputed")
    gamma = _gamma(parameters.gamma, width, statistics.entries.variance)
    used = Formula.known[choice].parameters  # the others keep their defaults, so that equal kernels compare equal
    coef0 = float(parameters.coef0) if "coef0" in used else Kernel.coef0
    degree = int(parameters.degree) if "degree" in used else Kernel.degree
    return Kernel(choice, gamma, coef0, degree)


def _gamma(choice: Gamma, width: int, variance: float) -> float:
    if choice is None or choice == "auto":
        return 1 / width
    if choice == "scale":
        return float(1 / (width * variance)) if variance else 1.0
    return float(choice)
