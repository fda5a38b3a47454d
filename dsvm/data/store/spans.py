"""Cutting stored rows into runs that are read at once."""

from typing import NamedTuple

PASS_BYTES = 32 << 20  # what a pass on the driver holds at a time


class Span(NamedTuple):
    start: int
    stop: int


def even_spans(n_rows: int, max_rows: int, chunk_rows: int) -> list[Span]:
    """Spans that start and end with chunks, or that share one chunk evenly."""
    outer = max(max_rows // chunk_rows, 1) * chunk_rows
    n_shares = -(-outer // max(max_rows, 1))
    inner = -(-outer // n_shares)
    return [
        Span(start, min(start + inner, first + outer, n_rows))
        for first in range(0, n_rows, outer)
        for start in range(first, min(first + outer, n_rows), inner)
    ]
