"""`dsvm svm-predict`, with the flags of LIBSVM's program."""

from argparse import Namespace

from dsvm.cli.libsvm_flags import parse_arguments
from dsvm.cli.progress import showing_progress
from dsvm.data.location import Location
from dsvm.jobs.libsvm_prediction import predict

USAGE = """usage: dsvm svm-predict [options] TEST_FILE MODEL_FILE OUTPUT_FILE
  -b 0|1  also write each class's probability; default 0
  -q      print nothing"""


def run(args: Namespace) -> None:
    arguments = parse_arguments(args.words, {"b"}, range(3, 4), USAGE)
    data, model, output = map(Location.of, arguments.files)
    with showing_progress(quiet=True) as progress:
        lines = predict(data, model, output, bool(arguments.flags.get("b")), progress)
    if not arguments.is_quiet:
        print("\n".join(lines))
