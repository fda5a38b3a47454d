import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dsvm.data.blocks import Block
from dsvm.data.dataset import open_data
from dsvm.data.location import Location
from dsvm.data.options import DataOptions
from dsvm.data.preprocessing.learning import learn
from dsvm.data.preprocessing.recipe import Recipe
from dsvm.data.preprocessing.sources import source_of


@pytest.fixture
def load(tmp_path):
    """Read a file as training does, or with `like` as prediction does. Recipes and pieces make their usual trips."""

    def load(path, task="classification", rows=None, like=None, max_bytes=1 << 20, **keys):
        options = DataOptions(**keys)
        dataset = open_data(path, options, Location.of(tmp_path / "scratch"), like)
        recipe = like or Recipe.from_json(learn(dataset, options, task).to_json())
        pieces = source_of(recipe, dataset, rows or ("all" if like else "train")).pieces(max_bytes)
        block = Block.join([piece.load() for piece in pickle.loads(pickle.dumps(pieces))])
        X = block.X.toarray() if sparse.issparse(block.X) else block.X
        return SimpleNamespace(X=X, y=block.y, block=block, recipe=recipe, dataset=dataset, pieces=pieces)

    return load


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, 60),
            "net income": rng.normal(3000, 2500, 60).round(2),
            "city": rng.choice(["Orléans", "New York", "Rome"], 60),
            "label": rng.choice(["yes", "no"], 60, p=[0.25, 0.75]),
        }
    )
