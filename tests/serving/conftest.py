import numpy as np
import pandas as pd
import pytest

import dsvm


def make_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(40, 10, n_rows).round(),
            "plan": rng.choice(["Basic", "Pro max", "Été", "a", "A", "7", "007", "true"], n_rows),
            "spend": rng.lognormal(3, 1, n_rows),
            "zip": rng.choice([10, 20.5, -3], n_rows),
            "member": rng.random(n_rows) < 0.5,
            "city": rng.choice(["Oslo", "Lima", "?"], n_rows),
        }
    )
    score = (table["age"] - 40) / 10 + (table["plan"] == "Basic") + table["zip"] / 20 + rng.normal(0, 0.5, n_rows)
    table.loc[::7, "spend"] = np.nan
    table.loc[::11, "age"] = -999
    table.loc[::13, "zip"] = np.nan
    return table, score


@pytest.fixture(scope="session")
def train_on(tmp_path_factory):
    """Trains on a table whose column `y` is the target, and returns the model's file."""

    def train(table, model, data=(), **keys):
        folder = tmp_path_factory.mktemp("served")
        table.to_parquet(folder / "table.parquet")
        data = {"train": folder / "table.parquet", "target": "y", **dict(data)}
        dsvm.train({"data": data, "model": model, "output": folder / "run", "cluster": {"in_process": True}, **keys})
        return folder / "run" / "model.dsvm"

    return train


@pytest.fixture(scope="session")
def churn_file(train_on):
    table, score = make_table(300, 0)
    data = {"missing": ["?", -999], "categorical": ["zip"]}
    return train_on(table.assign(y=np.where(score > 0.5, "yes", "no")), {"type": "svc", "probability": True}, data)


@pytest.fixture(scope="session")
def price_file(train_on):
    table, score = make_table(300, 0)
    return train_on(table.assign(y=2e5 + 1e5 * score), {"type": "svr"}, {"missing": ["?", -999]})


@pytest.fixture
def new_rows():
    """With empty cells, unseen categories, and known ones in other spellings."""
    table, _ = make_table(60, 1)
    spellings = [" Basic ", "PRO MAX", "pro\N{NO-BREAK SPACE}max", "ÉTÉ", "E\u0301te\u0301", "7.0", "True", "new", ""]
    table.loc[: len(spellings) - 1, "plan"] = spellings
    table.loc[:3, "city"] = ["", "Quito", " ?", "oslo"]
    table.loc[1:2, "zip"] = [99, -999]
    return table


@pytest.fixture(scope="session")
def orders():
    """A table with a date, a list, and more categories than get a column."""
    rng = np.random.default_rng(0)
    n_rows = 1500
    shops = np.where(np.arange(n_rows) < 1100, np.arange(n_rows), rng.integers(0, 3, n_rows))
    embeddings = rng.normal(size=(n_rows, 4))
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2019-06-01") + pd.to_timedelta(rng.integers(0, 10**8, n_rows), unit="s"),
            "shop": [f"shop {number}" for number in shops],
            "embedding": list(embeddings),
            "note": rng.choice(["late parcel", "good price, good shop", "broken parcel"], n_rows),
            "y": embeddings[:, 0] + rng.normal(0, 0.3, n_rows),
        }
    )
