"""`dsvm compress`."""

from argparse import Namespace

from dsvm.cli.progress import showing_progress
from dsvm.cli.results import show
from dsvm.cli.settings import new_data_of, options_of
from dsvm.data.location import Location
from dsvm.jobs.applying import open_model
from dsvm.jobs.compression import compress


def run(args: Namespace) -> None:
    options = options_of(args)
    data = None if args.data is None else new_data_of(args)
    output = Location.of(args.output, options.storage_options)
    with showing_progress(args.quiet) as progress:
        facts = compress(open_model(args.model, options), args.basis, output, data, args.overwrite, progress)
    show(facts, args.json)
