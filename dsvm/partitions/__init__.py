"""Holding rows: their statistics, their partitions, and the copies that tasks share."""
