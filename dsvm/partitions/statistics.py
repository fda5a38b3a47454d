"""One pass over the data for everything that is needed before it is partitioned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dsvm.data.blocks import MOST_CLASSES, Block, matrix_bytes
from dsvm.data.moments import Moments
from dsvm.errors import InputError
from dsvm.jit import reordered
from dsvm.partitions.digest import digest, scrambled
from dsvm.planner import partitions as planner
from dsvm.threads import team

LARGEST_VALUE = 1e140  # whose squares can still be added up in float64


@reordered
def _sums(values: np.ndarray, origin: float) -> tuple[float, float]:
    total = squares = 0.0
    for i in range(len(values)):
        total += values[i] - origin
        squares += (values[i] - origin) ** 2
    return total, squares


def moments_of(values: np.ndarray) -> Moments[float]:
    if not len(values):
        return Moments(0, 0.0, 0.0)
    total, squares = _sums(values, float(values[0]))
    return Moments(len(values), float(values[0]) + total / len(values), squares - total * total / len(values))


@dataclass(frozen=True)
class Tally:
    """The rows that have weight: by class, or as one class where there are none."""

    classes: np.ndarray
    counts: np.ndarray
    weights: np.ndarray
    heaviest: float
    y: Moments[float]

    @classmethod
    def of(cls, y: np.ndarray | None, weight: np.ndarray | None, n: int, classify: bool) -> "Tally":
        if weight is not None and not (weight > 0).all():
            is_kept = weight > 0
            y = None if y is None else y[is_kept]
            weight = weight[is_kept]
            n = len(weight)
        heaviest = 1.0 if weight is None else float(weight.max(initial=0))
        if y is None or not classify:
            moments = moments_of(np.empty(0) if y is None else np.array(y, float))
            return cls(np.zeros(1), np.array([n]), np.array([n if weight is None else weight.sum()]), heaviest, moments)
        classes = _checked(np.unique(y))
        codes = classes.searchsorted(y)
        return cls(classes, np.bincount(codes), np.bincount(codes, weight), heaviest, Moments(0, 0.0, 0.0))

    @classmethod
    def total(cls, parts: Sequence["Tally"]) -> "Tally":
        if len(parts) == 1:
            return parts[0]
        classes, codes = np.unique(np.concatenate([part.classes for part in parts]), return_inverse=True)
        counts = np.bincount(codes, np.concatenate([part.counts for part in parts])).astype(np.int64)
        weights = np.bincount(codes, np.concatenate([part.weights for part in parts]))
        y = sum((part.y for part in parts[1:]), parts[0].y)
        return cls(_checked(classes), counts, weights, max(part.heaviest for part in parts), y)


def _checked(classes: np.ndarray) -> np.ndarray:
    advice = "for a numeric target use a regression model, such as SVR (`type: svr`)"
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise InputError("Input y contains NaN or infinity")
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise InputError(f"Unknown label type: continuous. A classifier needs classes; {advice}")
    if len(classes) > MOST_CLASSES:
        raise InputError(f"the target has more than {MOST_CLASSES} classes; {advice}")
    return classes


@dataclass(frozen=True)
class DataStatistics:
    n_rows: int
    nbytes: int
    entries: Moments[float]  # of all the cells of X
    tally: Tally
    sample: Block
    digest: int

    @classmethod
    def of(cls, block: Block, n_rows: int, classify: bool, hashed: bool) -> "DataStatistics":
        """Count one block of a data set that has about `n_rows` in all."""
        X = block.X
        n = len(block)
        values = X.reshape(-1) if isinstance(X, np.ndarray) else X.data
        step = planner.SUMMED_CELLS
        parts = team().map(lambda i: moments_of(values[i : i + step]), range(0, len(values), step))
        entries = sum(parts, Moments(n * X.shape[1] - len(values), 0.0, 0.0))
        if not np.isfinite(entries.squares):
            _refuse(block, values)
        for name, column in (("y", None if classify else block.y), ("sample_weight", block.weight)):
            if column is not None and (column.dtype.kind not in "biuf" or not np.isfinite(column).all()):
                raise InputError(f"Input {name} contains NaN, infinity or text")
        share = planner.sample_rows(matrix_bytes(X) / max(n, 1)) / n_rows
        sample = block if share >= 1 else block.take((scrambled(block.ids) < share).nonzero()[0])
        tally = Tally.of(block.y, block.weight, n, classify)
        return cls(n, matrix_bytes(X), entries, tally, sample, digest(block) if hashed else 0)

    @classmethod
    def total(cls, parts: Sequence["DataStatistics"]) -> "DataStatistics":
        return cls(
            sum(part.n_rows for part in parts),
            sum(part.nbytes for part in parts),
            sum((part.entries for part in parts[1:]), parts[0].entries),
            Tally.total([part.tally for part in parts]),
            Block.join([part.sample for part in parts]),
            sum(part.digest for part in parts) % 2**64,
        )


def _refuse(block: Block, values: np.ndarray) -> None:
    at = int(np.argmax(~(np.abs(values) < LARGEST_VALUE)))
    row = at // block.X.shape[1] if isinstance(block.X, np.ndarray) else block.X.indptr.searchsorted(at, "right") - 1
    what = "NaN" if np.isnan(values[at]) else "infinity or a value too large for float64"
    raise InputError(f"Input X contains {what}, in row {block.ids[row]}")
