"""Look things up in ascending positions or keys."""

from collections.abc import Iterator

import numpy as np


def find(positions: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where the `wanted` are among some ascending `positions`."""
    is_unbroken = len(positions) and positions[-1] - positions[0] == len(positions) - 1
    return wanted - positions[0] if is_unbroken else positions.searchsorted(wanted)


def locate(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the `wanted` are among the sorted `keys`, and where those are."""
    at = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    is_there = keys[at] == wanted if len(keys) else np.zeros(len(wanted), bool)
    return is_there, at[is_there]


def spans(positions: np.ndarray, starts: np.ndarray) -> Iterator[tuple[int, slice]]:
    """For sorted positions and the sorted `starts` of some groups: each group that is hit, and its stretch."""
    cuts = [*positions.searchsorted(starts).tolist(), len(positions)]
    return ((i, slice(cuts[i], cuts[i + 1])) for i in range(len(starts)) if cuts[i] < cuts[i + 1])


def distinct(ordered: np.ndarray) -> np.ndarray:
    return ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])] if len(ordered) else ordered
