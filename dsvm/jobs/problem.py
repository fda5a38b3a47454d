"""What decides a run's optimum, and so whether two runs are the same."""

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from dsvm.data.fingerprint import fingerprint
from dsvm.data.location import Location
from dsvm.jobs.records import Plain, Record

VERSION = 2
VERSION_1_HASHED_BYTES = 256e6
VERSION_1_HASHED_FILES = 1000
DATA = "the training data"
PATHS = frozenset({"train", "test"})
LIMITS = frozenset({"tol", "max_iter", "max_time"})
MEANS = frozenset({"n_jobs", "verbose", "cache_size", "shrinking", "warm_start", "partitions", "partitioning"})


@dataclass(frozen=True)
class Problem:
    """As a run's folder stores it."""

    keys: Record  # the settings by dotted key, and the fingerprint of the data under `DATA`
    version: int = VERSION

    @classmethod
    def from_record(cls, stored: Record) -> "Problem | None":
        """None if it is damaged."""
        if DATA in stored:
            return cls(stored, version=1)
        keys = stored.get("keys")
        if not isinstance(keys, dict):
            return None
        problem = cls(keys)
        return problem if stored.get("digest") == problem.digest else None

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, "keys": self.keys, "digest": self.digest}, indent=1)

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.keys, sort_keys=True).encode()).hexdigest()[:24]


class Request:
    """The problem that a job asks for, which can be held against a stored one."""

    def __init__(
        self, settings: Mapping[str, Plain], defaults: Mapping[str, Plain], train: Location, start: str | None
    ) -> None:
        """`start` is the fingerprint of the model under `start_from`, whose encoding is a part of the problem."""
        keys = _deciding_keys(settings) | {DATA: fingerprint(train)}
        self.problem = Problem(keys if start is None else keys | {"start_from": start})
        self._defaults = _deciding_keys(defaults)
        self._train = train

    def differences(self, held: Problem, ignored: Collection[str] = ()) -> list[str]:
        asked = self.problem.keys
        held_keys = self._defaults | held.keys  # a key that it lacks is newer than it, and had its default
        keys = [key for key in asked | held.keys if key not in ignored and asked.get(key) != held_keys.get(key)]
        if held.version > 1:
            return keys
        keys = [key for key in keys if key != DATA]
        stamp = _version_1_stamp(self._train)
        if stamp is None:
            return [*keys, f"{DATA}, for all that the earlier dsvm which wrote it recorded"]
        return keys if stamp == held.keys[DATA] else [*keys, DATA]


def _deciding_keys(settings: Mapping[str, Plain]) -> Record:
    keys: Record = {"threshold": settings["threshold"]} if "threshold" in settings else {}
    for name in ("data", "model", "tune"):
        section = settings.get(name)
        if isinstance(section, dict):
            keys |= {f"{name}.{key}": value for key, value in section.items() if key not in PATHS | LIMITS | MEANS}
    return json.loads(json.dumps(keys))  # as they will be read back: JSON's keys are strings


def _version_1_stamp(source: Location) -> str | None:
    """What version 1 stored under `DATA`. None where it could miss a change: it saw no names, and no link's target."""
    fs = source.fs
    tops = [source.path] if source.exists() else fs.glob(source.path)
    files = sorted((path, facts) for top in tops for path, facts in fs.find(top, detail=True).items())
    is_small = sum(facts["size"] or 0 for _, facts in files) <= VERSION_1_HASHED_BYTES
    is_small = is_small and len(files) <= VERSION_1_HASHED_FILES
    digest = hashlib.sha256()
    for path, facts in files:
        if "=" in os.path.dirname(path) or (facts.get("islink") and not is_small):
            return None
        if is_small:
            digest.update(fs.cat_file(path))
        else:
            digest.update(repr([facts.get(key) for key in ("size", "mtime", "ETag")]).encode())
    return digest.hexdigest()[:24]
