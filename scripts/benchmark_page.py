"""The benchmark's results as Markdown tables and a chart."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmark_cases import CASES, Case
from matplotlib.figure import Figure

from dsvm.kernels.simd import PROCESSOR

TITLES = {
    "dsvm": "dsvm",
    "dask": "dsvm, Dask",
    "cli": "dsvm, CLI",
    "intelex": "intelex",
    "libsvm": "LIBSVM",
    "sklearn": "scikit-learn",
    "liblinear": "LinearSVC",
    "dsvm-grid": "GridSearchCV over dsvm",
}
EXACT = ("intelex", "libsvm", "sklearn")
Results = dict[str, dict[str, Any]]  # by case, then by tool


def ratio(result: dict[str, Any], peers: Sequence[str] = EXACT) -> tuple[float, bool] | None:
    """The fastest peer's time over dsvm's, and whether that is only a lower bound."""
    runs = [result[peer] for peer in peers if "seconds" in result.get(peer, {})]
    if not runs or "seconds" not in result.get("dsvm", {}):
        return None
    best = min(runs, key=lambda run: run["seconds"])
    return best["seconds"] / result["dsvm"]["seconds"], "lower_bound" in best


def times(found: tuple[float, bool] | None) -> str:
    return "" if found is None else f"{'> ' * found[1]}{found[0]:.1f}x"


def seconds(run: dict[str, Any]) -> str:
    if "seconds" not in run:
        return "failed" * ("error" in run)
    return f"{'> ' * ('lower_bound' in run)}{run['seconds']:.3g}" + " (unconverged)" * (run.get("converged") is False)


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]) + "\n"


def label(case: Case) -> str:
    return (
        case.name + " †" * ("aside" in case.groups) + " ‡" * ("corner" in case.groups) + " §" * ("later" in case.groups)
    )


def timing_table(cases: list[Case], results: Results) -> str:
    tools, rows = [tool for tool in TITLES if any(tool in results[case.name] for case in cases)], []
    for case in cases:
        result, settings = results[case.name], [f"{key}={value}" for key, value in case.parameters.items()]
        data = "{} {:,} x {:,}".format(case.data, *result["shape"]) + f", predicting {case.queries:,}" * (
            case.queries > 0
        )
        cells = [seconds(result.get(tool, {})) for tool in tools]
        rows.append(
            [
                label(case),
                data,
                " ".join([case.estimator, *settings]) * (case.action != "convert"),
                *cells,
                times(ratio(result)),
            ]
        )
    return table(["Case", "Data", "Model", *(TITLES[tool] for tool in tools), "Speed-up"], rows)


def answer_table(cases: list[Case], results: Results) -> str:
    formats = {"objective": ".8g", "kkt_gap": ".2g", "n_support": ",", "megabytes": ",.0f", "cache": ","}
    rows = [
        [case.name, TITLES[tool], *(format(run[key], form) if key in run else "" for key, form in formats.items())]
        for case in cases
        for tool in ("dsvm", *EXACT)
        if "megabytes" in (run := results[case.name].get(tool, {}))
    ]
    return table(["Case", "Tool", "Objective", "KKT gap", "Support vectors", "Peak MB", "Cache MB"], rows)


def floor_table(cases: list[Case], results: Results) -> str:
    rows = [
        [
            case.name,
            f"{run['one_sweep'] / 1e6:,.1f}",
            f"{run['entries'] / 1e6:,.1f}",
            f"{run['entries'] / run['one_sweep']:.1f}",
            f"{run['entry_seconds']:.2g}",
            f"{run['entry_seconds'] / run['seconds']:.0%}",
        ]
        for case in cases
        if "entries" in (run := results[case.name].get("dsvm", {}))
    ]
    return table(["Case", "One sweep, millions", "Computed, millions", "Sweeps", "Floor, s", "Share of the fit"], rows)


def means_table(cases: list[Case], results: Results) -> str:
    rows = []
    for title, groups, peers in [
        ("Fit, the fixed cases", {"fit", "fixed"}, EXACT),
        ("Fit, the timed sets", {"timed"}, EXACT),
        ("Fit, the `aside` group (†)", {"fit", "aside"}, EXACT),
        ("Fit, the `corner` group (‡)", {"corner"}, EXACT),
        ("Fit, the `later` group (§)", {"later"}, EXACT),
        ("Fit, every case", {"fit"}, EXACT),
        ("Batch prediction against intelex", {"predict"}, ("intelex",)),
        ("Batch prediction against LIBSVM", {"predict"}, ("libsvm",)),
        ("Search against GridSearchCV over intelex", {"search"}, ("intelex",)),
        ("Search against GridSearchCV over dsvm", {"search"}, ("dsvm-grid",)),
    ]:
        chosen = [results[case.name] for case in cases if groups <= case.groups and case.queries != 1]
        ratios = [ratio(result, peers) for result in chosen]
        found = [each for each in ratios if each and not each[1]]  # a peer that was stopped stays out of the mean
        if found:
            mean = geometric_mean(value for value, _ in found), False
            rows.append([title, str(len(found)), times(mean), times(min(found))])
    pairs = [
        [results[case.name].get(tool, {}).get("megabytes") for tool in ("intelex", "dsvm")]
        for case in cases
        if "timed" in case.groups
    ]
    if shares := [theirs / ours for theirs, ours in pairs if theirs and ours]:
        cells = [times((value, False)) for value in (geometric_mean(shares), min(shares))]
        rows.append(["intelex's peak memory over dsvm's, the timed sets", str(len(shares)), *cells])
    return table(["Comparison", "Cases", "Geometric mean", "Worst"], rows)


def draw(cases: list[Case], results: Results, path: Path) -> None:
    bars = sorted((found, label(case)) for case in cases if (found := ratio(results[case.name])))
    figure = Figure(figsize=(7, 1 + 0.22 * len(bars)), layout="constrained")
    ax, values = figure.subplots(), [value for (value, _), _ in bars]
    colours = ["#0072b2" if value >= 1 else "#d55e00" for value in values]
    drawn = ax.barh([name for _, name in bars], [value - 1 for value in values], left=1, color=colours)
    ax.bar_label(drawn, [times(found) for found, _ in bars], padding=3, fontsize=8)
    ax.set(xscale="log", xlabel="Speed-up over the fastest exact peer", ylim=(-1, len(bars)))
    ax.set_xlim(min([1.5, *values]) / 1.5, max([2, *values]) * 1.6)
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.xaxis.set_minor_formatter("")
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def vector_instructions() -> str:
    """Of this machine, as dsvm uses them."""
    return {64: "AVX-512", 32: "AVX2"}.get(PROCESSOR.register_bytes, "128-bit vectors")


def page(results: Results, chart: Path) -> str:
    cases = [case for case in CASES if case.name in results]
    draw(cases, results, chart)
    parts = [
        "## Summary\n",
        f"With {vector_instructions()}.\n",
        means_table(cases, results),
        f"![Speed-up by case]({chart.name})\n",
    ]
    for action in ("fit", "predict", "search", "convert"):
        if chosen := [case for case in cases if case.action == action]:
            parts += [f"## Seconds to {action}\n", timing_table(chosen, results)]
    fits = [case for case in cases if case.action == "fit"]
    parts += [
        "† The `aside` group; no independent check, as tuning saw it too. ‡ The `corner` group: the slowest problems",
        "that a search beyond the fixed cases found. § The `later` group, which nothing was tuned to. > The peer was",
        "stopped at that time, and the case is in no mean.\n",
    ]
    parts += ["## The floor\n", floor_table(fits, results), "## Answers and memory\n", answer_table(fits, results)]
    return "\n".join(parts)
