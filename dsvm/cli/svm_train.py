"""`dsvm svm-train`, with the flags and the defaults of LIBSVM's program."""

import os
from argparse import Namespace
from collections.abc import Sequence

from dsvm.cli.exit_status import NOT_OPTIMAL, SUCCESS
from dsvm.cli.libsvm_flags import Arguments, parse_arguments
from dsvm.cli.progress import showing_progress
from dsvm.cli.start import import_scikit_learn
from dsvm.data.location import Location
from dsvm.errors import InputError

USAGE = """usage: dsvm svm-train [options] TRAINING_FILE [MODEL_FILE]
  -s type     0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
  -t kernel   0 linear, 1 polynomial, 2 RBF (default), 3 sigmoid, 4 precomputed
  -d degree   default 3
  -g gamma    default 1 / the largest feature index
  -r coef0    default 0
  -c cost     default 1
  -n nu       default 0.5
  -p epsilon  of epsilon-SVR; default 0.1
  -m size     of the kernel cache, in MB; by default dsvm chooses
  -e tol      default 0.001
  -h 0|1      shrinking, which changes nothing here
  -b 0|1      also learn probabilities; default 0
  -wi weight  multiply the cost of the class i, in C-SVC
  -v n        cross-validate in n folds, and write no model
  -q          print nothing but the result of -v"""
TYPES = "svc", "nu-svc", "one-class", "svr", "nu-svr"
KERNELS = "linear", "poly", "rbf", "sigmoid", "precomputed"
PARAMETERS = {"d": "degree", "r": "coef0", "m": "cache_size", "e": "tol"}
OWN_PARAMETERS = {
    "svc": {"c": "C", "b": "probability"},
    "nu-svc": {"n": "nu", "b": "probability"},
    "one-class": {"n": "nu"},
    "svr": {"c": "C", "p": "epsilon"},
    "nu-svr": {"c": "C", "n": "nu"},
}


def _choice(arguments: Arguments, letter: str, names: Sequence[str], default: str) -> str:
    number = arguments.flags.get(letter, names.index(default))
    if number not in range(len(names)):
        raise InputError(f"-{letter} must be a whole number from 0 to {len(names) - 1}")
    return names[int(number)]


def _model_section(arguments: Arguments) -> dict[str, object]:
    """As in a config. Like LIBSVM, it ignores a flag that the type has no use for. A gamma of 0 is the default."""
    flags = arguments.flags
    kind = _choice(arguments, "s", TYPES, "svc")
    if kind == "one-class" and flags.get("b"):
        raise InputError("-b 1 is for classifiers and regressors: dsvm has no one-class probabilities")
    section: dict[str, object] = {"type": kind, "kernel": _choice(arguments, "t", KERNELS, "rbf")}
    section["gamma"] = flags.get("g") or "auto"
    section |= {name: flags[letter] for letter, name in (PARAMETERS | OWN_PARAMETERS[kind]).items() if letter in flags}
    if kind == "svc" and arguments.class_weight:
        section["class_weight"] = arguments.class_weight
    return section


def run(args: Namespace) -> int:
    arguments = parse_arguments(args.words, set("stdgrcnpmehbwv"), range(1, 3), USAGE)
    section = _model_section(arguments)
    data, *named = arguments.files
    n_folds = arguments.flags.get("v")
    if n_folds is not None and n_folds < 2:
        raise InputError("-v needs at least 2 folds")
    import_scikit_learn()
    from dsvm.jobs import libsvm_training

    with showing_progress(quiet=True) as progress:
        progress.will_train = True
        if n_folds is not None:
            result = libsvm_training.cross_validate(section, data, int(n_folds), progress)
        else:
            output = Location.of(named[0] if named else f"{os.path.basename(data)}.model")
            result = libsvm_training.train(section, data, output, bool(arguments.flags.get("b")), progress)
    if n_folds is not None or not arguments.is_quiet:
        print("\n".join(result.lines))
    return SUCCESS if result.is_converged else NOT_OPTIMAL
