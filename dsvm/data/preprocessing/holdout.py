"""Seeded, stratified choice of rows without a list of them.

Every row has a pseudo-random key, made from the seed and its number. Each class has two cuts: rows with a key below
the first are held out, and those from the first up to the second are trained on.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from dsvm.errors import InputError

KEY_LIMIT = 1 << 63
MAX_CLASSES = 10_000
_BIN_SHIFT = np.uint64(54)
_BINS = KEY_LIMIT >> int(_BIN_SHIFT)

Cuts: TypeAlias = dict[str, tuple[int, int]]


class Strata(NamedTuple):
    ids: np.ndarray
    codes: np.ndarray  # each row's index into `names`
    names: list[str]


Scan: TypeAlias = Callable[[], Iterable[Strata]]


def random_keys(ids: np.ndarray, seed: int) -> np.ndarray:
    """SplitMix64, which stays the same whatever NumPy's generators do."""
    x = (ids.astype(np.uint64) + np.uint64((seed * 0xD1342543DE82EF95 + 1) % 2**64)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return (x ^ (x >> np.uint64(31))) >> np.uint64(1)


def _bins(keys: np.ndarray) -> np.ndarray:
    return (keys >> _BIN_SHIFT).astype(np.int64)


def chosen(strata: Strata, cuts: Cuts, seed: int, held_out: bool) -> np.ndarray:
    by_class = np.array([cuts.get(name, (0, KEY_LIMIT)) for name in strata.names], np.uint64).reshape(-1, 2)
    first, second = by_class[strata.codes].T
    keys = random_keys(strata.ids, seed)
    return keys < first if held_out else (first <= keys) & (keys < second)


def learn_cuts(scan: Scan, seed: int, test_fraction: float, sample: int | None) -> Cuts:
    """Exact counts in two passes: a histogram of the keys, then the keys in the bins that a cut falls in."""
    totals = _cumulative_histograms(scan, seed)
    if not totals:
        return {}
    sizes = np.array([total[-1] for total in totals.values()])
    wanted = max(round(test_fraction * sizes.sum()), 1) if test_fraction else 0
    n_test = _shares(wanted, sizes, 0, sizes - 1)
    left = sizes - n_test
    n_train = _shares(min(sample or left.sum(), left.sum()), left, 1, left)

    ranks = dict(zip(totals, np.column_stack([n_test, n_test + n_train]), strict=True))
    cut_bins = {name: np.searchsorted(totals[name], ranks[name], side="right") for name in totals}
    near: dict[str, list[np.ndarray]] = {name: [] for name in totals}
    for name, keys in _keys_by_class(scan, seed):
        near[name].append(keys[np.isin(_bins(keys), cut_bins[name])])

    def cut(name: str, which: int) -> int:
        at = int(cut_bins[name][which])
        if at == _BINS:
            return KEY_LIMIT
        keys = np.sort(np.concatenate(near[name]))
        from_the_end = ranks[name][which] - totals[name][at]
        return int(keys[_bins(keys) == at][from_the_end])

    return {name: (cut(name, 0), cut(name, 1)) for name in totals}


def _keys_by_class(scan: Scan, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    for ids, codes, names in scan():
        order = np.argsort(codes, kind="stable")
        ends = np.cumsum(np.bincount(codes, minlength=len(names)))
        yield from zip(names, np.split(random_keys(ids[order], seed), ends[:-1]), strict=False)


def _cumulative_histograms(scan: Scan, seed: int) -> dict[str, np.ndarray]:
    histograms: dict[str, np.ndarray] = {}
    for name, keys in _keys_by_class(scan, seed):
        histograms[name] = histograms.get(name, 0) + np.bincount(_bins(keys), minlength=_BINS)
        if len(histograms) > MAX_CLASSES:
            raise InputError(
                f"the target has over {MAX_CLASSES:,} distinct values; for regression, use model.type: svr"
            )
    return {name: np.cumsum(histograms[name]) for name in sorted(histograms)}


def _shares(total: int, sizes: np.ndarray, least: np.ndarray | int, most: np.ndarray) -> np.ndarray:
    """Divide `total` in proportion to `sizes`, as nearly as the bounds allow."""
    ideal = total * sizes / sizes.sum()
    shares = np.clip(ideal.astype(np.int64), least, most)
    while shares.sum() != total:
        lack = total - shares.sum()
        step = int(np.sign(lack))
        movable = np.flatnonzero(shares < most if step > 0 else shares > least)
        if not len(movable):
            break
        neediest = movable[np.argsort(step * (shares - ideal)[movable], kind="stable")]
        shares[neediest[: abs(lack)]] += step
    return shares
