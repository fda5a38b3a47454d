"""The one door into the cascade: the layers above import nothing else from this package or those below it."""

from dsvm.cascade.linear.multipliers import Multipliers
from dsvm.cascade.linear.solve import RestrictedSolution
from dsvm.cascade.pairs.driver import Calibration
from dsvm.cascade.pairs.outcome import PairSolution
from dsvm.cascade.session import Run, Session, Settings, open_session
from dsvm.cascade.solution import Reason, Solution
from dsvm.cascade.start import Earlier, Guess, RowValues, guessed
from dsvm.cascade.state import Limits
from dsvm.cascade.summary import KernelScale, Summary, certificate_of
from dsvm.partitions.digest import scrambled
from dsvm.partitions.partition import labels_of
from dsvm.partitions.positions import distinct
from dsvm.partitions.statistics import Tally
from dsvm.runtime.choice import ClientChoice, find_client, open_executor
from dsvm.runtime.executor import Executor
from dsvm.runtime.log import Status
from dsvm.runtime.tasks import Ref, task

__all__ = [
    "Calibration",
    "ClientChoice",
    "Earlier",
    "Executor",
    "Guess",
    "KernelScale",
    "Limits",
    "Multipliers",
    "PairSolution",
    "Reason",
    "Ref",
    "RestrictedSolution",
    "RowValues",
    "Run",
    "Session",
    "Settings",
    "Solution",
    "Status",
    "Summary",
    "Tally",
    "task",
    "certificate_of",
    "distinct",
    "find_client",
    "guessed",
    "labels_of",
    "open_executor",
    "open_session",
    "scrambled",
]
