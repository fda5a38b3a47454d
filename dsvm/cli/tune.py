"""`dsvm tune`."""

from argparse import Namespace

from dsvm.cli.train import conduct


def run(args: Namespace) -> int:
    return conduct(args, with_search=True)
