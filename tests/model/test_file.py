import dataclasses
import gc
import io
import json
import math
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dsvm
from dsvm.data.blocks import Block
from dsvm.data.location import Location
from dsvm.estimators.verify import verify
from dsvm.estimators.workers import sendable
from dsvm.kernels import Fisher
from dsvm.model import file as model_file
from dsvm.model.file import read_model, write_model

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 4)) * (RANDOM.random((90, 4)) < 0.7)
LABELS, TARGET = np.array(["ant", "bee", "été"])[X[:, :3].argmax(axis=1)], X[:, 0] - X[:, 1] ** 2
CASES = {
    "svc": (dsvm.SVC(gamma=1 / 3, probability=True, class_weight={"bee": 2}), X, LABELS),
    "nu-svc": (dsvm.NuSVC(nu=0.2, kernel="poly", coef0=1), X.astype(np.float32), X[:, 0] > 0),
    "sparse svr": (dsvm.SVR(), sparse.csr_array(X), TARGET),
    "no support": (dsvm.SVR(epsilon=100), X, TARGET),
    "nu-svr": (dsvm.NuSVR(kernel="linear"), pd.DataFrame(X, columns=list("abcd")), TARGET),
    "huber": (dsvm.HuberSVR(), X, TARGET),
    "least squares": (dsvm.LeastSquaresSVR(), X, TARGET),
    "one-class": (dsvm.OneClassSVM(kernel="sigmoid"), X, None),
    "precomputed": (dsvm.SVC(kernel="precomputed"), X @ X.T, LABELS),
    "kernel-pca": (dsvm.KernelPCA(n_components=3, kernel="rbf"), X, None),
}


def outputs(estimator, X):
    names = ("predict", "decision_function", "predict_proba", "transform")
    return [getattr(estimator, name)(X).tolist() for name in names if hasattr(estimator, name)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.dsvm"


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_model_gives_identical_values(case, path):
    estimator, X, y = CASES[case]
    estimator.fit(X, y).save(path)
    loaded = dsvm.load(path)
    assert outputs(loaded, X) == outputs(estimator, X)
    assert (type(loaded), loaded.get_params()) == (type(estimator), estimator.get_params())
    assert loaded.certificate_ == estimator.certificate_
    for got, fitted in zip(loaded.model_.expansion.W, estimator.model_.expansion.W, strict=True):
        assert got.dtype == fitted.dtype and got.flags.writeable


def test_a_new_process_reads_the_same_values_without_scikit_learn(path):
    model = dsvm.SVC(gamma=1 / 3).fit(X, LABELS)
    model.save(path)
    code = (
        "import sys, numpy; from dsvm.model.file import read_model, Location;"
        "print(read_model(Location.of(sys.argv[1])).values(numpy.eye(4)).tolist(), 'sklearn' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert printed == f"{model.model_.values(np.eye(4)).tolist()} False\n"


def test_awkward_parameters_and_an_unmeasured_certificate(path, tmp_path):
    settings = {"C": math.inf, "gamma": np.float32(4), "degree": np.int64(2), "class_weight": {np.int64(0): 2.5, 1: 1}}
    model = dsvm.SVC(**settings, random_state=np.random.RandomState(1), work_dir=tmp_path / "secret")
    model.fit(X, (X[:, 0] > 0).astype(int)).model_.certificate = dsvm.Certificate(False, math.inf, math.nan, None)
    model.save(path)
    loaded = dsvm.load(path)
    assert loaded.get_params() == dsvm.SVC(**settings).get_params()
    assert repr(loaded.certificate_) == repr(model.certificate_)
    assert b"secret" not in path.read_bytes()


def test_a_callable_kernel_is_refused_and_the_old_file_stays(path):
    path.write_bytes(b"old")
    with pytest.raises(dsvm.InputError, match="holds no code"):
        dsvm.SVC(kernel=lambda A, B: A @ B.T).fit(X, LABELS).save(path)
    assert [p.read_bytes() for p in path.parent.iterdir()] == [b"old"]


def test_a_large_model_reads_its_blocks_on_demand(path, monkeypatch):
    monkeypatch.setattr(model_file, "MOST_HELD_VECTOR_BYTES", 100)
    model, location = dsvm.SVR().fit(X, TARGET).model_, Location.of(path)
    blocks = [Block.join(model.expansion.blocks).take(at) for at in (slice(20), slice(20, 40), slice(40, None))]
    model.expansion = dataclasses.replace(model.expansion, blocks=blocks)
    write_model(model, location)
    loaded = pickle.loads(pickle.dumps(read_model(location)))
    assert [isinstance(block, Block) for block in loaded.expansion.blocks] == [False] * 3
    write_model(loaded, location)
    assert np.array_equal(loaded.values(X), model.values(X))
    dsvm.SVR().fit(X + 1, TARGET).save(path)
    with pytest.raises(dsvm.InputError, match="was replaced"):
        loaded.values(X)


def test_a_large_model_travels_whole_to_workers_that_cannot_see_its_file(path, client, monkeypatch):
    monkeypatch.setattr(model_file, "MOST_HELD_VECTOR_BYTES", 100)
    dsvm.SVR().fit(X, TARGET).save(path)
    model = dsvm.load(path)
    expected = model.predict(X)
    assert sendable(model.model_, client).expansion.files == [Location.of(path)]

    elsewhere = Location.of("memory://only-here/model.dsvm")  # a file system that lives in this process
    model.save(elsewhere)
    model = dsvm.load(elsewhere)
    assert (model.predict(da.from_array(X, (25, -1))).compute(scheduler=client) == expected).all()
    assert verify(model, Block(X, np.arange(len(X)), TARGET), client).faults == []
    elsewhere.remove()


def test_a_large_loaded_model_and_its_pickle_outlive_the_file(path, monkeypatch):
    monkeypatch.setattr(model_file, "MOST_HELD_VECTOR_BYTES", 100)
    fitted = dsvm.SVR().fit(X, TARGET)
    fitted.save(path)
    model = dsvm.load(path)
    path.unlink()
    assert not isinstance(model.model_.expansion.blocks[0], Block)
    assert (model.predict(X) == fitted.predict(X)).all()
    assert (pickle.loads(pickle.dumps(model)).predict(X) == fitted.predict(X)).all()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_spooled_support_vectors_outlive_a_forked_child_and_reach_workers(client, monkeypatch, tmp_path):
    monkeypatch.setattr("dsvm.estimators.support.MOST_HELD_VECTOR_BYTES", 100)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    rows = da.from_array(X, (25, -1))
    model = dsvm.SVR().fit(rows, TARGET)
    expected = model.predict(X)
    assert not isinstance(model.model_.expansion.blocks[0], Block) and not list(tmp_path.iterdir())
    child = os.fork()
    if not child:
        del model
        gc.collect()
        os._exit(0)
    os.waitpid(child, 0)
    assert (model.predict(X) == expected).all()
    assert (model.predict(rows).compute(scheduler=client) == expected).all()


def test_a_url(s3):
    model = dsvm.SVC().fit(X, LABELS)
    model.save(f"{s3.url}/model.dsvm", s3.options)
    assert outputs(dsvm.load(f"{s3.url}/model.dsvm", s3.options), X) == outputs(model, X)


def test_format_version_1_stays_readable():
    """The file holds SVC(gamma=0.5, probability=True) on the rows (i, i² mod 5) for i < 12, labelled i // 4."""
    model, rows = dsvm.load(Path(__file__).with_name("version-1.dsvm")), [[1, 1], [5.5, 0], [10, 1]]
    assert model.predict(rows).tolist() == ["a", "b", "c"]
    assert model._cache_bytes is None and model.cache_size == 200
    assert model.probA_.shape == (3,) and model.certificate_.converged
    assert model.model_.values(np.array([[1.0, 1.0]]))[0] == pytest.approx([1.000305456, 0.999820048, 0.008230869])


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "does not exist"), (b"", "empty"), (pickle.dumps([1]), "neither a dsvm nor")]
)
def test_other_files_are_named_for_what_they_are(path, content, cause):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(dsvm.InputError, match=cause):
        dsvm.load(path)


def test_damaged_bytes_are_refused_unless_they_change_nothing(path):
    model, random, refused = dsvm.SVC().fit(sparse.csr_array(X), LABELS), np.random.default_rng(1), 0
    model.save(path)
    whole, expected = path.read_bytes(), outputs(model, X)
    for at in random.integers(len(whole), size=300):
        path.write_bytes(whole[:at])
        with pytest.raises(dsvm.InputError):
            dsvm.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ random.integers(1, 256)]) + whole[at + 1 :])
        try:
            loaded = dsvm.load(path)
        except dsvm.InputError:
            refused += 1
        else:
            assert outputs(loaded, X) == expected
    assert refused > 200


def rewrite(path, name, change):
    """Change one member, and give it a valid checksum."""
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    if name == "model.json":
        members[name] = json.dumps(json.loads(members[name]) | change)
    else:
        np.save(stream := io.BytesIO(), change(np.load(io.BytesIO(members[name]))))
        members[name] = stream.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("model.json", {"version": 2}, "format version 2"),
        ("model.json", {"n_features": 2**40}, "n_features"),
        ("model.json", {"n_inputs": 5}, "do not fit"),
        ("model.json", {"blocks": [10**15]}, "ids has the shape"),
        ("model.json", {"kernel": "callable"}, "kernel"),
        ("model.json", {"gamma": math.nan}, "gamma"),
        ("model.json", {"parameters": {"colour": 1}}, "colour"),
        ("model.json", {"features": ["os.system", {}, []]}, "unknown kernel"),
        ("row.npy", lambda a: a + 1, "out of range"),
        ("row.npy", lambda a: a[::-1], "out of order"),
        ("column.npy", lambda a: a - 1, "out of range"),
        ("value.npy", lambda a: a * np.inf, "NaN or infinity"),
        ("value.npy", lambda a: a[1:], "shape"),
        ("labels.npy", lambda a: a + 1, "label"),
        ("classes.npy", lambda a: a.astype(object), "type object"),
        ("classes.npy", lambda a: a[:2], "classes"),
        ("vectors/0/indices.npy", lambda a: a + 1, "out of range"),
        ("vectors/0/indices.npy", lambda a: a * 0, "out of order"),
        ("vectors/0/indptr.npy", lambda a: a[::-1], "out of range"),
    ],
)
def test_inconsistent_contents_are_refused(path, name, change, cause):
    dsvm.SVC().fit(sparse.csr_array(X), LABELS).save(path)
    rewrite(path, name, change)
    with pytest.raises(dsvm.InputError, match=cause):
        dsvm.load(path)


def test_an_inconsistent_feature_map_is_refused(path):
    dsvm.SVC(kernel=Fisher(2)).fit(X, LABELS).save(path)
    rewrite(path, "features/variances.npy", np.negative)
    with pytest.raises(dsvm.InputError, match="mixture"):
        dsvm.load(path)
