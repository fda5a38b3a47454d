"""`dsvm train`, and the course of a run, which `tune` shares."""

import gc
from argparse import Namespace
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from dsvm.cli import NOT_OPTIMAL
from dsvm.cli.cluster import open_cluster
from dsvm.cli.config import Config, load_config
from dsvm.cli.progress import Progress, showing_progress
from dsvm.cli.results import show
from dsvm.cli.summary import brief


class Fitted(NamedTuple):
    estimator: Any
    facts: dict[str, Any] = {}  # for the summary
    files: dict[str, str] = {}


Fit = Callable[[Config, Any, Any, Any, Progress], Fitted]
"""(config, estimator, training rows, client, progress)"""


def _fit(config: Config, estimator: Any, source: Any, client: Any, progress: Progress) -> Fitted:
    return Fitted(estimator.fit(source, client=client, progress=progress))


def conduct(args: Namespace, fit: Fit) -> int:
    with showing_progress(args.quiet) as progress:
        config = load_config(args)
        with open_cluster(config.cluster) as connect:
            job = import_module("dsvm.cli.job")  # scikit-learn and numba load while the workers start
            gc.freeze()  # the libraries' objects never die, and a collection that walks them stalls the scheduler
            summary = job.Job(args, config, progress).complete(fit, connect)
    show(summary if args.json else brief(summary) | {"output": str(config.locate(config.output))}, args.json)
    return 0 if summary["certificate"]["converged"] else NOT_OPTIMAL


def run(args: Namespace) -> int:
    return import_module("dsvm.cli.dry_run").run(args) if args.dry_run else conduct(args, _fit)
