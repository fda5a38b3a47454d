import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
import zarr
from sklearn.datasets import make_blobs

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture
def script(monkeypatch, capsys):
    """Runs a script in this process, and returns what it printed."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(SCRIPTS / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def launch(name, *arguments):
    return subprocess.run([sys.executable, SCRIPTS / name, *arguments], capture_output=True, text=True)


def test_benchmark_adds_to_its_results_and_the_tools_agree(tmp_path):
    results, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    results.write_text(
        json.dumps(
            {"noisy": {"shape": [9, 2], "dsvm": {"seconds": 2}, "intelex": {"seconds": 20, "lower_bound": True}}}
        )
    )
    done = launch("benchmark.py", "200-rows", "--only", "dsvm", "libsvm", "--results", results, "--page", chart)
    assert done.returncode == 0, done.stderr
    ours, theirs = (json.loads(results.read_text())["200-rows"][tool] for tool in ("dsvm", "libsvm"))
    assert ours["objective"] == pytest.approx(theirs["objective"], rel=1e-5)
    assert ours["objective"] == pytest.approx(ours["own_objective"], rel=1e-9)
    assert 0 < ours["kkt_gap"] <= 1e-3 and "> 10.0x" in done.stdout and chart.exists()


def test_the_projection_recovers_a_known_model(script, tmp_path):
    def seconds(rows, workers):
        alone = 1e-9 * rows**2
        return 1.25 * alone / workers + 1e-8 * rows**1.5 + 0.01 * workers if workers else alone

    runs = [{"rows": n, "workers": P, "seconds": seconds(n, P)} for n in (10**5, 10**6) for P in (0, 4, 8, 16)]
    (tmp_path / "runs.json").write_text("\n".join(map(json.dumps, runs)))
    out = script("project_scaling.py", tmp_path / "runs.json", "--rows", 10**7, "--workers", 64)
    assert "rows^2.00" in out and "1.25 T / P + 1e-08 rows^1.5 + 0.01 P" in out
    assert f"| 10,000,000 | {seconds(1e7, 0) / seconds(1e7, 64):.0f}x |" in out


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's clocks")
def test_slow_motion_gives_the_same_answer_on_a_cluster(tmp_path):
    X, y = make_blobs(400, centers=2, random_state=1)
    np.savez(tmp_path / "data.npz", X=X, y=y)
    done = launch("slow_motion.py", tmp_path / "data.npz", "dsvm.SVC()", "--workers", "0", "2")  # it forks
    assert done.returncode == 0, done.stderr
    alone, cluster = map(json.loads, done.stdout.splitlines())
    assert cluster["converged"] and cluster["objective"] == pytest.approx(alone["objective"], rel=1e-5)
    assert cluster["scheduler"] > 0 and cluster["all_workers"] >= cluster["busiest_worker"] > 0


@pytest.mark.parametrize(("problem", "width"), [("margin", 100), ("overlap", 10), ("wide", 20_000)])
def test_generate_writes_a_store_and_its_config(script, tmp_path, problem, width):
    config = Path(script("generate.py", problem, tmp_path / "out", "--rows", 150).strip())
    store = zarr.open_group(config.parent / yaml.safe_load(config.read_text())["data"]["train"], mode="r")
    assert store["X"].shape == (150, width) and set(store["y"][:]) == {0, 1}


def test_training_outlasts_a_killed_worker_and_a_killed_driver():
    done = launch("disturb.py", "15", "20")
    assert done.returncode == 0 and "2 hit and gave the same answer" in done.stdout, done.stdout + done.stderr
    assert all(f" {action} " in done.stdout for action in ("kill-driver", "kill"))


def test_measure_passes_on_the_exit_status():
    done = launch("measure.py", sys.executable, "-c", "raise SystemExit(3)")
    assert done.returncode == 3 and "MB, exit status 3" in done.stdout


def test_mixture_example_draws_four_models(script, tmp_path):
    assert script("mixture_example.py", tmp_path / "mixture.png").count("test error 0.") == 4
    assert (tmp_path / "mixture.png").read_bytes().startswith(b"\x89PNG")
