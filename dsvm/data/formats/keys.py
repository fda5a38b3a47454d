"""The `data:` keys that say how to read a file."""

import codecs
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from dsvm.data.columns import ColumnKey
from dsvm.data.formats.catalogue import FORMATS, STORE

ONE_OR_MANY = BeforeValidator(lambda value: (value,) if isinstance(value, str | int | float) else value)


class Reading(BaseModel):
    """The keys that decide what a converted store holds."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True)

    format: str | None = None
    encoding: str = "utf-8-sig"
    delimiter: str | None = Field(default=None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    skip_rows: int = Field(default=0, ge=0)
    skip_bad_lines: int = Field(default=0, ge=0)
    arrays: Annotated[tuple[str, ...], ONE_OR_MANY, Field(max_length=2)] = ()
    sheet: int | str | None = None
    target: ColumnKey | None = None
    weight: ColumnKey | None = None
    text: ColumnKey | None = None

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str | None) -> str | None:
        if name not in (None, STORE, *FORMATS):
            raise ValueError(f"unknown format {name!r}; the formats are {', '.join([*FORMATS, STORE])}")
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}") from None
        return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name
