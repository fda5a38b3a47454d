"""Running a training job, with or without a search."""

from typing import TYPE_CHECKING

from dsvm.jobs.cluster import open_cluster
from dsvm.jobs.config import Config
from dsvm.jobs.progress import Progress

if TYPE_CHECKING:
    from dsvm.jobs.job import Outcome


def run_job(config: Config, progress: Progress, *, with_search: bool, overwrite: bool) -> "Outcome":
    with open_cluster(config.cluster) as connect:
        from dsvm.jobs.job import Job  # scikit-learn and numba load while any workers start

        return Job(config, progress, with_search).complete(connect, overwrite)
