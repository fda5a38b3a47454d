"""Which columns of a training table are the target, the weight and the features."""

from collections import Counter
from dataclasses import dataclass

from dsvm.data.cells import Cells
from dsvm.data.columns import ColumnKey, Faults, listing
from dsvm.data.options import DataOptions
from dsvm.data.preprocessing.row_numbers import JUDGED_ROWS, is_running, is_saved_index
from dsvm.data.store.spans import PASS_BYTES
from dsvm.data.store.tables import StoredTable
from dsvm.errors import InputError


@dataclass(frozen=True)
class Roles:
    columns: tuple[str, ...]  # the explicit ones, and any other that has a role
    features: list[str]
    categorical: list[str]
    words: list[str]
    target: str | None
    weight: str | None
    text: str | None
    group: str | None
    time: str | None


def assign_roles(table: StoredTable, options: DataOptions, notes: list[str], faults: Faults) -> Roles:
    """A column that cannot be a feature is left out and added to `faults`, so that the others are still examined."""
    schema = table.schema
    where = table.name if schema.header else f"{table.name} (read without a header; see data.header)"
    unknown = Faults()

    def named(option: str, *keys: ColumnKey | None) -> list[str]:
        names = []
        for key in keys:
            if key is not None:
                with unknown.noting(str(key)):
                    names.append(schema.names[schema.require(key, where, f"data.{option}")])
        return names

    target = named("target", options.target)
    weight = named("weight", options.weight)
    text = named("text", options.text)
    group = named("group", options.group)
    time = named("time", options.time)
    categorical = named("categorical", *options.categorical)
    words = named("words", *options.words)
    features = named("features", *options.features or ())
    ignored = named("ignore", *options.ignore)
    unknown.raise_any()
    features += [name for name in words if name not in features]
    twice = [name for name, count in Counter(features + text + weight + target).items() if count > 1]
    if twice:
        raise InputError(f"column {twice[0]!r} is named twice among data.target, weight, features, words and text")
    for name in group + time:
        if name in features + categorical + text + target:
            raise InputError(
                f"column {name!r} is data.group or data.time, so it can be neither a feature nor the target"
            )

    if options.features is None and not text:
        others = {*target, *weight, *group, *time, *ignored}
        features = [name for name in dict.fromkeys([*schema.explicit, *categorical, *words]) if name not in others]
        unlisted = [name for name in features if name not in categorical + words]
        left_out = _row_numbers(table, unlisted, options, notes, faults)
        if options.on_unusable == "ignore":
            unreadable = [name for name in unlisted if name in schema.unreadable]
            notes += [f"{name}: left out, since it holds {schema.unreadable[name]}" for name in unreadable]
            left_out.update(unreadable)
        features = [name for name in features if name not in left_out]
    for name in features:
        if name in schema.unreadable or (name in schema.lists and name in categorical + words):
            with faults.noting(name):
                schema.require_values([name], table.name, "a feature")
    features = [name for name in features if name not in faults.by_column]
    if not features and not text:
        faults.raise_any()
        raise InputError(f"{where} has no feature column left. Its columns are: {listing(schema.explicit)}")

    used = {*schema.explicit, *features, *target, *weight, *text, *group, *time}
    columns = tuple(name for name in schema.names if name in used)
    return Roles(
        columns, features, categorical, words, _only(target), _only(weight), _only(text), _only(group), _only(time)
    )


def _only(names: list[str]) -> str | None:
    return names[0] if names else None


def _row_numbers(
    table: StoredTable, names: list[str], options: DataOptions, notes: list[str], faults: Faults
) -> set[str]:
    """Return the saved indices. Other running integers may be meant, so they are refused and not dropped.

    They are judged by the first rows of the whole table, since a sample would hide that they run.
    """
    schema = table.schema
    wanted = set(names)
    head = table.numbers[: min(table.spans(PASS_BYTES)[0].stop, JUDGED_ROWS)]
    indices = set()
    for position, name in enumerate(schema.names):
        if name not in wanted:
            continue
        numbers = Cells(head[:, position].copy()).without(options.missing).numbers
        if position < schema.n_row_labels:
            notes.append(f"column {position} has no name, so it is taken for row numbers and left out")
            indices.add(name)
        elif is_saved_index(name, numbers):
            notes.append(f"{name}: left out, since it is a saved index")
            indices.add(name)
        elif not is_running(numbers, table.n_rows):
            continue
        elif options.on_unusable == "ignore":
            notes.append(f"{name}: left out, since its running integers look like an identifier")
            indices.add(name)
        else:
            message = (
                f"{table.name}, column {name!r}: its running integers look like an identifier, which can leak the "
                "target. List the column in data.ignore to leave it out, or in data.features to use it"
            )
            faults.add(name, InputError(message))
    return indices
