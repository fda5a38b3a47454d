"""What every estimator shares: its parameters, and the public face of fitting, predicting and saving."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from dsvm.cascade.door import ClientChoice, Session, Settings, Status
from dsvm.certificate import Certificate
from dsvm.data.blocks import Block
from dsvm.data.location import Location
from dsvm.data.study import study_of
from dsvm.estimators.containers import Column, Lazy, Predicted, Rows, is_lazy
from dsvm.estimators.inputs import TrainingRows, rows_to_predict, training_input
from dsvm.estimators.kernel_choice import Gamma, KernelParameter, kernel_for
from dsvm.estimators.parameters import RULES, Rule, check_parameters
from dsvm.estimators.queries import answer
from dsvm.estimators.training import Columns, Fitted, Printer, Training
from dsvm.estimators.workers import sendable
from dsvm.kernels.maps import FeatureMap
from dsvm.model.model import TASKS, Interpretation, Model, Parameters

Listener: TypeAlias = Callable[[Status], None]

CHANGEABLE = ("break_ties", "decision_function_shape")  # these take effect without another fit


@dataclass(kw_only=True, eq=False, repr=False)
class KernelMachine(BaseEstimator):
    """Subclasses are dataclasses too: their fields are the parameters. The fitted state is `model_`."""

    kernel: KernelParameter = "rbf"
    degree: int = 3
    gamma: Gamma = "scale"
    coef0: float = 0.0
    tol: float = 1e-3
    verbose: bool = False
    n_jobs: int | None = None
    partitions: int | None = None
    partitioning: str = "locality"
    work_dir: str | os.PathLike[str] | Location | None = None

    type: ClassVar[str]
    _rules: ClassVar[dict[str, Rule]] = RULES

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in self.__dict__

    def __getstate__(self) -> dict[str, object]:
        """A pickle must outlive the file that a very large model reads its support vectors from."""
        state = dict(super().__getstate__())
        if "model_" in state:
            state["model_"] = self.model_.self_contained()
        return state

    def parameters(self) -> Parameters:
        """`get_params`, checked."""
        parameters = {name: getattr(self, name) for name in self.__dataclass_fields__ if name in self.__dict__}
        check_parameters(self.__class__.__name__, parameters, self._rules)
        return parameters

    # Fitting

    def fit(
        self,
        X: TrainingRows,
        y: Column = None,
        sample_weight: Column = None,
        *,
        client: ClientChoice = None,
        progress: Listener | None = None,
    ) -> Self:
        """Train on NumPy, SciPy, pandas, zarr or Dask data. If that fails, an earlier model stays as it was.

        `client` names a Dask client; by default the active one is used, and `False` stays in this process. `progress`
        is called with a `Status` whenever there is news.
        """
        training = self._training(X, y, sample_weight, client, progress)

        def work(session: Session, columns: Columns) -> Fitted:
            self._check_against(session)
            session.partition(kernel_for(self, session), training.copies, self._basis)
            return self._fit_in(session, columns)

        self._adopt(training.run(work))
        return self

    @property
    def _copies(self) -> int:
        """How many folds a fit solves together."""
        return 1

    @property
    def _basis(self) -> int | None:
        return None

    @property
    def _cache_bytes(self) -> float | None:
        return None

    def _training(
        self, X: TrainingRows, y: Column, weight: Column, client: ClientChoice, progress: Listener | None
    ) -> Training:
        self.parameters()
        task = TASKS[self.type]
        features = self.kernel if isinstance(self.kernel, FeatureMap) else None
        given = training_input(self.__class__, task, features is not None and features.takes_text, X, y, weight)
        settings = Settings(
            client=client,
            n_jobs=self.n_jobs,
            work_dir=None if self.work_dir is None else Location.of(self.work_dir),
            listener=progress or (Printer() if self.verbose else None),
            partitions=self.partitions,
            by_locality=self.partitioning == "locality",
            cache_bytes=self._cache_bytes,
            max_time=getattr(self, "max_time", None),
            study=study_of(given.rows),
        )
        return Training(given, features, task == "classification", settings, self._copies)

    def _check_against(self, session: Session) -> None:
        """Raise if a parameter does not suit the data."""

    def _train(self, session: Session) -> Model:
        raise NotImplementedError

    def _fit_in(self, session: Session, columns: Columns) -> Fitted:
        model = self._train(session)
        model.n_inputs = columns.n_inputs
        model.feature_names = columns.names
        model.features = columns.features
        return Fitted(model, session.run())

    def _adopt(self, fitted: Fitted) -> None:
        self._hold(fitted.model)
        self.run_ = fitted.run

    def _hold(self, model: Model) -> None:
        self.model_: Model = model
        self.__dict__.pop("n_features_in_", None)
        self.__dict__.pop("feature_names_in_", None)
        if model.n_inputs:
            self.n_features_in_ = model.n_inputs
        if model.feature_names is not None:
            self.feature_names_in_ = np.array(model.feature_names, object)

    @classmethod
    def _of(cls, model: Model) -> Self:
        """The fitted estimator that holds `model`."""
        estimator = cls(**model.parameters)
        estimator.parameters()
        estimator._hold(model)
        return estimator

    # The fitted model

    @property
    def _model(self) -> Model:
        if "model_" not in self.__dict__:
            raise NotFittedError(f"This {self.__class__.__name__} instance is not fitted yet. Call 'fit' first.")
        return self.model_

    def _current_model(self) -> Model:
        model = self._model
        for name in CHANGEABLE:
            if name in self.__dict__ and model.parameters.get(name) != self.__dict__[name]:
                model = dataclasses.replace(model, parameters=model.parameters | {name: self.parameters()[name]})
        return model

    @property
    def certificate_(self) -> Certificate | None:
        return self._model.certificate

    def save(self, path: str | os.PathLike[str] | Location, storage_options: dict[str, Any] | None = None) -> None:
        """Write the model file, whole or not at all. `dsvm.load` reads it."""
        from dsvm.model.file import write_model

        write_model(self._current_model(), Location.of(path, storage_options))

    def export(
        self, path: str | os.PathLike[str] | Location, to: str = "onnx", storage_options: dict[str, Any] | None = None
    ) -> None:
        """Write the model for another tool, `onnx` or `libsvm`, as `dsvm export --overwrite` does."""
        from dsvm.model.exports import export

        export(self._current_model(), to, Location.of(path, storage_options), overwrite=True)

    # Predicting

    def _apply(self, interpret: Interpretation, X: Rows) -> Predicted:
        model = self._current_model()
        if is_lazy(X):
            from dsvm.estimators.lazy.prediction import predict_lazily

            return predict_lazily(self._chunk_predictor(interpret), X, interpret(model, model.no_values()))
        is_loaded = "run_" not in self.__dict__
        return answer(model, interpret, X, rows_to_predict(self, model, X), self.n_jobs, is_served=is_loaded)

    def _apply_beside_labels(self, interpret: Interpretation, X: Lazy, y: Column, weight: Column) -> Block:
        """A block whose X is the results, for a score. Rows and labels are evaluated together."""
        from dsvm.estimators.lazy.prediction import predict_beside_labels

        empty = interpret(self._current_model(), self._model.no_values())
        return predict_beside_labels(self._chunk_predictor(interpret), X, y, weight, empty)

    def _chunk_predictor(self, interpret: Interpretation) -> Callable[[Rows], np.ndarray]:
        return partial(_apply_to_chunk, self.__class__, sendable(self._current_model()), interpret)


def raw_values(model: Model, values: np.ndarray) -> np.ndarray:
    return values


def _apply_to_chunk(kind: type[KernelMachine], model: Model, interpret: Interpretation, X: Rows) -> np.ndarray:
    estimator = kind._of(model)
    estimator.n_jobs = 1  # Dask runs the chunks side by side
    return estimator._apply(interpret, X)
