"""The model file's container: an uncompressed zip of JSON and .npy members, each under its own CRC-32."""

import io
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from dsvm.data.blocks import Block, Matrix, Piece, matrix_arrays
from dsvm.data.location import Location
from dsvm.errors import InputError
from dsvm.threads import NPY_HEADERS

FLOATS = ("f4", "f8")
INDICES = ("i4", "i8")
ZIP64_BYTES = 1 << 30  # safely below the 2 GB that a plain member may have


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def within(values: np.ndarray, stop: int) -> bool:
    return not values.size or bool(values.min() >= 0 and values.max() < stop)


@contextmanager
def reading(location: Location) -> Iterator[IO[bytes]]:
    """Open a model file. Whatever goes wrong while it is parsed becomes one `InputError`."""
    try:
        file = location.open()
    except FileNotFoundError:
        raise InputError(f"{location} does not exist") from None
    except Exception as error:
        raise InputError(f"cannot read {location}: {location.redact(error)}") from None
    try:
        with file:
            yield file
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
    except Exception as error:  # zipfile, json and NumPy have a dozen ways to say so
        raise InputError(f"{location} is damaged or cut short: {location.redact(error)}") from None


class Archive(zipfile.ZipFile):
    def put(self, name: str, content: bytes) -> None:
        self.writestr(zipfile.ZipInfo(name), content)  # undated, so that equal models give equal files

    def put_array(self, name: str, array: np.ndarray) -> None:
        with self.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=array.nbytes > ZIP64_BYTES) as member:
            np.lib.format.write_array(member, np.asarray(array, order="C"), (1, 0), allow_pickle=False)

    def put_block(self, folder: str, X: Matrix) -> None:
        for name, array in matrix_arrays(X).items():
            self.put_array(f"{folder}/{name}", array)

    def get(self, name: str) -> bytes:
        """Nothing is compressed, so no member is larger than the file."""
        info = self.getinfo(name)
        require(info.compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
        require(info.file_size == info.compress_size <= self.start_dir, f"{name} is larger than the file")
        return self.read(info)

    def array(
        self, name: str, types: tuple[DTypeLike, ...] = (), shape: tuple[int | None, ...] | None = None
    ) -> np.ndarray:
        """A writable array of one of the `types`, or of any plain one. None in `shape` allows any length."""
        content = self.get(f"{name}.npy")
        stream = io.BytesIO(content)
        require(np.lib.format.read_magic(stream) == (1, 0), f"{name} is not in version 1.0 of the .npy format")
        with NPY_HEADERS:
            found, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
        native = dtype.newbyteorder("=")
        require(native in types if types else dtype.kind in "biufUSMm", f"{name} has the type {dtype}")
        fits = shape is None or (
            len(shape) == len(found) and all(want in (None, got) for want, got in zip(shape, found, strict=True))
        )
        whole = dtype.itemsize and math.prod(found) * dtype.itemsize == len(content) - stream.tell()
        require(fits and whole and not is_fortran, f"{name} has the shape {found}")
        array = np.frombuffer(content, dtype, offset=stream.tell()).reshape(found).astype(native)
        require(dtype.kind != "f" or np.isfinite(array).all(), f"{name} holds NaN or infinity")
        return array

    def block(self, folder: str, ids: np.ndarray, width: int) -> Block:
        if f"{folder}/X.npy" in self.NameToInfo:
            return Block(self.array(f"{folder}/X", FLOATS, (len(ids), width)), ids)
        data = self.array(f"{folder}/data", FLOATS, (None,))
        indices = self.array(f"{folder}/indices", INDICES, data.shape)
        indptr = self.array(f"{folder}/indptr", INDICES, (len(ids) + 1,))
        ordered = indptr[0] == 0 and indptr[-1] == len(data) and (indptr[1:] >= indptr[:-1]).all()
        require(ordered and within(indices, width), f"{folder} has indices out of range")
        block = Block.from_arrays({"data": data, "indices": indices, "indptr": indptr, "ids": ids}, width)
        require(sparse.csr_array(block.X).has_canonical_format, f"{folder} has indices out of order")
        return block

    def checksums(self, folder: str) -> tuple[int, ...]:
        names = (f"{folder}/{name}.npy" for name in ("X", "data", "indices", "indptr"))
        return tuple(self.NameToInfo[name].CRC for name in names if name in self.NameToInfo)


@dataclass(frozen=True)
class Archived:
    """A block of support vectors that stays in the model file until it is needed."""

    location: Location
    folder: str
    ids: np.ndarray
    width: int
    nbytes: int
    checksums: tuple[int, ...]
    copy: Piece | None = None  # in this process's temporary files, so that the model file may go

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"copy": None}

    def load(self) -> Block:
        if self.copy is not None:
            return self.copy.load()
        with reading(self.location) as file, Archive(file) as archive:
            if archive.checksums(self.folder) != self.checksums:
                raise InputError("the file was replaced after this model was loaded from it; load it again")
            return archive.block(self.folder, self.ids, self.width)
