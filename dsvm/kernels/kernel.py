"""A kernel is a formula with its parameters. Computing with it is the job of a back end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from dsvm.errors import InputError
from dsvm.kernels.matrices import Matrix

GIVEN = "precomputed", "callable"  # kernels whose values come from the user


class Formula:
    """K(a, b) as a function of a·b, or of |a - b|² if it `is_radial`.

    A subclass that has a `name` is known by it to the estimators, to YAML and to model files.
    """

    name: ClassVar[str]
    is_radial: ClassVar[bool] = False
    parameters: ClassVar[tuple[str, ...]] = ("gamma",)  # which of gamma, coef0 and degree it reads
    known: ClassVar[dict[str, "Formula"]] = {}

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            return
        taken = Formula.known.get(cls.name)
        if cls.name in GIVEN or type(taken).__module__ == __name__:  # a back end would go by the name
            raise InputError(f"{cls.name!r} is the name of one of dsvm's own kernels: choose another")
        Formula.known[cls.name] = cls()

    def values(self, x: np.ndarray, kernel: "Kernel") -> np.ndarray:
        """The kernel values for an array of dot products or squared distances, which it may overwrite."""
        raise NotImplementedError

    def is_definite(self, kernel: "Kernel") -> bool:
        """Whether every Gram matrix is known to be positive semi-definite."""
        return False


@dataclass(frozen=True)
class Kernel:
    """`name` is a formula's, or else says that the user gives the values.

    A `precomputed` row holds its kernel values against every training row. A `callable` has a `function`.
    """

    name: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1
    function: Callable[[Matrix, Matrix], Matrix] | None = None
    # Kept here so that a worker imports the formula's module when it receives the kernel.
    formula: Formula | None = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.name not in Formula.known and self.name not in GIVEN:
            known = ", ".join(Formula.known)
            raise InputError(f"unknown kernel {self.name!r}: import the module that defines it first (known: {known})")
        object.__setattr__(self, "formula", Formula.known.get(self.name))

    @property
    def is_definite(self) -> bool:
        """Whether the dual is known to be convex, so that the KKT conditions prove a global optimum."""
        return self.formula is not None and self.formula.is_definite(self)

    @property
    def is_radial(self) -> bool:
        """Whether moving all rows alike changes no value."""
        return self.formula is not None and self.formula.is_radial

    @property
    def parameters(self) -> tuple[str, ...]:
        """Which of gamma, coef0 and degree matter."""
        return () if self.formula is None else self.formula.parameters

    def diagonal(self) -> float:
        """K(x, x), of a radial kernel."""
        assert self.formula is not None
        return float(self.formula.values(np.zeros((1, 1)), self).item())

    def overflow(self) -> InputError:
        return InputError(
            f"the {self.name} kernel overflows on this data: scale the features (for instance with "
            "`scale: standard`), or lower gamma or the degree"
        )


class Linear(Formula):
    """a·b"""

    name = "linear"
    parameters = ()

    def values(self, x: np.ndarray, kernel: Kernel) -> np.ndarray:
        return x

    def is_definite(self, kernel: Kernel) -> bool:
        return True


class Polynomial(Formula):
    """(γ a·b + coef0)^degree"""

    name = "poly"
    parameters = ("degree", "gamma", "coef0")

    def values(self, x: np.ndarray, kernel: Kernel) -> np.ndarray:
        return (kernel.gamma * x + kernel.coef0) ** kernel.degree

    def is_definite(self, kernel: Kernel) -> bool:
        return kernel.coef0 >= 0 or kernel.degree <= 1  # a constant is lost on a β whose sum is fixed


class Gaussian(Formula):
    """exp(-γ |a - b|²)"""

    name = "rbf"
    is_radial = True

    def values(self, x: np.ndarray, kernel: Kernel) -> np.ndarray:
        return np.exp(-kernel.gamma * x)

    def is_definite(self, kernel: Kernel) -> bool:
        return True


class Sigmoid(Formula):
    """tanh(γ a·b + coef0)"""

    name = "sigmoid"
    parameters = ("gamma", "coef0")

    def values(self, x: np.ndarray, kernel: Kernel) -> np.ndarray:
        return np.tanh(kernel.gamma * x + kernel.coef0)
