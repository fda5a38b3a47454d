"""`dsvm info`."""

from argparse import Namespace

from dsvm.cli.results import show
from dsvm.cli.settings import options_of
from dsvm.data.location import Location
from dsvm.jobs.description import describe


def run(args: Namespace) -> None:
    location = Location.of(args.path, options_of(args).storage_options)
    show({"path": str(location), **describe(location)}, args.json)
