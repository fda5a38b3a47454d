"""From a command's flags to the settings that the jobs take."""

import re
from argparse import Namespace
from typing import TYPE_CHECKING

from dsvm.data.location import Location
from dsvm.data.options import DataOptions
from dsvm.jobs.config import Cluster, Config
from dsvm.jobs.loading import Change, config_for, load_cluster, load_config, load_data_options, names_data, parse_change

if TYPE_CHECKING:
    from dsvm.jobs.applying import NewData


def _cluster_flags(args: Namespace) -> dict[str, object]:
    return {key: getattr(args, key) for key in Cluster.model_fields if getattr(args, key) is not None}


def config_of(args: Namespace) -> Config:
    changes = [parse_change(assignment) for assignment in args.set]
    if args.target is not None:
        is_position = re.fullmatch(r"-?\d+", args.target)
        changes.append(Change("data.target", int(args.target) if is_position else args.target))
    if args.output is not None:
        changes.append(Change("output", args.output))
    is_yaml = args.config.lower().endswith((".yaml", ".yml"))
    is_data = not is_yaml and (args.target is not None or names_data(args.config))
    config = load_config(config_for(args.config, changes) if is_data else args.config, changes, _cluster_flags(args))
    args.storage_options = config.data.storage_options
    return config


def options_of(args: Namespace) -> DataOptions:
    options = load_data_options(map(parse_change, args.set))
    args.storage_options = options.storage_options
    return options


def cluster_of(args: Namespace) -> Cluster:
    return load_cluster(_cluster_flags(args))


def new_data_of(args: Namespace) -> "NewData":
    from dsvm.jobs.applying import NewData  # training starts its workers before it imports so much

    options = options_of(args)
    return NewData(Location.of(args.data, options.storage_options), options, cluster_of(args), args.work_dir)
