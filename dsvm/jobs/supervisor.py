"""Keeping the embedded cluster's workers alive: one that dies, freezes or stays paused is replaced."""

import itertools
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass

from dsvm.errors import RunError
from dsvm.jobs.worker import Introduction
from dsvm.jobs.worker_process import Sighting, WorkerProcess
from dsvm.planner import embedded as limits

log = logging.getLogger("dsvm")


@dataclass
class _Seat:
    """A place in the cluster, which one worker after another fills."""

    worker: WorkerProcess
    early_losses: int = 0  # in a row


class Supervisor:
    def __init__(self) -> None:
        self._names = (f"worker {number}" for number in itertools.count(1))
        self._seats: list[_Seat] = []

    def start(self, workers: int) -> None:
        for _ in range(workers):
            self._seats.append(_Seat(WorkerProcess(next(self._names))))

    def introduce(self, introduction: Introduction) -> None:
        for seat in self._seats:
            seat.worker.introduce(introduction)

    def look(self, sightings: Mapping[str, Sighting], introduction: Introduction) -> None:
        """Replace each worker that needs it. Raise `RunError` once that has proved to be in vain."""
        for seat in self._seats:
            worker = seat.worker
            fault = worker.fault(sightings.get(worker.name), introduction.memory_limit)
            if fault is None:
                continue
            worker.end()
            is_early = time.monotonic() - worker.began < limits.SETTLED_SECONDS or not worker.has_joined
            seat.early_losses = seat.early_losses + 1 if is_early else 1
            if seat.early_losses >= limits.MOST_EARLY_LOSSES:
                raise RunError(
                    f"the embedded cluster's workers keep dying ({seat.early_losses} in a row). The last one {fault}. "
                    "--in-process needs no workers"
                )
            log.warning("replacing %s, which %s", worker.name, fault)
            seat.worker = WorkerProcess(next(self._names))
            seat.worker.introduce(introduction)

    def stop(self) -> None:
        for seat in self._seats:
            seat.worker.dismiss()
        deadline = time.monotonic() + limits.EXIT_SECONDS
        for seat in self._seats:
            seat.worker.end(patience=max(deadline - time.monotonic(), 0))
