"""The first pass over the input, which counts it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dsvm.data.blocks import Block, Piece, Source, StoredPiece, load
from dsvm.errors import InputError
from dsvm.partitions.statistics import DataStatistics
from dsvm.planner.machines import Machines
from dsvm.planner.partitions import piece_bytes
from dsvm.runtime.executor import Executor
from dsvm.runtime.log import RunLog
from dsvm.runtime.tasks import Ready, Ref, task


@dataclass(frozen=True)
class Input:
    """The training rows before they are partitioned. Rows in the driver's memory are one piece."""

    data: Block | Source
    pieces: list[Ref[Block | Piece]]
    sizes: list[int]  # of the pieces
    statistics: DataStatistics

    @property
    def fingerprint(self) -> str:
        statistics = self.statistics
        return f"{statistics.digest:016x}-{statistics.n_rows}x{statistics.sample.X.shape[1]}"


def _count(piece: Ref[Block | Piece], n_rows: int, classify: bool, hashed: bool) -> DataStatistics:
    return DataStatistics.of(load(piece.get()), n_rows, classify, hashed)


def _check_chunks(pieces: Sequence[Piece], machines: Machines) -> None:
    for piece in pieces:
        if isinstance(piece, StoredPiece) and piece.chunk_bytes > machines.worker_bytes:
            raise InputError(
                f"the zarr store has chunks of {piece.chunk_bytes / 1e6:,.0f} MB, and a worker has memory for "
                f"{machines.worker_bytes / 1e6:,.0f} MB: rewrite it in smaller chunks, as `dsvm convert` does"
            )


def read(executor: Executor, data: Block | Source, classify: bool, hashed: bool, log: RunLog) -> Input:
    """Only rows that are `hashed` have a fingerprint that tells them from others."""
    pieces: list[Ref[Block | Piece]]
    if isinstance(data, Block):
        pieces = [Ready(data)]
        parts = [DataStatistics.of(data, len(data), classify, hashed)]
    else:
        executor.check_paths(data.paths)
        machines = executor.machines
        own = data.pieces(piece_bytes(machines))
        _check_chunks(own[:1], machines)
        pieces = executor.adopt(own)
        expected = getattr(data, "n_expected", 0) or max(data.n_rows, 1)
        tasks = [task("read", _count, piece, expected, classify, hashed) for piece in pieces]
        parts = executor.run(tasks, log.counting("reading", len(tasks)))
    if not any(part.n_rows for part in parts):
        raise InputError("there are no rows to train on")
    statistics = DataStatistics.total(parts)
    if not statistics.tally.counts.sum():
        raise InputError("every sample weight is zero, so there are no rows to train on")
    return Input(data, pieces, [part.n_rows for part in parts], statistics)
