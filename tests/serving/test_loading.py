import json
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dsvm
from dsvm.estimators.catalogue import ESTIMATORS
from dsvm.estimators.loading import CLASS_NAMES
from dsvm.model.archive import Archived

X = np.random.default_rng(0).normal(size=(200, 5))
SLOW_IMPORTS = {"sklearn", "numba", "pandas", "pyarrow", "zarr", "dask", "dsvm.cascade"}


def in_a_new_process(program, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def test_a_first_prediction_imports_neither_the_trainer_nor_the_compiler(churn_file, new_rows, tmp_path):
    three_classes = dsvm.SVC().fit(X, np.arange(len(X)) % 3)
    three_classes.save(tmp_path / "model.dsvm")
    program = """
        import json, sys, dsvm
        table, records = dsvm.load(sys.argv[1]), json.loads(sys.argv[2])
        answers = table.predict(records), table.predict_proba(records[0]), table.classes_
        answers += (dsvm.load(sys.argv[3]).predict(json.loads(sys.argv[4])),)
        print(json.dumps([list(sys.modules), *(answer.tolist() for answer in answers)]))
    """
    records = new_rows[:4].to_dict("records")
    arguments = churn_file, json.dumps(records), tmp_path / "model.dsvm", X[:4].tolist()
    modules, labels, shares, classes, votes = in_a_new_process(program, *arguments)
    assert not SLOW_IMPORTS.intersection(modules)
    model = dsvm.load(churn_file)
    assert labels == model.predict(new_rows)[:4].tolist() and classes == ["no", "yes"]
    np.testing.assert_allclose(shares, model.predict_proba(new_rows)[:1])
    assert votes == three_classes.predict(X)[:4].tolist()


def test_a_model_that_was_loaded_before_scikit_learn_is_a_whole_estimator(tmp_path):
    dsvm.SVC(C=3).fit(X, np.arange(len(X)) % 3).save(tmp_path / "model.dsvm")
    program = """
        import copy, json, pickle, sys, dsvm
        from concurrent.futures import ThreadPoolExecutor
        models = [dsvm.load(sys.argv[1]) for _ in range(11)]
        row = [[0.5] * 5]
        assert "sklearn" not in sys.modules and type(models[0]).__name__ == "SVC"
        shared, label = models.pop(), models[0].predict(row)
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(lambda i: shared.C == 3 if i % 9 == 8 else shared.predict(row) == label, range(90)))
        from sklearn.base import clone, is_classifier
        assert isinstance(models.pop(), dsvm.SVC) and is_classifier(models.pop()) and clone(models.pop()).C == 3
        assert repr(models.pop()).startswith("SVC(C=3") and not hasattr(models.pop(), "predict_proba")
        assert type(pickle.loads(pickle.dumps(models.pop()))) is type(copy.deepcopy(models.pop())) is dsvm.SVC
        assert type(type(models.pop())(C=2)) is dsvm.SVC
        changed = models.pop()
        changed.decision_function_shape = "ovo"
        assert type(changed) is dsvm.SVC and vars(changed).keys() == vars(dsvm.load(sys.argv[1])).keys()
        print(json.dumps([model.decision_function(row).tolist() for model in (changed, models.pop())]))
    """
    by_pair, by_class = in_a_new_process(program, tmp_path / "model.dsvm")
    model = dsvm.load(tmp_path / "model.dsvm")
    assert by_class == model.decision_function([[0.5] * 5]).tolist()
    assert by_pair == model.set_params(decision_function_shape="ovo").decision_function([[0.5] * 5]).tolist()
    assert all(ESTIMATORS[kind].__name__ == name for kind, name in CLASS_NAMES.items())


def test_many_threads_share_one_model(churn_file, new_rows):
    records = new_rows.to_dict("records")
    requests = [(records * 4)[start : start + size] for start in range(20) for size in (1, 30, 200)]
    alone = dsvm.load(churn_file)
    expected = [(alone.predict(rows).tolist(), alone.predict_proba(rows).tolist()) for rows in requests]
    model = dsvm.load(churn_file)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda rows: (model.predict(rows).tolist(), model.predict_proba(rows).tolist()), requests)
        assert list(answers) == expected


@pytest.fixture
def large_file(tmp_path, monkeypatch):
    monkeypatch.setattr("dsvm.model.file.MOST_HELD_VECTOR_BYTES", 100)
    dsvm.SVR().fit(X, X[:, 0]).save(tmp_path / "model.dsvm")
    return tmp_path / "model.dsvm"


@pytest.mark.parametrize(("memory", "is_read_again"), [(1e9, False), (1e4, True)])
def test_a_large_model_is_read_once_if_it_fits(large_file, monkeypatch, memory, is_read_again):
    monkeypatch.setattr("dsvm.estimators.loading.local_memory", lambda: memory)
    model = dsvm.load(large_file)
    expected = model.predict(X[:1]), model.predict(X)
    reads = []
    read = Archived.load
    monkeypatch.setattr(Archived, "load", lambda piece: reads.append(piece) or read(piece))
    assert model.predict(X[:1]) == expected[0] and (model.predict(X) == expected[1]).all()
    assert bool(reads) == is_read_again
    assert not pickle.loads(pickle.dumps(model.model_)).expansion.keeps_pieces


def test_a_new_process_knows_the_built_in_feature_maps(tmp_path):
    words = np.array(["abab", "baba", "cdcd", "dcdc"], object)
    dsvm.SVC(kernel=dsvm.kernels.Spectrum(2)).fit(words, [0, 0, 1, 1]).save(tmp_path / "model.dsvm")
    program = "import json, sys, dsvm; print(json.dumps(dsvm.load(sys.argv[1]).predict(['abab', 'cdcd']).tolist()))"
    assert in_a_new_process(program, tmp_path / "model.dsvm") == [0, 1]
