"""What every estimator shares: its input, its kernel, a session on the cascade, prediction and saving."""

import dataclasses
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import _check_sample_weight, check_consistent_length, column_or_1d, validate_data

from dsvm.cascade import (
    Session,
    Settings,
    Status,
    open_session,
)
from dsvm.certificate import Certificate
from dsvm.data.blocks import Block, Source, is_source, load
from dsvm.data.location import Location
from dsvm.errors import InputError
from dsvm.estimators import inputs
from dsvm.estimators.parameters import RULES, check_parameters
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.maps import FeatureMap
from dsvm.model.model import TASKS, Model
from dsvm.threads import Team, usable_cores

SMALL_CELLS = 20_000  # below this, starting a thread costs more than it saves
NUMBERS = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "accept_large_sparse": True}


def _printer() -> Callable[[Status], None]:
    last = Status("")

    def show(status: Status) -> None:
        nonlocal last
        if status.phase != last.phase or status.seconds > last.seconds + 2:
            print(f"[dsvm] {(last := status)}", file=sys.stderr)

    return show


@dataclass(kw_only=True, eq=False, repr=False)
class KernelMachine(BaseEstimator):
    """Subclasses are dataclasses too: their fields are the parameters. The fitted state is `model_`."""

    kernel: Any = "rbf"
    degree: int = 3
    gamma: Any = "scale"
    coef0: float = 0.0
    tol: float = 1e-3
    verbose: bool = False
    n_jobs: int | None = None
    partitions: int | None = None
    partitioning: str = "locality"
    work_dir: Any = None

    type: ClassVar[str]
    _rules: ClassVar = RULES

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in self.__dict__

    def __getstate__(self) -> dict[str, Any]:
        """A pickle must outlive the files that a very large model reads its support vectors from."""
        state = dict(super().__getstate__())
        if model := state.get("model_"):
            expansion = dataclasses.replace(model.expansion, blocks=[load(block) for block in model.expansion.blocks])
            state["model_"] = dataclasses.replace(model, expansion=expansion)
        return state

    def parameters(self) -> dict[str, Any]:
        """`get_params`, checked."""
        parameters = {name: getattr(self, name) for name in self.__dataclass_fields__ if name in self.__dict__}
        check_parameters(self.__class__.__name__, parameters, self._rules)
        return parameters

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, client: Any = None, progress: Any = None
    ) -> Self:
        """Train on NumPy, SciPy, pandas, zarr or Dask data.

        `client` names a Dask client; by default the active one is used, and `False` stays in this process. `progress`
        is called with a `Status` whenever there is news.
        """
        with self._session(X, y, sample_weight, client, progress) as (session, features):
            self._fit_in(session, features)
        return self

    @contextmanager
    def _session(
        self, X: Any, y: Any, weight: Any, client: Any, progress: Any, copies: int = 1
    ) -> Iterator[tuple[Session, FeatureMap | None]]:
        """The data in partitions that have room for `copies` folds."""
        self.parameters()
        data, features = self._read(X, y, weight), None
        if isinstance(self.kernel, FeatureMap):
            pieces: Any = [data] if isinstance(data, Block) else data.pieces(8_000_000)
            data = inputs.with_features(data, features := self.kernel.learn(load(piece).X for piece in pieces))
        is_small = isinstance(data, Block) and data.X.size * copies < SMALL_CELLS and len(data) < 1000
        work_dir = None if self.work_dir is None else Location.of(self.work_dir)
        listener, classify = progress or (_printer() if self.verbose else None), TASKS[self.type] == "classification"
        settings = Settings(
            client=client,
            n_jobs=1 if is_small else self.n_jobs,
            work_dir=work_dir,
            listener=listener,
            partitions=self.partitions,
            by_locality=self.partitioning == "locality",
        )
        with open_session(data, classify, settings) as session:
            if classify and len(session.statistics.tally.classes) < 2:
                raise InputError(
                    "The number of classes has to be greater than one; got 1 class (among the rows that have weight)"
                )
            session.partition(self._kernel(session), copies)
            yield session, features

    def _read(self, X: Any, y: Any, weight: Any) -> Block | Source:
        task = TASKS[self.type]
        y = None if task == "unsupervised" else y
        if is_source(X) or inputs.is_lazy(X):
            if y is None and task != "unsupervised" and inputs.is_lazy(X):
                raise InputError(f"{self.__class__.__name__} requires y to be passed, but the target y is None")
            source = inputs.lazy_source(X, y, weight) if inputs.is_lazy(X) else X
            self._name_inputs(source.n_features, [*X.columns] if inputs.is_lazy(X) and hasattr(X, "columns") else None)
            return source
        if isinstance(self.kernel, FeatureMap) and self.kernel.takes_text:
            X, y = inputs.as_text(X), None if task == "unsupervised" else column_or_1d(y)
            check_consistent_length(X, y)
        elif self._is_plain(X) and (task == "unsupervised" or (self._is_plain(y, 1) and len(y) == len(X))):
            self._name_inputs(X.shape[1], None)
            X = inputs.as_matrix(X)
        else:
            options = NUMBERS | {"ensure_all_finite": False}  # the statistics checks that, in its one pass
            if task == "unsupervised":
                X = inputs.as_matrix(validate_data(self, X, **options))
            else:
                X, y = validate_data(self, X, y, y_numeric=task == "regression", **options)
                if task == "classification" and y.dtype == object and not isinstance(y[0], str):
                    raise InputError("Unknown label type: y holds objects that are not strings")
                X = inputs.as_matrix(X)
        weight = None if weight is None else _check_sample_weight(weight, np.empty((X.shape[0], 0)), dtype=np.float64)
        return Block(X, np.arange(X.shape[0]), None if y is None else inputs.as_labels(y), weight)

    @staticmethod
    def _is_plain(array: Any, ndim: int = 2) -> bool:
        """scikit-learn's validation takes longer than a small fit, and has nothing to do for these."""
        return array.__class__ is np.ndarray and array.ndim == ndim and array.size > 0 and array.dtype.kind in "fiu"

    def _name_inputs(self, count: int, names: list[Any] | None) -> None:
        self.__dict__.pop("feature_names_in_", None)
        if count:
            self.n_features_in_ = count
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)

    def _kernel(self, session: Session) -> Kernel:
        statistics, width = session.statistics, session.statistics.sample.X.shape[1]
        if isinstance(self.kernel, FeatureMap) or self.kernel == "linear":
            return Kernel("linear")
        if callable(self.kernel):
            return Kernel("callable", function=self.kernel)
        if self.kernel == "precomputed":
            if statistics.n_rows != width or sparse.issparse(statistics.sample.X):
                raise InputError(
                    f"Precomputed matrix must be a square matrix, and dense. "
                    f"Input is a {statistics.n_rows}x{width} matrix."
                )
            return Kernel("precomputed")
        gamma, variance = self.gamma, statistics.entries.variance
        if gamma is None or isinstance(gamma, str):
            gamma = 1 / width if gamma != "scale" else 1 / (width * variance) if variance else 1.0
        if self.kernel == "rbf":
            return Kernel("rbf", float(gamma))
        return Kernel(self.kernel, float(gamma), float(self.coef0), int(self.degree) if self.kernel == "poly" else 1)

    def _train(self, session: Session) -> Model:
        raise NotImplementedError

    def _fit_in(self, session: Session, features: FeatureMap | None) -> None:
        model, names = self._train(session), getattr(self, "feature_names_in_", None)
        model.features, model.n_inputs = features, getattr(self, "n_features_in_", 0)
        model.feature_names = None if names is None else names.tolist()
        self.run_ = session.run()
        self.model_ = model

    @property
    def _model(self) -> Model:
        if "model_" not in self.__dict__:
            raise NotFittedError(f"This {self.__class__.__name__} instance is not fitted yet. Call 'fit' first.")
        return self.model_

    @property
    def certificate_(self) -> Certificate | None:
        return self._model.certificate

    def _apply(self, method: str, X: Any) -> Any:
        """One of the model's interpretations of its values on raw rows."""
        model = self._model
        for name in ("break_ties", "decision_function_shape"):  # these may change after the fit
            if name in self.__dict__ and model.parameters.get(name) != getattr(self, name):
                model = dataclasses.replace(model, parameters=self.parameters())
        if inputs.is_lazy(X):
            empty = getattr(model, method)(np.empty((0, len(model.statistics))))
            return inputs.lazily(partial(_apply_to_chunk, self.__class__, model, method), X, empty)
        if model.recipe is not None:
            from dsvm.data.preprocessing.in_memory import transform

            X = transform(model.recipe, X)
        elif model.features is not None and model.features.takes_text:
            X = inputs.as_text(X)
        elif (
            self._is_plain(X) and X.shape[1] == model.n_inputs and model.feature_names is None and np.isfinite(X.sum())
        ):
            X = inputs.as_matrix(X)
        else:
            X = inputs.as_matrix(validate_data(self, X, reset=False, **NUMBERS))
        if X.shape[0] < 64:
            return getattr(model, method)(model.values(X))
        with Team(usable_cores(self.n_jobs)).working():
            return getattr(model, method)(model.values(X))

    @classmethod
    def _of(cls, model: Model) -> Self:
        """The fitted estimator that holds `model`."""
        estimator = cls(**model.parameters)
        estimator.parameters()
        estimator.model_ = model
        estimator._name_inputs(model.n_inputs, model.feature_names)
        return estimator

    def save(self, path: "str | os.PathLike[str] | Location", storage_options: dict[str, Any] | None = None) -> None:
        """Write the model file, whole or not at all. `dsvm.load` reads it."""
        from dsvm.model.file import write_model

        changeable = {
            name: getattr(self, name) for name in ("break_ties", "decision_function_shape") if hasattr(self, name)
        }
        write_model(
            dataclasses.replace(self._model, parameters=self._model.parameters | changeable),
            Location.of(path, storage_options),
        )


def _apply_to_chunk(kind: type[KernelMachine], model: Model, method: str, X: Any) -> np.ndarray:
    estimator = kind._of(model)
    estimator.n_jobs = 1  # Dask runs the chunks side by side
    return estimator._apply(method, X)
