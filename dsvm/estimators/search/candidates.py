"""The combinations of parameters that a search tries, and the order in which it tries them."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TypeAlias

from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from dsvm.cascade.door import Session
from dsvm.errors import InputError
from dsvm.estimators.kernel_choice import kernel_for
from dsvm.estimators.svm import SVM
from dsvm.kernels.maps import FeatureMap
from dsvm.model.model import Parameters

Grid: TypeAlias = Mapping[str, Sequence[object]] | Sequence[Mapping[str, Sequence[object]]]

DEFAULT_C = (0.1, 1.0, 10.0, 100.0)
DEFAULT_NU = (0.1, 0.3, 0.5)
DEFAULT_GAMMA_FACTORS = (1 / 16, 1 / 4, 1, 4)  # of gamma="scale"
LOOSENING = {"epsilon": -1, "delta": 1, "nu": -1, "C": 1}
"""The parameters that leave the kernel as it is, each with the direction in which it regularises less."""


def candidates_of(estimator: SVM, grid: Grid | None, session: Session) -> list[Parameters]:
    try:
        candidates = list(ParameterGrid(_default_grid(estimator, session) if grid is None else grid))
    except (TypeError, ValueError) as error:
        raise InputError(f"the grid must map each parameter to a list of values: {error}") from None
    for candidate in candidates:
        unknown = set(candidate) - set(estimator.get_params(deep=False))
        if unknown:
            raise InputError(f"Invalid parameter {min(unknown)!r} in the grid for {type(estimator).__name__}")
        if "kernel" in candidate and any(isinstance(k, FeatureMap) for k in (candidate["kernel"], estimator.kernel)):
            raise InputError("a string or Fisher kernel changes the rows themselves: run one search for each")
    return candidates


def _default_grid(estimator: SVM, session: Session) -> Grid:
    grid: dict[str, Sequence[float]] = {"nu": DEFAULT_NU} if estimator.type == "nu-svc" else {"C": DEFAULT_C}
    kernel = kernel_for(clone(estimator).set_params(gamma="scale"), session)
    if "gamma" in kernel.parameters:
        grid["gamma"] = [float(f"{kernel.gamma * factor:.3g}") for factor in DEFAULT_GAMMA_FACTORS]
    return grid


def chains(candidates: Sequence[Parameters]) -> list[list[int]]:
    """The numbers of candidates that share a kernel, from the most regularised to the least."""
    groups: dict[str, list[int]] = {}
    for i, candidate in enumerate(candidates):
        shared = [(name, value) for name, value in candidate.items() if name not in LOOSENING]
        groups.setdefault(repr(shared), []).append(i)

    def looseness(i: int) -> list[float]:
        numbers = {name: float(value) for name, value in candidates[i].items() if isinstance(value, Real)}
        return [direction * numbers.get(name, 0) for name, direction in LOOSENING.items()]

    return [sorted(group, key=looseness) for group in groups.values()]
