"""Results as plain values, which JSON and YAML can hold."""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

Plain: TypeAlias = "None | bool | int | float | str | list[Plain] | dict[str, Plain]"
Record: TypeAlias = "dict[str, Plain]"
NotFinite: TypeAlias = Callable[[float], Plain]
"""Says what stands for infinity and NaN: `float` keeps them, and `str` spells them."""


def _nothing(_: float) -> None:
    return None


def plain(value: object, not_finite: NotFinite = _nothing) -> Plain:
    if hasattr(value, "name") and hasattr(value, "settings"):  # a kernel that is a feature map
        value = {"name": value.name} | value.settings()
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return record(value, not_finite)
    if isinstance(value, list | tuple):
        return [plain(item, not_finite) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return not_finite(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def record(facts: Mapping[str, object], not_finite: NotFinite = _nothing) -> Record:
    return {key: plain(value, not_finite) for key, value in facts.items()}


def to_json(value: object) -> str:
    return json.dumps(plain(value), indent=1, allow_nan=False) + "\n"
