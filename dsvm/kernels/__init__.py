"""Kernels, and the back ends that compute with them."""

from importlib import import_module
from typing import Any

_HOMES = {
    "FeatureMap": "maps",
    "Fisher": "fisher",
    "Formula": "kernel",
    "MercerCheck": "mercer",
    "Spectrum": "spectrum",
    "check_mercer": "mercer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:  # a class or a function, by the name
    if name not in _HOMES:
        raise AttributeError(f"module 'dsvm.kernels' has no attribute {name!r}")
    return getattr(import_module(f"dsvm.kernels.{_HOMES[name]}"), name)
