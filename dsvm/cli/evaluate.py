"""`dsvm evaluate`."""

from argparse import Namespace

from dsvm.cli.progress import showing_progress
from dsvm.cli.results import show
from dsvm.cli.settings import new_data_of
from dsvm.jobs.applying import open_model
from dsvm.jobs.evaluation import evaluate


def run(args: Namespace) -> None:
    data = new_data_of(args)
    with showing_progress(args.quiet) as progress:
        metrics = evaluate(open_model(args.model, data.options).model, data, args.held_out, progress)
    show(metrics, args.json)
