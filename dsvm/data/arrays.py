"""NumPy's .npy and .npz files, a block of rows at a time and without pickle."""

import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block
from dsvm.data.cells import listing
from dsvm.data.matrices import check_shapes, require_finite
from dsvm.data.options import Reading
from dsvm.errors import InputError

BATCH_BYTES = 16 << 20


class _Npy:
    def __init__(self, file: IO[bytes], name: str) -> None:
        formats = np.lib.format
        read_header = (
            formats.read_array_header_1_0 if formats.read_magic(file)[0] == 1 else formats.read_array_header_2_0
        )
        self.shape, self.by_column, self.dtype = read_header(file)
        self.file, self.name, self.origin = file, name, file.tell()
        if self.dtype.hasobject:
            raise InputError(f"{name} holds pickled objects, which dsvm never loads. Save numbers or strings")

    def _values(self, first: int, count: int) -> np.ndarray:
        self.file.seek(self.origin + first * self.dtype.itemsize)
        raw = self.file.read(count * self.dtype.itemsize)
        if len(raw) < count * self.dtype.itemsize:
            raise InputError(f"{self.name} is truncated")
        return np.frombuffer(raw, self.dtype)

    def __getitem__(self, rows: slice) -> np.ndarray:
        count, width = rows.stop - rows.start, int(np.prod(self.shape[1:]))
        if self.by_column:
            return np.column_stack([self._values(j * self.shape[0] + rows.start, count) for j in range(width)])
        return self._values(rows.start * width, count * width).reshape(count, width)


def _blocks(name: str, X: _Npy | sparse.csr_array, **columns: _Npy) -> Iterator[Block]:
    check_shapes(name, X, **columns)
    n_rows = X.shape[0]
    step = max(BATCH_BYTES // (8 * (X.shape[1] if isinstance(X, _Npy) else X.nnz // n_rows + 1)), 1)
    for start in range(0, n_rows, step):
        rows = slice(start, min(start + step, n_rows))
        parts = {"X": X[rows]} | {role: column[rows].ravel() for role, column in columns.items()}
        for role, values in parts.items():
            require_finite(values, f"{name}: {role}", start)
            if values.dtype.kind == "S":
                parts[role] = np.char.decode(values)
        yield Block(ids=np.arange(rows.start, rows.stop), **parts)


def read_npy(file: IO[bytes], name: str, reading: Reading, bare_width: int | None) -> Iterator[Block]:
    """`target` and `weight` are positions of columns, which a file of `bare_width` columns does not have."""
    X = _Npy(file, name)
    keys = {} if X.shape[1:] == (bare_width,) else {"y": reading.target, "weight": reading.weight}
    for block in _blocks(name, X):
        positions = {}
        for role, key in keys.items():
            if isinstance(key, int) and -X.shape[1] <= key < X.shape[1]:
                positions[role] = key
            elif key is not None:
                raise InputError(f"{name} has {X.shape[1]} unnamed columns, so {key!r} is not the position of one")
        columns = {role: block.X[:, position] for role, position in positions.items()}
        yield Block(np.delete(block.X, list(positions.values()), axis=1), block.ids, **columns)


def read_npz(file: IO[bytes], name: str, reading: Reading) -> Iterator[Block]:
    with zipfile.ZipFile(file) as archive:
        members = [member.removesuffix(".npy") for member in archive.namelist()]
        if {"format", "shape", "data"} <= set(members):  # written by scipy.sparse.save_npz
            file.seek(0)
            X = sparse.csr_array(sparse.load_npz(file), dtype=np.float64)
            X.check_format()
            X.sum_duplicates()
            yield from _blocks(name, X)
            return
        found = ["x" if "x" in members and "X" not in members else "X", *[m for m in ("y", "Y") if m in members][:1]]
        roles = dict(zip(("X", "y"), reading.arrays or found, strict=False))
        roles |= {} if reading.weight is None else {"weight": str(reading.weight)}
        for role, member in roles.items():
            if member not in members:
                key = "weight" if role == "weight" else "arrays"
                raise InputError(f"{name} has no array {member!r}. Set data.{key}; its arrays are: {listing(members)}")
        yield from _blocks(name, **{role: _Npy(archive.open(f"{m}.npy"), name) for role, m in roles.items()})
