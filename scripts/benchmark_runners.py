"""Time one tool on one case, in a process of its own."""

import io
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import psutil
import yaml
import zarr
from benchmark_cases import Case
from benchmark_floor import floor
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.decomposition import KernelPCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import LinearSVC

import dsvm
from dsvm.cli import main

OURS = ("dsvm", "dask", "cli")
WARM_UP_ROWS, WARM_UP_SECONDS = 600, 600
SECOND_TRY_SECONDS, REPEAT_SECONDS = 3.0, 0.5  # a shorter call runs twice; the shortest, for this long in all
PROCESSES = multiprocessing.get_context("forkserver")  # imports are paid once; nothing has run in the server
PROCESSES.set_forkserver_preload(
    ["sklearn.datasets", "sklearn.decomposition", "sklearn.kernel_ridge", "dsvm.estimators.catalogue", "sklearnex.svm"]
)


def build(case: Case, tool: str, cache: int) -> Any:
    parameters = case.parameters | ({"kernel": "rbf"} if case.estimator == "KernelPCA" else {})
    if tool == "liblinear":
        return LinearSVC(C=parameters.get("C", 1), loss="hinge")
    if tool == "sklearn" and case.estimator == "KernelPCA":
        return KernelPCA(eigen_solver="arpack", **parameters)
    if tool == "sklearn":
        return KernelRidge(alpha=1 / case.parameters["C"], kernel="rbf", gamma=parameters["gamma"])
    if tool in ("intelex", "libsvm"):
        module = import_module("sklearnex.svm" if tool == "intelex" else "sklearn.svm")
        return getattr(module, case.estimator)(cache_size=cache, **parameters)
    return getattr(dsvm, case.estimator)(**parameters)


def command(*arguments: Any) -> None:
    done = subprocess.run([Path(sys.executable).with_name("dsvm"), *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-300:])


def write(X: Any, y: Any, path: Path) -> Path:
    """As svmlight text if X is sparse, or else as a zarr store."""
    if sparse.issparse(X):
        dump_svmlight_file(X, y, str(path := path.with_suffix(".svm")), zero_based=False)
    else:
        zarr.save_group(str(path := path.with_suffix(".zarr")), X=X, y=y)
    return path


def training(case: Case, model: Any, data: Path) -> Callable[[], Any]:
    """`dsvm train` or `dsvm tune`, start-up included."""
    config = {
        "data": {"train": data.name},
        "model": {"type": model.type, "kernel": "rbf"} | case.parameters,
        "output": "run",
    } | ({"tune": {"grid": case.grid, "folds": 5}} if case.grid else {})
    (file := data.with_name("config.yaml")).write_text(yaml.safe_dump(config))
    return partial(command, "tune" if case.grid else "train", file, "--overwrite")


def predicting(tool: str, model: Any, X: Any, folder: Path) -> Callable[[], Any]:
    model.predict(X[:100])
    if tool == "cli":
        model.save(folder / "model.dsvm")
        data, output = write(X, np.ones(len(X)), folder / "queries"), folder / "predictions.parquet"
        return partial(command, "predict", folder / "model.dsvm", data, "-o", output, "--overwrite")
    if tool == "dask":
        import dask.array

        lazy = dask.array.from_array(X, (-(-len(X) // 4), -1)).persist()
        return lambda: model.predict(lazy).compute()
    return partial(model.predict, X)


def converting(tool: str, text: Path) -> Callable[[], Any]:
    """scikit-learn only reads the text."""
    if tool == "sklearn":
        return partial(load_svmlight_file, text)
    arguments = ["convert", str(text), str(text.with_name("converted.zarr")), "--overwrite", "--quiet"]
    return partial(command, *arguments) if tool == "cli" else partial(main, arguments)


def prepare(case: Case, tool: str, cache: int, X: Any, y: Any, folder: Path, stack: ExitStack) -> Callable[[], Any]:
    """Warm the tool up. Returns the call to time."""
    if case.action == "convert":
        return converting(tool, write(sparse.csr_matrix(X), y, folder / "data"))
    model = build(case, tool, cache)
    if tool == "dask":
        from distributed import Client

        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        stack.enter_context(Client(n_workers=2, threads_per_worker=1, **local))
    few = slice(None, None, max(len(y) // WARM_UP_ROWS, 1))
    clone(model).set_params(**({"partitions": 4} if tool in OURS else {})).fit(X[few].copy(), y[few])
    if case.action == "predict":
        return predicting(tool, model.fit(X, y), np.resize(X, (case.queries, X.shape[1])), folder)
    if tool == "cli":
        return training(case, model, write(X, y, folder / "data"))
    if case.action == "search":
        model = (dsvm.SearchCV if tool in OURS else GridSearchCV)(model, case.grid, cv=StratifiedKFold(5))
    return partial(model.fit, X, y)


def describe(result: Any) -> dict[str, Any]:
    """What shows that the tools found the same answer."""
    if hasattr(result, "best_score_"):
        return {"best_score": float(result.best_score_)}
    facts: dict[str, Any] = {}
    if certificate := getattr(result, "certificate_", None):
        facts |= {"converged": bool(certificate.converged), "own_objective": float(certificate.dual_objective)}
    if hasattr(result, "support_"):
        facts["n_support"] = len(result.support_)
        if len(getattr(result, "classes_", ())) == 2 and not sparse.issparse(result.dual_coef_):
            facts["solution"] = np.asarray(result.support_, int), np.asarray(result.dual_coef_, float).ravel()
    return facts


def work(case: Case, tool: str, cache: int, file: Path, pipe: Any) -> None:
    """Sends one message when warm, one when the first call ends, and then the result."""
    warnings.simplefilter("ignore")
    try:
        with ExitStack() as stack, redirect_stdout(io.StringIO()):
            X, y = joblib.load(file)
            call, times = prepare(case, tool, cache, X, y, file.parent, stack), list[float]()
            loaded = psutil.Process().memory_info().rss
            pipe.send({})
            while sum(times) < (SECOND_TRY_SECONDS if len(times) < 2 else REPEAT_SECONDS):
                began = time.perf_counter()
                result = call()
                times.append(time.perf_counter() - began)
                if len(times) == 1:
                    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB
                    pipe.send({} if tool in OURS[1:] else {"megabytes": max(peak - loaded, 0) / 1e6})
        counted = floor(call, X) if tool == "dsvm" and case.action == "fit" else {}
        pipe.send({"seconds": min(times)} | describe(result) | counted)
    except Exception as error:
        pipe.send({"error": f"{type(error).__name__}: {error}"[:300]})


def attempt(case: Case, tool: str, cache: int, file: Path, timeout: float) -> dict[str, Any]:
    reader, writer = PROCESSES.Pipe(duplex=False)
    process, result = PROCESSES.Process(target=work, args=(case, tool, cache, file, writer)), dict[str, Any]()
    process.start()
    writer.close()
    try:
        for patience in (WARM_UP_SECONDS, timeout, WARM_UP_SECONDS):
            if not reader.poll(patience):
                return {"seconds": timeout, "lower_bound": True}
            result |= reader.recv()
            if "error" in result:
                break
        return result
    except EOFError:
        process.join()
        return {"error": f"the process ended with status {process.exitcode}"}
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.join()


def run(case: Case, tool: str, X: Any, y: np.ndarray, timeout: float) -> dict[str, Any]:
    """The tool's best result. A further cache size is given up once it is clearly slower."""
    single, best = tool == "intelex" and case.action != "predict", dict[str, Any]()
    with tempfile.TemporaryDirectory(prefix="dsvm-benchmark-") as folder:
        file = Path(folder) / "data"
        joblib.dump((X.astype(np.float32) if single else X, y), file)
        for cache in case.caches if tool == "intelex" else (2000,):
            result = attempt(case, tool, cache, file, min(timeout, 1.2 * best.get("seconds", timeout) + 1))
            if "seconds" not in best or result.get("seconds", np.inf) < best["seconds"]:
                best = result | ({"cache": cache} if tool in ("intelex", "libsvm") else {})
    return best
