"""The command line: flags, printing and progress. The work itself is in `dsvm.jobs`."""

from dsvm.cli.program import main

__all__ = ["main"]
