"""The `data:` keys, except for the paths."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool, model_validator

from dsvm.data.columns import ColumnKey
from dsvm.data.formats.keys import ONE_OR_MANY, Reading

ColumnKeys = Annotated[tuple[ColumnKey, ...], ONE_OR_MANY]


class DataOptions(Reading):
    features: ColumnKeys | None = None
    ignore: ColumnKeys = ()
    categorical: ColumnKeys = ()
    words: ColumnKeys = ()
    date_format: str | None = None
    on_unusable: Literal["error", "ignore"] = "error"
    missing: Annotated[tuple[str, ...], ONE_OR_MANY] = ()
    on_missing: Literal["mean", "drop", "error"] = "mean"
    labels: dict[str, str] = {}
    positive: StrictBool | str | None = None
    group: ColumnKey | None = None
    time: ColumnKey | None = None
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
        if self.text is not None and (self.features is not None or self.categorical or self.words):
            raise ValueError(
                "`text` is the only feature, so it goes with none of `features`, `categorical` and `words`"
            )
        if self.missing in (("mean",), ("drop",), ("error",)):
            raise ValueError(f"`missing` lists the words that mean an empty cell; use `on_missing: {self.missing[0]}`")
        return self
