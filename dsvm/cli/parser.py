"""The commands and their flags. Only the standard library is imported here, so that `--help` is quick."""

from argparse import ArgumentParser

from dsvm import __version__

POSITIONALS = {
    "config": "a YAML file; or data, with --target",
    "model": "a model file (dsvm's or LIBSVM's), or a run's folder",
    "data": "a file, glob, folder, zarr store or URL",
    "source": "a file, glob, folder or URL",
    "store": "the zarr store to write",
    "run_dir": "the `output` folder of train or tune",
    "path": "a zarr store, a model file or a run's folder",
}
LIBSVM_COMMANDS = "svm-train", "svm-predict"


def _add_cluster_flags(command: ArgumentParser) -> None:
    group = command.add_argument_group("cluster", "an existing one, or an embedded one of this size")
    group.add_argument("--address", help="the scheduler, such as tcp://host:8786")
    group.add_argument("--scheduler-file", metavar="FILE", help="the file that the scheduler wrote")
    group.add_argument("--workers", type=int, metavar="N", help="worker processes")
    group.add_argument("--threads-per-worker", type=int, metavar="N")
    group.add_argument("--memory-per-worker", metavar="SIZE", help="such as 2GB")
    group.add_argument("--in-process", action="store_const", const=True, help="use this process's threads, not Dask")


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="dsvm",
        description="Exact kernel SVMs, fast on one machine and distributed with Dask.",
        epilog="Exit status: 0 success, 1 a failure while running, 2 bad input or configuration, 3 the KKT conditions "
        "do not hold, 130 or 143 interrupted.",
    )
    parser.add_argument("--version", action="version", version=f"dsvm {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str, *positionals: str, writes: bool = False, may_read: bool = False) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        for positional in positionals:
            command.add_argument(positional, metavar=positional.upper(), help=POSITIONALS[positional])
        keys = "a key of the config: model.C=8" if "config" in positionals else "a `data:` key: target=income"
        command.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=f"set {keys}")
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        command.add_argument("-q", "--quiet", action="store_true", help="show warnings and errors, but no progress")
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
        if writes:
            command.add_argument("--overwrite", action="store_true", help="replace an earlier result")
        if "config" in positionals:
            command.add_argument("--target", metavar="COLUMN", help="the column to predict; CONFIG may then be data")
            command.add_argument("-o", "--output", metavar="OUTPUT", help="the run's folder; for data, runs/NAME")
        if may_read or "data" in positionals:
            command.add_argument("--work-dir", metavar="DIR", help="keep the converted input here, for reuse")
        if may_read or {"config", "data", "source"} & {*positionals}:
            _add_cluster_flags(command)
        return command

    train = add("train", "train a model; run it again to resume", "config", writes=True)
    train.add_argument(
        "--dry-run", action="store_true", help="only estimate the cost, and what fewer rows or a basis lose"
    )
    predict = add("predict", "write a prediction for every row, in the input's order", "model", "data", writes=True)
    predict.add_argument("-o", "--output", required=True, metavar="OUT", help="a .csv, .tsv, .parquet or .zarr")
    predict.add_argument("--decision-values", action="store_true", help="add the decision values")
    predict.add_argument("--probabilities", action="store_true", help="add each class's probability")
    predict.add_argument("--keep", action="append", default=[], metavar="COLUMN", help="carry over an input column")
    evaluate = add("evaluate", "measure a model on labelled rows", "model", "data")
    evaluate.add_argument("--held-out", action="store_true", help="only the rows that data.test_fraction held out")
    add("verify", "recompute the certificate from scratch, in float64", "model", "data")
    add("convert", "stream any input into a zarr store", "source", "store", writes=True)
    add("tune", "search by cross-validation, then refit the best", "config", writes=True)
    export = add("export", "write a model in another tool's format", "model", writes=True)
    export.add_argument("--to", choices=["onnx", "libsvm"], required=True)
    export.add_argument("-o", "--output", required=True, metavar="OUT")
    compress = add("compress", "write a close model on fewer support vectors", "model", writes=True, may_read=True)
    compress.add_argument("--basis", type=int, required=True, metavar="N", help="the most vectors to keep")
    compress.add_argument("-o", "--output", required=True, metavar="OUT", help="the new model file")
    compress.add_argument("--data", metavar="DATA", help="count the predictions that change on these rows")
    add("report", "write RUN_DIR/report.html, one self-contained page", "run_dir")
    add("info", "describe a store, a model or a run", "path")
    for name in LIBSVM_COMMANDS:  # they read their own flags, so no character starts one here
        command = commands.add_parser(name, help=f"as LIBSVM's {name}", add_help=False, prefix_chars="\0")
        command.add_argument("words", nargs="*")
        command.set_defaults(traceback=False)
    return parser
