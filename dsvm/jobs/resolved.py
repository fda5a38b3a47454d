"""The resolved config: with its defaults and absolute paths, and without credentials."""

from collections.abc import Mapping

from dsvm.data.location import Location
from dsvm.jobs.config import TOP_LEVEL_PARAMETERS, Config
from dsvm.jobs.records import Record, record

PLACES = "train", "test", "output", "work_dir", "start_from", "address"


def resolve(config: Config, model_type: str, parameters: Mapping[str, object], with_search: bool) -> Record:
    """`parameters` are an estimator's before the fit, and the model's own after it."""
    settings = config.model_dump(exclude_none=True, exclude=set() if with_search else {"tune"})
    settings["model"] = {"type": model_type} | {
        key: value for key, value in parameters.items() if key not in TOP_LEVEL_PARAMETERS
    }
    for section in (settings, settings["data"], settings["cluster"]):
        for key in section.keys() & PLACES:
            section[key] = str(Location(section[key]))
    return record(settings, float)
