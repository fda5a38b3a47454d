"""The YAML file and `--set`, as typed settings."""

import difflib
import os
import re
from argparse import Namespace
from collections.abc import Iterable
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from dsvm.data.location import Location
from dsvm.data.options import DataOptions
from dsvm.errors import InputError

S = TypeVar("S", bound=BaseModel)
SMALLEST_WORKER = 300e6


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True)


class Data(DataOptions):
    train: str = Field(min_length=1)
    test: str | None = None

    @model_validator(mode="after")
    def _one_test(self) -> "Data":
        if self.test and self.test_fraction:
            raise ValueError("give `test` or `test_fraction`, not both")
        return self


class Cluster(Section):
    address: str | None = None
    scheduler_file: str | None = None
    workers: int | None = Field(default=None, ge=1)
    threads_per_worker: int | None = Field(default=None, ge=1)
    memory_per_worker: str | None = None
    in_process: bool | None = None

    @field_validator("memory_per_worker")
    @classmethod
    def _size(cls, text: str | None) -> str | None:
        from dask.utils import parse_bytes

        if text is not None and parse_bytes(text) < SMALLEST_WORKER:
            raise ValueError("a worker needs at least 300MB; give a size with its unit, such as 2GB")
        return text

    @model_validator(mode="after")
    def _one_kind(self) -> "Cluster":
        if sum(map(bool, (self.address, self.scheduler_file, self.in_process, self.is_sized))) > 1:
            raise ValueError(
                "give only one of `address`, `scheduler_file`, `in_process`, or the embedded cluster's `workers`, "
                "`threads_per_worker` and `memory_per_worker`"
            )
        return self

    @property
    def is_sized(self) -> bool:
        return bool(self.workers or self.threads_per_worker or self.memory_per_worker)

    @property
    def is_external(self) -> bool:
        return bool(self.address or self.scheduler_file)


class Tune(Section):
    folds: int = Field(default=5, ge=2)
    scoring: str | None = None
    grid: dict[str, Any] | list[dict[str, Any]] | None = None


class Config(Section):
    data: Data
    model: dict[str, Any] = {}  # its keys depend on its `type`: see estimator.py
    cluster: Cluster = Cluster()
    tune: Tune = Tune()
    output: str = Field(min_length=1)
    work_dir: str | None = None
    storage_options: dict[str, Any] = Field(default={}, repr=False, exclude=True)

    def locate(self, path: str) -> Location:
        return Location.of(path, self.data.storage_options)


SECTIONS: dict[str, type[BaseModel]] = {"data": Data, "cluster": Cluster, "tune": Tune}


class _Loader(yaml.SafeLoader):
    """As in YAML 1.2: `1e-3` is a number, `no` and `010` are what they look like, and no key comes twice."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        names = [key.value for key, _ in node.value]
        for i, (key, _) in enumerate(node.value):
            if key.value in names[:i]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} comes twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9][0-9_]*",
    "float": r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value))


def _parse(text: str | bytes, where: str) -> Any:
    """PyYAML's own message quotes the line, which may hold a credential."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError):
        raise InputError(f"{where} is not YAML text in UTF-8") from None


def _assign(tree: dict[str, Any], assignment: str, prefix: str = "") -> None:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError("--set takes KEY=VALUE, such as model.C=8")
    *parents, last = key.strip().removeprefix(prefix).split(".")
    for parent in parents:
        if not isinstance(tree.get(parent), dict):
            tree[parent] = {}
        tree = tree[parent]
    is_literal = last == "delimiter" and len(text) == 1  # `,` and `|` mean something to YAML
    tree[last] = text if is_literal else _parse(text, f"--set {key}")


def unknown_key(section: str, key: Any, known: Iterable[str]) -> str:
    name = str(key).lower()
    near = {k.lower(): k for k in known}
    matches = [section + near[k] for k in difflib.get_close_matches(name, near, 1)]
    homes = [f"{s}.{name}" for s, schema in SECTIONS.items() if name in schema.model_fields]
    homes += [name] * (name in Config.model_fields)
    guess = matches if name in near or not homes else homes
    hint = f"did you mean {guess[0]}?" if guess else f"the keys here are {', '.join(near.values())}"
    return f"unknown key {section}{key}; {hint}"


def _validate(schema: type[S], tree: dict[str, Any], prefix: str = "") -> S:
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [str(part) for part in fault["loc"]]
    if fault["type"] == "extra_forbidden":
        owner, section = (SECTIONS[path[0]], f"{path[0]}.") if len(path) > 1 else (schema, prefix)
        raise InputError(unknown_key(section, path[-1], owner.model_fields))
    key = (prefix + ".".join(path[: 1 if prefix else 2])).rstrip(".")
    if fault["type"] == "missing":
        raise InputError(f"the config needs the key {key}")
    is_section = fault["type"] in ("model_type", "dict_type")
    raise InputError(f"{key}: {'must hold keys and values' if is_section else fault['msg'].split('error, ')[-1]}")


def _cluster_flags(args: Namespace) -> dict[str, Any]:
    return {key: value for key in Cluster.model_fields if (value := getattr(args, key)) is not None}


def cluster_of(args: Namespace) -> Cluster:
    """For the commands that stay in this process unless a flag says otherwise."""
    return _validate(Cluster, _cluster_flags(args) or {"in_process": True}, "cluster.")


def options_of(args: Namespace) -> DataOptions:
    """The `data:` keys that `--set` gives, with or without their prefix."""
    tree: dict[str, Any] = {}
    for assignment in args.set:
        _assign(tree, assignment, "data.")
    options = _validate(DataOptions, tree, "data.")
    args.storage_options = options.storage_options
    return options


def _anchor(tree: dict[str, Any], folder: str) -> None:
    paths = {"data": ("train", "test"), "cluster": ("scheduler_file",), None: ("output", "work_dir")}
    for name, keys in paths.items():
        section = tree.get(name) if name else tree
        for key in keys:
            if isinstance(section, dict) and isinstance(path := section.get(key), str) and path and "://" not in path:
                section[key] = os.path.normpath(os.path.join(folder, os.path.expanduser(path)))


def load_config(args: Namespace) -> Config:
    """Paths in the file are relative to it; those on the command line, to the working folder."""
    try:
        with open(args.config, "rb") as file:
            tree = _parse(file.read(), args.config)
    except OSError as error:
        raise InputError(f"cannot read {args.config}: {error.strerror}") from None
    if not isinstance(tree, dict):
        raise InputError(f"{args.config} must hold the keys data, model and output")
    _anchor(tree, os.path.dirname(os.path.abspath(args.config)))
    for assignment in args.set:
        _assign(tree, assignment)
    tree = {key: value for key, value in tree.items() if value is not None}
    if flags := _cluster_flags(args):
        sizes, old = {"workers", "threads_per_worker", "memory_per_worker"}, tree.get("cluster")
        kept = {key: old[key] for key in sizes & old.keys()} if isinstance(old, dict) and sizes & flags.keys() else {}
        tree["cluster"] = kept | flags
    _anchor(tree, os.getcwd())
    config = _validate(Config, tree)
    args.storage_options = config.storage_options | config.data.storage_options
    config.data = config.data.model_copy(update={"storage_options": args.storage_options})
    return config
