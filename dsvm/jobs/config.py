"""The keys of a config, as typed settings."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from dsvm.data.location import Location
from dsvm.data.options import DataOptions
from dsvm.planner.embedded import SMALLEST_WORKER_BYTES

Grid = dict[str, object] | list[dict[str, object]]
TOP_LEVEL_PARAMETERS = frozenset({"work_dir", "threshold"})  # an estimator's, which are not given under `model:`
SIZE_KEYS = frozenset({"workers", "threads_per_worker", "memory_per_worker"})


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True)


class Data(DataOptions):
    train: str = Field(min_length=1)
    test: str | None = None

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        if self.test and self.test_fraction:
            raise ValueError("give `test` or `test_fraction`, not both")
        return self


class Cluster(Section):
    address: str | None = None
    scheduler_file: str | None = None
    workers: int | None = Field(default=None, ge=1)
    threads_per_worker: int | None = Field(default=None, ge=1)
    memory_per_worker: str | None = None
    in_process: bool | None = None

    @field_validator("memory_per_worker")
    @classmethod
    def _size(cls, text: str | None) -> str | None:
        from dask.utils import parse_bytes

        if text is not None and parse_bytes(text) < SMALLEST_WORKER_BYTES:
            least = f"{SMALLEST_WORKER_BYTES / 1e6:.0f}MB"
            raise ValueError(f"a worker needs at least {least}; give a size with its unit, such as 2GB")
        return text

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [kind for kind in (self.address, self.scheduler_file, self.in_process, self.is_sized) if kind]
        if len(kinds) > 1:
            raise ValueError(
                "give only one of `address`, `scheduler_file`, `in_process`, or the embedded cluster's `workers`, "
                "`threads_per_worker` and `memory_per_worker`"
            )
        return self

    @property
    def is_sized(self) -> bool:
        return any(getattr(self, key) for key in SIZE_KEYS)

    @property
    def is_embedded(self) -> bool:
        """Whatever the job."""
        return self.is_sized or (self.in_process is False and not self.is_external)

    @property
    def is_external(self) -> bool:
        return bool(self.address or self.scheduler_file)

    @property
    def is_named(self) -> bool:
        return self.is_embedded or self.is_external or bool(self.in_process)


class Tune(Section):
    folds: int = Field(default=5, ge=2)
    scoring: str | None = None
    grid: Grid | None = None


class Config(Section):
    data: Data
    model: dict[str, object] = {}  # its keys depend on its `type`: see estimator.py
    cluster: Cluster = Cluster()
    tune: Tune = Tune()
    threshold: object = None  # the classifiers' parameter of that name: see estimator.py
    start_from: str | None = None
    report: bool = False
    output: str = Field(min_length=1)
    work_dir: str | None = None
    storage_options: dict[str, object] = Field(default={}, repr=False, exclude=True)

    @model_validator(mode="after")
    def _one_set_of_credentials(self) -> Self:
        merged = self.storage_options | self.data.storage_options
        self.data = self.data.model_copy(update={"storage_options": merged})
        return self

    @property
    def chooses_type(self) -> bool:
        return self.model.get("type") == "auto"

    def with_type(self, name: str) -> Self:
        return self.model_copy(update={"model": self.model | {"type": name}})

    def locate(self, path: str) -> Location:
        return Location.of(path, self.data.storage_options)
