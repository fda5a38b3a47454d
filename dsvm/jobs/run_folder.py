"""The `output` folder: which problem it holds, and so whether a run resumes, leaves it alone or is refused."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from pydantic import ValidationError

from dsvm.data.location import Location
from dsvm.data.lock import NAME as LOCK
from dsvm.data.lock import locked
from dsvm.errors import InputError
from dsvm.jobs.problem import Problem, Request
from dsvm.jobs.records import Record, to_json
from dsvm.jobs.summary import Summary

MODEL = "model.dsvm"
SUMMARY = "summary.json"
CONFIG = "resolved.yaml"
TASKS = "tasks.json"
SEARCH = "search.csv"
REPORT = "report.html"
VALUES = "values.npz"
PROBLEM = "problem.json"  # of the results
RESULTS = SUMMARY, MODEL, CONFIG, TASKS, SEARCH, REPORT, VALUES, PROBLEM

UNFINISHED = "unfinished.json"  # the problem of a run that has begun
WORK = "dsvm-work"
NEW_MODEL = f"{MODEL}.new.partial"
ADVICE = "choose another `output`, or pass --overwrite"


def read_record(location: Location) -> Record:
    """Empty if the file is absent or damaged."""
    if not location.exists():
        return {}
    with location.open() as file, suppress(ValueError):
        content = json.load(file)
        if isinstance(content, dict):
            return content
    return {}


class RunFolder:
    """Old results stay until new ones exist. A damaged file counts as absent, and is made again."""

    def __init__(self, location: Location, work_dir: Location | None) -> None:
        self.location = location
        self.work = work_dir or location / WORK

    def __truediv__(self, name: str) -> Location:
        return self.location / name

    def write(self, name: str, text: str) -> None:
        with (self / name).replacing() as file:
            file.write(text.encode())

    @contextmanager
    def holding(self, inputs: Sequence[Location]) -> Iterator[None]:
        """Lock the folder and the scratch space. Bad input leaves both as they were."""
        written = [self.work / LOCK, *(self / name for name in (*RESULTS, WORK))]
        for place in inputs:
            if any(place.overlaps(other) for other in written):
                raise InputError(f"`output` or `work_dir` would write over or into the input {place}")
        try:
            with locked(self.location), self._tidied(), locked(self.work):
                yield
        finally:
            if self.location.is_local:
                with suppress(OSError):
                    os.rmdir(self.location.url)  # only if it is empty

    @contextmanager
    def _tidied(self) -> Iterator[None]:
        begun = read_record(self / UNFINISHED)
        try:
            yield
        except InputError:
            if begun:
                self.write(UNFINISHED, json.dumps(begun))
            else:
                (self / UNFINISHED).remove()
            raise
        finally:
            if not (self / UNFINISHED).exists():
                (self / WORK).remove()
            self._remove_drafts()
            if self.location.is_local and os.listdir(self.location.url) == [LOCK]:
                (self / LOCK).remove()

    def _remove_drafts(self) -> None:
        """Of this run, or of one that was killed while it wrote."""
        prefixes = tuple(f"{name}." for name in (*RESULTS, UNFINISHED) if name != REPORT)  # a report takes no lock
        for path in self.location.fs.ls(self.location.path, detail=False):
            name = os.path.basename(path)
            if name.startswith(prefixes) and name.endswith(".partial"):
                (self / name).remove()

    def claim(self, request: Request) -> Summary | None:
        """Refuse a folder that holds something else. Return the summary of an earlier result of this problem."""
        summary = self.read_summary()
        begun = Problem.from_record(read_record(self / UNFINISHED))
        finished = Problem.from_record(read_record(self / PROBLEM))
        if finished is None and summary and summary.problem == request.problem.digest:
            finished = request.problem
            self.write(PROBLEM, finished.to_json())

        # A search sets these whatever `model:` says, and resolved.yaml gives the values that won.
        searched = [f"model.{name}" for name in summary.searched_parameters] if summary else []
        changed = [] if finished is None else request.differences(finished, searched)
        if begun is not None:
            self._require_same(request.differences(begun))
        elif finished is not None:
            self._require_same(changed)
            (self / UNFINISHED).remove()  # a damaged one would call the run unfinished for good
        elif not (self / UNFINISHED).exists():  # a damaged one still shows that the files here are a run's
            for name in RESULTS:
                if (self / name).exists():
                    raise InputError(f"{self / name} exists; {ADVICE}")
        return summary if finished is not None and not changed else None

    def _require_same(self, differences: Sequence[str]) -> None:
        if differences:
            shown = ", ".join(differences[:4])
            raise InputError(f"{self.location} holds another problem (it differs in {shown}); {ADVICE}")

    def read_summary(self) -> Summary | None:
        try:
            return Summary.of(read_record(self / SUMMARY))
        except ValidationError:
            return None

    def begin(self, problem: Problem) -> None:
        self.write(UNFINISHED, problem.to_json())

    def save(
        self, problem: Problem, write_model: Callable[[Location], None], files: Mapping[str, str], summary: Record
    ) -> None:
        """Replace the results. The summary vouches for the rest, so it goes first and comes back last."""
        write_model(self / NEW_MODEL)
        for name in RESULTS:
            if name != MODEL:
                (self / name).remove()
        self.location.fs.mv((self / NEW_MODEL).path, (self / MODEL).path)
        self.write(PROBLEM, problem.to_json())
        for name, text in files.items():
            self.write(name, text)
        self.write(SUMMARY, to_json(summary))

    def finish(self, config: str, summary: Record, is_converged: bool) -> None:
        """A stop in here leaves the earlier summary, which sends the next run to test again and come back."""
        (self / REPORT).remove()  # it shows the earlier summary
        self.write(CONFIG, config)
        if is_converged:
            (self / UNFINISHED).remove()
        self.write(SUMMARY, to_json(summary))
