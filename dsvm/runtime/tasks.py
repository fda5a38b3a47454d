"""Tasks, and references to their results."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, ParamSpec, Protocol, TypeAlias, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Ref(Protocol[T_co]):
    """A result, wherever it lies. A task that has it anywhere among its arguments may `get` it."""

    def get(self) -> T_co: ...


@dataclass(frozen=True)
class Ready(Generic[T_co]):
    """A reference to a value in this process."""

    value: T_co

    def get(self) -> T_co:
        return self.value


@dataclass(frozen=True)
class Task(Generic[T_co]):
    phase: str
    call: Callable[[], T_co]


def task(phase: str, function: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> Task[T]:
    return Task(phase, partial(function, *arguments, **options))


class Timing(NamedTuple):
    """One finished task. The tasks of a batch were free to run side by side."""

    phase: str
    batch: int
    worker: str
    seconds: float
    nbytes: int


Routine: TypeAlias = Generator[Sequence[Task[object]], Sequence[object], T]
"""Yields the tasks that it needs next, and is sent their results. See `Executor.together`."""


def results_of(tasks: Sequence[Task[T]]) -> Routine[Sequence[T]]:
    """For `yield from` in a routine."""
    return cast(Sequence[T], (yield tasks))
