"""`dsvm.load`, which leaves the slow imports of scikit-learn and of the trainer until something needs them."""

import os
import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, SupportsIndex, cast

from dsvm.data.location import Location
from dsvm.estimators.containers import Predicted, Rows, is_lazy
from dsvm.estimators.queries import answer, encoded_rows
from dsvm.memory import local_memory
from dsvm.model.file import read_model
from dsvm.model.model import Interpretation, Model
from dsvm.planner.prediction import may_keep_vectors

if TYPE_CHECKING:
    from dsvm.estimators.base import KernelMachine

CLASS_NAMES = {
    "svc": "SVC",
    "nu-svc": "NuSVC",
    "svr": "SVR",
    "nu-svr": "NuSVR",
    "huber-svr": "HuberSVR",
    "ls-svr": "LeastSquaresSVR",
    "one-class": "OneClassSVM",
    "kernel-pca": "KernelPCA",
}


def load(path: str | os.PathLike[str] | Location, storage_options: dict[str, Any] | None = None) -> Any:
    """The fitted estimator in a dsvm or LIBSVM model file. Nothing in the file is run.

    Only the file knows which estimator it holds, so callers get no type to narrow.
    """
    location = Location.of(path, storage_options)
    model = read_model(location, outlives_file=True)
    if model.expansion.files and may_keep_vectors(model.expansion.archived_bytes, local_memory()):
        model.expansion = replace(model.expansion, keeps_pieces=True)
    if "sklearn" in sys.modules or model.type not in CLASS_NAMES:
        return _estimator(model, location)
    stand_in: object = object.__new__(_STAND_INS[model.type])
    vars(stand_in).update(model_=model, _loaded_from=location)
    return stand_in


def _estimator(model: Model, location: Location) -> "KernelMachine":
    from dsvm.estimators.catalogue import estimator_of

    return estimator_of(model, location)


def _class_named(name: str) -> type:
    from dsvm.estimators.catalogue import ESTIMATORS

    return next(kind for kind in ESTIMATORS.values() if kind.__name__ == name)


def _quick_methods(model: Model) -> dict[str, Interpretation]:
    """Those of the model's estimator that take rows, unless they would refuse any."""
    if model.type == "kernel-pca":
        return {"transform": Model.predict}
    methods: dict[str, Interpretation] = {}
    if not (model.parameters.get("break_ties") and model.parameters.get("decision_function_shape") == "ovo"):
        methods["predict"] = Model.predict
    if model.task != "regression":
        methods["decision_function"] = Model.decision_function
    if model.sigmoids is not None and model.parameters.get("probability"):
        methods["predict_proba"] = Model.predict_proba
    return methods


class _StandIn:
    """A loaded estimator that can only predict. Asked for anything else, it turns into the real one, in place.

    Another thread may do that at any moment, after which `self` has none of these methods: so they call none.
    """

    def __new__(cls, *args: object, **parameters: object) -> Any:
        """For `type(model)(...)`."""
        return _class_named(cls.__name__)(*args, **parameters)

    def __getattr__(self, name: str) -> object:
        model: Model = vars(self)["model_"]
        if name in _quick_methods(model):
            return partial(_predict, self, name)
        if name == "classes_" and model.classes is not None:
            return model.classes
        return getattr(_real(self), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(_real(self), name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` asks when the type itself does not fit. It would ignore a type that changed meanwhile."""
        return _class_named(type(self).__name__)

    def __repr__(self) -> str:
        return repr(_real(self))

    def __dir__(self) -> list[str]:
        return dir(_real(self))

    def __getstate__(self) -> dict[str, object]:
        return _real(self).__getstate__()

    def __reduce__(self) -> str | tuple[object, ...]:
        return _real(self).__reduce__()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        return _real(self).__reduce_ex__(protocol)


_STAND_INS = {kind: type(name, (_StandIn,), {}) for kind, name in CLASS_NAMES.items()}
_set_type = vars(object)["__class__"].__set__


def _real(loaded: object) -> "KernelMachine":
    state = vars(loaded)
    location = state.get("_loaded_from")
    if location is not None:
        estimator = _estimator(state["model_"], location)
        for name, value in vars(estimator).items():
            state.setdefault(name, value)  # a thread that came first may have set a parameter since
        _set_type(loaded, type(estimator))
        state.pop("_loaded_from", None)
    return cast("KernelMachine", loaded)


def _predict(loaded: object, method: str, X: Rows) -> Predicted:
    state = vars(loaded)
    model: Model = state["model_"]
    rows = encoded_rows(model, X) if "_loaded_from" in state and not is_lazy(X) else None
    if rows is None:
        return getattr(_real(loaded), method)(X)
    return answer(model, _quick_methods(model)[method], X, rows, model.parameters.get("n_jobs"), is_served=True)
