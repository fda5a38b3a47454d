"""The first seconds of a command. The process is the command's own, so it can do what a library should not."""

import gc
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

# scikit-learn imports these whatever it is asked for, which takes longer than all else in a small job.
SELDOM_USED = "pandas", "scipy.stats"


class _Deferred(ModuleType):
    """Stands in for a module, and imports it when one of its names is first used."""

    def __getattr__(self, name: str) -> object:
        self.withdraw()
        return getattr(import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_scikit_learn() -> None:
    """Only it ever sees the stand-ins: any later import gets the module itself."""
    stand_ins = {name: _Deferred(name) for name in SELDOM_USED if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        import_module("sklearn.base")
    finally:
        for stand_in in stand_ins.values():
            stand_in.withdraw()


@contextmanager
def collecting_later() -> Iterator[None]:
    """Imports make no garbage, so none is looked for until `resume_collecting`."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def resume_collecting() -> None:
    if not gc.isenabled():
        gc.freeze()  # the libraries' objects never die, and a collection that walks them stalls the scheduler
        gc.enable()


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Another process compiles what a fit needs last, while this one compiles the rest. They share numba's cache."""
    command = [sys.executable, "-P", "-m", "dsvm.kernels.ahead"]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as helper:
        try:
            yield
        finally:
            helper.kill()
