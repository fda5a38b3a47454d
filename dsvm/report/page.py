"""A run's summary.json as one self-contained page."""

import base64
import io
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from dsvm.data.location import Location
from dsvm.errors import InputError
from dsvm.report import charts
from dsvm.report.charts import Record

MOST_CLASSES = 30
MOST_NESTED_SETTINGS = 60  # a longer mapping, such as many classes' weights, takes one line
CHART_INCHES = 4.4  # narrow, so that a phone can show a chart whole
STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "text.usetex": False,
}


class _ClassRow(NamedTuple):
    name: str
    precision: float | None
    recall: float | None
    total: int
    counts: list[int]  # of its rows, by the class that they were given


def write_report(run_dir: Location) -> Location:
    """Write `run_dir`/report.html, and return where it is."""
    source = run_dir / "summary.json"
    target = run_dir / "report.html"
    if not source.exists():
        raise InputError(f"{run_dir} is not a finished run: it has no summary.json")
    try:
        with source.open() as file:
            page = render(json.load(file), run_dir.path.rstrip("/").rpartition("/")[2])
    except (ValueError, TypeError, LookupError, jinja2.UndefinedError) as error:
        raise InputError(f"{source} is not the summary of a dsvm run: {error}") from None
    with target.replacing() as file:
        file.write(page.encode())
    return target


def render(summary: Record, name: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dsvm.report", ""), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": _number, "percent": _percent, "show": charts.show}
    environment.globals |= {"chart": _chart, "classes_of": _classes}
    run = summary["run"]
    seconds = Counter[str]()
    for record in run["time"]:
        seconds[record["phase"]] += record["seconds"]
    nodes = list({(node["level"], node["first"]): node for node in run["tree"]}.values())
    # An older summary's settings give the parameters from before the search.
    used = summary["settings"].get("model", {}) | summary.get("best_params", {})
    settings = list(_flattened(summary["settings"] | {"model": used}))
    return environment.get_template("page.html").render(
        summary, name=name, nodes=nodes, phases=seconds.most_common(), settings=settings
    )


def _chart(name: str, *arguments: object, height: float = 3.0) -> str:
    """One of `charts`, as a data URL."""
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(CHART_INCHES, height), layout="constrained")
        svg = io.BytesIO()
        getattr(charts, name)(figure.subplots(), *arguments)
        figure.savefig(svg, format="svg", dpi=150)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _classes(test: Record) -> list[_ClassRow]:
    """The rows of the confusion matrix; of very many classes, those with the most errors."""
    confusion = np.array(test["confusion"])
    totals = confusion.sum(axis=1)
    kept = np.sort(np.argsort(confusion.diagonal() - totals, kind="stable")[:MOST_CLASSES])

    def row(i: int) -> _ClassRow:
        precision = _share(confusion[i, i], confusion[:, i].sum())
        recall = _share(confusion[i, i], totals[i])
        return _ClassRow(test["classes"][i], precision, recall, int(totals[i]), confusion[i, kept].tolist())

    return [row(i) for i in kept]


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None


def _flattened(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict) and len(value) <= MOST_NESTED_SETTINGS:
            yield from _flattened(value, f"{prefix}{key}.")
        elif value not in (None, []):
            yield f"{prefix}{key}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _number(value: object, digits: int = 4) -> str:
    if not isinstance(value, int | float):
        return "–"
    return f"{value:,.0f}" if isinstance(value, int) or 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def _percent(value: object) -> str:
    return f"{value:.2%}" if isinstance(value, int | float) else "–"
