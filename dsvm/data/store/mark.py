"""The attribute `dsvm`, which describes one of our stores."""

from typing import Literal

import zarr
from pydantic import BaseModel

from dsvm.data.columns import Schema, default_name
from dsvm.data.location import Location

VERSION = 1


class Mark(BaseModel):
    """A field that an earlier dsvm did not write has the default that means what it did."""

    version: int = VERSION
    complete: bool = True
    kind: Literal["dense", "sparse", "table"]
    shape: tuple[int, int]
    arrays: list[str]
    notes: list[str]

    classes: tuple[str, ...] | None = None
    lowest_index: Literal[0, 1] | None = None

    columns: tuple[str, ...] | None = None
    header: bool | None = None
    implicit: int | None = None
    row_labels: int | None = None
    unreadable: dict[str, str] | None = None
    lists: dict[str, int] | None = None
    row_characters: int | None = None

    def with_schema(self, schema: Schema) -> "Mark":
        fields = {
            "columns": schema.names,
            "header": schema.header,
            "implicit": schema.n_implicit,
            "row_labels": schema.n_row_labels,
            "unreadable": dict(schema.unreadable),
            "lists": dict(schema.lists) or None,
        }
        return self.model_copy(update=fields)

    def table_schema(self) -> Schema:
        if not self.columns or self.header is None:
            raise KeyError("columns")
        n_row_labels = self.row_labels
        if n_row_labels is None:
            is_first_unnamed = self.columns[0] == default_name(0) and default_name(1) not in self.columns
            n_row_labels = 1 if self.header and is_first_unnamed else 0
        return Schema(
            self.columns, self.header, self.implicit or 0, n_row_labels, self.unreadable or {}, self.lists or {}
        )


def open_group(location: Location, mode: Literal["r", "w"] = "r") -> zarr.Group:
    options = None if location.is_local else {"use_listings_cache": False} | location.options
    return zarr.open_group(location.url, mode=mode, storage_options=options, use_consolidated=False)
