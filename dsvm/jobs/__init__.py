"""Whole jobs, from files to files: what the commands do, and what `dsvm.train` and its siblings call."""
