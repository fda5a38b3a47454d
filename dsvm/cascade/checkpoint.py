"""Committed β on disk, under a fingerprint of the data and the problems."""

import io
import time
import zipfile
from typing import NamedTuple

import numpy as np

from dsvm.cascade.start import Guess
from dsvm.data.location import Location
from dsvm.errors import InputError, RunError
from dsvm.threads import NPY_HEADERS

VERSION = 1
LEAVES, ROUNDS = 0, 1000  # stages; those between count the levels of the tree


class Snapshot(NamedTuple):
    guesses: list[Guess]
    stage: int = LEAVES
    layout: str = ""  # the partitioning that `stage` and `finished` speak of
    finished: tuple[int, ...] = ()  # leaves
    rounds: int = 0


class Checkpoint:
    def __init__(self, location: Location) -> None:
        self.location, self.next_time = location, time.monotonic() + 0.1

    def is_due(self) -> bool:
        return time.monotonic() >= self.next_time

    def write(self, snapshot: Snapshot) -> None:
        began, (names, betas) = time.monotonic(), zip(*snapshot.guesses, strict=True)
        buffer = io.BytesIO()
        np.savez(
            buffer,
            header=np.array([VERSION, snapshot.stage, snapshot.rounds]),
            layout=np.array(snapshot.layout),
            finished=np.array(snapshot.finished, np.int64),
            sizes=np.array([len(name) for name in names]),
            name=np.concatenate(names),
            beta=np.concatenate(betas),
        )
        try:
            with self.location.replacing() as file:
                file.write(buffer.getbuffer())
        except OSError as error:
            raise RunError(
                f"cannot write {self.location}: {error.strerror or error}; the last checkpoint is whole"
            ) from None
        self.next_time = time.monotonic() + 30 * (time.monotonic() - began)  # so checkpoints cost about 3% of a run

    def read(self) -> Snapshot | None:
        if not self.location.exists():
            return None
        try:
            with self.location.open() as file, NPY_HEADERS, np.load(file) as saved:
                version, stage, rounds = saved["header"].tolist()
                names, betas = (np.split(saved[part], saved["sizes"].cumsum()[:-1]) for part in ("name", "beta"))
                guesses = [Guess(*pair) for pair in zip(names, betas, strict=True)]
                snapshot = Snapshot(guesses, stage, str(saved["layout"]), tuple(saved["finished"].tolist()), rounds)
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise InputError(f"the checkpoint {self.location} is damaged: delete it to train from the start") from None
        return snapshot if version == VERSION else None
