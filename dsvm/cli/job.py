"""From a config to a filled `output` folder."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import yaml

from dsvm.cli import run_folder
from dsvm.cli.config import Config
from dsvm.cli.estimator import build_estimator, build_grid
from dsvm.cli.evaluate import measure
from dsvm.cli.metrics import check_labels
from dsvm.cli.progress import Progress
from dsvm.cli.results import plain, to_json
from dsvm.cli.run_folder import RunFolder
from dsvm.cli.summary import describe_model, describe_run
from dsvm.cli.train import Fit
from dsvm.data.dataset import Dataset, open_data
from dsvm.data.location import Location
from dsvm.data.recipe import Recipe
from dsvm.errors import InputError
from dsvm.model.file import read_model
from dsvm.model.model import TASKS


def read_training(config: Config, estimator: Any, scratch: Location, progress: Progress) -> tuple[Dataset, Recipe]:
    if getattr(estimator.kernel, "takes_text", False) != (config.data.text is not None):
        raise InputError("a string kernel (model.kernel: spectrum) and data.text, its column, go together")
    progress.announce_compiling()
    progress.phase("opening the data")
    dataset = open_data(config.data.train, config.data, scratch)
    progress.phase("learning the encoding")
    task: Any = TASKS[estimator.type]
    recipe = Recipe.learn(dataset, config.data, task)
    progress.note(*recipe.notes)
    return dataset, recipe


class Job:
    def __init__(self, args: Namespace, config: Config, progress: Progress) -> None:
        self.args, self.config, self.progress = args, config, progress
        self.estimator = build_estimator(config.model)
        build_grid(self.estimator, config.tune.grid)
        work_dir = config.locate(config.work_dir) if config.work_dir else None
        self.folder = RunFolder(config.locate(config.output), work_dir)
        self.inputs = [config.locate(path) for path in (config.data.train, config.data.test) if path]
        self.settings = self._resolve()

    def _resolve(self) -> dict[str, Any]:
        """The config with its defaults and absolute paths, and without credentials."""
        settings = self.config.model_dump(exclude_none=True, exclude=set() if self.args.command == "tune" else {"tune"})
        parameters = {key: value for key, value in self.estimator.parameters().items() if key != "work_dir"}
        settings["model"] = {"type": self.estimator.type} | parameters
        for section in (settings, settings["data"], settings["cluster"]):
            for key in section.keys() & {"train", "test", "output", "work_dir", "address"}:
                section[key] = str(Location(section[key]))
        return plain(settings, float)

    def complete(self, fit: Fit, connect: Callable[[], Any]) -> dict[str, Any]:
        """Return the summary. The model is saved before it is tested, so that a stop while testing loses nothing."""
        folder, progress = self.folder, self.progress
        with folder.holding(self.inputs):
            summary = folder.claim(run_folder.problem_of(self.settings, self.inputs[0]), self.args.overwrite)
            is_trained = bool(summary) and self._suffices(summary)
            test_stamp = run_folder.stamp(self.inputs[1]) if self.config.data.test else None
            if is_trained:
                progress.note(f"{folder.location} already holds this model; --overwrite trains it again")
                if summary.get("test_stamp", "untested") == test_stamp:
                    return summary
            folder.begin()
            dataset, recipe = read_training(self.config, self.estimator, folder.work, progress)
            test = self._test_rows(dataset, recipe)
            progress.phase("waiting for workers")
            client = connect()
            if not is_trained:
                summary = self._train(fit, recipe, dataset, client, is_warm=bool(summary))
            summary.pop("test", None)
            if test is not None:
                summary["test"] = measure(read_model(folder / run_folder.MODEL), test, client, progress)
            summary |= {"settings": plain(self.settings, str), "test_stamp": test_stamp}
            folder.write(run_folder.CONFIG, yaml.safe_dump(self.settings, sort_keys=False, allow_unicode=True))
            folder.write(run_folder.SUMMARY, to_json(summary))
            if summary["certificate"]["converged"]:
                folder.end()
        return plain(summary)

    def _train(self, fit: Fit, recipe: Recipe, dataset: Dataset, client: Any, is_warm: bool) -> dict[str, Any]:
        estimator, folder, progress = self.estimator, self.folder, self.progress
        if is_warm and self.args.command == "train" and hasattr(estimator, "warm_start"):
            progress.note("resuming from the saved model")
            estimator.warm_start, estimator.model_ = True, read_model(folder / run_folder.MODEL)
        estimator.work_dir, progress.tol = folder.work, estimator.tol
        estimator, facts, files = fit(self.config, estimator, recipe.source(dataset, "train"), client, progress)
        progress.phase("saving")
        model = estimator.model_
        model.recipe = recipe
        model.parameters |= {"work_dir": None} | ({"warm_start": False} if "warm_start" in model.parameters else {})
        summary = describe_model(model) | describe_run(estimator.run_) | facts
        summary["settings"] = plain(self.settings, str)
        folder.save(estimator, files | {run_folder.TASKS: to_json(estimator.run_.timings)}, to_json(summary))
        return plain(summary)

    def _suffices(self, earlier: dict[str, Any]) -> bool:
        certificate = earlier["certificate"]
        return certificate["converged"] and certificate["kkt_gap"] <= self.estimator.tol

    def _test_rows(self, dataset: Dataset, recipe: Recipe) -> Any:
        """Read before training, so that a fault in them costs no time."""
        data = self.config.data
        if self.estimator.type == "kernel-pca" or not (data.test or data.test_fraction):
            return None
        if not data.test:
            return recipe.source(dataset, "test")
        self.progress.phase("opening the test data")
        other = open_data(data.test, data, self.folder.work, like=recipe)
        self.progress.note(*(f"test data: {line}" for line in (*other.notes, *recipe.survey(other).notes)))
        test = recipe.source(other, "labelled")
        if recipe.task == "classification":
            check_labels(recipe.source(dataset, "train"), test)
        return test
