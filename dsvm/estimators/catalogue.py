"""The estimators by `model.type`."""

from dsvm.data.location import Location
from dsvm.errors import InputError
from dsvm.estimators.base import KernelMachine
from dsvm.estimators.classifiers import SVC, NuSVC
from dsvm.estimators.kernel_pca import KernelPCA
from dsvm.estimators.one_class import OneClassSVM
from dsvm.estimators.regressors import SVR, HuberSVR, LeastSquaresSVR, NuSVR
from dsvm.model.model import Model

_KINDS: tuple[type[KernelMachine], ...] = SVC, NuSVC, SVR, NuSVR, OneClassSVM, HuberSVR, LeastSquaresSVR, KernelPCA
ESTIMATORS = {kind.type: kind for kind in _KINDS}


def estimator_of(model: Model, location: Location) -> KernelMachine:
    """For a model that was read from this file."""
    try:
        return ESTIMATORS[model.type]._of(model)
    except TypeError as error:
        raise InputError(f"{location} is damaged: {error}") from None
