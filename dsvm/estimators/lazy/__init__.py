"""Dask collections and zarr arrays, as training rows and as rows to predict. Importing its modules imports Dask."""
