"""Blocks that wait on disk, and how they reach a process that cannot see that disk."""

import mmap
import pickle
import tempfile
import threading
import weakref
from dataclasses import dataclass

from dsvm.data.blocks import Block, Piece
from dsvm.errors import RunError


class Spool:
    """A temporary file that has no name.

    The system frees it once no process has it open. So no forked child can delete it, and a killed process leaves
    nothing behind.
    """

    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder or tempfile.gettempdir()
        self._file = tempfile.TemporaryFile(prefix="dsvm-", dir=self._folder)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def put(self, block: Block) -> Piece:
        with self._lock:
            start = self._file.tell()
            try:
                pickle.dump(block, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
            except OSError as error:
                raise RunError(f"cannot keep rows in a temporary file in {self._folder}: {error}") from None
            return Carried(_Spooled(self, start, self._file.tell()))

    def get(self, start: int, stop: int) -> Block:
        """Through a mapping, because threads and forked children share the file's position."""
        with (
            mmap.mmap(self._file.fileno(), stop, access=mmap.ACCESS_READ) as mapped,
            memoryview(mapped)[start:] as content,
        ):
            return pickle.loads(content)


@dataclass(frozen=True)
class _Spooled:
    spool: Spool
    start: int
    stop: int

    def load(self) -> Block:
        return self.spool.get(self.start, self.stop)


@dataclass(frozen=True)
class Carried:
    """A piece that only this process can read. Pickled, it is the block itself."""

    piece: Piece

    def load(self) -> Block:
        return self.piece.load()

    def __reduce__(self) -> tuple[type[Block], tuple[object, ...]]:
        block = self.load()
        return Block, (block.X, block.ids, block.y, block.weight)
