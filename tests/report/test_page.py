import base64
import json
import re

import numpy as np
import pytest

from dsvm import InputError
from dsvm.data.location import Location
from dsvm.report.page import write_report


def summary(classes=("<b>x</b>", "$5"), partitions=4, rounds=5, workers=2):
    k, levels = len(classes), range(partitions.bit_length())
    history = [{"phase": "sweeping", "round": r, "kkt_gap": 1 / (r + 1), "objective": r} for r in range(rounds)]
    tree = [
        {"level": level, "first": first, "last": first + 2**level, "rows": 1000, "support": 1 + first % 900}
        for level in levels
        for first in range(0, partitions, 2**level)
    ]
    time = [{"phase": phase, "worker": f"w{w}", "seconds": 1.0} for phase in ("leaf", "root") for w in range(workers)]
    return {
        "certificate": {"converged": True, "kkt_gap": 9e-4, "dual_objective": 12.5, "relative_duality_gap": 1e-5},
        "type": "svc",
        "tol": 1e-3,
        "definite": True,
        "n_rows": 4000,
        "n_features": 3,
        "n_support": 70,
        "rounds": rounds,
        "seconds": 1.5,
        "classes": classes,
        "notes": [f"class {classes[0]} is rare"],
        "settings": {"model": {"C": 32, "class_weight": dict.fromkeys(classes, 2)}},
        "run": {"partitions": [1000] * partitions, "history": history, "tree": tree, "time": time},
        "test": {
            "accuracy": 0.9,
            "classes": classes,
            "precision": [0.9] * k,
            "recall": [None] * k,
            "confusion": (np.eye(k, dtype=int) * 90 + 3).tolist(),
            "roc": {"fpr": [0, 0.1, 1], "tpr": [0, 0.9, 1]},
        },
    }


def page_of(folder, summary):
    (folder / "summary.json").write_text(json.dumps(summary))
    assert write_report(Location.of(folder)).url == str(folder / "report.html")
    return (folder / "report.html").read_text()


def pictures(page):
    return [base64.b64decode(data).decode() for data in re.findall(r'svg\+xml;base64,([^"]+)', page)]


def test_page_is_self_contained_and_shows_names_as_typed(tmp_path):
    page = page_of(tmp_path, summary())
    assert "<th>&lt;b&gt;x&lt;/b&gt;</th>" in page and "<th>$5</th>" in page and "<b>" not in page
    assert "is the optimum" in page and "model.C" in page and len(pictures(page)) == 5
    for text in (page, *pictures(page)):
        assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="\s*([^"]*)', text))


def test_page_stays_small(tmp_path):
    page = page_of(tmp_path, summary([f"class {i}" for i in range(300)], partitions=1024, rounds=20_000, workers=256))
    assert len(page) < 300_000 and "30 classes of 300" in page


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"definite": False}, "stationary point"),
        (
            {"certificate": dict.fromkeys(["converged", "kkt_gap", "dual_objective", "relative_duality_gap"])},
            "has not converged",
        ),
    ],
)
def test_certificate_claims_no_more_than_was_proven(tmp_path, changes, words):
    run = {
        "history": [{"phase": "sweeping", "round": 0, "kkt_gap": None, "objective": None}] * 2,
        "tree": [],
        "time": [],
    }
    page = page_of(tmp_path, summary() | changes | {"run": run})
    assert words in page and "is the optimum" not in page


def test_regression_search_with_a_failed_candidate(tmp_path):
    candidates = [
        {"params": {"C": 1, "kernel": "linear"}, "mean": 0.5, "std": 0.1, "error": ""},
        {"params": {"C": 1, "kernel": "$a$", "gamma": 2}, "mean": None, "std": None, "error": "it overflowed"},
    ]
    test = {"rmse": 1.25, "r2": 0.5, "residuals": {"predicted": [1, 2], "actual": [2, 1]}}
    search = {"scoring": "r2", "candidates": candidates}
    changes = {"classes": None, "test": test, "search": search, "best_params": candidates[0]["params"]}
    page = page_of(tmp_path, summary() | changes | {"best_score": 0.5})
    residuals, heat_map, *_ = pictures(page)
    assert "it overflowed" in page and "1.25" in page and "Predicted" in residuals and ">$a$<" in heat_map


@pytest.mark.parametrize("content", [None, "{", "[]", "{}"])
def test_a_folder_that_is_no_run_is_refused(tmp_path, content):
    if content:
        (tmp_path / "summary.json").write_text(content)
    with pytest.raises(InputError, match="summary.json"):
        write_report(Location.of(tmp_path))
    assert not list(tmp_path.glob("report*"))
