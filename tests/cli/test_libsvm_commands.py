import os
import re
from pathlib import Path

import numpy as np
import pytest
from libsvm import svm, svmutil
from sklearn.datasets import dump_svmlight_file
from threadpoolctl import threadpool_limits

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 4)).round(3)
TARGETS = {
    "signs": np.where(X[:, 0] + RANDOM.normal(size=150) > 0.5, 1, -1),
    "labels": np.array([7, -2, 30, 4])[(X + RANDOM.normal(size=X.shape)).argmax(axis=1)],
    "values": (np.sin(X[:, 0]) + 0.2 * RANDOM.normal(size=150)).round(3),
}


@pytest.fixture(autouse=True)
def files(cli):
    for name, y in TARGETS.items():
        dump_svmlight_file(X, y, name, zero_based=False)
    with threadpool_limits(1, "openmp"):
        yield


def header(path):
    lines = Path(path).read_text().partition("SV\n")[0].splitlines()
    return {key: values for key, *values in map(str.split, lines)}


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("signs", "-c 2 -w-1 0.5 -w1 3 -h 0"),
        ("labels", "-t 1 -d 2 -r -0.0 -g 0.5 -m 50"),
        ("labels", "-s 1 -n 0.3 -c 9"),
        ("signs", "-s 2 -n 0.2"),
        ("values", "-s 3 -p 0.2"),
        ("values", "-s 4 -t 0"),
    ],
)
def test_the_same_flags_give_libsvms_model_and_predictions(cli, name, flags):
    y = TARGETS[name].tolist()
    svmutil.svm_save_model("theirs", svmutil.svm_train(y, X.tolist(), f"{flags} -e 1e-7 -q"))
    assert "nSV = " in cli("svm-train", *flags.split(), "-e", "1e-7", name).out
    ours, theirs = header(f"{name}.model"), header("theirs")
    assert list(ours) == list(theirs) and ours.get("label") == theirs.get("label")
    assert np.array(ours["rho"], float) == pytest.approx(np.array(theirs["rho"], float), abs=1e-4)

    Path(f"{name}.model.range").write_text("svm-predict knows nothing of this")
    printed = cli("svm-predict", name, f"{name}.model", "out").out
    model = svmutil.svm_load_model(f"{name}.model")  # `svmutil.svm_predict` overruns its buffer for a ν-SVC
    expected = np.array([svm.libsvm.svm_predict(model, svm.gen_svm_nodearray(row)[0]) for row in X.tolist()])
    found = np.loadtxt("out")
    if flags.startswith("-s 2"):  # free vectors lie on the boundary, where rounding decides
        assert (found != expected).sum() < 10
        return
    assert found == pytest.approx(expected)
    accuracy, error, _ = svmutil.evaluations(y, expected.tolist())
    assert printed.startswith(f"Mean squared error = {error:g} (" if name == "values" else f"Accuracy = {accuracy:g}%")


def test_probabilities(cli):
    assert cli("svm-train", "-q", "-b", "1", "labels", "model").out == ""
    cli("svm-predict", "-b", "1", "labels", "model", "out")
    model = svmutil.svm_load_model("model")
    assert Path("out").read_text().startswith(f"labels {' '.join(map(str, model.get_labels()))}\n")
    expected = svmutil.svm_predict([], X.tolist(), model, "-b 1 -q")[2]
    assert np.loadtxt("out", skiprows=1)[:, 1:] == pytest.approx(np.array(expected), abs=3e-3)
    cli("svm-train", "-s", "3", "-b", "1", "values", "model")
    scale = svmutil.svm_load_model("model").get_svr_probability()
    assert scale == pytest.approx(0.2, abs=0.05)
    assert f"sigma={scale:g}\n" in cli("svm-predict", "-b", "1", "values", "model", "out").out


@pytest.mark.parametrize(("name", "flags"), [("signs", "-s 0"), ("labels", "-s 0"), ("values", "-s 3")])
def test_leaving_one_out_gives_libsvms_score(cli, name, flags):
    dump_svmlight_file(X[:40], TARGETS[name][:40], "few", zero_based=False)
    expected = svmutil.svm_train(TARGETS[name][:40].tolist(), X[:40].tolist(), f"{flags} -e 1e-6 -v 40 -q")
    printed = cli("svm-train", *flags.split(), "-q", "-e", "1e-6", "-v", "99", "few").out
    found = re.match(r"Cross Validation (?:Accuracy|Mean squared error) = ([\d.]+)", printed)
    assert float(found[1]) == pytest.approx(expected, rel=1e-3) and not Path("few.model").exists()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_an_output_that_is_a_pipe_is_written_to_and_not_replaced(cli):
    assert "class 5 has a weight, but no row" in cli("svm-train", "-w5", "2", "signs").err
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert cli("svm-predict", "signs", "signs.model", "pipe").status == 0
        assert len(reader.readlines()) == len(X) and Path("pipe").is_fifo()


def test_refusals(cli):
    for arguments, cause in [("-s 7 signs", "-s must"), ("-c x signs", "-c must"), ("signs signs", "an input")]:
        assert cli("svm-train", *arguments.split()).is_refusal(cause)
    assert "usage: dsvm svm-train" in cli("svm-train").err
    cli("svm-train", "signs")
    assert cli("svm-predict", "-b", "1", "signs", "signs.model", "out").is_refusal("no probabilities")
