"""Exact kernel SVMs, fast on one machine and distributed with Dask."""

__version__ = "0.1.0"
