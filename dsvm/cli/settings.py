"""From a command's flags to the settings that the jobs take."""

from argparse import Namespace
from typing import TYPE_CHECKING

from dsvm.data.location import Location
from dsvm.data.options import DataOptions
from dsvm.jobs.config import Cluster, Config
from dsvm.jobs.loading import load_cluster, load_config, load_data_options, parse_change

if TYPE_CHECKING:
    from dsvm.jobs.applying import NewData


def _cluster_flags(args: Namespace) -> dict[str, object]:
    return {key: getattr(args, key) for key in Cluster.model_fields if getattr(args, key) is not None}


def config_of(args: Namespace) -> Config:
    config = load_config(args.config, map(parse_change, args.set), _cluster_flags(args))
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
