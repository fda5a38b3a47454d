"""Kernels that are an inner product of explicit features. They train as the linear kernel on the mapped rows."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any, ClassVar, TypeAlias

import numpy as np

from dsvm.errors import InputError
from dsvm.kernels.matrices import Matrix

Settings: TypeAlias = dict[str, Any]
"""A constructor's arguments, as JSON."""


class FeatureMap:
    """Subclasses have a `name`, by which YAML and model files know them."""

    name: ClassVar[str]
    takes_text: ClassVar[bool] = False  # rows are a 1-D array of strings, not a matrix
    known: ClassVar[dict[str, type["FeatureMap"]]] = {}

    def __init_subclass__(cls) -> None:
        FeatureMap.known[cls.name] = cls

    @staticmethod
    def names() -> list[str]:
        """The built-in maps register themselves when their modules are imported, as a user's do."""
        for module in ("fisher", "spectrum"):
            import_module(f"dsvm.kernels.{module}")
        return list(FeatureMap.known)

    @staticmethod
    def named(name: str) -> type["FeatureMap"]:
        if name not in FeatureMap.names():
            known = ", ".join(FeatureMap.known)
            raise InputError(f"unknown kernel {name!r}: import the module that defines it first (known: {known})")
        return FeatureMap.known[name]

    def learn(self, blocks: Iterable[Matrix]) -> "FeatureMap":
        """A copy that is ready to `transform`, from one pass over the training rows."""
        return self

    def transform(self, X: Matrix) -> Matrix:
        """The features of some rows, as a float array or a CSR array with sorted indices. It must accept no rows."""
        raise NotImplementedError

    def settings(self) -> Settings:
        """The constructor's arguments, as JSON."""
        return {}

    def arrays(self) -> dict[str, np.ndarray]:
        """What `learn` found, as plain arrays."""
        return {}

    @classmethod
    def restore(cls, settings: Settings, arrays: dict[str, np.ndarray]) -> "FeatureMap":
        """The inverse of `settings` and `arrays`. Both come from a file, so they are checked."""
        return cls(**settings)
