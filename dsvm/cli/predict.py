"""`dsvm predict`."""

from argparse import Namespace

from dsvm.cli.progress import showing_progress
from dsvm.cli.results import show
from dsvm.cli.settings import new_data_of
from dsvm.data.location import Location
from dsvm.jobs.applying import open_model
from dsvm.jobs.prediction import Wanted, predict


def run(args: Namespace) -> None:
    data = new_data_of(args)
    output = Location.of(args.output, data.options.storage_options)
    wanted = Wanted(args.decision_values, args.probabilities, args.keep)
    with showing_progress(args.quiet) as progress:
        rows = predict(open_model(args.model, data.options), data, output, wanted, args.overwrite, progress)
    show({"rows": rows, "output": str(output)}, args.json)
