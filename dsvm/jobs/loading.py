"""From a YAML file or a dict, and changes to it, to checked settings."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from dsvm.data.formats.catalogue import compression_of, format_of
from dsvm.data.location import Location, absolute
from dsvm.data.options import DataOptions
from dsvm.errors import InputError
from dsvm.jobs.config import SIZE_KEYS, Cluster, Config
from dsvm.jobs.validation import validate
from dsvm.planner.validation import TEST_FRACTION

Tree: TypeAlias = dict[str, object]
ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, object]
PATH_KEYS = "data.train", "data.test", "cluster.scheduler_file", "start_from", "output", "work_dir"
SVMLIGHT_START = re.compile(rb"[+-]?\d")


class Change(NamedTuple):
    key: str  # dotted, such as model.C
    value: object


def parse_change(assignment: str) -> Change:
    """KEY=VALUE, where the value is YAML."""
    from dsvm.jobs.yaml_text import parse_yaml  # a command without a config or a change does without it

    key, equals, text = assignment.partition("=")
    key = key.strip()
    if not equals:
        raise InputError("--set takes KEY=VALUE, such as model.C=8")
    if key.rpartition(".")[2] == "delimiter" and len(text) == 1:  # `,` and `|` mean something to YAML
        return Change(key, text)
    return Change(key, parse_yaml(text, f"--set {key}"))


def load_config(
    source: ConfigSource, changes: Iterable[Change] = (), cluster: Mapping[str, object] | None = None
) -> Config:
    """Paths in a file are relative to it; all others, to the working folder. `cluster` wins over the config's."""
    tree = _copy_tree(source) if isinstance(source, Mapping) else _read_tree(os.fspath(source))
    for change in changes:
        _apply(change, tree)
    tree = {key: value for key, value in tree.items() if value is not None}
    if cluster:
        tree["cluster"] = _overridden(tree.get("cluster"), cluster)
    _anchor(tree, os.getcwd())
    return validate(Config, tree)


def names_data(path: str) -> bool:
    """Whether a command's argument is plainly data. A config may have any other name, or be JSON."""
    place = Location.of(path)
    has_data_extension = format_of(place) is not None and not place.name.lower().endswith(".json")
    if has_data_extension or compression_of(place) is not None or os.path.isdir(path) or not place.is_local:
        return True
    return os.path.isfile(path) and SVMLIGHT_START.match(place.head(2)) is not None


def config_for(data: str, changes: Sequence[Change]) -> Tree:
    """What a run without a config does, before the `changes`."""
    section: Tree = {"train": data, "on_unusable": "ignore"}
    if all(change.key != "data.test" for change in changes):
        section["test_fraction"] = TEST_FRACTION
    name = re.split(r"[.*?[]", Location.of(data).name)[0] or "run"
    return {"data": section, "model": {"type": "auto"}, "report": True, "output": f"runs/{name}"}


def load_data_options(changes: Iterable[Change]) -> DataOptions:
    """The `data:` keys alone, with or without their prefix."""
    tree: Tree = {}
    for key, value in changes:
        _apply(Change(key.removeprefix("data."), value), tree)
    return validate(DataOptions, tree, "data.")


def load_cluster(keys: Mapping[str, object]) -> Cluster:
    return validate(Cluster, _copy_tree(keys), "cluster.")


def _read_tree(path: str) -> Tree:
    from dsvm.jobs.yaml_text import parse_yaml

    try:
        with open(path, "rb") as file:
            content = parse_yaml(file.read(), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold the keys data, model and output. If it is data, give --target")
    _anchor(content, os.path.dirname(os.path.abspath(path)))
    return content


def _copy_tree(mapping: Mapping[str, object]) -> Tree:
    return {key: _copy(value) for key, value in mapping.items()}


def _copy(value: object) -> object:
    """A Python caller's value as YAML would have given it. The caller's own objects are never changed."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return _copy_tree(value)
    if isinstance(value, list | tuple | range):
        return [_copy(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _apply(change: Change, tree: Tree) -> None:
    *parents, last = change.key.split(".")
    for parent in parents:
        child = tree.get(parent)
        if not isinstance(child, dict):
            child = tree[parent] = {}
        tree = child
    tree[last] = _copy(change.value)


def _overridden(section: object, cluster: Mapping[str, object]) -> Tree:
    """Another kind of cluster replaces the section. Another size of the embedded one changes only that size."""
    if isinstance(section, dict) and cluster.keys() & SIZE_KEYS:
        return {key: section[key] for key in section.keys() & SIZE_KEYS} | dict(cluster)
    return dict(cluster)


def _anchor(tree: Tree, folder: str) -> None:
    """Make the local paths absolute."""
    for dotted in PATH_KEYS:
        name, _, key = dotted.rpartition(".")
        section = tree.get(name) if name else tree
        if not isinstance(section, dict):
            continue
        path = section.get(key)
        if isinstance(path, str) and path:
            section[key] = absolute(path, folder)
