import json
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from dsvm.cli import main

SPIRALS = Path(__file__).parents[2] / "configs/data/spirals.csv"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 3), self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    def is_refusal(self, *words):
        """Exit status 2, and one last line that holds the words."""
        message = self.err.splitlines()[-1]
        assert (self.status, self.out) == (2, ""), self.err
        assert message.startswith("dsvm: error: ") and all(word in message for word in words), message
        return "Traceback" not in self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty working folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        return Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run


@pytest.fixture
def configure(tmp_path):
    """Write the quickstart's config, in process, with these changes. Its output is `run`."""

    def write(data=None, model=None, **others) -> Path:
        config = {
            "data": {"train": str(SPIRALS), "target": "arm"} | (data or {}),
            "model": model or {"C": 10, "gamma": 4},
            "cluster": {"in_process": True},
            "output": "run",
        }
        (path := tmp_path / "job.yaml").write_text(yaml.safe_dump(config | others))
        return path

    return write


@pytest.fixture
def address(client):
    return client.scheduler.address
