"""Time one tool on one case, in a process of its own."""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import psutil
import yaml
from benchmark_cases import Case
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import KernelPCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import LinearSVC

import dsvm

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


def command(case: Case, model: Any, X: Any, y: Any, folder: Path) -> Callable[[], Any]:
    """`dsvm train` on a zarr store and two workers, start-up included."""
    import zarr

    zarr.save_group(str(folder / "data.zarr"), X=X, y=y)
    config = {
        "data": {"train": "data.zarr"},
        "model": {"type": model.type, "kernel": "rbf"} | case.parameters,
        "cluster": {"workers": 2, "threads_per_worker": 1},
    }

    def train() -> None:
        (folder / "config.yaml").write_text(yaml.safe_dump(config | {"output": tempfile.mkdtemp(dir=folder) + "/run"}))
        program = Path(sys.executable).with_name("dsvm")
        done = subprocess.run([program, "train", folder / "config.yaml"], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr[-300:])

    return train


def prepare(case: Case, tool: str, cache: int, file: Path, stack: ExitStack) -> Callable[[], Any]:
    """Load the data and warm the tool up. Returns the call to time."""
    (X, y), model = joblib.load(file), build(case, tool, cache)
    if tool == "dask":
        from distributed import Client

        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        stack.enter_context(Client(n_workers=2, threads_per_worker=1, **local))
    few = slice(None, None, max(len(y) // WARM_UP_ROWS, 1))
    clone(model).set_params(**({"partitions": 4} if tool in OURS else {})).fit(X[few].copy(), y[few])
    if tool == "cli":
        return command(case, model, X, y, file.parent)
    if case.action == "predict":
        model.fit(X, y).predict(X[:100])
        return partial(model.predict, np.resize(X, (case.queries, X.shape[1])))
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
        with ExitStack() as stack:
            call, times = prepare(case, tool, cache, file, stack), list[float]()
            loaded = psutil.Process().memory_info().rss
            pipe.send({})
            while sum(times) < (SECOND_TRY_SECONDS if len(times) < 2 else REPEAT_SECONDS):
                began = time.perf_counter()
                result = call()
                times.append(time.perf_counter() - began)
                if len(times) == 1:
                    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB
                    pipe.send({} if tool in OURS[1:] else {"megabytes": max(peak - loaded, 0) / 1e6})
        pipe.send({"seconds": min(times)} | describe(result))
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
