"""The cache of machine code, on a copy of `jit.py` with two small modules beside it."""

import ast
import os
import re
import shutil
import subprocess
import sys

import pytest

from dsvm import jit

CALLER = """
from dsvm.helper import scaled
from dsvm.jit import compiled

@compiled
def function(x):
    return scaled(x)
"""
HELPER = """
from dsvm.constants import FACTOR
from dsvm.jit import step

@step
def scaled(x):
    return FACTOR * x
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "dsvm"
    folder.mkdir()
    shutil.copy(jit.__file__, folder)
    for name, text in {"__init__": "", "caller": CALLER, "helper": HELPER, "constants": "FACTOR = 2"}.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def start(package, arguments):
    """A process that prints the results, and how many signatures it had to compile."""
    code = f"from dsvm.caller import function as f; print(*map(f, {arguments}), len(f.stats.cache_misses))"
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return subprocess.Popen(
        [sys.executable, "-B", "-c", code], cwd=package.parent, env=environment, stdout=subprocess.PIPE, text=True
    )


def output(process):
    return process.communicate()[0].split()


def test_first_runs_side_by_side_and_then_an_upgrade(package):
    first_runs = [start(package, [3]), start(package, [0.25])]
    assert [output(process) for process in first_runs] == [["6", "1"], ["0.5", "1"]]
    assert output(start(package, [3, 0.25])) == ["6", "0.5", "0"]
    (package / "constants.py").write_text("FACTOR = 5")
    assert output(start(package, [3])) == ["15", "1"]
    assert len(list(package.rglob("*.nbc"))) == 1


def test_no_compiled_function_hands_an_array_back_to_python():
    """Ctrl-C would crash numba's wrapper."""
    results = {}
    for path in jit.PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if {"compiled", "bare", "reordered"} & set(map(ast.unparse, getattr(node, "decorator_list", []))):
                results[node.name] = set(re.findall(r"[\w.]+", ast.unparse(node.returns)))
    numbers = {"None", "tuple", "int", "float", "bool", "np.uint64"}
    assert len(results) > 10 and {name for name, kinds in results.items() if kinds - numbers} == set()
