"""Everything between raw rows and a kernel's input. It is learnt from the training rows and kept in the model."""

import json
from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from dsvm.data.formats.keys import Reading
from dsvm.data.preprocessing.kinds import STRICT, Feature
from dsvm.errors import InputError

VERSION = 1
LearningTask: TypeAlias = Literal["classification", "regression", "unsupervised"]
ScaleKind: TypeAlias = Literal["none", "standard", "minmax"]
LIBSVM = "libsvm"  # the `origin` of a model that LIBSVM trained
_Key = Annotated[int, Field(ge=0, le=2**63)]


class Recipe(BaseModel):
    """A field that an earlier dsvm did not write has the default that means what it did."""

    model_config = STRICT

    version: Literal[1] = 1
    task: LearningTask
    n_features: int = Field(ge=0, lt=2**31 - 1)  # after encoding; 0 with `text`
    notes: tuple[str, ...] = ()

    # How the training input was read.
    reading: Reading = Reading()
    origin: str = ""
    allow_missing_chunks: bool = False
    index_base: Literal[0, 1] | None = None  # svmlight only
    # A precomputed kernel only: for each training row, the svmlight index of the kernel values against it.
    serials: tuple[Annotated[int, Field(ge=0, lt=2**31)], ...] = ()

    # Tables only.
    columns: tuple[str, ...] = ()
    header: bool = True
    trailing_separator: bool = False
    features: tuple[Feature, ...] = ()
    text: str | None = None
    target: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    time_is_date: bool = False  # or else a number
    time_format: str | None = None  # as a `Calendar`'s
    missing: tuple[str, ...] = ()
    drop_incomplete: bool = False

    labels: dict[str, str] = {}
    text_labels: bool = False
    boolean_labels: bool = False
    classes: tuple[str, ...] = ()  # a table's text labels, which other spellings are matched to
    positive: Literal[0, 1] | None = None  # of two sorted classes, the one that scores and the threshold speak of

    seed: int = Field(default=0, ge=0, lt=2**63)
    n_train: int = Field(default=0, ge=0)
    cuts: dict[str, tuple[_Key, _Key]] = {}  # see holdout.py; empty when no row is left out at random
    test_groups_from: float | None = None  # see boundaries.py
    test_times_from: float | None = None

    # A kernel sees (x - shift) * factor, and the solver (y - target_shift) / target_spread.
    scale: ScaleKind = "none"
    shift: tuple[float, ...] = ()  # empty where a sparse matrix is scaled without shifting
    factor: tuple[float, ...] = ()
    scale_target: bool = False
    target_shift: float = 0.0
    target_spread: float = Field(default=1.0, gt=0)

    @model_validator(mode="after")
    def _consistent(self) -> "Recipe":
        if {len(self.shift), len(self.factor)} - {0, self.n_features} or len(self.shift) > len(self.factor):
            raise ValueError("the scaling does not fit the features")
        if self.columns and sum(feature.width for feature in self.features) != self.n_features:
            raise ValueError("the columns do not fit the features")
        if {*self.inputs, self.target, self.weight, self.group, self.time} - {None, *self.columns} or (
            self.columns and not self.inputs
        ):
            raise ValueError("it names unknown columns")
        if len(self.serials) not in (0, self.n_features):
            raise ValueError("the serial numbers do not fit the features")
        return self

    @staticmethod
    def plain(n_features: int, task: LearningTask, names: Sequence[str] = (), precomputed: bool = False) -> "Recipe":
        """For a model that was fitted on numbers as they were, so that it can read files too."""
        features = tuple(Feature(name=name) for name in names)
        serials = tuple(range(1, n_features + 1)) if precomputed else ()
        return Recipe(task=task, n_features=n_features, columns=tuple(names), features=features, serials=serials)

    def to_json(self) -> str:
        return self.model_dump_json()

    @staticmethod
    def from_json(text: str | bytes) -> "Recipe":
        try:
            return Recipe.model_validate_json(text)
        except ValidationError as error:
            faults = {".".join(map(str, fault["loc"])): fault for fault in error.errors()}
            if "version" in faults:
                found = json.dumps(faults["version"]["input"])[:20]
                raise InputError(
                    f"the model's data recipe has version {found}, and this dsvm reads {VERSION}"
                ) from None
            where, fault = next(iter(faults.items()))
            raise InputError(f"the model's data recipe is damaged: {where[:80]} {fault['msg']}") from None

    @property
    def has_boundaries(self) -> bool:
        return self.test_groups_from is not None or self.test_times_from is not None

    @property
    def is_split(self) -> bool:
        """Whether some usable rows of the training input are not trained on."""
        return bool(self.cuts) or self.has_boundaries

    @property
    def inputs(self) -> list[str]:
        """The columns that prediction needs."""
        return [feature.name for feature in self.features] if self.text is None else [self.text]

    @property
    def feature_names(self) -> list[str] | None:
        """One for each encoded column, such as `age` or `job=farmer`; None for a matrix."""
        if not self.features:
            return None
        return [name for feature in self.features for name in feature.encoded_names]

    @property
    def takes_wider_rows(self) -> bool:
        """A LIBSVM model does not say how wide its rows are."""
        return self.origin == LIBSVM

    @property
    def drops_extra_features(self) -> bool:
        """As svm-scale does with those that its range file lacks."""
        return self.origin == LIBSVM and bool(self.factor)

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """(shift, factor) of each encoded column. For minmax, its training range is shift ± 1 / factor."""
        return np.array(self.shift or np.zeros(self.n_features)), np.array(self.factor or np.ones(self.n_features))

    def restore_target(self, values: np.ndarray) -> np.ndarray:
        return values * self.target_spread + self.target_shift if self.scale_target else values
