"""`dsvm verify`."""

from argparse import Namespace

from dsvm.cli.exit_status import NOT_OPTIMAL, SUCCESS
from dsvm.cli.progress import showing_progress
from dsvm.cli.results import show
from dsvm.cli.settings import new_data_of
from dsvm.estimators.catalogue import estimator_of
from dsvm.jobs.applying import model_file
from dsvm.jobs.evaluation import verify
from dsvm.jobs.summary import restriction_of
from dsvm.model.file import read_model


def run(args: Namespace) -> int:
    data = new_data_of(args)
    file = model_file(args.model, data.options)
    estimator = estimator_of(read_model(file, outlives_file=True), file)
    with showing_progress(args.quiet) as progress:
        verdict = verify(estimator, data, progress)
    facts = {
        "holds": not verdict.faults,
        "certificate": verdict.certificate,
        "restriction": restriction_of(estimator.model_),
        "tol": estimator.tol,
        "intercept_error": verdict.intercept_error,
        "faults": verdict.faults,
    }
    show(facts, args.json)
    return NOT_OPTIMAL if verdict.faults else SUCCESS
