"""Dask collections: rows keep their labels, whatever the graph does each time that it is evaluated."""

import itertools
import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from clusters import local_client
from oracle import blobs
from scipy import sparse
from sklearn import svm
from sklearn.model_selection import GroupKFold

import dsvm
from dsvm.kernels import Fisher

X, y = blobs(600, 4, spread=0.7)
COLUMNS = list("abcd")
TABLE = pd.DataFrame(X, columns=COLUMNS).assign(label=y, weight=1.0 + np.arange(600) % 3, key=np.arange(600))
OPTIONS = {"gamma": 0.3, "tol": 1e-6}


def reference(table=TABLE):
    return svm.SVC(**OPTIONS).fit(table[COLUMNS], table.label, table.weight)


def assert_same(model, expected, rows=TABLE[COLUMNS]):
    np.testing.assert_allclose(model.decision_function(rows), expected.decision_function(rows), atol=1e-4)


def merged():
    features = dd.from_pandas(TABLE[[*COLUMNS, "key"]], npartitions=3)
    labels = dd.from_pandas(TABLE[["key", "label", "weight"]].iloc[::-1].reset_index(drop=True), npartitions=4)
    return features.merge(labels, "left", "key")


def reordered_at_random():
    return dd.from_pandas(TABLE, npartitions=4).map_partitions(lambda part: part.sample(frac=1), meta=TABLE[:0])


@pytest.fixture(params=["threads", "cluster"])
def where(request):
    return request.getfixturevalue("client") if request.param == "cluster" else False


@pytest.mark.parametrize("partitioning", ["locality", "chunks"])
@pytest.mark.parametrize("make", [merged, reordered_at_random])
def test_rows_keep_their_labels_and_weights(make, partitioning, where):
    table = make()
    model = dsvm.SVC(partitions=3, partitioning=partitioning, **OPTIONS)
    assert_same(model.fit(table[COLUMNS], table.label, table.weight, client=where), reference())
    assert model.score(table[COLUMNS], table.label) == reference().score(TABLE[COLUMNS], y)


@pytest.mark.parametrize("held", [1e9, 5000])
def test_each_chunk_is_evaluated_once_though_its_size_is_left_to_chance(held, monkeypatch):
    monkeypatch.setattr("dsvm.estimators.lazy.training.MOST_HELD_DASK_BYTES", held)
    drawn = []

    def draw(part):
        drawn.append(part[np.random.default_rng().random(len(part)) < 0.8])
        return drawn[-1]

    table = dd.from_pandas(TABLE, npartitions=5).map_partitions(draw, meta=TABLE[:0])
    model = dsvm.SVC(partitioning="chunks", **OPTIONS).fit(table[COLUMNS], table.label, table.weight)
    assert len(drawn) == 5
    sample = pd.concat(drawn).sort_index()
    assert_same(model, reference(sample))
    assert (model.support_vectors_ == sample[COLUMNS].to_numpy()[model.support_]).all()


def test_arrays_that_are_shuffled_at_random(where):
    both = da.from_array(np.column_stack([X, y]), (150, -1)).map_blocks(np.random.permutation, dtype=float)
    model = dsvm.SVC(**OPTIONS).fit(both[:, :4].rechunk((100, 2)), both[:, 4].rechunk(250), client=where)
    assert_same(model, svm.SVC(**OPTIONS).fit(X, y), X)


def test_a_search_keeps_rows_with_their_groups():
    table = reordered_at_random()
    search = dsvm.SearchCV(dsvm.SVC(**OPTIONS), {"C": [1]}, GroupKFold(3), "roc_auc")
    expected = search.fit(TABLE[COLUMNS], y, groups=TABLE.weight).best_score_, search.score(TABLE[COLUMNS], y)
    search.fit(table[COLUMNS], table.label, groups=table.weight)
    assert (search.best_score_, search.score(table[COLUMNS], table.label)) == pytest.approx(expected, abs=1e-4)


def test_labels_from_another_evaluation_of_a_shuffle_are_refused():
    table = merged()
    for rows, labels in [(table[COLUMNS], table.label.compute()), (table[COLUMNS].values, table.label.values)]:
        with pytest.raises(dsvm.InputError, match="same evaluation"):
            dsvm.SVC().fit(rows, labels)
    table = table.persist()
    assert_same(dsvm.SVC(**OPTIONS).fit(table[COLUMNS], table.label.compute(), table.weight.values), reference())


def test_a_stable_shuffle_of_parquet_files_has_no_set_order_either(tmp_path):
    dd.from_pandas(TABLE, npartitions=6).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path).shuffle("key", shuffle_method="tasks")
    with pytest.raises(dsvm.InputError, match="same evaluation"):
        dsvm.SVC().fit(table[COLUMNS], table.label.compute())
    table = dd.from_pandas(TABLE, npartitions=6).shuffle("key", shuffle_method="tasks")
    assert_same(dsvm.SVC(**OPTIONS).fit(table[COLUMNS], table.label.compute(), table.weight.values), reference())


def test_a_fit_begins_again_when_a_lost_chunk_comes_back_in_another_order():
    def lose_the_rows(status):
        if not losses:
            losses.append(client.restart_workers(list(client.nthreads())))

    table, losses = reordered_at_random(), []
    with local_client(1) as client:
        model = dsvm.SVC(partitions=3, **OPTIONS)
        model.fit(table[COLUMNS], table.label, table.weight, client=client, progress=lose_the_rows)
    assert losses
    assert_same(model, reference())


def test_a_lazy_prediction_notices_that_its_rows_changed():
    model = dsvm.SVC().fit(TABLE[COLUMNS], y)
    sizes = iter(range(1, 100))
    table = dd.from_pandas(TABLE[COLUMNS], npartitions=2)
    with pytest.raises(dsvm.RunError, match="persist"):
        model.predict(table.map_partitions(lambda part: part[: next(sizes)], meta=TABLE[COLUMNS][:0])).compute()
    with pytest.warns(UserWarning, match="another order"):
        assert model.predict(merged()[COLUMNS]).sum().compute() == model.predict(TABLE[COLUMNS]).sum()


def test_parquet_with_empty_files_and_words_for_labels(tmp_path, where):
    table = TABLE.assign(label=pd.Categorical(np.array(["no", "yes"])[y]), a=TABLE.a.astype("Float64"))
    dd.from_pandas(table, npartitions=6).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    lazy, table = lazy[lazy.key >= 200], table[200:]
    model = dsvm.SVC(**OPTIONS).fit(lazy[COLUMNS], lazy[["label"]], lazy.weight, client=where)
    assert_same(model, reference(table))
    assert (model.predict(lazy[COLUMNS]).compute() == model.predict(table[COLUMNS])).all()


@pytest.mark.parametrize("container", [da.from_array, zarr.array])
@pytest.mark.parametrize("labels", [pd.Series, pd.DataFrame, pd.Categorical, list, da.from_array, zarr.array])
def test_word_labels_in_any_container_and_one_weight_for_all(container, labels):
    words = np.array(["no", "yes"], np.dtypes.StringDType() if labels is zarr.array else str)[y]
    model = dsvm.SVC(**OPTIONS).fit(container(X, chunks=(250, 4)), labels(words), 3)
    assert model.classes_.tolist() == ["no", "yes"]
    assert_same(model, svm.SVC(C=3, **OPTIONS).fit(X, y), X)
    assert model.score(container(X, chunks=(250, 4)), labels(words)) == model.score(X, words.tolist())


def test_sparse_chunks_and_persisted_rows(client):
    persisted = client.persist(da.from_array(X, (200, -1)).map_blocks(sparse.csr_matrix))
    scattered = da.from_delayed(dask.delayed(np.copy)(client.scatter(X)), X.shape, float)
    for rows, where in itertools.product((persisted, scattered), (client, False)):
        assert_same(dsvm.SVC(**OPTIONS).fit(rows, y, client=where), svm.SVC(**OPTIONS).fit(X, y), X)


def test_a_feature_map_on_a_cluster(client):
    model = dsvm.SVC(kernel=Fisher(mixture=2), tol=1e-6)
    expected = model.fit(da.from_array(X, (200, -1)), y).decision_function(X)
    found = model.fit(da.from_array(X, (200, -1)), y, client=client).decision_function(X)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (da.from_array(X), y[1:], "600 rows"),
        (da.from_array(X[:, 0]), y, "two dimensions"),
        (da.from_array(X[:0]), y[:0], "no rows"),
        (dd.from_pandas(TABLE.assign(a="word"), npartitions=2), y, "only numbers"),
    ],
)
def test_bad_collections_are_named(rows, labels, message):
    with pytest.raises(dsvm.InputError, match=message):
        dsvm.SVC().fit(rows, labels)


def test_a_scheduler_without_dsvm_is_named(client, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)  # the scheduler runs in this process
    with pytest.raises(dsvm.InputError, match="scheduler cannot import dsvm"):
        dsvm.SVC().fit(da.from_array(X), y, client=client)


@pytest.mark.parametrize("inline", [False, True])
def test_an_absent_chunk_under_a_dask_array_is_an_error(inline, tmp_path):
    zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(200, 2))
    rows = 2 * da.from_zarr(tmp_path / "X.zarr", inline_array=inline)[::2]
    model = dsvm.SVC(**OPTIONS).fit(rows, y[::2] ^ (X[::2, 0] > 0))
    later = model.decision_function(rows)
    np.testing.assert_allclose(later.compute(), model.decision_function(2 * X[::2]))
    (tmp_path / "X.zarr/c/1/1").unlink()
    frame = dd.from_dask_array(rows)
    for use in (later.compute, lambda: model.fit(rows, y[::2]), lambda: model.fit(frame, y[::2])):
        with pytest.raises(dsvm.InputError, match="c/1/1"):
            use()


@pytest.mark.parametrize("rows", [X, da.from_array(X)])
@pytest.mark.parametrize("wrap", [da.from_zarr, lambda labels: labels])
def test_an_absent_chunk_of_labels_is_an_error(rows, wrap, tmp_path):
    labels = wrap(zarr.create_array(tmp_path / "y.zarr", data=y, chunks=(200,)))
    model = dsvm.SVC().fit(rows, labels)
    (tmp_path / "y.zarr/c/1").unlink()
    for use in (model.score, model.fit):
        with pytest.raises(dsvm.InputError, match="c/1"):
            use(rows, labels)


def test_a_relative_path_under_a_dask_array_means_the_drivers_folder(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert os.getcwd() not in client.run(os.getcwd).values()
    zarr.create_array("X.zarr", data=X, chunks=(200, 4))
    model = dsvm.SVC(**OPTIONS).fit(da.from_zarr("X.zarr") + 0, y, client=client)
    assert_same(model, svm.SVC(**OPTIONS).fit(X, y), X)
    assert (model.predict(da.from_zarr("X.zarr")).compute(scheduler=client) == model.predict(X)).all()
