"""A table's columns: their names, finding one, and reporting all the bad ones together."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from dsvm.errors import InputError

ColumnKey: TypeAlias = int | str  # a position from 0 (-1 is the last), or a name

MOST_LISTED = 40  # names in one message
MOST_EXPLAINED = 20  # bad columns that get a line of their own


def name_key(name: str) -> str:
    """Column names match whatever their case, padding, Unicode form or separators."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def default_name(position: int) -> str:
    return f"column{position}"


def listing(names: Sequence[str]) -> str:
    rest = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + rest


@dataclass(frozen=True)
class Schema:
    """The *implicit* columns come last. They have no position, and no role unless a key names them.

    They are a Parquet file's pandas index, the `key=value` folders above the given path, and the blank columns that
    trailing separators make.
    """

    names: tuple[str, ...]
    header: bool = True  # whether the input gave the names
    n_implicit: int = 0
    n_row_labels: int = 0  # the first columns, if the header leaves them without a name, as pandas and R do
    unreadable: Mapping[str, str] = field(default_factory=dict)  # the type of each nested or binary column
    lists: Mapping[str, int] = field(default_factory=dict)  # the length, for each column of lists of numbers

    @property
    def explicit(self) -> tuple[str, ...]:
        return self.names[: len(self.names) - self.n_implicit]

    def find(self, key: ColumnKey) -> int | None:
        if isinstance(key, int):
            width = len(self.explicit)
            return key % width if -width <= key < width else None
        if key in self.names:
            return self.names.index(key)
        wanted = name_key(key)
        alike = [i for i, name in enumerate(self.names) if name_key(name) == wanted]
        return alike[0] if len(alike) == 1 else None

    def require(self, key: ColumnKey, where: str, purpose: str) -> int:
        position = self.find(key)
        if position is None:
            near = "".join(f" Did you mean {name!r}?" for name in difflib.get_close_matches(str(key), self.names, 1))
            raise InputError(
                f"{where} has no column {key!r} ({purpose}).{near} Its columns are: {listing(self.explicit)}"
            )
        return position

    def require_values(
        self, keys: Sequence[ColumnKey], where: str, purpose: str, with_lists: Collection[ColumnKey] = ()
    ) -> list[int]:
        """The positions of columns whose cells are about to be used. Only the keys `with_lists` may hold lists."""
        faults = Faults()
        positions = []
        for key in keys:
            with faults.noting(str(key)):
                positions.append(self.require(key, where, purpose))
                name = self.names[positions[-1]]
                if name in self.unreadable:
                    raise InputError(
                        f"{where}: column {name!r} ({purpose}) holds {self.unreadable[name]}, and dsvm takes numbers, "
                        "words, dates, and lists of numbers of one length. data.ignore leaves a column out"
                    )
                if name in self.lists and key not in with_lists:
                    raise InputError(
                        f"{where}: column {name!r} ({purpose}) holds lists, where single values are needed"
                    )
        faults.raise_any()
        return positions


class BadColumns(InputError):
    by_column: dict[str, str]


class Faults:
    """Gathers what is wrong with each column, so that one run tells the user all that there is to mend."""

    def __init__(self) -> None:
        self.by_column: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self.by_column)

    def add(self, column: str, error: InputError) -> None:
        found = error.by_column if isinstance(error, BadColumns) else {column: str(error)}
        for name, message in found.items():
            self.by_column.setdefault(name, message)

    @contextmanager
    def noting(self, column: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(column, error)

    def raise_any(self) -> None:
        if not self.by_column:
            return
        names = list(self.by_column)
        lines = [self.by_column[name] for name in names[:MOST_EXPLAINED]]
        if len(names) > MOST_EXPLAINED:
            lines.append(f"and also: {listing(names[MOST_EXPLAINED:])}")
        error = BadColumns(lines[0] if len(names) == 1 else "\n- ".join([f"{len(names)} columns are bad:", *lines]))
        error.by_column = self.by_column
        raise error
