"""Dense matrix products on the calling thread's team, since BLAS's own threads know nothing of `n_jobs`."""

from collections.abc import Callable

import numpy as np

from dsvm.planner.basis import BLOCK
from dsvm.threads import single_threaded_blas, team


def blocks(count: int, size: int = BLOCK) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def for_blocks(function: Callable[[slice], None], count: int) -> None:
    with single_threaded_blas():
        team().map(function, blocks(count))


def add_gram(total: np.ndarray, A: np.ndarray) -> None:
    """Add AᵀA to the lower triangle of `total`. What lies above that is left undefined."""
    cuts = blocks(len(total))

    def add(pair: tuple[slice, slice]) -> None:
        rows, columns = pair
        total[rows, columns] += A[:, rows].T @ A[:, columns]

    with single_threaded_blas():
        team().map(add, [(rows, columns) for i, rows in enumerate(cuts) for columns in cuts[: i + 1]])
