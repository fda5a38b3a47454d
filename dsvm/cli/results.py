"""What goes to standard output and into a run's files: strict JSON, or aligned lines for people."""

import dataclasses
import json
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any


def plain(value: Any, not_finite: Callable[[float], Any] = lambda _: None) -> Any:
    """Only what JSON and YAML can hold."""
    if hasattr(value, "takes_text"):
        value = {"name": value.name} | value.settings()
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    elif dataclasses.is_dataclass(value):
        value = vars(value)
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item, not_finite) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, not_finite) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return not_finite(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def to_json(value: Any) -> str:
    return json.dumps(plain(value), indent=1, allow_nan=False) + "\n"


def _spell(value: Any) -> str:
    if isinstance(value, list):
        more = f", ... ({len(value):,} in all)" * (len(value) > 30)
        return ", ".join(map(_spell, value[:30])) + more
    if value is None or isinstance(value, bool):
        return {None: "-", True: "yes", False: "no"}[value]
    return f"{value:,}" if isinstance(value, int) else f"{value:.7g}" if isinstance(value, float) else str(value)


def _table(rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    cells = [[_spell(value) for value in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *others in cells:
        yield "  ".join([name.ljust(first), *map(str.rjust, others, widths)])


def _lines(result: dict[Any, Any]) -> Iterator[str]:
    tabled = ("classes", "precision", "recall", "confusion") if "confusion" in result else ()
    shown = {k: v for k, v in result.items() if v not in ([], {}, None) and k not in (*tabled, "roc", "residuals")}
    width = max((len(str(key)) for key in shown), default=0)
    for key, value in shown.items():
        if isinstance(value, dict):
            yield f"{key}:"
            yield from (f"  {line}" for line in _lines(value))
        elif key in ("notes", "faults"):
            yield from (f"{key}:", *(f"  {line}" for line in value))
        else:
            yield f"{key!s:{width}}  {_spell(value)}"
    if tabled:
        names, precision, recall, confusion = (result[key] for key in tabled)
        rounded = ([None if x is None else f"{x:.4f}" for x in column] for column in (precision, recall))
        yield from _table([("class", "precision", "recall"), *zip(names, *rounded, strict=True)])
        if len(names) <= 12:
            yield from _table(
                [("true \\ predicted", *names), *((n, *r) for n, r in zip(names, confusion, strict=True))]
            )


def show(result: dict[str, Any], as_json: bool) -> None:
    try:
        print(to_json(result).rstrip() if as_json else "\n".join(_lines(plain(result))), flush=True)
    except BrokenPipeError:  # a reader such as `head` has seen enough; the flush at exit must not fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
