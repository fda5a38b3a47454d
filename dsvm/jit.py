"""How dsvm compiles: cached on disk, and without the GIL so that threads and Dask's heartbeat keep running."""

import hashlib
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., object])
njit: Any = numba.njit  # its stubs leave out the options used here
# As arguments between compiled functions. For each of Python's own constants, numba would compile the callee anew.
ZERO, FALSE, TRUE = cast(tuple[int, bool, bool], (np.int64(0), np.False_, np.True_))
PACKAGE = Path(__file__).parent


def _imported_files(source: str) -> Iterator[Path]:
    """The files of this package that a module's source imports. A package stands for all of its modules."""
    for name in re.findall(r"\n(?:from|import) dsvm\.([\w.]+)", source):
        path = PACKAGE.joinpath(*name.split("."))
        yield from path.glob("*.py") if path.is_dir() else [path.with_suffix(".py")]


@cache
def _read(file: Path) -> tuple[str, frozenset[Path]]:
    source = file.read_text(encoding="utf-8")
    return source, frozenset(_imported_files(source))


@cache
def _source_digest(file: Path) -> str:
    """Of a module and all that it imports, which holds every helper and constant that its machine code can contain."""
    reached, waiting = set[Path](), {file}
    while waiting:
        reached |= waiting
        waiting = {imported for path in waiting for imported in _read(path)[1]} - reached
    return _digest("".join(_read(path)[0] for path in sorted(reached)))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class _MachineCodeFiles:
    """One function's machine code on disk, in files that are named by its sources and its signature.

    numba's own files notice a change in the defining module only. They are also numbered through a shared index, so
    two processes that compile different signatures at once can each leave its code under the other's number.
    """

    def __init__(self, folder: str, function: Callable[..., object]) -> None:
        self.folder = Path(folder)
        self.name = f"{function.__module__}.{function.__name__}"
        self.sources = _source_digest(Path(inspect.getfile(function)))  # now, in case they change while this runs

    def _files(self, key: object) -> IndexDataCacheFile:
        name = f"{self.name}-{self.sources}-{_digest(repr(key))}"
        return IndexDataCacheFile(str(self.folder), name, self.sources)

    def exist(self) -> bool:
        return any(self.folder.glob(f"{self.name}-{self.sources}-*.nbi"))

    def load(self, key: object) -> object:
        return self._files(key).load(key)

    def save(self, key: object, code: object) -> None:
        with suppress(OSError):  # a full disk only means compiling again
            self._files(key).save(key, code)
            for path in self.folder.glob(f"{self.name}-*.nb[ic]"):
                if self.sources not in path.name:
                    path.unlink()


class _Cache(FunctionCache):
    def load_overload(self, sig: object, target_context: Any) -> object:
        """numba would first load all that it can compile, which takes longer than a small fit. Running needs less."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _compile(function: F, **options: object) -> F:
    dispatcher = njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    with suppress(RuntimeError):  # numba found no writable folder for its cache
        store: Any = _Cache(function)
        store._cache_file = _MachineCodeFiles(store.cache_path, function)
        dispatcher._cache = store
    return dispatcher


def is_on_disk(function: Any) -> bool:
    """Whether an earlier process left machine code for this compiled function."""
    files = getattr(function._cache, "_cache_file", None)
    return files is not None and files.exist()


def compiled(function: F) -> F:
    """Compile on first use. No fast-math flag is set: infinite bounds and summation order both matter here.

    The function must return no array. numba runs Python code to wrap one, and crashes if Ctrl-C arrives there.
    """
    return _compile(function)


def bare(function: F) -> F:
    """Like `compiled`, for hot loops that allocate nothing: arrays are then not reference-counted."""
    return _compile(function, _nrt=False)


def reordered(function: F) -> F:
    """Like `bare`, for sums that may be added up in any order, which lets them vectorise."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract"})


def inlined(function: F) -> F:
    """A helper that only compiled code calls; it is cached as part of its callers."""
    return njit(function, error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def step(function: F) -> F:
    """Like `inlined`, for a helper that allocates nothing."""
    return njit(function, error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
