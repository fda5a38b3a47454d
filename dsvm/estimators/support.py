"""Bring the support vectors out of the partitions, without holding more of them than the driver should."""

from typing import NamedTuple

import numpy as np

from dsvm.cascade.door import Session
from dsvm.data.blocks import Block, Piece
from dsvm.model.spool import Spool
from dsvm.planner.models import MOST_HELD_VECTOR_BYTES


class Support(NamedTuple):
    blocks: list[Block | Piece]
    ids: np.ndarray
    class_numbers: np.ndarray  # 0 where there are no classes


def collect(session: Session, positions: np.ndarray) -> Support:
    """The rows at these positions. Those of data that was not in memory itself may stay on disk."""
    nbytes = len(positions) * session.statistics.nbytes / session.statistics.n_rows
    spool = Spool() if nbytes > MOST_HELD_VECTOR_BYTES and not session.is_in_memory else None
    blocks: list[Block | Piece] = []
    ids = [np.empty(0, np.int64)]
    class_numbers = [np.empty(0, np.int32)]
    for block in session.rows(positions):
        vectors = Block(block.X, block.ids)
        blocks.append(vectors if spool is None else spool.put(vectors))
        ids.append(block.ids)
        class_numbers.append(
            np.zeros(len(block), np.int32) if session.classes is None else np.asarray(block.y, np.int32)
        )
    return Support(blocks, np.concatenate(ids), np.concatenate(class_numbers))
