"""`dsvm train`."""

from argparse import Namespace

from dsvm.cli.exit_status import NOT_OPTIMAL, SUCCESS
from dsvm.cli.progress import showing_progress
from dsvm.cli.results import show, show_forecast
from dsvm.cli.settings import config_of
from dsvm.cli.start import import_scikit_learn
from dsvm.jobs.run_folder import REPORT
from dsvm.jobs.summary import brief
from dsvm.jobs.training import run_job


def conduct(args: Namespace, with_search: bool) -> int:
    with showing_progress(args.quiet) as progress:
        config = config_of(args)
        if not config.cluster.is_embedded:  # whose workers must start first
            import_scikit_learn()
        progress.will_train = True
        outcome = run_job(config, progress, with_search=with_search, overwrite=args.overwrite)
    in_brief = brief(outcome.summary) | {"output": str(config.locate(config.output))}
    if config.report:
        in_brief["report"] = str(config.locate(config.output) / REPORT)
    show(outcome.summary if args.json else in_brief, args.json)
    return SUCCESS if outcome.is_converged else NOT_OPTIMAL


def _dry_run(args: Namespace) -> int:
    from dsvm.jobs.cost import estimate_cost  # a real run starts its workers before it imports so much

    with showing_progress(args.quiet) as progress:
        forecast = estimate_cost(config_of(args), progress)
    show_forecast(forecast, args.json)
    return SUCCESS


def run(args: Namespace) -> int:
    return _dry_run(args) if args.dry_run else conduct(args, with_search=False)
