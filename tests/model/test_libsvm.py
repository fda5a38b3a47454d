import json

import numpy as np
import pytest
from libsvm import svm, svmutil
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from threadpoolctl import threadpool_limits

import dsvm
from dsvm.cli import main
from dsvm.data.location import Location
from dsvm.data.preprocessing.in_memory import transform
from dsvm.data.preprocessing.recipe import Feature, Recipe
from dsvm.kernels import Fisher
from dsvm.model.libsvm import export_libsvm

RANDOM = np.random.default_rng(0)
X, NEW = (RANDOM.normal(size=(n, 5)) * (RANDOM.random((n, 5)) < 0.8) for n in (120, 300))
LABELS, TARGET = np.array([7, -2, 30, 4])[(X[:, :4] + RANDOM.normal(size=(120, 4))).argmax(axis=1)], np.sin(X[:, 0])
SIGNS = np.where(X[:, 0] > 0, 1, -1)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """LIBSVM's OpenMP threads wait for each other on every row, which takes seconds on a busy machine."""
    with threadpool_limits(1, "openmp"):
        yield


@pytest.fixture
def location(tmp_path):
    return Location.of(tmp_path / "model.txt")


def train(location, y, options, X=X):
    svmutil.svm_save_model(location.url, svmutil.svm_train(y.tolist(), X.tolist(), f"{options} -q"))


def theirs(location, X):
    """Not through `svmutil.svm_predict`, whose buffer is too short for a ν-SVC of three or more classes."""
    model = svmutil.svm_load_model(location.url)
    return np.array([svm.libsvm.svm_predict(model, svm.gen_svm_nodearray(row)[0]) for row in X.tolist()])


def assert_agree(estimator, location):
    assert estimator.predict(NEW) == pytest.approx(theirs(location, NEW), abs=1e-10)
    if hasattr(estimator, "predict_proba"):
        model = svmutil.svm_load_model(location.url)
        probabilities = np.array(svmutil.svm_predict([], NEW.tolist(), model, "-b 1 -q")[2])
        assert estimator.predict_proba(NEW) == pytest.approx(probabilities[:, np.argsort(model.get_labels())], abs=3e-3)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (dsvm.SVC(probability=True), LABELS),
        (dsvm.SVC(kernel="linear", probability=True), SIGNS),
        (dsvm.NuSVC(nu=0.3, kernel="poly", coef0=1), LABELS.astype(float)),
        (dsvm.OneClassSVM(), None),
        (dsvm.SVR(kernel="sigmoid", gamma=0.05), TARGET),
        (dsvm.SVR(epsilon=9), TARGET),
        (dsvm.NuSVR(), TARGET),
        (dsvm.HuberSVR(), TARGET),
    ],
    ids=lambda value: "y" if isinstance(value, np.ndarray) else str(value),
)
def test_libsvm_predicts_the_same_from_our_models(estimator, y, location):
    assert export_libsvm(estimator.fit(X, y).model_, location) == [location]
    assert_agree(estimator, location)
    assert dsvm.load(location).predict(NEW) == pytest.approx(estimator.predict(NEW), abs=1e-10)


def test_a_threshold_is_saved_and_exported(location, tmp_path):
    estimator = dsvm.SVC(probability=True).fit(X, SIGNS)
    estimator.model_.threshold = 0.8
    estimator.save(tmp_path / "model.dsvm")
    loaded = dsvm.load(tmp_path / "model.dsvm")
    assert loaded.predict(NEW).tolist() == np.where(estimator.decision_function(NEW) >= 0.8, 1, -1).tolist()
    export_libsvm(loaded.model_, location)
    assert_agree(loaded, location)


@pytest.mark.parametrize(
    ("options", "y"),
    [
        ("-s 0 -b 1 -c 30", LABELS),
        ("-s 0 -t 0 -b 1", SIGNS),
        ("-s 1 -n 0.3 -t 1 -r 1 -b 1", -LABELS),
        ("-s 2", SIGNS),
        ("-s 3 -t 3 -g 0.05 -b 1", TARGET),
        ("-s 4", TARGET),
    ],
)
def test_we_predict_the_same_from_its_models(options, y, location, tmp_path):
    train(location, y, options)
    assert_agree(model := dsvm.load(location), location)
    assert model.certificate_ is None
    model.save(tmp_path / "model.dsvm")
    assert_agree(dsvm.load(tmp_path / "model.dsvm"), location)


def test_columns_that_no_support_vector_has_count_in_distances(location):
    train(location, TARGET, "-s 3", X[:, :3])
    for rows in (NEW, sparse.csr_array(NEW)):
        assert dsvm.load(location).predict(rows) == pytest.approx(theirs(location, NEW), abs=1e-10)


def test_a_precomputed_kernel_is_exported(location):
    model = dsvm.SVC(kernel="precomputed").fit(X @ X.T, LABELS)
    export_libsvm(model.model_, location)
    rows = [{0: 0, **dict(enumerate(row, 1))} for row in (NEW @ X.T).tolist()]
    assert svmutil.svm_predict([], rows, svmutil.svm_load_model(location.url), "-q")[0] == [*model.predict(NEW @ X.T)]


def test_scaling_goes_beside_the_model(location):
    scaling = {"scale": "standard", "shift": (1, 0, -2, 0, 3), "factor": (0.5, 2, 1, 0, 0.25)}
    recipe = Recipe(task="regression", n_features=5, **scaling, scale_target=True, target_shift=50, target_spread=7)
    model = dsvm.SVR().fit(transform(recipe, X), TARGET)
    model.model_.recipe = recipe
    _, beside = export_libsvm(model.model_, location)
    assert beside.open().read().startswith(b"x\n-1 1\n")
    scaled = np.zeros_like(NEW)
    for index, least, most in np.loadtxt(beside.url, skiprows=2):
        scaled[:, int(index) - 1] = -1 + 2 * (NEW[:, int(index) - 1] - least) / (most - least)
    assert theirs(location, scaled) == pytest.approx(model.predict(NEW), abs=1e-10)
    assert dsvm.load(location).predict(NEW) == pytest.approx(model.predict(NEW), abs=1e-10)
    model.model_.recipe = None
    with pytest.raises(dsvm.InputError, match="already exists"):
        export_libsvm(model.model_, location)
    assert export_libsvm(model.model_, location, overwrite=True) == [location] and not beside.exists()


def test_a_range_file_with_other_limits_and_a_target(location, tmp_path):
    train(location, TARGET, "-s 3", X[:, :2])
    (tmp_path / "model.txt.range").write_text("y\n0 1\n10 30\nx\n0 1\n1 -2 2\n2 0 8\n")
    expected = 10 + 20 * theirs(location, (NEW[:, :2] - [-2, 0]) / [4, 8])
    assert dsvm.load(location).predict(NEW[:, :2]) == pytest.approx(expected)


@pytest.mark.parametrize("limits", ["-1 1", "0 1"])
def test_features_that_the_range_file_lacks_are_dropped(location, tmp_path, limits):
    train(location, TARGET, "-s 3", X[:, :3])
    (tmp_path / "model.txt.range").write_text(f"x\n{limits}\n1 0 2\n3 0 4\n")
    low = float(limits.split()[0])
    scaled = np.c_[low + (1 - low) * NEW[:, 0] / 2, np.zeros(len(NEW)), low + (1 - low) * NEW[:, 2] / 4]
    expected = theirs(location, scaled)
    for rows in (NEW, sparse.csr_array(NEW)):
        assert dsvm.load(location).predict(rows) == pytest.approx(expected)
    dump_svmlight_file(NEW, np.zeros(len(NEW)), str(tmp_path / "new"), zero_based=False)
    assert predict_file(location.url, tmp_path / "new") == pytest.approx(expected)


def predict_file(model, data):
    assert main(["predict", str(model), str(data), "-o", f"{data}.csv", "--overwrite", "--quiet"]) == 0
    return np.loadtxt(f"{data}.csv", skiprows=1)


def test_precomputed_files_with_any_rows_in_any_order(location, tmp_path):
    rows = np.random.default_rng(1).permutation(len(X))[:80]
    rows = rows[LABELS[rows].argsort(kind="stable")]  # LIBSVM gives a tied vote to the class that came first
    training = [{0: row + 1, **dict(enumerate(X @ X[row], 1))} for row in rows]
    new = [{0: 0, **dict(enumerate(X @ row, 1))} for row in NEW]
    oracle = svmutil.svm_train(LABELS[rows].tolist(), training, "-t 4 -e 1e-7 -q")
    expected = svmutil.svm_predict([], new, oracle, "-q")[0]
    for name, labels, lines in (("train", LABELS[rows], training), ("new", np.array(expected), new)):
        pairs = (" ".join(f"{index}:{value}" for index, value in line.items()) for line in lines)
        (tmp_path / name).write_text("".join(f"{y} {line}\n" for y, line in zip(labels, pairs, strict=True)))

    config = {"data": {"train": "train"}, "model": {"kernel": "precomputed", "tol": 1e-7}, "output": "run"}
    (tmp_path / "job.yaml").write_text(json.dumps(config))
    assert main(["train", str(tmp_path / "job.yaml"), "--in-process", "--quiet"]) == 0
    assert main(["verify", str(tmp_path / "run"), str(tmp_path / "train"), "--quiet"]) == 0
    assert main(["evaluate", str(tmp_path / "run"), str(tmp_path / "new"), "--quiet"]) == 0
    assert predict_file(tmp_path / "run", tmp_path / "new").tolist() == expected
    export_libsvm(dsvm.load(tmp_path / "run/model.dsvm").model_, location)
    assert svmutil.svm_predict([], new, svmutil.svm_load_model(location.url), "-q")[0] == expected

    svmutil.svm_save_model(location.url, oracle)
    assert predict_file(location.url, tmp_path / "new").tolist() == expected
    assert dsvm.load(location).predict(NEW @ X.T).tolist() == expected
    with pytest.raises(dsvm.InputError, match="kernel values up to"):
        dsvm.load(location).predict(NEW @ X[:50].T)

    in_memory = dsvm.SVC(kernel="precomputed").fit(X @ X.T, LABELS)
    in_memory.save(tmp_path / "model.dsvm")
    assert predict_file(tmp_path / "model.dsvm", tmp_path / "new").tolist() == in_memory.predict(NEW @ X.T).tolist()


def test_what_the_format_cannot_express_is_refused(location):
    one_hot = dsvm.SVR().fit(X, TARGET)
    features = (Feature(name="job", categories=tuple("abcde")),)
    one_hot.model_.recipe = Recipe(task="regression", n_features=5, columns=("job",), features=features)
    for model, cause in [
        (one_hot, "one-hot encode the column 'job'"),
        (dsvm.SVC().fit(X, LABELS.astype(str)), "32-bit integers"),
        (dsvm.SVC(kernel=Fisher(2)).fit(X, LABELS), "no fisher kernel"),
        (dsvm.KernelPCA().fit(X), "no kernel PCA"),
    ]:
        with pytest.raises(dsvm.InputError, match=cause):
            export_libsvm(model.model_, location)
    assert not location.exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"nr_class 4", b"nr_class 4000000", "nr_class"),
        (b"total_sv ", b"total_sv 99999999999", "total_sv"),
        (b" 5:", b" 99999999999:", "line 1"),
        (b"gamma 0.2", b"gamma nan ", "gamma"),
        (b"nr_sv ", b"nr_sv 1", "add up"),
        (b"rbf", b"precomputed", "precomputed"),
    ],
)
def test_absurd_numbers_are_refused(location, tmp_path, old, new, cause):
    train(location, LABELS, "")
    (path := tmp_path / "model.txt").write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(dsvm.InputError, match=cause):
        dsvm.load(path)


def test_damaged_bytes_give_an_error_or_a_usable_model(location, tmp_path):
    """The format has no checksum, so a changed digit is a different model."""
    train(location, LABELS[:20], "-b 1", X[:20])
    path, random, refused = tmp_path / "model.txt", np.random.default_rng(1), 0
    whole = path.read_bytes()
    for at in random.integers(len(whole), size=300):
        path.write_bytes(whole[:at])
        with pytest.raises(dsvm.InputError):
            dsvm.load(path)
        path.write_bytes(whole[:at] + bytes([random.choice(list(b"\0\xff\n :-e9x"))]) + whole[at + 1 :])
        try:
            model = dsvm.load(path)
        except dsvm.InputError:
            refused += 1
        else:
            assert set(model.predict(sparse.csr_array(X[:5]))) <= set(model.classes_)
    assert refused > 150
