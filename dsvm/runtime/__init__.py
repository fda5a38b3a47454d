"""Running tasks: on threads or on Dask, through lost workers and deadlines, with a log of what happened."""
