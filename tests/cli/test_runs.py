"""The config, and the rules of the output folder."""

import errno
import json
import os
import socket
from pathlib import Path

import pytest
import yaml

import dsvm


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        ("model.gama=1", ["model.gama", "model.gamma?"]),
        ("model.c=1", ["model.C?"]),
        ("data.tagret=arm", ["data.tagret", "data.target?"]),
        ("clusters.workers=1", ["cluster?"]),
        ("target=arm", ["data.target?"]),
        ("model.nu=0.5", ["model.nu", "svc"]),
        ("tune.grid={gama: [1]}", ["tune.grid.gamma?"]),
        ("model.type=forest", ["forest", "nu-svr"]),
        ("model.C=-1", ["'C'", "-1"]),
        ("model.C=1,5", ["'C'", "1,5"]),
        ("model.kernel={name: spectrum, length: 3}", ["length"]),
        ("model.kernel=spectrum", ["data.text"]),
        ("data.test_fraction=2", ["data.test_fraction"]),
        ("data=x.csv", ["data", "keys"]),
        ("data.train=absent.csv", ["absent.csv"]),
        ("data.target=null", ["data.target", "arm"]),
        ("data.target=x", ["regression"]),
        ("output=", ["output"]),
        ("cluster={address: 'tcp://127.0.0.1:1', workers: 2}", ["only one"]),
        ("cluster={memory_per_worker: 2}", ["cluster.memory_per_worker", "2GB"]),
        ("cluster={scheduler_file: absent.json}", ["absent.json"]),
        ("model.C", ["KEY=VALUE"]),
    ],
)
def test_bad_settings_are_named_and_leave_nothing(cli, configure, assignment, words):
    assert cli("train", configure(), "--set", assignment).is_refusal(*words)
    assert os.listdir() == ["job.yaml"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ["data, model and output"]),
        ("output: a\noutput: b\n", ["line 2", "twice"]),
        ("storage_options:\n  secret: hunter2: x\n", ["line 2"]),
        ("storage_options: hunter2\ndata: {train: a}\noutput: b", ["storage_options"]),
        ("data: !!python/object/apply:os.getcwd []", ["line 1"]),
    ],
)
def test_bad_yaml_is_named_without_quoting_it(cli, text, words):
    Path("job.yaml").write_text(text)
    outcome = cli("train", "job.yaml")
    assert outcome.is_refusal(*words) and "hunter2" not in outcome.err


def test_numbers_and_words_mean_what_they_look_like_and_paths_follow_the_file(cli):
    Path("in").mkdir()
    Path("in/t.csv").write_text("x,y\n0,no\n1,no\n3,yes\n4,yes\n")
    Path("in/job.yaml").write_text(
        "data: {train: t.csv, target: y}\noutput: run\ncluster:\n"
        "model: {C: .inf, tol: 1e-4, max_iter: 1e6, gamma: '1e-1', class_weight: {yes: 2}, shrinking: no}\n"
    )
    assert cli("train", "in/job.yaml", "--in-process", "--json").json["settings"]["model"]["C"] == "inf"
    expected = {"C": float("inf"), "tol": 1e-4, "max_iter": 10**6, "gamma": 0.1, "class_weight": {"yes": 2}}
    assert expected.items() <= yaml.safe_load(Path("in/run/resolved.yaml").read_text())["model"].items()
    assert "already holds" in cli("train", "in/run/resolved.yaml").err


def test_an_unreachable_scheduler_is_bad_input(cli, configure, monkeypatch):
    monkeypatch.setattr("dsvm.jobs.connection.CONNECT_SECONDS", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert cli("train", configure(), "--address", address).is_refusal("cannot reach", address)


def test_the_same_problem_is_left_alone_and_another_is_refused(cli, configure):
    Path("rows.csv").write_text(rows := "x,arm\n" + "".join(f"{i},{'ab'[i % 7 > 3]}\n" for i in range(50)))
    config = configure({"train": "rows.csv"})
    assert cli("train", config).status == 0 and not Path("run/dsvm-work").exists()
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert "already holds" in cli("train", config, "--set", "model.tol=0.01", "--set", "model.max_time=9").err
    assert cli("train", config, "--set", "model.C=3").is_refusal("model.C", "--overwrite")
    assert cli("train", config, "--set", "data.target=z", "--overwrite").is_refusal("'z'")
    Path("rows.csv").write_text(rows.replace("49,a", "49,b"))
    assert cli("train", config).is_refusal("the training data")
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before
    assert cli("train", config, "--set", "model.C=3", "--overwrite").status == 0
    assert dsvm.load("run/model.dsvm").C == 3


def test_inputs_and_strangers_files_are_not_overwritten(cli, configure):
    Path("run").mkdir()
    Path("run/search.csv").write_text("x,arm\n1,a\n2,b\n")
    assert cli("train", configure()).is_refusal("search.csv", "--overwrite")
    assert cli("train", configure({"train": "run/search.csv"}), "--overwrite").is_refusal("input")
    assert cli("train", configure({"train": "run"}, output="run/inner")).is_refusal("input")


def test_a_limit_saves_an_unconverged_model_and_lifting_it_resumes(cli, configure):
    config = configure()
    stopped = cli("train", config, "--set", "model.max_iter=50", "--json")
    assert stopped.status == 3 and "max_iter" in stopped.err and not dsvm.load("run/model.dsvm").certificate_.converged
    assert "unfinished" in cli("info", "run").out
    resumed = cli("train", config, "--json")
    assert resumed.status == 0 and "resuming from the last checkpoint" in resumed.err
    tighter = cli("train", config, "--set", "model.tol=1e-7", "--json")
    assert "saved model" in tighter.err and tighter.json["certificate"]["kkt_gap"] <= 1e-7
    assert not Path("run/dsvm-work").exists()


def test_a_named_work_dir_is_kept_and_reused(cli, configure):
    config = configure(work_dir="scratch")
    cli("train", config)
    before = {path: path.stat().st_mtime_ns for path in Path("scratch").rglob("zarr.json")}
    assert cli("train", config, "--set", "model.C=3", "--set", "output=other").status == 0
    assert before and before == {path: path.stat().st_mtime_ns for path in Path("scratch").rglob("zarr.json")}


def test_a_full_disk_is_one_error_and_the_old_result_stays(cli, configure, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    config = configure()
    first = cli("train", config, "--json").json
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        outcome = cli("train", config, "--set", "model.C=3", "--overwrite", "--quiet")
    assert outcome.status == 1 and len(outcome.err.splitlines()) == 1 and "disk is full" in outcome.err
    assert json.loads(Path("run/summary.json").read_text()) == first and not list(Path().rglob("*.partial"))


def test_a_stop_while_testing_keeps_the_model(cli, configure, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    config = configure({"test_fraction": 0.2})
    with monkeypatch.context() as patch:
        patch.setattr("dsvm.jobs.job.measure", interrupt)
        assert cli("train", config).status == 130
    saved = Path("run/model.dsvm").stat().st_mtime_ns
    assert cli("train", config, "--json").json["test"]["rows"] == 400
    assert Path("run/model.dsvm").stat().st_mtime_ns == saved and not Path("run/dsvm-work").exists()
