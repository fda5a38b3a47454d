"""Folds that keep each group on one side, and that train on the past only."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsvm.cascade.door import Session
from dsvm.errors import InputError
from dsvm.estimators.folds import Folds, Marks


class _Split(NamedTuple):
    """Flags, for each row."""

    train: np.ndarray
    test: np.ndarray


def study_folds(session: Session, n_folds: int, within: Marks | None = None) -> Folds:
    """Of all the training rows, or of those that `within` marks. With groups and times, each fold obeys both."""
    study = session.settings.study
    keys = study.times if study.groups is None else study.groups
    assert keys is not None
    is_used = ~np.isnan(keys)
    if within is not None:
        is_used &= np.unpackbits(within, count=len(keys)).astype(bool)
    ways = []
    if study.groups is not None:
        ways.append(_by_group(study.groups, is_used, n_folds))
    if study.times is not None:
        ways.append(_by_time(study.times, is_used, n_folds))
    train = []
    test = []
    for splits in zip(*ways, strict=True):
        split = _Split(*np.logical_and.reduce(splits))
        if split.train.any() and split.test.any():
            train.append(np.packbits(split.train))
            test.append(np.packbits(split.test))
    if not train:
        raise InputError("no fold can both keep the groups of data.group apart and train on the past of data.time")
    return Folds.of(session, train, test)


def _by_group(groups: np.ndarray, is_used: np.ndarray, n_folds: int) -> Iterator[_Split]:
    """The keys of groups are pseudo-random, so in their order they are shuffled."""
    from sklearn.model_selection import KFold  # slow to import, and a plain fit has no need of it

    names = _distinct(groups[is_used], n_folds, "data.group")
    for train, test in KFold(n_folds).split(names):
        yield _Split(is_used & np.isin(groups, names[train]), is_used & np.isin(groups, names[test]))


def _by_time(times: np.ndarray, is_used: np.ndarray, n_folds: int) -> Iterator[_Split]:
    """The distinct times are split, so that rows of the same moment stay together."""
    from sklearn.model_selection import TimeSeriesSplit

    moments = _distinct(times[is_used], n_folds + 1, "data.time")
    for _, test in TimeSeriesSplit(n_folds).split(moments):
        is_past = times < moments[test[0]]
        yield _Split(is_used & is_past, is_used & ~is_past & (times <= moments[test[-1]]))


def _distinct(keys: np.ndarray, least: int, option: str) -> np.ndarray:
    distinct = np.unique(keys)
    if len(distinct) < least:
        raise InputError(
            f"the folds need {least} values of {option} in the training rows, and there are {len(distinct)}"
        )
    return distinct
