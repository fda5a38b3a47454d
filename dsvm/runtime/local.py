"""The executor on this process's threads."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from dsvm.data.location import Location
from dsvm.memory import local_memory
from dsvm.planner.machines import Machines
from dsvm.runtime.executor import Done, Executor
from dsvm.runtime.tasks import Ready, Ref, Task, Timing
from dsvm.threads import Team, team, usable_cores

if TYPE_CHECKING:
    from distributed import Future

T = TypeVar("T")


class LocalExecutor(Executor):
    def __init__(self, threads: int) -> None:
        super().__init__(Team(threads))
        self._machines = Machines.local(threads, usable_cores(-1), local_memory())

    @property
    def machines(self) -> Machines:
        return self._machines

    @property
    def kernel_entries(self) -> int:
        return self.team.entries

    def run(self, tasks: Sequence[Task[T]], done: Done[T] | None = None, spread: bool = False) -> list[T]:
        batch = next(self._batches)
        lock = threading.Lock()

        def run_one(i: int) -> T:
            began = time.perf_counter()
            result = tasks[i].call()
            thread = threading.current_thread().name
            self.timings.append(Timing(tasks[i].phase, batch, thread, time.perf_counter() - began, 0))
            if done:
                with lock:
                    done(i, result)
            return result

        return self.team.map(run_one, range(len(tasks)))

    def start(self, tasks: Sequence[Task[T]], spread: bool = False) -> list[Ref[T]]:
        return [Ready(result) for result in self.run(tasks)]

    def wait(self, refs: Sequence[Ref[object]]) -> None:
        """`start` has computed them."""

    def place(self, makers: Sequence[Callable[[], T]]) -> list[Ref[T]]:
        return [Ready(make()) for make in makers]

    def borrow(self, future: "Future[T]") -> Ref[T]:
        return Ready(future.result())

    def check_paths(self, locations: Sequence[Location]) -> None:
        """Tasks see what the driver sees."""


class NestedExecutor(LocalExecutor):
    """Inside another executor's task, with that task's threads, memory and deadline."""

    def __init__(self, task_bytes: float) -> None:
        Executor.__init__(self, team())
        self._machines = Machines(1, 1, task_bytes, task_bytes, is_local=True)

    def set_deadline(self, deadline: float) -> None:
        """The team is not this executor's own."""
