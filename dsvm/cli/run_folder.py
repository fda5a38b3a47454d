"""The `output` folder: which problem it holds, and so whether a run resumes, leaves it alone or is refused."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from dsvm.data.location import Location
from dsvm.data.lock import NAME as LOCK
from dsvm.data.lock import locked
from dsvm.errors import InputError

MODEL, SUMMARY, CONFIG, TASKS, SEARCH = "model.dsvm", "summary.json", "resolved.yaml", "tasks.json", "search.csv"
PROBLEM, UNFINISHED, WORK = "problem.json", "unfinished.json", "dsvm-work"
RESULTS = SUMMARY, MODEL, CONFIG, TASKS, SEARCH, "report.html", PROBLEM
MOST_HASHED = 256e6
HOW_NOT_WHAT = {"tol", "max_iter", "max_time", "n_jobs", "verbose", "cache_size", "shrinking", "warm_start"}
HOW_NOT_WHAT |= {"partitions", "partitioning", "train", "test"}


def stamp(source: Location) -> str:
    """Tells data from other data: small inputs by their bytes, and large ones by their sizes and dates."""
    fs, digest = source.fs, hashlib.sha256()
    tops = [source.path] if source.exists() else fs.glob(source.path)
    files = sorted((path, info) for top in tops for path, info in fs.find(top, detail=True).items())
    is_small = sum(info["size"] for _, info in files) <= MOST_HASHED and len(files) <= 1000
    for path, info in files:
        if is_small:
            with fs.open(path) as file:
                while chunk := file.read(1 << 22):
                    digest.update(chunk)
        else:
            digest.update(repr([info.get(key) for key in ("size", "mtime", "ETag")]).encode())
    return digest.hexdigest()[:24]


def problem_of(settings: dict[str, Any], train: Location) -> dict[str, Any]:
    """All that decides the optimum, by dotted key."""
    sections = {name: settings.get(name, {}) for name in ("data", "model", "tune")}
    keys = {f"{name}.{k}": v for name, section in sections.items() for k, v in section.items() if k not in HOW_NOT_WHAT}
    return json.loads(json.dumps(keys | {"the training data": stamp(train)}))


def read_json(location: Location) -> dict[str, Any]:
    """Empty if there is no such file."""
    if not location.exists():
        return {}
    with location.open() as file, suppress(ValueError):
        if isinstance(content := json.load(file), dict):
            return content
    raise InputError(f"{location} is damaged")


class RunFolder:
    """`PROBLEM` describes the results, and `UNFINISHED` a run that has begun. Old results stay until new ones exist."""

    def __init__(self, location: Location, work_dir: Location | None) -> None:
        self.location, self.work = location, work_dir or location / WORK
        self.problem: dict[str, Any] = {}

    def __truediv__(self, name: str) -> Location:
        return self.location / name

    def write(self, name: str, text: str) -> None:
        with (self / name).replacing() as file:
            file.write(text.encode())

    @contextmanager
    def holding(self, inputs: Sequence[Location]) -> Iterator[None]:
        """Lock the folder and the scratch space. Bad input leaves both as they were."""
        for place in inputs:
            if any((self / name).overlaps(place) for name in (*RESULTS, WORK)) or (self.work / LOCK).overlaps(place):
                raise InputError(f"`output` or `work_dir` would write over or into the input {place}")
        try:
            with locked(self.location):
                begun = read_json(self / UNFINISHED)
                try:
                    with locked(self.work):
                        yield
                except InputError:
                    self.write(UNFINISHED, json.dumps(begun)) if begun else (self / UNFINISHED).remove()
                    raise
                finally:
                    if not (self / UNFINISHED).exists():
                        (self / WORK).remove()
                    if self.location.is_local and os.listdir(self.location.url) == [LOCK]:
                        (self / LOCK).remove()
        finally:
            if self.location.is_local:
                with suppress(OSError):
                    os.rmdir(self.location.url)  # only if it is empty

    def claim(self, problem: dict[str, Any], overwrite: bool) -> dict[str, Any]:
        """Refuse a folder that holds something else. Return the summary of an earlier result of this problem."""
        self.problem = problem
        if overwrite:
            return {}
        finished, begun = read_json(self / PROBLEM), read_json(self / UNFINISHED)
        if (held := begun or finished) and held != problem:
            changed = [key for key in problem | held if problem.get(key) != held.get(key)]
            raise InputError(
                f"{self.location} holds another problem (it differs in {', '.join(changed[:4])}); "
                "choose another `output`, or pass --overwrite"
            )
        if not held and (found := [name for name in RESULTS if (self / name).exists()]):
            raise InputError(f"{self / found[0]} exists; choose another `output`, or pass --overwrite")
        return read_json(self / SUMMARY) if finished == problem and (self / MODEL).exists() else {}

    def begin(self) -> None:
        self.write(UNFINISHED, json.dumps(self.problem, indent=1))

    def save(self, estimator: Any, files: dict[str, str], summary: str) -> None:
        """Replace the results. The summary is written last, and vouches for the rest."""
        estimator.save(self / MODEL)
        for name in RESULTS:
            if name != MODEL:
                (self / name).remove()
        for name, text in (files | {PROBLEM: json.dumps(self.problem), SUMMARY: summary}).items():
            self.write(name, text)

    def end(self) -> None:
        (self / UNFINISHED).remove()
