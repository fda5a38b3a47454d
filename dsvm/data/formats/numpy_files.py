"""NumPy's .npy and .npz files, a block of rows at a time and without pickle."""

import math
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block
from dsvm.data.checks import check_shapes, require_finite
from dsvm.data.columns import listing
from dsvm.data.formats.batches import Request
from dsvm.errors import InputError

BATCH_BYTES = 16 << 20


class _Npy:
    """An array that stays in its file."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        npy = np.lib.format
        major_version, _ = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
        self.shape, self.is_by_column, self.dtype = read_header(file)
        self.file = file
        self.name = name
        self.origin = file.tell()
        if self.dtype.hasobject:
            raise InputError(f"{name} holds pickled objects, which dsvm never loads. Save numbers or strings")

    def _values(self, first: int, count: int) -> np.ndarray:
        self.file.seek(self.origin + first * self.dtype.itemsize)
        raw = self.file.read(count * self.dtype.itemsize)
        if len(raw) < count * self.dtype.itemsize:
            raise InputError(f"{self.name} is truncated")
        return np.frombuffer(raw, self.dtype)

    def __getitem__(self, rows: slice) -> np.ndarray:
        count = rows.stop - rows.start
        width = math.prod(self.shape[1:])
        if self.is_by_column:
            return np.column_stack([self._values(j * self.shape[0] + rows.start, count) for j in range(width)])
        return self._values(rows.start * width, count * width).reshape(count, width)


def _blocks(name: str, X: _Npy | sparse.csr_array, **columns: _Npy) -> Iterator[Block]:
    check_shapes(name, X, **columns)
    n_rows = X.shape[0]
    row_values = X.shape[1] if isinstance(X, _Npy) else X.nnz // n_rows + 1
    step = max(BATCH_BYTES // (8 * row_values), 1)
    for start in range(0, n_rows, step):
        rows = slice(start, min(start + step, n_rows))
        parts = {"X": X[rows]} | {role: column[rows].ravel() for role, column in columns.items()}
        for role, values in parts.items():
            require_finite(values, f"{name}: {role}", start)
            if values.dtype.kind == "S":
                parts[role] = np.char.decode(values)
        yield Block(ids=np.arange(rows.start, rows.stop), **parts)


def read_npy(file: IO[bytes], request: Request) -> Iterator[Block]:
    """`target` and `weight` are positions of columns, which a file with only the model's features does not have."""
    X = _Npy(file, request.name)
    check_shapes(request.name, X)
    width = X.shape[1]
    positions = {}
    for role, key in (("y", request.reading.target), ("weight", request.reading.weight)):
        if key is None or width == request.expected.n_features:
            continue
        if not isinstance(key, int) or not -width <= key < width:
            raise InputError(f"{request.name} has {width} unnamed columns, so {key!r} is not the position of one")
        positions[role] = key
    for block in _blocks(request.name, X):
        columns = {role: block.X[:, position] for role, position in positions.items()}
        yield Block(np.delete(block.X, list(positions.values()), axis=1), block.ids, **columns)


def read_npz(file: IO[bytes], request: Request) -> Iterator[Block]:
    with zipfile.ZipFile(file) as archive:
        members = [member.removesuffix(".npy") for member in archive.namelist()]
        if {"format", "shape", "data"} <= set(members):  # written by scipy.sparse.save_npz
            file.seek(0)
            X = sparse.csr_array(sparse.load_npz(file), dtype=np.float64)
            X.check_format()
            X.sum_duplicates()
            yield from _blocks(request.name, X)
            return
        roles = _roles(members, request)
        arrays = {role: _Npy(archive.open(f"{member}.npy"), request.name) for role, member in roles.items()}
        yield from _blocks(request.name, **arrays)


def _roles(members: list[str], request: Request) -> dict[str, str]:
    """The member that holds each of X, y and weight."""
    reading = request.reading
    features = "x" if "x" in members and "X" not in members else "X"
    labels = [name for name in ("y", "Y") if name in members]
    roles = dict(zip(("X", "y"), reading.arrays or (features, *labels), strict=False))
    if reading.weight is not None:
        roles["weight"] = str(reading.weight)
    for role, member in roles.items():
        if member not in members:
            key = "weight" if role == "weight" else "arrays"
            raise InputError(
                f"{request.name} has no array {member!r}. Set data.{key}; its arrays are: {listing(members)}"
            )
    return roles
