"""The `data:` keys, except for the paths."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

Format = Literal["svmlight", "csv", "tsv", "parquet", "npy", "npz", "zarr"]
ColumnKey = int | str  # a position from 0 (-1 is the last), or a name
_one_or_many = BeforeValidator(lambda value: (value,) if isinstance(value, str | int | float) else value)
ColumnKeys = Annotated[tuple[ColumnKey, ...], _one_or_many]


class Reading(BaseModel):
    """The keys that decide what a converted store holds."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True)

    format: Format | None = None
    encoding: str = "utf-8-sig"
    delimiter: str | None = Field(default=None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    skip_rows: int = Field(default=0, ge=0)
    skip_bad_lines: int = Field(default=0, ge=0)
    arrays: Annotated[tuple[str, ...], _one_or_many, Field(max_length=2)] = ()
    target: ColumnKey | None = None
    weight: ColumnKey | None = None
    text: ColumnKey | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}") from None
        return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


class DataOptions(Reading):
    features: ColumnKeys | None = None
    ignore: ColumnKeys = ()
    categorical: ColumnKeys = ()
    missing: Annotated[tuple[str, ...], _one_or_many] = ()
    on_missing: Literal["mean", "drop", "error"] = "mean"
    labels: dict[str, str] = {}
    zero_based: bool | None = None
    test_fraction: float = Field(default=0.0, ge=0, lt=1)
    sample: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**63)
    scale: Literal["none", "standard", "minmax", "auto"] = "auto"
    scale_target: bool | Literal["auto"] = "auto"
    allow_missing_chunks: bool = False
    storage_options: dict[str, Any] = Field(default={}, repr=False, exclude=True)  # never dumped: it holds credentials

    @property
    def reading(self) -> Reading:
        return Reading(**{key: getattr(self, key) for key in Reading.model_fields})

    @model_validator(mode="after")
    def _consistent(self) -> "DataOptions":
        if self.features is not None and self.ignore:
            raise ValueError("give `features` or `ignore`, not both")
        if self.text is not None and (self.features is not None or self.categorical):
            raise ValueError("`text` is the only feature, so it goes with neither `features` nor `categorical`")
        if self.missing in (("mean",), ("drop",), ("error",)):
            raise ValueError(f"`missing` lists the words that mean an empty cell; use `on_missing: {self.missing[0]}`")
        return self
