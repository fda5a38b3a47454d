"""The algorithm. These names are the one door into it: the layers above import nothing else from here or below."""

from dsvm.cascade.driver import Solution
from dsvm.cascade.session import Run, Session, Settings, open_session
from dsvm.cascade.start import Guess, guessed
from dsvm.cascade.state import Limits
from dsvm.cascade.summary import Summary, certificate_of
from dsvm.partitions.partition import labels_of
from dsvm.partitions.statistics import Tally, scrambled
from dsvm.runtime.executor import Executor, Task, find_client, open_executor
from dsvm.runtime.log import Status

__all__ = [
    "Executor",
    "Guess",
    "Limits",
    "Run",
    "Session",
    "Settings",
    "Solution",
    "Status",
    "Summary",
    "Tally",
    "Task",
    "certificate_of",
    "find_client",
    "guessed",
    "labels_of",
    "open_executor",
    "open_session",
    "scrambled",
]
