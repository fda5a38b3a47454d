"""Count a fit's kernel entries, and time them at the machine's best rate. That tells a slow loop from wasted work."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from dsvm.kernels import product, table
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.threads import Team, usable_cores

TARGETS, SOURCES = 8192, 2048


def entry_seconds(kernel: Kernel, X: Any, dtype: Any) -> float:
    """For one entry of a large product among the rows of X, on all cores, without pruning."""
    rows = np.arange(0, X.shape[0], X.shape[0] // TARGETS + 1)
    A, targets = kernel.frame(X[rows[::4]]).rows(X, rows, rows, dtype), np.arange(len(rows))
    W, times = Weights.of(targets[:SOURCES], np.ones(len(targets[:SOURCES]))), []
    with Team(usable_cores()).working():
        for _ in range(5):
            began = time.perf_counter()
            kernel.product(A, targets, A, W)
            times.append(time.perf_counter() - began)
    return min(times) / (len(targets) * len(W.row))


def floor(fit: Callable[[], Any], X: Any) -> dict[str, float]:
    counts: dict[Any, list[int]] = {np.float32: [], np.float64: []}

    def counted(function: Callable[..., int], formula: Any, A: Any, *arguments: Any) -> None:
        counts[A.data.dtype.type].append(function(formula, A, *arguments))

    with (
        patch.object(product, "_product", partial(counted, product._product)),
        patch.object(table, "_table", partial(counted, table._table)),
    ):
        model = fit().model_
    kernel = model.expansion.kernel
    if kernel.name == "linear":  # its products need no entries
        return {}
    return {
        "one_sweep": X.shape[0] * len(model.ids),
        "entries": sum(map(sum, counts.values())),
        "entry_seconds": sum(sum(found) * entry_seconds(kernel, X, dtype) for dtype, found in counts.items() if found),
    }
