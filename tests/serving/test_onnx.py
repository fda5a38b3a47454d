"""Exported models, run by onnxruntime, against the models themselves."""

import json

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy import sparse

import dsvm
from dsvm.cli import main
from dsvm.kernels import Fisher, Spectrum

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1300, 4))
SCORE = X[:, 0] + X[:, 1] ** 2 + RNG.normal(0, 0.5, len(X))
FIVE = np.digitize(SCORE, [-1.5, 0.5, 1, 3])
METHODS = {"decision_values": "decision_function", "probabilities": "predict_proba"}


def session_of(model, tmp_path):
    import onnxruntime  # the quick core runs without it

    onnxruntime.set_default_logger_severity(4)
    model.export(tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(tmp_path / "model.onnx", options)


def run(session, rows):
    if isinstance(rows, np.ndarray):
        return session.run(None, {"X": rows})
    feeds = {}
    for given in session.get_inputs():
        cells = np.array(rows[given.name].tolist(), float if given.type == "tensor(double)" else object)
        feeds[given.name] = cells.reshape(len(rows), given.shape[1])
    return session.run(None, feeds)


def assert_same(model, session, rows):
    names = [output.name for output in session.get_outputs()]
    assert names == ["prediction", *(name for name, method in METHODS.items() if hasattr(model, method))]
    methods = [getattr(model, "predict", None) or model.transform, *(getattr(model, METHODS[n]) for n in names[1:])]
    for some in rows, rows[:1]:
        for result, method in zip(run(session, some), methods, strict=True):
            expected = method(some)
            assert result.shape == expected.shape
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(result, expected, rtol=0, atol=1e-8)
            else:
                assert result.tolist() == expected.tolist()
    assert [len(result) for result in run(session, rows[:0])] == [0] * len(names)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (dsvm.SVC(probability=True), SCORE > 1),
        (dsvm.SVC(probability=True), np.array(list("éabcd"))[FIVE]),
        (dsvm.SVC(C=0.1, kernel="linear", break_ties=True), FIVE.astype(np.uint8)),
        (dsvm.SVC(kernel="poly", degree=5, coef0=1, C=0.01, decision_function_shape="ovo"), FIVE * 2.0),
        (dsvm.SVC(kernel="poly", degree=0), SCORE > 2),
        (dsvm.NuSVC(kernel="sigmoid", gamma=0.05, coef0=-1), np.where(SCORE > 1, 7, -2)),
        (dsvm.SVC(kernel=Fisher(2), C=0.1), FIVE),
        (dsvm.SVR(), SCORE),
        (dsvm.SVR(epsilon=100), SCORE),
        (dsvm.NuSVR(kernel="linear"), SCORE),
        (dsvm.HuberSVR(kernel="poly", degree=2), SCORE),
        (dsvm.LeastSquaresSVR(), SCORE),
        (dsvm.OneClassSVM(nu=0.2), SCORE),
        (dsvm.KernelPCA(3, kernel="rbf"), SCORE),
    ],
)
def test_every_estimator_and_kernel(model, y, tmp_path):
    model.fit(X[:200], y[:200])
    session = session_of(model, tmp_path)
    assert_same(model, session, X[199:])  # a number of rows that leaves the last chunk short
    with pytest.raises(Exception, match="a cell is empty, infinite"):
        run(session, np.array([[0, 0, 0, 0], [0, np.nan, 0, 0]]))
    with pytest.raises(Exception, match="a cell is empty, infinite"):
        run(session, np.array([[0, -np.inf, 0, 0]]))


@pytest.mark.parametrize("y", [FIVE, SCORE > 1])
def test_rows_far_from_each_other_or_from_the_origin_lose_no_digits(y, tmp_path):
    rows = X + 1e6 + 1e6 * (np.arange(len(X)) % 3 == 0)[:, None]
    model = dsvm.SVC(gamma=0.5).fit(rows[:200], y[:200])
    assert_same(model, session_of(model, tmp_path), rows[200:400])


@pytest.mark.parametrize("y", [FIVE, SCORE > 1])
def test_models_on_a_basis(y, tmp_path):
    compressed = dsvm.SVC(probability=True).fit(X[:300], y[:300]).compress(basis=30)
    for model in compressed, dsvm.SVC(basis=30).fit(X[:300], y[:300]):
        assert_same(model, session_of(model, tmp_path), X)
        assert (model.predict(X) == model.model_.predict(model.model_.values(X))).all()


def test_sparse_rows_and_libsvm_order_of_tied_votes(tmp_path):
    model = dsvm.SVC(gamma=0.3).fit(sparse.csr_array(X[:200], dtype=np.float32), np.arange(200) % 4)
    in_order = model.predict(X)
    model.model_.precedence = np.array([2, 0, 3, 1])
    assert (model.predict(X) != in_order).any()
    assert_same(model, session_of(model, tmp_path), X)


def test_a_table_with_empty_cells_and_unseen_categories(churn_file, price_file, new_rows, tmp_path):
    new_rows.loc[20:22, "city"] = None
    for file in price_file, churn_file:
        model = dsvm.load(file)
        session = session_of(model, tmp_path)
        assert_same(model, session, new_rows)
    types = {given.name: (given.type, given.shape) for given in session.get_inputs()}
    assert types["age"] == types["zip"] == ("tensor(double)", ["rows", 1])
    assert types["plan"] == ("tensor(string)", ["rows", 1])
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["no", "yes"]
    assert_same(model, session, new_rows.assign(plan="", city=" ", member=""))


def test_the_threshold(churn_file, new_rows, tmp_path):
    model = dsvm.load(churn_file)
    at_zero = model.predict(new_rows)
    model.model_.threshold = 0.7
    assert (model.predict(new_rows) != at_zero).any()
    assert_same(model, session_of(model, tmp_path), new_rows)


def test_dates_lists_and_rare_categories(train_on, orders, tmp_path):
    model = dsvm.load(train_on(orders.drop(columns="note"), {"type": "svr", "epsilon": 0.5}))
    assert model.model_.recipe.features[1].has_rest
    session = session_of(model, tmp_path)
    rows = orders[1090:1130].astype({"at": str}).reset_index(drop=True)
    dates = ["", "NA", "2024-02-29", "1900-03-01T05:06", "2021-03-04T05:06:07.25Z", " 2021-12-31 23:00:00-05:30"]
    rows.loc[: len(dates), "at"] = [*dates, "2000-01-01T00:10+02:00"]
    rows.loc[:1, "shop"] = ["unheard of", "SHOP 1"]
    rows.at[0, "embedding"] = np.array([1, np.nan, 0, np.nan])
    assert_same(model, session, rows)
    for word in "2023-02-29", "2023-13-01", "soon":
        with pytest.raises(Exception, match="no date"):
            run(session, rows.assign(at=word))


@pytest.mark.parametrize("format", ["%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y %H:%M:%S.%f", "%Y-%m", "%H:%M"])
def test_dates_as_people_write_them(format, train_on, orders, tmp_path):
    table = orders[["at", "y"]][:200].assign(at=orders["at"][:200].dt.strftime(format))
    model = dsvm.load(train_on(table, {"type": "svr"}))
    assert model.model_.recipe.features[0].kind == "date"
    table.loc[:2, "at"] = ["2020-05-06", "07:08:09", pd.Timestamp("1970-11-23 04:05").strftime(format)]
    assert_same(model, session_of(model, tmp_path), table)


def test_columns_keep_their_names_whatever_those_are(tmp_path):
    rows = pd.DataFrame(X[:100], columns=["_1", "probabilities", "größe in m", "__"])
    model = dsvm.SVC(probability=True).fit(rows, FIVE[:100] > 1)
    session = session_of(model, tmp_path)
    assert [given.name for given in session.get_inputs()] == list(rows)
    np.testing.assert_allclose(run(session, rows)[2], model.predict_proba(rows), atol=1e-9)


def test_what_cannot_be_expressed_is_refused_by_name(train_on, orders, tmp_path):
    y = FIVE[:40] > 1
    wide = sparse.csr_array(sparse.eye_array(40, 10**7))
    months = orders[["y"]][:200].assign(at=orders["at"][:200].dt.strftime("%d %b %Y"))
    models = {
        "no precomputed kernel": dsvm.SVC(kernel="precomputed").fit(X[:40] @ X[:40].T, y),
        "no callable kernel": dsvm.SVC(kernel=lambda A, B: A @ B.T).fit(X[:40], y),
        "no spectrum kernel": dsvm.SVC(kernel=Spectrum(2)).fit(["abc", "bcd"] * 20, y),
        "at most 2 GB.* 3.2 GB": dsvm.SVC(gamma=1).fit(wide, y),
        "named 'prediction'": dsvm.SVC().fit(pd.DataFrame({"prediction": X[:40, 0]}), y),
        "column 'note' into words": dsvm.load(train_on(orders[["note", "y"]], {"type": "svr"}, {"words": ["note"]})),
        "column 'at', written as %d %b %Y": dsvm.load(train_on(months, {"type": "svr"})),
    }
    for message, model in models.items():
        with pytest.raises(dsvm.InputError, match=message):
            model.export(tmp_path / "model.onnx")
    with pytest.raises(dsvm.InputError, match="not to 'pmml'"):
        model.export(tmp_path / "model.xml", to="pmml")
    assert not list(tmp_path.iterdir())


def test_the_command_writes_a_valid_file_and_overwrites_nothing(churn_file, tmp_path):
    dsvm.load(churn_file).export(tmp_path / "python.onnx")
    command = ["export", str(churn_file.parent), "--to", "onnx", "-o", str(tmp_path / "command.onnx")]
    assert [main(command), main(command), main([*command, "--overwrite"])] == [0, 2, 0]
    onnx.checker.check_model(tmp_path / "command.onnx", full_check=True)
    assert (tmp_path / "command.onnx").read_bytes() == (tmp_path / "python.onnx").read_bytes()
