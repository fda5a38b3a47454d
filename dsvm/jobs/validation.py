"""Checking keys and values against a schema, with one message that names the first fault."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from dsvm.errors import InputError
from dsvm.jobs.config import Cluster, Config, Data, Tune

Settings = TypeVar("Settings", bound=BaseModel)
SECTIONS: dict[str, type[BaseModel]] = {"data": Data, "cluster": Cluster, "tune": Tune}


def unknown_key(prefix: str, key: object, known: Iterable[str]) -> str:
    """A message that guesses what was meant: a like key in the same section, or the same key in another."""
    name = str(key).lower()
    by_lower_case = {other.lower(): other for other in known}
    alike = [prefix + by_lower_case[other] for other in difflib.get_close_matches(name, by_lower_case, 1)]
    elsewhere = [f"{section}.{name}" for section, schema in SECTIONS.items() if name in schema.model_fields]
    if name in Config.model_fields:
        elsewhere.append(name)
    guesses = alike if name in by_lower_case or not elsewhere else elsewhere
    hint = f"did you mean {guesses[0]}?" if guesses else f"the keys here are {', '.join(by_lower_case.values())}"
    return f"unknown key {prefix}{key}; {hint}"


def validate(schema: type[Settings], tree: Mapping[str, object], prefix: str = "") -> Settings:
    """`prefix` is the section that `tree` stands for, such as "data.", or empty for a whole config."""
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        # A misspelt key is often the reason that another is missing, so it comes first.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [str(part) for part in fault["loc"]]
    if fault["type"] == "extra_forbidden":
        if len(path) > 1:
            raise InputError(unknown_key(f"{path[0]}.", path[-1], SECTIONS[path[0]].model_fields))
        raise InputError(unknown_key(prefix, path[-1], schema.model_fields))
    key = ".".join([*prefix.split(".")[:-1], *path][:2])  # pydantic's path goes on into the members of a union
    if fault["type"] == "missing":
        raise InputError(f"the config needs the key {key}")
    if fault["type"] in ("model_type", "dict_type"):
        raise InputError(f"{key}: must hold keys and values")
    raise InputError(f"{key}: {fault['msg'].split('error, ')[-1]}")
