"""`dsvm verify`."""

from argparse import Namespace

import dsvm
from dsvm.cli import NOT_OPTIMAL
from dsvm.cli.applying import applying, open_model
from dsvm.cli.config import options_of
from dsvm.cli.results import show
from dsvm.estimators.verify import verify


def run(args: Namespace) -> int:
    options = options_of(args)
    model, location = open_model(args.model, options)
    with applying(args, model, options) as (dataset, recipe, client, progress):
        verdict = verify(dsvm.load(location), recipe.source(dataset, "train"), client=client, progress=progress)
    facts = {"holds": not verdict.faults, "certificate": verdict.certificate, "tol": model.parameters.get("tol")}
    show(facts | {"intercept_error": verdict.intercept_error, "faults": verdict.faults}, args.json)
    return NOT_OPTIMAL if verdict.faults else 0
