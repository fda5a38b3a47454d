"""Where tasks run. The algorithm sees only this interface."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar, cast

from dsvm.data.blocks import Block, Piece
from dsvm.data.location import Location
from dsvm.planner.machines import Machines
from dsvm.runtime.mailbox import Mailbox
from dsvm.runtime.tasks import Ready, Ref, Routine, Task, Timing
from dsvm.threads import Team

if TYPE_CHECKING:
    from distributed import Future

T = TypeVar("T")
SOLVING, HELPING = "solve", "help"  # the phases of the tasks that may hold a worker's thread for long
Done: TypeAlias = Callable[[int, T], None]
"""Hears of each task's number and result as it arrives, one at a time."""
Work: TypeAlias = Callable[["Executor", Mailbox], T]


@dataclass(frozen=True)
class Errand(Generic[T]):
    """Work of many short steps. On a cluster it is one task, which other workers help: see `crew.py`."""

    phase: str
    work: Callable[[], Work[T]]  # asked for anew if that task is lost, so that it can go on from the last news
    seconds: float  # roughly, on one thread
    hear: Callable[[object], None] = lambda _: None  # of each piece of news
    is_watched: bool = False  # somebody is waiting for those
    progress: Callable[[], float] = lambda: 0  # by the news so far. Lost workers are borne for as long as it grows
    deadline: float = math.inf  # that the work keeps by itself, on the clock of `time.monotonic`


class Executor(ABC):
    """A lost worker is the executor's concern alone: it makes the lost results again, and the caller sees no more."""

    def __init__(self, team: Team) -> None:
        self.team = team  # the driver's own threads
        self.timings: list[Timing] = []
        self._batches = itertools.count(1)

    @property
    @abstractmethod
    def machines(self) -> Machines: ...

    @property
    @abstractmethod
    def kernel_entries(self) -> int:
        """How many the tasks have computed so far."""

    @abstractmethod
    def run(self, tasks: Sequence[Task[T]], done: Done[T] | None = None, spread: bool = False) -> list[T]:
        """Bring the results here. `spread` deals the tasks out evenly, even if their inputs lie on one worker."""

    @abstractmethod
    def start(self, tasks: Sequence[Task[T]], spread: bool = False) -> list[Ref[T]]:
        """Leave the results where they arise. These tasks may be repeated, so each must give the same result again."""

    @abstractmethod
    def wait(self, refs: Sequence[Ref[object]]) -> None:
        """Return once the results exist."""

    @abstractmethod
    def place(self, makers: Sequence[Callable[[], T]]) -> list[Ref[T]]:
        """Hand over large values that only the driver can make."""

    @abstractmethod
    def borrow(self, future: "Future[T]") -> Ref[T]:
        """A result that someone else had Dask compute."""

    @abstractmethod
    def check_paths(self, locations: Sequence[Location]) -> None:
        """Refuse to go on unless every worker can see these."""

    def delegate(self, errand: Errand[T]) -> T:
        """Here, unless this is a cluster."""
        return errand.work()(self, Mailbox())

    @property
    def idle_helpers(self) -> list[int]:
        """The threads of each other worker that would take a task at once, in the order in which they would."""
        return []

    def derive(self, tasks: Sequence[Task[T]], spread: bool = False) -> list[Ref[T]]:
        """Like `start`, for results that cost less to make again than to send."""
        return self.start(tasks, spread)

    def share(self, value: T) -> Ref[T]:
        """Send once what many tasks need."""
        return self.derive([Task("gather", Ready(value).get)])[0]

    def add_constant(self, value: object) -> None:  # noqa: B027
        """A hint that many tasks will hold this very object, which does not change."""

    def adopt(self, pieces: Sequence[Piece]) -> list[Ref[Block | Piece]]:
        """A source's pieces as tasks' arguments. The rows of a Dask collection are on the workers already."""
        return [self.borrow(piece.future) if hasattr(piece, "future") else Ready(piece) for piece in pieces]

    def set_deadline(self, deadline: float) -> None:
        """At this `time.monotonic()`, running tasks raise `OutOfTime`, and so does waiting for them."""
        self.team.deadline = deadline

    def together(self, routines: Sequence[Routine[T]], between: Callable[[], None] = lambda: None) -> list[T]:
        """Advance the routines in step, so that their tasks share the workers. Returns what each returns."""
        returned: dict[int, T] = {}
        replies = dict.fromkeys(range(len(routines)), cast(Sequence[object], None))
        while replies:
            asked = {}
            for i, reply in replies.items():
                try:
                    asked[i] = routines[i].send(reply)
                except StopIteration as end:
                    returned[i] = end.value
            between()
            results = iter(self.run([task for tasks in asked.values() for task in tasks], spread=True))
            replies = {i: [next(results) for _ in tasks] for i, tasks in asked.items()}
        return [returned[i] for i in range(len(routines))]
