"""`dsvm convert`. It streams in this process, whatever the cluster flags say."""

from argparse import Namespace

from dsvm.cli.progress import showing_progress
from dsvm.cli.results import show
from dsvm.cli.settings import cluster_of, options_of
from dsvm.data.dataset import convert
from dsvm.data.options import Reading
from dsvm.data.store.opening import describe


def run(args: Namespace) -> None:
    options = options_of(args)
    cluster_of(args)  # only to check the flags
    with showing_progress(args.quiet) as progress:
        unused = options.model_fields_set - {*Reading.model_fields, "storage_options", "allow_missing_chunks"}
        if unused:
            progress.warn(f"a store keeps raw values: give {', '.join(sorted(unused))} under `data:` when you train")
        progress.phase("converting")
        store = convert(args.source, args.store, options, args.overwrite)
    show(describe(store), args.json)
