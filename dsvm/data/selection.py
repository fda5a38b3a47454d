"""Seeded, stratified choice of rows without a list of them.

Every row has a pseudo-random key, made from the seed and its number. Each class has two cuts: rows with a key below
the first are held out, and those from the first up to the second are trained on.
"""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from dsvm.errors import InputError

KEY_LIMIT = 1 << 63
MAX_CLASSES = 10_000
_BIN_SHIFT, _BINS = 54, 512

Cuts: TypeAlias = dict[str, tuple[int, int]]
Strata: TypeAlias = tuple[np.ndarray, np.ndarray, list[str]]  # row numbers, each one's index into the class names


def _keys(ids: np.ndarray, seed: int) -> np.ndarray:
    """SplitMix64, which stays the same whatever NumPy's generators do."""
    x = (ids.astype(np.uint64) + np.uint64((seed * 0xD1342543DE82EF95 + 1) % 2**64)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return (x ^ (x >> np.uint64(31))) >> np.uint64(1)


def chosen(strata: Strata, cuts: Cuts, seed: int, held_out: bool) -> np.ndarray:
    ids, codes, names = strata
    bounds = np.array([cuts.get(name, (0, KEY_LIMIT)) for name in names], np.uint64).reshape(-1, 2)[codes]
    keys = _keys(ids, seed)
    return keys < bounds[:, 0] if held_out else (bounds[:, 0] <= keys) & (keys < bounds[:, 1])


def _shares(total: int, sizes: np.ndarray, least: np.ndarray | int, most: np.ndarray) -> np.ndarray:
    """Divide `total` in proportion to `sizes`, as nearly as the bounds allow."""
    ideal = total * sizes / sizes.sum()
    shares = np.clip(ideal.astype(np.int64), least, most)
    while step := int(np.sign(total - shares.sum())):
        movable = np.flatnonzero(shares < most if step > 0 else shares > least)
        if not len(movable):
            break
        neediest = movable[np.argsort(step * (shares - ideal)[movable], kind="stable")]
        shares[neediest[: abs(total - shares.sum())]] += step
    return shares


def learn_cuts(scan: Callable[[], Iterable[Strata]], seed: int, test_fraction: float, sample: int | None) -> Cuts:
    """Exact counts in two passes: a histogram of the keys, then the keys in the bins that a cut falls in."""

    def classes() -> Iterable[tuple[str, np.ndarray, np.ndarray]]:
        for ids, codes, names in scan():
            order = np.argsort(codes, kind="stable")
            groups = np.split(_keys(ids[order], seed), np.cumsum(np.bincount(codes, minlength=len(names)))[:-1])
            for name, keys in zip(names, groups, strict=False):
                yield name, keys, (keys >> np.uint64(_BIN_SHIFT)).astype(np.int64)

    histograms: dict[str, np.ndarray] = {}
    for name, _, bins in classes():
        histograms[name] = histograms.get(name, 0) + np.bincount(bins, minlength=_BINS)
        if len(histograms) > MAX_CLASSES:
            raise InputError(
                f"the target has over {MAX_CLASSES:,} distinct values; for regression, use model.type: svr"
            )
    if not histograms:
        return {}
    totals = {name: np.cumsum(histograms[name]) for name in sorted(histograms)}
    sizes = np.array([total[-1] for total in totals.values()])
    n_test = _shares(max(round(test_fraction * sizes.sum()), int(test_fraction > 0)), sizes, 0, sizes - 1)
    left = sizes - n_test
    n_train = _shares(min(sample or left.sum(), left.sum()), left, 1, left)

    ranks = dict(zip(totals, np.column_stack([n_test, n_test + n_train]), strict=True))
    cut_bins = {name: np.searchsorted(totals[name], ranks[name], side="right") for name in totals}
    near: dict[str, list[np.ndarray]] = {name: [] for name in totals}
    for name, keys, bins in classes():
        near[name].append(keys[np.isin(bins, cut_bins[name])])

    def cut(name: str, which: int) -> int:
        if (at := int(cut_bins[name][which])) == _BINS:
            return KEY_LIMIT
        keys = np.sort(np.concatenate(near[name]))
        return int(keys[keys >> np.uint64(_BIN_SHIFT) == at][ranks[name][which] - totals[name][at]])

    return {name: (cut(name, 0), cut(name, 1)) for name in totals}
