"""How each result on a cluster came about, so that any of them can be made again.

Dask repeats a lost task by itself, but not a value that was scattered, nor what a frozen worker still holds.
"""

import io
import itertools
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import cloudpickle
from distributed import Future

from dsvm.runtime.tasks import Task

T_co = TypeVar("T_co", covariant=True)
_serials = itertools.count()


class Call(NamedTuple):
    """A task as bytes, so that Dask never looks inside it, and the scheduler needs no dsvm."""

    phase: str
    payload: bytes
    inputs: tuple["Origin", ...]


class Placement(NamedTuple):
    make: Callable[[], object]
    seat: int  # decides the worker


@dataclass(eq=False)
class Origin:
    """It does not keep the result on the cluster: only a `Remote` does."""

    recipe: Call | Placement | Future
    serial: int = field(default_factory=lambda: next(_serials))  # inputs have lower ones
    holder: "Callable[[], Remote[object] | None]" = field(init=False)


class Remote(Generic[T_co]):
    """A reference to a result on a cluster. Its `future` is None until that is submitted, and again once it is lost."""

    def __init__(self, recipe: Call | Placement | Future) -> None:
        self.origin = Origin(recipe)
        self.origin.holder = weakref.ref(self)
        self.future: Future | None = None

    def get(self) -> T_co:
        raise RuntimeError("only a task can read a result that lies on a cluster")


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.inputs: dict[Origin, int] = {}

    def persistent_id(self, value: object) -> int | None:
        return self.inputs.setdefault(value.origin, len(self.inputs)) if type(value) is Remote else None


def pack(task: Task[object]) -> Call:
    """Each reference among the arguments becomes an input, and its number stands in its place."""
    file = io.BytesIO()
    packer = _Packer(file)
    packer.dump(task.call)
    return Call(task.phase, file.getvalue(), tuple(packer.inputs))


def trace(wanted: Iterable[Origin]) -> tuple[dict[Origin, Future], list[Origin]]:
    """The futures that the `wanted` results can start from, and all that must be submitted on the way, inputs first."""
    futures: dict[Origin, Future] = {}
    lacking: set[Origin] = set()
    waiting = list(wanted)
    while waiting:
        origin = waiting.pop()
        holder = origin.holder()
        if holder is not None and holder.future is not None:
            futures[origin] = holder.future
        elif origin not in lacking:
            lacking.add(origin)
            waiting += origin.recipe.inputs if isinstance(origin.recipe, Call) else ()
    return futures, sorted(lacking, key=lambda origin: origin.serial)
