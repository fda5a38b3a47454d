"""How far a small change of β can move the gradient of any row, without looking at that row.

A definite kernel is an inner product, so by Cauchy and Schwarz |Σ Δᵢ K(x, xᵢ)| ≤ √K(x, x) √(ΔᵀKΔ). For a radial one,
K(x, x) is the same everywhere.
"""

import math

import numpy as np

from dsvm.cascade.batch import Batch
from dsvm.kernels.rows import Weights
from dsvm.partitions.partitioned import Partitions
from dsvm.partitions.positions import distinct
from dsvm.partitions.shared_rows import Message
from dsvm.planner.certification import FLOAT64_NOISE
from dsvm.runtime.tasks import Ref, task

MARGIN = 1.001  # error bounds are kept in float32


def _lengths(message: Ref[Message], batch: Batch) -> np.ndarray:
    """√(ΔᵀKΔ) for each problem, rounded up."""
    B, W = message.get()
    n_problems = len(batch.problems)
    products = batch.backend.product(B, np.arange(len(B.ids)), B, W, n_problems)
    squares = np.bincount(W.column, W.value * products[W.row, W.column], n_problems)
    masses = np.bincount(W.column, np.abs(W.value), n_problems)
    return np.sqrt(np.maximum(squares, 0) + FLOAT64_NOISE * batch.backend.kernel.diagonal() * masses**2)


def drift_bound(partitions: Partitions, batch: Batch, change: Weights) -> float:
    """For the worst problem. `partitions` hold every row that has moved."""
    kernel = batch.backend.kernel
    if not (kernel.is_radial and kernel.is_definite):
        return math.inf
    if not len(change.row):
        return 0.0
    rows = partitions.fetch(distinct(change.row), batch.backend, np.float64)
    lengths = np.zeros(len(batch.problems))
    for message, _ in rows.publish(change):  # the length of a sum is at most the sum of the lengths
        lengths += partitions.executor.run([task("check", _lengths, message, batch)])[0]
    return MARGIN * math.sqrt(kernel.diagonal()) * float(lengths.max())
