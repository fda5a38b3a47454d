"""The estimators by `model.type`, and loading."""

import os
from typing import Any

from dsvm.data.location import Location
from dsvm.errors import InputError
from dsvm.estimators.base import KernelMachine
from dsvm.estimators.classifiers import SVC, NuSVC
from dsvm.estimators.kernel_pca import KernelPCA
from dsvm.estimators.one_class import OneClassSVM
from dsvm.estimators.regressors import SVR, HuberSVR, LeastSquaresSVR, NuSVR
from dsvm.model.file import read_model

_KINDS: tuple[type[KernelMachine], ...] = SVC, NuSVC, SVR, NuSVR, OneClassSVM, HuberSVR, LeastSquaresSVR, KernelPCA
ESTIMATORS = {kind.type: kind for kind in _KINDS}


def load(path: str | os.PathLike[str] | Location, storage_options: dict[str, Any] | None = None) -> Any:
    """The fitted estimator in a dsvm or LIBSVM model file. Nothing in the file is run.

    Only the file knows which estimator it holds, so callers get no type to narrow.
    """
    location = Location.of(path, storage_options)
    model = read_model(location, outlives_file=True)
    try:
        return ESTIMATORS[model.type]._of(model)
    except TypeError as error:
        raise InputError(f"{location} is damaged: {error}") from None
