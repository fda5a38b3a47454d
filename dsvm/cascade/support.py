"""The driver's lists of support variables, one for each problem, and what is made from them."""

from collections.abc import Iterable, Sequence

import numpy as np

from dsvm.cascade.batch import Coefficients, Share
from dsvm.kernels.rows import Weights
from dsvm.partitions.positions import distinct, locate, spans
from dsvm.solver.variables import Variables

EMPTY = Variables(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int8), *np.empty((6, 0)))


def positions_of(parts: Iterable[Variables]) -> np.ndarray:
    return distinct(np.sort(np.concatenate([v.key for v in parts]), kind="stable") >> 1)


def overlaid(support: Variables, active: Variables) -> Variables:
    """The support after the `active` variables took their present values."""
    is_active, _ = locate(active.key, support.key)
    both = Variables.join([support.take((~is_active).nonzero()[0]), active.support()])
    return both.take(both.key.argsort(kind="stable"))


def _difference(new: Variables, old: Variables) -> Coefficients:
    if not old.size:
        return Coefficients(new.key, new.beta)
    is_kept, at = locate(new.key, old.key)
    change = new.beta.copy()
    change[at] -= old.beta[is_kept]
    return Coefficients(np.concatenate([new.key, old.key[~is_kept]]), np.concatenate([change, -old.beta[~is_kept]]))


def change_between(old: Sequence[Variables], new: Sequence[Variables]) -> Weights:
    """By position, with a column for each problem."""
    changes = {q: _difference(v, old[q]) for q, v in enumerate(new) if v is not old[q]} or {
        0: _difference(EMPTY, EMPTY)
    }
    row = np.concatenate([change.key for change in changes.values()]) >> 1
    value = np.concatenate([change.beta for change in changes.values()])
    column = np.repeat(list(changes), [len(change.key) for change in changes.values()])
    order = row.argsort(kind="stable")
    order = order[value[order] != 0]
    return Weights(row[order], column[order], value[order])


def shares(starts: np.ndarray, support: Sequence[Variables], problems: Iterable[int]) -> list[Share]:
    """For the partitions that begin at `starts`."""
    found: list[Share] = [{} for _ in starts]
    first_keys = 2 * starts
    for q in problems:
        for i, at in spans(support[q].key, first_keys):
            found[i][q] = Coefficients(support[q].key[at], support[q].beta[at])
    return found
