"""From the containers that callers use to blocks and sources."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block, Matrix, Source
from dsvm.errors import InputError
from dsvm.kernels.maps import FeatureMap


def library_of(X: Any) -> str:
    """Tells Dask and zarr containers apart without importing either."""
    return type(X).__module__.partition(".")[0]


def is_lazy(X: Any) -> bool:
    return library_of(X) in ("dask", "dask_expr", "zarr")


def as_matrix(X: Any) -> Matrix:
    """Float and C-ordered, or canonical CSR. The caller's arrays are never changed."""
    dtype = X.dtype if X.dtype in (np.float32, np.float64) else np.float64
    if not sparse.issparse(X):
        return np.ascontiguousarray(X, dtype)
    X = sparse.csr_array(X, dtype=dtype)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def as_text(X: Any) -> np.ndarray:
    texts = np.asarray(X, object)
    texts = texts[:, 0] if texts.ndim == 2 and texts.shape[1] == 1 else texts
    if texts.ndim != 1 or not all(isinstance(text, str) for text in texts):
        raise InputError("a string kernel takes one string per row")
    return texts


def as_labels(y: np.ndarray) -> np.ndarray:
    """Labels in an array of objects, as a NumPy type of their own."""
    if y.dtype.kind not in "OT":
        return y
    labels = y.tolist()
    if len({isinstance(label, str) for label in labels}) > 1 or (y := np.array(labels)).dtype == object:
        raise InputError("Unknown label type: y mixes text with numbers or missing values")
    return y


def as_dask(X: Any) -> Any:
    """A Dask array whose chunks are whole rows, of known number."""
    import dask.array as da

    if hasattr(X, "to_dask_array") and library_of(X) != "zarr":
        X = X.to_dask_array(lengths=True)
    X = da.from_zarr(X) if library_of(X) == "zarr" else da.asarray(X if is_lazy(X) else np.asarray(X))
    X = X[...].compute_chunk_sizes() if np.isnan(sum(X.shape)) else X
    return X.rechunk({1: -1}) if X.ndim == 2 else X


def _block(X: Any, y: Any, weight: Any, first: int) -> Block:
    y, weight = None if y is None else as_labels(np.asarray(y)), None if weight is None else np.asarray(weight, float)
    try:
        return Block(as_matrix(X), np.arange(first, first + X.shape[0]), y, weight)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold only numbers: {error}") from None


@dataclass(frozen=True)
class DaskPiece:
    """A cluster computes `delayed` itself, so no file system need be shared."""

    delayed: Any

    def load(self) -> Block:
        return self.delayed.compute(scheduler="synchronous" if not _has_futures(self.delayed) else None)


def _has_futures(collection: Any) -> bool:
    from distributed import futures_of

    return bool(futures_of(collection))


class DaskSource:
    paths = ()

    def __init__(self, X: Any, y: Any, weight: Any) -> None:
        self.X, self.columns = as_dask(X), [None if a is None else as_dask(a) for a in (y, weight)]
        if self.X.ndim != 2 or any(a is not None and a.shape != self.X.shape[:1] for a in self.columns):
            raise InputError("X must have two dimensions, and y and the weights one entry for each of its rows")
        self.n_rows, self.n_features = self.X.shape

    def pieces(self, max_bytes: int) -> list[DaskPiece]:
        import dask

        most = max(self.X.shape[0] if sparse.issparse(self.X._meta) else max_bytes // (8 * self.n_features), 1)
        sizes = tuple(min(most, n - start) for n in self.X.chunks[0] for start in range(0, n, most))
        arrays = [None if a is None else a.rechunk({0: sizes}).to_delayed().ravel() for a in (self.X, *self.columns)]
        parts = ([None if a is None else a[i] for a in arrays] + [sum(sizes[:i])] for i in range(len(sizes)))
        return [DaskPiece(dask.delayed(_block)(*part)) for part in parts]


def lazy_source(X: Any, y: Any, weight: Any) -> Source:
    if library_of(X) != "zarr":
        return DaskSource(X, y, weight)
    from dsvm.data.store.foreign import ZarrSource

    y, weight = (a if a is None or library_of(a) == "zarr" else as_labels(np.asarray(a)) for a in (y, weight))
    return ZarrSource(X, y, weight)


def mapped(block: Block, features: FeatureMap) -> Block:
    return Block(as_matrix(features.transform(block.X)), block.ids, block.y, block.weight)


@dataclass(frozen=True)
class MappedPiece:
    piece: Any
    features: FeatureMap

    def load(self) -> Block:
        return mapped(self.piece.load(), self.features)


@dataclass(frozen=True)
class MappedSource:
    source: Source
    features: FeatureMap

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    def pieces(self, max_bytes: int) -> Sequence[MappedPiece]:
        return [MappedPiece(piece, self.features) for piece in self.source.pieces(max_bytes // 16)]


def with_features(data: Block | Source, features: FeatureMap | None) -> Any:
    if features is None:
        return data
    return mapped(data, features) if isinstance(data, Block) else MappedSource(data, features)


def _call(X: Any, method: Callable[[Any], np.ndarray], empty: np.ndarray) -> np.ndarray:
    return method(X) if X.shape[0] else empty


def lazily(method: Callable[[Any], np.ndarray], X: Any, empty: np.ndarray) -> Any:
    """A Dask array of `method` on each chunk of rows; `empty` is its result for no rows."""
    import dask
    import dask.array as da

    method = dask.delayed(method, traverse=False)
    if hasattr(X, "map_partitions"):
        parts, sizes = X.to_delayed(), X.map_partitions(len).compute()
    elif library_of(X) == "zarr":
        pieces: Any = lazy_source(X, None, None).pieces(32_000_000)
        parts, sizes = (
            [dask.delayed(p.load, traverse=False)().X for p in pieces],
            [p.span[1] - p.span[0] for p in pieces],
        )
    else:
        X = X.rechunk({1: -1})
        parts, sizes = X.to_delayed().ravel(), X.chunks[0]
    results = (dask.delayed(_call)(part, method, empty) for part in parts)
    return da.concatenate(
        [da.from_delayed(r, (n, *empty.shape[1:]), empty.dtype) for r, n in zip(results, sizes, strict=True)]
    )
