"""The target column as labels or numbers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from dsvm.data.cells import NOT_A_NUMBER, TRUTH_VALUES, Cells, as_number, spelt
from dsvm.data.columns import listing
from dsvm.data.preprocessing.categories import MAX_CATEGORIES, UNSEEN, counts_of, match, merge_spellings
from dsvm.data.preprocessing.encoding import Place, numbers_of
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.errors import InputError

RawTargets: TypeAlias = Cells | np.ndarray  # of a table, or of a matrix
Label: TypeAlias = str | float

NUMBERS_PER_STRAY = 20  # rarer words among numeric labels are likely strays, which reading them as numbers reports
MOST_EXACT = 2**53  # whole number in float64


class Targets(NamedTuple):
    y: np.ndarray
    is_present: np.ndarray


class LabelKind(NamedTuple):
    is_text: bool = False
    is_boolean: bool = False
    classes: tuple[str, ...] = ()  # of text labels, unless there are too many
    remarks: tuple[str, ...] = ()  # on spellings that were merged


def _label_cells(recipe: Recipe, raw: RawTargets) -> Cells:
    """Renamed by `labels`."""
    if isinstance(raw, Cells):
        cells = raw
    elif raw.dtype.kind == "U":
        cells = Cells(np.full(len(raw), np.nan), raw.astype(object))
    else:
        cells = Cells(raw.astype(float))
    if recipe.labels or cells.text is not None:
        codes, names = cells.distinct()
        names = [recipe.labels.get(name, name) for name in names]
        numbers = np.array([as_number(name) for name in names])
        cells = Cells(numbers[codes], np.array(names, object)[codes])
    return cells.without(recipe.missing)


def label_kind(recipe: Recipe, parts: Iterable[RawTargets]) -> LabelKind:
    """Whether a classifier's labels are numbers, truth values or text."""
    n_words = n_numbers = 0
    counts = Counter[str]()
    for raw in parts:
        cells = _label_cells(recipe, raw)
        if len(counts) <= MAX_CATEGORIES:
            counts += counts_of(*cells.distinct())
        cells = cells.without((), numeric=True)
        n_words += int(cells.is_word.sum())
        n_numbers += int(np.isfinite(cells.numbers).sum())
    del counts[""]
    if n_words and all(name.lower() in {*TRUTH_VALUES, *NOT_A_NUMBER} for name in counts):
        return LabelKind(is_boolean=True)
    if NUMBERS_PER_STRAY * n_words <= n_numbers:
        return LabelKind()
    if len(counts) > MAX_CATEGORIES:
        return LabelKind(is_text=True)
    classes, remarks = merge_spellings(counts)
    return LabelKind(is_text=True, classes=tuple(classes), remarks=tuple(remarks))


def class_number(wanted: str | bool, classes: Sequence[Label], renamed: Mapping[str, str]) -> int:
    """The place of `data.positive` among the classes. It may be a label from before `data.labels` renamed it."""
    given = str(wanted)
    for name in (given, renamed.get(given, given)):
        if isinstance(classes[0], str):
            [number] = match([name], [str(label) for label in classes])
        else:
            [number] = match(
                [spelt(TRUTH_VALUES.get(name.lower(), as_number(name)))], [spelt(float(c)) for c in classes]
            )
        if number != UNSEEN:
            return number
    raise InputError(f"data.positive is {given!r}, but the classes are {listing([str(label) for label in classes])}")


def targets_of(recipe: Recipe, raw: RawTargets, place: Place) -> Targets:
    if isinstance(raw, np.ndarray) and raw.dtype.kind in "biu" and not (recipe.labels or recipe.text_labels):
        return Targets(raw, np.ones(len(raw), bool))
    cells = _label_cells(recipe, raw)
    if recipe.text_labels:
        codes, names = cells.distinct()
        slots = match(names, recipe.classes)
        names = [name if slot == UNSEEN else recipe.classes[slot] for name, slot in zip(names, slots, strict=True)]
        y = np.array(names, str)[codes]
        return Targets(y, y != "")
    y = numbers_of(cells, recipe.target or "target", recipe.missing, place)
    is_present = ~np.isnan(y)
    if recipe.task != "classification":
        return Targets(y, is_present)
    filled = np.where(is_present, y, 0.0)
    if recipe.boolean_labels and np.isin(filled, (0, 1)).all():
        return Targets(filled.astype(bool), is_present)
    if (filled == np.rint(filled)).all() and (np.abs(filled) <= MOST_EXACT).all():
        return Targets(filled.astype(np.int64), is_present)
    return Targets(y, is_present)
