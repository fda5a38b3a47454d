"""Running one command. Each is the `run` of its module, which is imported only when it is asked for."""

import atexit
import errno
import gc
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from dsvm.cli.exit_status import BAD_INPUT, FAILED, SIGNALLED, SUCCESS
from dsvm.cli.parser import build_parser
from dsvm.cli.signals import interruptible, received
from dsvm.errors import InputError, RunError


def _explain(error: Exception, args: Namespace) -> str:
    from dsvm.data.location import Location

    if isinstance(error, InputError | RunError):
        return str(error)
    text = Location("", args.storage_options).redact(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"the disk is full ({text}). Free some space and run the same command again"
    return text if isinstance(error, OSError) else f"{type(error).__name__}: {text} (--traceback shows where)"


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    atexit.register(gc.freeze)  # or the exit spends a second on collecting the libraries' objects
    args.storage_options = {}  # a command records here what no message may show
    try:
        with interruptible():
            return import_module(f"dsvm.cli.{args.command.replace('-', '_')}").run(args) or SUCCESS
    except KeyboardInterrupt:
        hint = "; run the same command to resume" if args.command in ("train", "tune") else ""
        print(f"dsvm: interrupted{hint}", file=sys.stderr)
        return SIGNALLED + (received[0] if received else signal.SIGINT)
    except Exception as error:
        if args.traceback:
            raise
        print(f"dsvm: error: {_explain(error, args)}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED


def svm_train() -> int:
    """A program of its own, for the scripts that take the path of LIBSVM's."""
    return main(["svm-train", *sys.argv[1:]])


def svm_predict() -> int:
    return main(["svm-predict", *sys.argv[1:]])
