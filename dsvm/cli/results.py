"""What goes to standard output: strict JSON, or aligned lines for people."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, cast

from dsvm.jobs.records import Plain, Record, record, to_json

if TYPE_CHECKING:
    from dsvm.planner.forecast import Forecast, Range

DIGITS = 7
MOST_SPELT_OUT = 1e15  # a count of bytes reads better without an exponent
MOST_LISTED = 30
MOST_CONFUSED_CLASSES = 12  # a wider matrix would wrap
BY_CLASS = "classes", "precision", "recall", "confusion", "never_predicted"
CURVES = "roc", "precision_recall", "calibration", "residuals"
SENTENCES = "notes", "faults"


def show(result: Mapping[str, object], as_json: bool) -> None:
    _print(to_json(result).rstrip() if as_json else "\n".join(_lines(record(result))))


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # a reader such as `head` has seen enough; the flush at exit must not fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def show_forecast(forecast: "Forecast", as_json: bool) -> None:
    from dask.utils import format_bytes, format_time

    def roughly(values: "Range", spell: Callable[[float], str]) -> str:
        return f"about {spell(values.expected)} ({spell(values.low)} to {spell(values.high)})"

    def spell_bytes(count: float) -> str:
        return format_bytes(int(count))

    in_words = {
        "n_rows": forecast.n_rows,
        "threads": forecast.threads,
        "n_support": roughly(forecast.n_support, "{:,}".format),
        "time": roughly(forecast.seconds, format_time),
        "memory": roughly(forecast.memory_bytes, spell_bytes),
        "disk": roughly(forecast.disk_bytes, spell_bytes),
        "largest_sample": forecast.trials[-1].rows,
    }
    show(vars(forecast) if as_json else in_words, as_json)
    if not as_json:
        _print("\n".join(_advice(forecast, format_time)))


def _advice(forecast: "Forecast", spell_time: Callable[[float], str]) -> Iterator[str]:
    """What more rows gain, and what a basis would save."""
    scored = [trial for trial in forecast.trials if trial.score is not None]
    if scored:
        yield f"\nExact fits of samples, with their {forecast.scoring} on held-out rows:"
        rows: list[Sequence[Plain]] = [
            (trial.rows, trial.n_support, spell_time(trial.seconds), _score(trial.score)) for trial in scored
        ]
        yield from _table([("rows", "vectors", "time", forecast.scoring), *rows])
    if len(forecast.offers) > 1:
        scores = f", and the {forecast.scoring} of a fit of {scored[-1].rows:,}" if scored else ""
        yield f"\nWith --set model.basis=N: the time for all {forecast.n_rows:,} rows{scores}:"
        rows = [
            (offer.basis or "exact", offer.n_support, spell_time(offer.seconds.expected), _score(offer.score))
            for offer in forecast.offers
        ]
        yield from _table([("basis", "vectors", "time", forecast.scoring), *rows])


def _score(value: float | None) -> str | None:
    return None if value is None else f"{value:.4f}"


def _spell(value: Plain) -> str:
    if isinstance(value, list):
        listed = ", ".join(map(_spell, value[:MOST_LISTED]))
        return f"{listed}, ... ({len(value):,} in all)" if len(value) > MOST_LISTED else listed
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 10**DIGITS <= abs(value) < MOST_SPELT_OUT else f"{value:.{DIGITS}g}"
    return str(value)


def _lines(result: Record) -> Iterator[str]:
    has_classes = isinstance(result.get("confusion"), list)
    hidden = [*CURVES, *(key for key in BY_CLASS if has_classes and isinstance(result.get(key), list))]
    shown = {key: value for key, value in result.items() if value not in ([], {}, None) and key not in hidden}
    width = max((len(str(key)) for key in shown), default=0)
    for key, value in shown.items():
        if isinstance(value, dict):
            yield f"{key}:"
            yield from (f"  {line}" for line in _lines(value))
        elif key in SENTENCES and isinstance(value, list):
            yield f"{key}:"
            yield from (f"  {line}" for line in value)
        else:
            yield f"{key!s:{width}}  {_spell(value)}"
    if has_classes:
        yield from _class_tables(result)


def _class_tables(metrics: Record) -> Iterator[str]:
    names = cast(list[str], metrics["classes"])
    confusion = cast(list[list[int]], metrics["confusion"])
    precision = [_share(column[i], sum(column)) for i, column in enumerate(zip(*confusion, strict=True))]
    recall = [_share(row[i], sum(row)) for i, row in enumerate(confusion)]
    yield from _table([("class", "precision", "recall"), *zip(names, precision, recall, strict=True)])
    if len(names) <= MOST_CONFUSED_CLASSES:
        rows: list[Sequence[Plain]] = [(name, *counts) for name, counts in zip(names, confusion, strict=True)]
        yield from _table([("true \\ predicted", *names), *rows])


def _share(part: int, whole: int) -> str | None:
    return f"{part / whole:.4f}" if whole else None


def _table(rows: Sequence[Sequence[Plain]]) -> Iterator[str]:
    cells = [[_spell(value) for value in row] for row in rows]
    first_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *others in cells:
        yield "  ".join([name.ljust(first_width), *map(str.rjust, others, widths)])
