"""`dsvm export`."""

from argparse import Namespace

from dsvm.cli.results import show
from dsvm.cli.settings import options_of
from dsvm.data.files import check_replaceable
from dsvm.data.location import Location
from dsvm.jobs.applying import open_model
from dsvm.model.exports import export


def run(args: Namespace) -> None:
    options = options_of(args)
    model, model_files = open_model(args.model, options)
    output = Location.of(args.output, options.storage_options)
    check_replaceable(output, args.overwrite, model_files, folder=False)
    files = export(model, args.to, output, args.overwrite)
    show({"files": [str(file) for file in files]}, args.json)
