"""What LIBSVM's svm-predict does: write a line for each row of a file in its format, and score the predictions."""

from typing import NamedTuple

import numpy as np

from dsvm.data.files import check_replaceable
from dsvm.data.location import Location
from dsvm.data.options import DataOptions
from dsvm.data.preprocessing.sources import source_of
from dsvm.errors import InputError
from dsvm.jobs.applying import NewData, open_for, stream
from dsvm.jobs.config import Cluster
from dsvm.jobs.libsvm_lines import Agreement, laplace_lines
from dsvm.jobs.progress import Progress
from dsvm.model.libsvm_reader import read_as_libsvm_does
from dsvm.model.model import Model
from dsvm.runtime.choice import open_executor


class _Rows(NamedTuple):
    text: bytes
    agreement: Agreement


def _labels(model: Model, values: np.ndarray, y: np.ndarray | None) -> _Rows:
    predicted = model.predict(values)
    return _Rows("".join(map("{:.17g}\n".format, predicted.tolist())).encode(), Agreement(predicted, np.asarray(y)))


def _probabilities(model: Model, values: np.ndarray, y: np.ndarray | None) -> _Rows:
    """The prediction is then the most probable class."""
    assert model.classes is not None
    shares = model.predict_proba(values)[:, model.precedence]
    predicted = model.classes[model.precedence][shares.argmax(axis=1)]
    rows = np.column_stack([predicted, shares]).tolist()
    text = "".join(" ".join(map("{:g}".format, row)) + "\n" for row in rows)
    return _Rows(text.encode(), Agreement(predicted, np.asarray(y)))


def predict(
    data: Location, model_file: Location, output: Location, with_probabilities: bool, progress: Progress
) -> list[str]:
    """Return the result lines. Like LIBSVM, it replaces an earlier output unasked."""
    check_replaceable(output, overwrite=True, inputs=[data, model_file], folder=False)
    model, laplace_scale = read_as_libsvm_does(model_file)
    has_probabilities = model.sigmoids is not None or laplace_scale is not None
    if with_probabilities and not has_probabilities:
        raise InputError(f"{model_file} has no probabilities: train a classifier or a regressor with -b 1")
    lists_shares = with_probabilities and model.classes is not None
    new_data = NewData(data, DataOptions(format="svmlight"), Cluster(in_process=True))
    parts = []
    with (
        open_for(model, new_data, progress, survey=False) as (dataset, recipe, _),
        open_executor(False) as executor,
        output.replacing() as file,
    ):
        if lists_shares:
            labels = np.asarray(model.classes)[model.precedence]
            file.write(f"labels {' '.join(map(str, labels.tolist()))}\n".encode())
        source = source_of(recipe.model_copy(update={"task": "regression"}), dataset, "labelled")  # labels as numbers
        for _, rows in stream(executor, model, source, _probabilities if lists_shares else _labels, progress):
            file.write(rows.text)
            parts.append(rows.agreement)
    lines = laplace_lines(laplace_scale) if with_probabilities and laplace_scale is not None else []
    return lines + Agreement(*map(np.concatenate, zip(*parts, strict=True))).of_test(model.task)
