"""Committed β on disk, under a fingerprint of the data and the problems."""

import hashlib
import io
import time
import zipfile
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from dsvm.cascade.start import Guess
from dsvm.data.location import Location
from dsvm.errors import RunError
from dsvm.kernels.kernel import Kernel
from dsvm.planner import cascade as planner
from dsvm.solver.problem import Problem
from dsvm.threads import NPY_HEADERS

VERSION = 2
LEAVES, ROUNDS = 0, 1000  # stages; those between count the levels of the tree


class Snapshot(NamedTuple):
    guesses: Sequence[Guess]
    stage: int = LEAVES
    partitioning: str = ""  # the signature of the partitions that `stage` and `finished_leaves` speak of
    finished_leaves: tuple[int, ...] = ()
    rounds: int = 0
    share: float = 1.0  # of the rows, in the sample that the guesses solve
    steps: tuple[int, ...] = ()  # that this fit has spent on each problem. A later fit has its own limit


class Keeper(Protocol):
    """Where a solve leaves its committed β from time to time."""

    outlasts_fit: bool

    def is_due(self) -> bool: ...

    def write(self, snapshot: Snapshot) -> None: ...


class Checkpoint:
    outlasts_fit = True

    def __init__(self, folder: Location, fingerprint: str, kernel: Kernel, problems: Sequence[Problem]) -> None:
        identity = hashlib.sha256(repr((fingerprint, kernel, problems)).encode())
        for bits in problems[0].folds:
            identity.update(bits.tobytes())
        self.location = folder / f"checkpoint-{identity.hexdigest()[:24]}.npz"
        self.next_time = time.monotonic() + planner.FIRST_CHECKPOINT_SECONDS

    def is_due(self) -> bool:
        return time.monotonic() >= self.next_time

    def write(self, snapshot: Snapshot) -> None:
        began = time.monotonic()
        names, betas, _ = zip(*snapshot.guesses, strict=True)
        buffer = io.BytesIO()
        np.savez(
            buffer,
            header=np.array([VERSION, snapshot.stage, snapshot.rounds]),
            share=np.array(snapshot.share),
            partitioning=np.array(snapshot.partitioning),
            finished=np.array(snapshot.finished_leaves, np.int64),
            sizes=np.array([len(name) for name in names]),
            name=np.concatenate(names),
            beta=np.concatenate(betas),
        )
        try:
            with self.location.replacing() as file:
                file.write(buffer.getbuffer())
        except OSError as error:
            cause = error.strerror or error
            raise RunError(f"cannot write {self.location}: {cause}; the last checkpoint is whole") from None
        self.next_time = time.monotonic() + planner.CHECKPOINT_PAUSE * (time.monotonic() - began)

    def read(self) -> Snapshot | None:
        """None if it is absent or damaged: it only saves time."""
        try:
            with self.location.open() as file, NPY_HEADERS, np.load(file) as saved:
                version, stage, rounds = saved["header"].tolist()
                names, betas = (np.split(saved[part], saved["sizes"].cumsum()[:-1]) for part in ("name", "beta"))
                guesses = [Guess(*pair) for pair in zip(names, betas, strict=True)]
                finished = tuple(saved["finished"].tolist())
                snapshot = Snapshot(guesses, stage, str(saved["partitioning"]), finished, rounds, float(saved["share"]))
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
            return None
        return snapshot if version == VERSION else None
