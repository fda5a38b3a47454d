"""Kernel definitions, the tile product and pruning."""
