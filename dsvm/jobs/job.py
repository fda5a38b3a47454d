"""From a config to a filled `output` folder."""

from functools import cache, partial
from typing import NamedTuple

from dsvm.cascade.door import Run
from dsvm.data.fingerprint import fingerprint
from dsvm.data.location import Location
from dsvm.errors import InputError
from dsvm.jobs import fitting
from dsvm.jobs.absent_classes import absent_in_training, describe_absent
from dsvm.jobs.cluster import Connect, Workforce
from dsvm.jobs.config import Config, Data
from dsvm.jobs.estimator import build_estimator, build_grid
from dsvm.jobs.evaluation import measure
from dsvm.jobs.importance import importance
from dsvm.jobs.inputs import Training, read_test, read_training
from dsvm.jobs.model_choice import with_chosen_type
from dsvm.jobs.problem import Problem, Request
from dsvm.jobs.progress import Progress
from dsvm.jobs.records import Record, plain, record, to_json
from dsvm.jobs.resolved import resolve
from dsvm.jobs.row_values import know_rows, write_values
from dsvm.jobs.run_folder import MODEL, REPORT, TASKS, VALUES, RunFolder
from dsvm.jobs.starting import Start
from dsvm.jobs.summary import Summary, describe_model, describe_run
from dsvm.jobs.yaml_text import to_yaml
from dsvm.model.file import read_model
from dsvm.model.model import Model

TEST_RESULTS = "test", "importance", "importance_metric", "importance_rows"


class Outcome(NamedTuple):
    summary: Record
    is_converged: bool
    model_file: Location
    run: Run | None  # None if the folder already held the model


class _Saved(NamedTuple):
    """A model in the folder."""

    model: Model
    summary: Summary
    run: Run | None = None


class Job:
    def __init__(self, config: Config, progress: Progress, with_search: bool) -> None:
        self.config = config
        self.progress = progress
        self.with_search = with_search
        self.start = Start.of(config)
        if self.start is not None and config.chooses_type:
            self.config = config.with_type(self.start.model.type)
        if not self.config.chooses_type:
            self._build_estimator()
        work_dir = config.locate(config.work_dir) if config.work_dir else None
        self.folder = RunFolder(config.locate(config.output), work_dir)

    def _build_estimator(self) -> None:
        self.estimator = build_estimator(self.config.model, self.config.threshold)
        build_grid(self.estimator, self.config.tune.grid)  # only to check it
        if self.start is not None:
            self.start.prepare(self.estimator)

    def complete(self, connect: Connect, overwrite: bool) -> Outcome:
        outcome = self._train_and_test(connect, overwrite)
        if self.config.report and not (self.folder / REPORT).exists():
            from dsvm.report.page import write_report  # Matplotlib is slow to import

            self.progress.phase("writing the report")
            write_report(self.folder.location)
        return outcome

    def _train_and_test(self, connect: Connect, overwrite: bool) -> Outcome:
        """The model is saved before it is tested, so that a stop while testing loses nothing."""
        data = self.config.data
        folder = self.folder
        progress = self.progress
        inputs = [self.config.locate(path) for path in (data.train, data.test) if path]
        with folder.holding([*inputs, self.start.file] if self.start else inputs):
            if self.config.chooses_type:
                self.config = with_chosen_type(self.config, folder.work, progress)
                self._build_estimator()
            request = self._request()
            earlier = None if overwrite else self._earlier_result(request)
            saved = earlier if earlier and self._suffices(earlier) else None
            test_stamp = fingerprint(self.config.locate(data.test)) if data.test else None
            if saved:
                progress.note(f"{folder.location} already holds this model; --overwrite trains it again")
                if saved.summary.test_stamp == test_stamp:
                    return Outcome(record(saved.summary.facts), True, folder / MODEL, None)

            folder.begin(request.problem)
            training = read_training(
                data, self.estimator, folder.work, progress, self.start.recipe if self.start else None
            )
            has_metrics = self.estimator.type != "kernel-pca"
            test = read_test(data, training, folder.work, progress) if has_metrics else None  # a fault costs no fit
            progress.phase("preparing")
            client = connect(training.rows)
            saved = saved or self._train(request.problem, training, client, earlier)

            settings = self._settings_of(saved.model)
            summary = record({key: value for key, value in saved.summary.facts.items() if key not in TEST_RESULTS})
            summary |= {"settings": plain(settings, str), "test_stamp": test_stamp}
            if test is not None:
                model = read_model(folder / MODEL)
                summary["test"] = measure(model, test, client, progress)
                summary |= importance(model, test, progress)
            is_converged = saved.summary.certificate.converged
            folder.finish(to_yaml(settings), summary, is_converged)
        return Outcome(summary, is_converged, folder / MODEL, saved.run)

    def _request(self) -> Request:
        config = self.config
        estimator = self.estimator
        settings = resolve(config, estimator.type, estimator.parameters(), self.with_search)
        bare = Config(data=Data(train=config.data.train), output=config.output)
        defaults = resolve(bare, estimator.type, type(estimator)().parameters(), with_search=False)
        return Request(
            settings, defaults, config.locate(config.data.train), self.start.fingerprint if self.start else None
        )

    def _earlier_result(self, request: Request) -> _Saved | None:
        summary = self.folder.claim(request)
        if summary is None:
            return None
        try:
            return _Saved(read_model(self.folder / MODEL), summary)
        except InputError as error:
            self.progress.warn(f"training again, since {error}")
            return None

    def _suffices(self, earlier: _Saved) -> bool:
        is_searched = "tol" in earlier.summary.searched_parameters
        return earlier.summary.is_within(earlier.model.parameters["tol"] if is_searched else self.estimator.tol)

    def _settings_of(self, model: Model) -> Record:
        """With the parameters that made this model, which after a search are not the config's."""
        return resolve(self.config, model.type, model.parameters, self.with_search)

    def _train(self, problem: Problem, training: Training, client: Workforce, earlier: _Saved | None) -> _Saved:
        estimator = self.estimator
        progress = self.progress
        estimator.set_params(work_dir=self.folder.work)
        progress.tol = estimator.tol
        known_rows = cache(partial(know_rows, training.rows))
        if self.with_search:
            fitted = fitting.search(self.config.tune, estimator, training.rows, client, progress)
        elif self.start is not None and not earlier:
            with self.start.applied(estimator, known_rows, training.rows.n_features, progress):
                fitted = fitting.fit(estimator, training.rows, client, progress)
        else:
            if earlier and hasattr(estimator, "warm_start"):
                progress.note("resuming from the saved model")
                estimator.set_params(warm_start=True)
                estimator.model_ = earlier.model
            fitted = fitting.fit(estimator, training.rows, client, progress)

        progress.phase("saving")
        model = fitted.estimator.model_
        run = fitted.estimator.run_
        model.recipe = training.recipe
        model.parameters["work_dir"] = None
        if "warm_start" in model.parameters:
            model.parameters["warm_start"] = False
        absent = [] if self.config.data.test or self.config.data.test_fraction else absent_in_training(model)
        if absent:
            progress.warn(f"on the training rows, {describe_absent(absent, n_classes=2)}")
        facts = describe_model(model) | describe_run(run) | fitted.facts
        facts |= {"settings": plain(self._settings_of(model), str), "problem": problem.digest}
        self.folder.save(problem, fitted.estimator.save, fitted.files | {TASKS: to_json(run.timings)}, facts)
        if run.values is not None:
            write_values(self.folder / VALUES, self.folder / MODEL, known_rows(), run.values)
        return _Saved(model, Summary.of(facts), run._replace(values=None))
