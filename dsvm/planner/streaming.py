"""How rows are streamed through a fitted model."""

from typing import NamedTuple

PIECE_BYTES = 8e6  # long enough to hide a task's overhead, and short enough for the progress display to move
PIECE_COPIES = 8  # a task holds its rows as read, as encoded and as prepared, then their values and its results
NARROWEST_ROW = 4  # in numbers: however few its features, a row comes with its id, its label and its weight
LEAST_PIECE_ROWS = 8  # however many the classes: they take no longer than one row does
TASKS_PER_SLOT = 2  # at a time: no worker idles long behind a slow piece, and few results wait for the writer


class StreamPlan(NamedTuple):
    piece_bytes: int
    pieces_at_once: int


def plan_stream(task_bytes: float, slots: int, n_features: int, n_outputs: int) -> StreamPlan:
    """With many classes a row's values outweigh the row, so the pieces shrink."""
    shrinking = min(1, max(n_features, NARROWEST_ROW) / n_outputs)
    piece_bytes = min(PIECE_BYTES, task_bytes / PIECE_COPIES) * shrinking
    piece_bytes = max(piece_bytes, LEAST_PIECE_ROWS * 8 * n_features) if n_outputs > n_features else piece_bytes
    return StreamPlan(int(piece_bytes) + 1, TASKS_PER_SLOT * slots)
