"""`dsvm report`."""

from argparse import Namespace

from dsvm.cli.results import show
from dsvm.cli.settings import options_of
from dsvm.data.location import Location
from dsvm.report.page import write_report


def run(args: Namespace) -> None:
    show({"report": str(write_report(Location.of(args.run_dir, options_of(args).storage_options)))}, args.json)
