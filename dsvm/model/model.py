"""A fitted model: everything that prediction, verification and the model file need, without scikit-learn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from dsvm.certificate import Certificate
from dsvm.data.blocks import Matrix
from dsvm.errors import InputError
from dsvm.kernels.maps import FeatureMap
from dsvm.model import pairwise
from dsvm.model.deciding import Boundary, deciding_values
from dsvm.model.expansion import Expansion
from dsvm.model.witness import Witness
from dsvm.planner.prediction import DIRECT_ROWS

if TYPE_CHECKING:
    from dsvm.data.preprocessing.recipe import Recipe

Parameters: TypeAlias = dict[str, Any]
"""An estimator's, by name, as scikit-learn's `get_params` gives them."""
Interpretation: TypeAlias = Callable[["Model", np.ndarray], np.ndarray]
"""From a model's values to what a method returns, such as `Model.predict`."""

TASKS = {
    "svc": "classification",
    "nu-svc": "classification",
    "svr": "regression",
    "nu-svr": "regression",
    "huber-svr": "regression",
    "ls-svr": "regression",
    "one-class": "unsupervised",
    "kernel-pca": "unsupervised",
}
STATISTICS = np.dtype(
    [
        ("unit", "f8"),
        ("objective", "f8"),
        ("norm", "f8"),
        ("free", "i8"),
        ("bounded", "i8"),
        ("steps", "i8"),
        ("width", "f8"),
    ]
)
"""One record per output. β = unit x coefficient, and `norm` is βᵀKβ, and `width` is half of the difference between
the two groups' intercepts in the ν forms."""


class Interpreter:
    """From a model's raw values, [row, output], to what scikit-learn's methods of these names return."""

    type: str
    parameters: Parameters
    classes: np.ndarray | None
    sigmoids: np.ndarray | None
    recipe: "Recipe | None"
    precedence: np.ndarray | None = None
    threshold: float = 0.0

    def predict(self, values: np.ndarray) -> np.ndarray:
        if self.classes is not None and len(self.classes) == 2:
            return self.classes[(values[:, 0] <= -self.threshold).astype(np.intp)]
        if self.classes is not None:
            scores = pairwise.class_scores(values, len(self.classes), self.parameters.get("break_ties", False))
            order = np.arange(len(self.classes)) if self.precedence is None else self.precedence
            return self.classes[order[scores[:, order].argmax(axis=1)]]
        if self.type == "one-class":
            return np.where(values[:, 0] > 0, 1, -1)
        if self.type == "kernel-pca":
            return values
        return values[:, 0] if self.recipe is None else self.recipe.restore_target(values[:, 0])

    def decision_function(self, values: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return values[:, 0]
        if len(self.classes) == 2:
            return -values[:, 0]
        if self.parameters.get("decision_function_shape") == "ovo":
            return values
        return pairwise.class_scores(values, len(self.classes), break_ties=True)

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        if self.sigmoids is None or self.classes is None:
            raise InputError("this model has no probabilities: train a classifier with `probability: true`")
        return pairwise.probabilities(values, self.sigmoids, len(self.classes))


@dataclass
class Model(Interpreter):
    """A classifier has one output per pair of classes, in LIBSVM's order and with its sign."""

    type: str
    parameters: Parameters
    expansion: Expansion
    ids: np.ndarray  # each support vector's row in the training input
    labels: np.ndarray  # and the number of its class, or 0
    sides: np.ndarray  # for each entry of `expansion.W`: which of its row's two variables it is
    statistics: np.ndarray
    n_rows: int
    certificate: Certificate | None = None  # None for a model that another program trained
    classes: np.ndarray | None = None
    class_weight: np.ndarray | None = None
    sigmoids: np.ndarray | None = None  # [pair, (A, B)]
    features: FeatureMap | None = None
    n_inputs: int = 0  # the columns that the caller gives, before any feature map; 0 for text
    feature_names: list[str] | None = None
    recipe: "Recipe | None" = None
    precedence: np.ndarray | None = None  # the order in which classes win tied votes, if a LIBSVM file gave one
    threshold: float = 0.0  # of two classes, the second is predicted where `decision_function` is at least this
    witness: Witness | None = None  # of a model that was trained on a basis

    def __getstate__(self) -> dict[str, object]:
        """Without what is cached."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def task(self) -> str:
        return TASKS[self.type]

    @property
    def has_labels(self) -> bool:
        return self.classes is not None or self.type == "one-class"

    @property
    def margin(self) -> np.ndarray:
        """2 / ‖w‖ in feature space, for each output."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * self.statistics["unit"] / np.sqrt(self.statistics["norm"])

    def self_contained(self) -> Self:
        """The same model, whose pickle holds all its support vectors instead of naming a file."""
        return replace(self, expansion=self.expansion.self_contained())

    def no_values(self) -> np.ndarray:
        """`values` for no rows."""
        return np.empty((0, len(self.statistics)))

    @cached_property
    def columns(self) -> list[str]:
        """The raw columns that prediction needs, if it knows them by name."""
        return self.recipe.inputs if self.recipe is not None and self.recipe.columns else self.feature_names or []

    @cached_property
    def list_columns(self) -> frozenset[str]:
        features = () if self.recipe is None else self.recipe.features
        return frozenset(feature.name for feature in features if feature.kind == "list")

    @cached_property
    def encode_records(self) -> Callable[[Sequence[Mapping[str, object]]], Matrix | None]:
        """The recipe's `RecordEncoder`."""
        from dsvm.data.preprocessing.records import RecordEncoder

        assert self.recipe is not None
        return RecordEncoder(self.recipe)

    def _mapped(self, X: Matrix) -> Matrix:
        return X if self.features is None else self.features.transform(X)

    def values(self, X: Matrix) -> np.ndarray:
        """[row, output] for rows that the recipe has already encoded."""
        return self.expansion(self._mapped(X))

    def values_for_labels(self, X: Matrix) -> np.ndarray:
        """Like `values`, but if `predict` gives labels, only as exact as it needs them to give the same ones."""
        if not self.has_labels:
            return self.values(X)
        boundary = Boundary(2 if self.classes is None else len(self.classes), -self.threshold)
        return deciding_values(self.expansion, self._mapped(X), boundary)

    def apply(self, interpret: Interpretation, X: Matrix, directly: bool = False) -> np.ndarray:
        """`interpret` on the values. For `directly`, see `Expansion.directly`."""
        if X.shape[0] > DIRECT_ROWS and self.expansion.has_many_outputs:
            return self.expansion.in_batches(partial(interpret, self), self._mapped(X))
        if interpret is Model.predict and self.has_labels:
            return self.predict(self.values_for_labels(X))
        return interpret(self, self.expansion.directly(self._mapped(X)) if directly else self.values(X))
