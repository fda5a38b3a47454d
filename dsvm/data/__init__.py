"""Readers, encoding and scaling, and the zarr store."""
