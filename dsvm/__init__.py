"""Exact kernel SVMs, fast on one machine and distributed with Dask."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `dsvm --help` and Dask workers start quickly.
_HOMES = {
    "SVC": "estimators.classifiers",
    "NuSVC": "estimators.classifiers",
    "SVR": "estimators.regressors",
    "NuSVR": "estimators.regressors",
    "HuberSVR": "estimators.regressors",
    "LeastSquaresSVR": "estimators.regressors",
    "OneClassSVM": "estimators.one_class",
    "KernelPCA": "estimators.kernel_pca",
    "load": "estimators.loading",
    "SearchCV": "estimators.search.cv",
    "train": "jobs.api",
    "tune": "jobs.api",
    "estimate_cost": "jobs.api",
    "evaluate": "jobs.api",
    "predict": "jobs.api",
    "Certificate": "certificate",
    "InputError": "errors",
    "RunError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:  # a class, a function or a module, by the name
    if name in ("kernels", "plot"):
        return import_module(f"dsvm.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'dsvm' has no attribute {name!r}")
    return getattr(import_module(f"dsvm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "kernels", "plot"]
