"""Bring the support vectors out of the partitions, without holding more of them than the driver should."""

import shutil
import tempfile
import weakref
from dataclasses import dataclass

import numpy as np

from dsvm.cascade import (
    Session,
)
from dsvm.data.blocks import Block, Piece
from dsvm.data.location import Location

MOST_HELD = 64e6  # bytes of support vectors, from data that was not in memory itself


@dataclass(frozen=True)
class Spooled:
    """A block in a temporary folder, which goes when the last block that was written there does."""

    location: Location
    folder: Location

    def load(self) -> Block:
        from dsvm.data.block_files import read_block

        return read_block(self.location)


def collect(session: Session, positions: np.ndarray) -> tuple[list[Block | Piece], np.ndarray, np.ndarray]:
    """The rows at these positions, with all their ids and labels."""
    blocks: list[Block | Piece] = []
    ids, labels, folder = [np.empty(0, np.int64)], [np.empty(0)], None
    if not session.is_in_memory and len(positions) * session.statistics.nbytes > MOST_HELD * session.statistics.n_rows:
        folder = Location.of(tempfile.mkdtemp(prefix="dsvm-vectors-"))
        weakref.finalize(folder, shutil.rmtree, folder.url, ignore_errors=True)
    for block in session.rows(positions):
        ids.append(block.ids)
        labels.append(np.asarray(block.y))
        blocks.append(Block(block.X, block.ids))
        if folder:
            from dsvm.data.block_files import write_block

            write_block(location := folder / str(len(blocks)), Block(block.X, block.ids))
            blocks[-1] = Spooled(location, folder)
    return blocks, np.concatenate(ids), np.concatenate(labels)
