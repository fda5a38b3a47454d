"""The HTML page of a run, and the charts that it shares with `dsvm.plot`."""
