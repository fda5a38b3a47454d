"""Time dsvm and its peers side by side, each warm and in a process of its own. Linux only.

    python scripts/benchmark.py quick --data FOLDER
    python scripts/benchmark.py generated              # needs no data
    python scripts/benchmark.py --page chart.svg       # Markdown tables of the results so far

Groups: all, fixed, corner (slow ones, beyond the fixed cases), open, aside (a third of the fixed cases), later (which
nothing was tuned to), quick, timed, generated, real, fit, predict, search, convert.
intelex comes with `pip install ".[benchmark]"`. It trains in float32 and predicts in float64.
"""

import argparse
import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from benchmark_cases import CASES, Case, load
from benchmark_oracle import check
from benchmark_runners import OURS, run


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("cases", nargs="*", help="names or groups")
    add("--skip", nargs="+", default=[], metavar="CASE", help="names or groups to leave out")
    add("--data", type=Path, help="the folder of real data sets")
    add("--results", type=Path, default=Path("benchmark.json"), help="added to as each run ends")
    add("--also", nargs="+", default=[], choices=["libsvm", "dask", "cli"], help="further tools")
    add("--only", nargs="+", metavar="TOOL", help="run just these tools, and keep the others' results")
    add("--timeout", type=float, help="seconds for each peer, in place of the case's own limit")
    add("--check", choices=["all", "dsvm", "none"], default="all", help="whose KKT gap to recompute")
    add("--list", action="store_true", help="name the cases and stop")
    add("--page", type=Path, metavar="CHART", help="print the tables, and draw the chart to this .svg or .png")
    return parser


def tools_for(case: Case, options: argparse.Namespace) -> list[str]:
    possible = {
        "libsvm": case.estimator in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM") and case.action != "convert",
        "dask": case.action != "convert",
        "cli": True,
    }
    tools = dict.fromkeys(["dsvm", *case.peers, *(tool for tool in options.also if possible[tool])])
    return [tool for tool in tools if tool in (options.only or tools) and (tool != "intelex" or find_spec("sklearnex"))]


def measure(case: Case, results: dict[str, Any], options: argparse.Namespace) -> None:
    X, y = load(case.data, case.rows, options.data)
    results.setdefault(case.name, {})["shape"] = X.shape
    for tool in tools_for(case, options):
        result = run(case, tool, X, y, 3600 if tool in OURS else options.timeout or case.timeout)
        solution = result.pop("solution", None)
        if solution and case.estimator == "SVC" and isinstance(X, np.ndarray) and options.check in ("all", tool):
            result |= check(X, y, solution[0], solution[1], case.parameters)
        results[case.name][tool] = result
        options.results.write_text(json.dumps(results, indent=1))
        facts = (
            f"{key}={value:.7g}" if isinstance(value, float) else f"{key}={value}" for key, value in result.items()
        )
        print(f"{case.name:16} {tool:10}", *facts, flush=True)


def main() -> None:
    options = (arguments := parser()).parse_args()
    if unknown := {*options.cases, *options.skip}.difference(*(case.groups for case in CASES)):
        arguments.error(f"no case or group is named {min(unknown)}; --list shows them")
    cases = [case for case in CASES if case.groups & {*options.cases} and not case.groups & {*options.skip}]
    if options.list:
        for case in cases or CASES:
            print(f"{case.name:16}", *sorted(case.groups - {case.name, "all"}))
        return
    if not cases and not (options.page and options.results.exists()):
        arguments.error(f"name some cases, or give --page once {options.results} holds results")
    if any("real" in case.groups for case in cases) and not (options.data and options.data.is_dir()):
        arguments.error("these cases need --data, the folder of real data sets; the group `generated` does not")
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    for case in cases:
        measure(case, results, options)
    if options.page:
        from benchmark_page import page

        print(page(results, options.page))


if __name__ == "__main__":
    main()
