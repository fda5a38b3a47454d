"""The config, and the rules of the output folder."""

import errno
import json
import os
import socket
from pathlib import Path

import pandas as pd
import pytest
import yaml

import dsvm
from dsvm.data.location import Location

SPIRALS = Path(__file__).parents[2] / "configs/data/spirals.csv"
FEW_ROWS = "x,arm\n0.1,a\n0.7,a\n3.2,b\n2.9,b\n"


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
        ("cluster={memory_per_worker: 300MB}", ["at least 400MB"]),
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
        ("data:\n\ttrain: a\n", ["line 2", "not tabs"]),
        ("data:\n  train:\N{NO-BREAK SPACE}a\n  test: b\n", ["no-break space"]),
        ("data: !!python/object/apply:os.getcwd []", ["line 1"]),
    ],
)
def test_bad_yaml_is_named_without_quoting_it(cli, text, words):
    Path("job.yaml").write_text(text, encoding="utf-8")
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
    Path("rows.csv").write_text(rows := "x,arm\n" + "".join(f"{i}.5,{'ab'[i % 7 > 3]}\n" for i in range(50)))
    config = configure({"train": "rows.csv"})
    assert cli("train", config).status == 0 and not Path("run/dsvm-work").exists()
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert "already holds" in cli("train", config, "--set", "model.tol=0.01", "--set", "model.max_time=9").err
    assert cli("train", config, "--set", "model.C=3").is_refusal("model.C", "--overwrite")
    assert cli("train", config, "--set", "data.target=z", "--overwrite").is_refusal("'z'")
    Path("rows.csv").write_text(rows.replace("49.5,a", "49.5,b"))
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


def test_a_renamed_folder_or_a_change_behind_a_link_is_other_data(cli, configure, monkeypatch):
    for name, x in (("cat", [0.1, 0.7, 0.4]), ("dog", [3.2, 3.9, 3.5])):
        Path(f"parts/arm={name}").mkdir(parents=True)
        pd.DataFrame({"x": x}).to_parquet(f"parts/arm={name}/0.parquet")
    assert cli("train", configure({"train": "parts"})).status == 0
    Path("parts/arm=dog").rename("parts/arm=fox")
    assert cli("train", "job.yaml").is_refusal("the training data")

    monkeypatch.setattr("dsvm.data.fingerprint.MOST_HASHED_BYTES", 0)
    Path("real.csv").write_text(FEW_ROWS)
    Path("links").mkdir()
    Path("links/rows.csv").symlink_to("../real.csv")
    assert cli("train", configure({"train": "links"}), "--overwrite").status == 0
    Path("real.csv").write_text(FEW_ROWS.replace("0.7,a", "0.7,b"))
    assert cli("train", "job.yaml").is_refusal("the training data")


def test_a_folder_of_version_1_is_known_by_its_own_stamp(cli, configure):
    Path("parts").mkdir()
    for name in ("1.csv", "2.csv"):
        Path("parts", name).write_text(FEW_ROWS)
    cli("train", configure({"train": "parts"}))
    Path("run/problem.json").write_text(Path(__file__).with_name("problem-version-1.json").read_text())
    assert "already holds" in cli("train", "job.yaml").err
    assert cli("train", "job.yaml", "--set", "model.C=3").is_refusal("differs in model.C)")
    Path("parts/2.csv").write_text(FEW_ROWS.replace("0.7", "0.8"))
    assert cli("train", "job.yaml").is_refusal("differs in the training data)")


def test_a_tuned_run_shows_the_parameters_that_won(cli, configure):
    config = configure({"test": str(SPIRALS)}, {"C": 10}, tune={"folds": 2, "grid": {"gamma": [0.001, 4.0]}})
    assert cli("tune", config, "--json").json["settings"]["model"]["gamma"] == 4
    assert cli("report", "run").status == 0 and cli("info", "run", "--json").json["gamma"] == 4
    assert "already holds" in cli("tune", "run/resolved.yaml").err
    assert cli("tune", config, "--set", "model.C=3").is_refusal("model.C")

    retested = cli("tune", config, "--set", "data.test=null", "--set", "model.tol=0.1", "--json").json
    for settings in (retested["settings"], yaml.safe_load(Path("run/resolved.yaml").read_text())):
        assert (settings["model"]["gamma"], settings["model"]["tol"]) == (4, 1e-3)
    assert not Path("run/report.html").exists()


def test_info_shows_the_plan_of_a_run_that_recorded_one(cli, configure):
    summary = cli("train", configure(model={"C": 10, "gamma": 4, "partitions": 3}), "--json").json
    assert summary["kernel_entries"] >= summary["n_support"] ** 2 / 2
    assert cli("info", "run", "--json").json["plan"] == summary["plan"] and "plan:" in cli("info", "run").out
    older = {key: value for key, value in summary.items() if key not in ("plan", "kernel_entries", "problem")}
    Path("run/summary.json").write_text(json.dumps(older))
    assert "plan" not in cli("info", "run", "--json").json and cli("report", "run").status == 0


HARMS = {
    "cut": lambda content: content[: len(content) // 2],
    "emptied": lambda content: b"",
    "scrambled": lambda content: bytes(reversed(content)) + b"\xff",
    "altered": lambda content: content.replace(b'"model.C": 10', b'"model.C": 11').replace(b"certificate", b"c"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_damaged_files_in_the_folder_are_made_again(cli, configure, harm):
    def damage(*names):
        for path in map(Path("run").joinpath, names):
            path.write_bytes(HARMS[harm](path.read_bytes()))

    config = configure()
    assert cli("train", config, "--set", "model.max_iter=50").status == 3
    damage("unfinished.json", "problem.json", "summary.json")
    Path("run/model.dsvm.0123abcd.partial").touch()
    objective = cli("train", config, "--json").json["certificate"]["dual_objective"]
    for name in ("problem.json", "summary.json", "model.dsvm"):
        damage(name)
        assert cli("train", config, "--json").json["certificate"]["dual_objective"] == pytest.approx(objective, 1e-5)
    assert dsvm.load("run/model.dsvm").certificate_.converged and not list(Path("run").glob("*.partial"))


def test_a_stop_while_saving_never_leaves_an_old_summary_beside_a_new_model(cli, configure, monkeypatch):
    def remove_or_stop(location, remove=Location.remove):
        if location.url.endswith("summary.json"):
            raise KeyboardInterrupt
        remove(location)

    cli("train", configure())
    with monkeypatch.context() as patch:
        patch.setattr(Location, "remove", remove_or_stop)
        assert cli("train", "job.yaml", "--set", "model.C=3", "--overwrite").status == 130
    assert json.loads(Path("run/summary.json").read_text())["settings"]["model"]["C"] == dsvm.load("run/model.dsvm").C
