"""What LIBSVM's svm-train does: train on a file of its format and write its model, or cross-validate."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, cast

import numpy as np

from dsvm.data.files import check_replaceable
from dsvm.data.location import Location
from dsvm.data.preprocessing.sources import source_of
from dsvm.estimators.calibration import CALIBRATION_FOLDS
from dsvm.estimators.cross_prediction import cross_predict
from dsvm.estimators.svm import SVM
from dsvm.jobs.config import Data
from dsvm.jobs.estimator import build_estimator
from dsvm.jobs.inputs import Training, read_training
from dsvm.jobs.libsvm_lines import Agreement, laplace_lines, solution_lines
from dsvm.jobs.progress import Progress
from dsvm.model.libsvm import write_libsvm

OUTLIER_DEVIATIONS = 5  # as in LIBSVM: larger residuals do not count for the Laplace scale


class Result(NamedTuple):
    lines: list[str]
    is_converged: bool


@contextmanager
def _prepared(section: Mapping[str, object], path: str, progress: Progress) -> Iterator[tuple[SVM, Training]]:
    estimator = cast(SVM, build_estimator(section))
    with tempfile.TemporaryDirectory(prefix="dsvm-") as scratch:
        training = read_training(Data(train=path, format="svmlight"), estimator, Location.of(scratch), progress)
        if training.recipe.index_base == 0 and estimator.gamma == "auto":  # LIBSVM does not count a feature 0
            estimator.set_params(gamma=1 / max(training.recipe.n_features - 1, 1))
        if section.get("class_weight"):
            _drop_absent_classes(estimator, set(_written_labels(training).tolist()), progress)
        yield estimator, training


def _drop_absent_classes(estimator: SVM, labels: set[float], progress: Progress) -> None:
    """As in LIBSVM, their weights are no error."""
    weights = estimator.get_params()["class_weight"]
    for label in weights.keys() - labels:
        progress.warn(f"the class {label} has a weight, but no row")
    estimator.set_params(class_weight={label: weights[label] for label in weights.keys() & labels})


def _written_labels(training: Training) -> np.ndarray:
    """Of every row, as numbers. One-class training ignores them, but its folds are scored against them."""
    recipe = training.recipe.model_copy(update={"task": "regression"})
    parts = source_of(recipe, training.dataset, "labelled").scan(with_rows=False)
    return np.concatenate([np.asarray(rows.y, float) for rows in parts])


def train(
    section: Mapping[str, object], path: str, output: Location, with_probabilities: bool, progress: Progress
) -> Result:
    """`section` is a config's `model:`. Like LIBSVM, it replaces an earlier model unasked."""
    check_replaceable(output, overwrite=True, inputs=[Location.of(path)], folder=False)
    with _prepared(section, path, progress) as (estimator, training):
        model = estimator.fit(training.rows, client=False, progress=progress).model_
        model.recipe = training.recipe
        labels = _written_labels(training)
        class_sizes = Counter(labels.tolist() if model.classes is not None else ())
        if model.classes is not None:
            model.precedence = model.classes.searchsorted(_libsvm_order(list(class_sizes)))
        lines = list(solution_lines(model, class_sizes))
        laplace_scale = None
        if with_probabilities and model.task == "regression":
            predicted = cross_predict(estimator, training.rows, CALIBRATION_FOLDS, progress).predicted
            laplace_scale = _laplace_scale(labels - predicted)
            lines += laplace_lines(laplace_scale)
        write_libsvm(model, output, laplace_scale)
    return Result(lines, model.certificate is not None and model.certificate.converged)


def _libsvm_order(labels: list[float]) -> list[float]:
    """That of first appearance, except that +1 comes before -1."""
    return [1.0, -1.0] if labels == [-1, 1] else labels


def _laplace_scale(residuals: np.ndarray) -> float:
    sizes = np.abs(residuals)
    deviation = np.sqrt(2) * sizes.mean()
    return float(sizes[sizes <= OUTLIER_DEVIATIONS * deviation].mean())


def cross_validate(section: Mapping[str, object], path: str, n_folds: int, progress: Progress) -> Result:
    with _prepared(section, path, progress) as (estimator, training):
        predicted, is_converged = cross_predict(estimator, training.rows, n_folds, progress)
        lines = Agreement(predicted, _written_labels(training)).of_folds(training.recipe.task)
    return Result(lines, is_converged)
