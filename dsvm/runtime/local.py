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
    def __init__(self, team: Team, machines: Machines | None = None) -> None:
        super().__init__(team)
        self._machines = machines or Machines.local(team.size, usable_cores(-1), local_memory())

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
            result = self._timed(tasks[i], batch)
            if done:
                with lock:
                    done(i, result)
            return result

        return self.team.map(run_one, range(len(tasks)))

    def _timed(self, task: Task[T], batch: int) -> T:
        began = time.perf_counter()
        result = task.call()
        self.timings.append(Timing(task.phase, batch, self._worker_name(), time.perf_counter() - began, 0))
        return result

    def _worker_name(self) -> str:
        return threading.current_thread().name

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
        super().__init__(team(), Machines(1, 1, task_bytes, task_bytes, is_local=True))

    def set_deadline(self, deadline: float) -> None:
        """The team is not this executor's own."""
