"""What every matrix must satisfy, wherever it is read from."""

from typing import Protocol

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Matrix
from dsvm.errors import InputError


class Shaped(Protocol):
    """An array whose values need not be in memory."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...


def check_shapes(where: str, X: Shaped, **columns: Shaped | None) -> None:
    if len(X.shape) != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise InputError(f"{where}: X must be a 2-D array of numbers with rows and columns, not {X.dtype} {X.shape}")
    n_rows = X.shape[0]
    for name, column in columns.items():
        if column is None:
            continue
        if column.shape not in ((n_rows,), (n_rows, 1)) or column.dtype.kind not in "biufOSTU":
            raise InputError(f"{where}: X has {n_rows} rows, but {name} is {column.dtype} with shape {column.shape}")


def require_finite(values: Matrix, where: str, first_row: int = 0) -> None:
    stored = values.data if isinstance(values, sparse.csr_array) else values
    if stored.dtype.kind != "f" or np.isfinite(stored).all():
        return
    at = tuple(np.argwhere(~np.isfinite(stored))[0])
    kind = "NaN" if np.isnan(stored[at]) else "infinite"
    if isinstance(values, sparse.csr_array):
        at = (np.searchsorted(values.indptr, at[0], side="right") - 1, values.indices[at[0]])
    column = f", column {at[1]}" if len(at) == 2 else ""
    raise InputError(f"{where}, row {first_row + at[0] + 1}{column}: {kind} value")
