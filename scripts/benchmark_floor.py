"""Count a fit's kernel entries, and time them at the machine's best rate. That tells a slow loop from wasted work."""

import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

from dsvm.kernels.choice import backend_for
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Matrix, Precision, Weights
from dsvm.threads import Team, usable_cores

TARGETS, SOURCES = 8192, 2048


def entry_seconds(kernel: Kernel, X: Matrix, dtype: Precision) -> float:
    """For one entry of a large product among the rows of X, on all cores, without pruning."""
    rows = np.arange(0, X.shape[0], X.shape[0] // TARGETS + 1)
    backend = backend_for(kernel, X[rows[::4]])
    A = backend.prepare(X, rows, rows, dtype)
    targets = np.arange(len(rows))
    W = Weights.of(targets[:SOURCES], np.ones(len(targets[:SOURCES])))
    times = []
    with Team(usable_cores()).working():
        for _ in range(5):
            began = time.perf_counter()
            backend.product(A, targets, A, W)
            times.append(time.perf_counter() - began)
    return min(times) / (len(targets) * len(W.row))


def floor(fit: Callable[[], Any], X: Matrix) -> dict[str, float]:
    counts: dict[Precision, list[int]] = {np.float32: [], np.float64: []}

    def count(_: Team, entries: int, itemsize: int) -> None:
        counts[np.float32 if itemsize == 4 else np.float64].append(entries)

    with patch.object(Team, "count_entries", count):
        model = fit().model_
    kernel = model.expansion.kernel
    if kernel.name == "linear":  # its products need no entries
        return {}
    return {
        "one_sweep": X.shape[0] * len(model.ids),
        "entries": sum(map(sum, counts.values())),
        "entry_seconds": sum(sum(found) * entry_seconds(kernel, X, dtype) for dtype, found in counts.items() if found),
    }
