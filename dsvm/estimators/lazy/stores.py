"""Make the zarr arrays inside a Dask graph as strict as those that dsvm opens itself.

`dask.array.from_zarr` reads an absent chunk as zeros. On a worker that cannot see the store, or that resolves a
relative path elsewhere, every chunk is absent.
"""

import copy
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from dask.task_spec import DataNode, Task

from dsvm.data.location import Location
from dsvm.estimators.containers import is_zarr

if TYPE_CHECKING:
    import zarr

    from dsvm.data.store.chunks import Chunked

_ROLES = {2: "X", 1: "y"}  # by dimensions, since a graph does not say what an array is for

Node: TypeAlias = Any
"""Dask lets any value be a task, data, or an argument of a task."""


class StrictStores:
    """Replaces the zarr arrays in graphs, and remembers where they lie."""

    def __init__(self) -> None:
        self.paths: list[Location] = []
        self._replacements: dict[int, Chunked] = {}  # an inlined array stands in every task that reads it

    def replace(self, node: Node) -> Node:
        """The node itself, unless it holds a zarr array."""
        if is_zarr(node) and isinstance(node, sys.modules["zarr"].Array):
            return self._strict(node)
        if isinstance(node, DataNode):
            value = self.replace(node.value)
            return node if value is node.value else DataNode(node.key, value)
        if isinstance(node, Task):
            arguments = self.replace(node.args)
            if arguments is not node.args:
                node = copy.copy(node)
                node.args = arguments
            return node
        if type(node) is dict:
            values = tuple(node.values())
            replaced = self.replace(values)
            return node if replaced is values else dict(zip(node, replaced, strict=True))
        if type(node) in (tuple, list):
            items = [self.replace(item) for item in node]
            return node if all(new is old for new, old in zip(items, node, strict=True)) else type(node)(items)
        return node

    def _strict(self, array: "zarr.Array") -> "Chunked":
        from dsvm.data.store.gaps import vouched
        from dsvm.data.store.strict import location_of

        if id(array) not in self._replacements:
            reader = vouched(array, _ROLES.get(array.ndim, "other"), allow_missing=False)
            self._replacements[id(array)] = replace(reader, packing=None)  # the graph may well unpack it itself
            location = location_of(array)
            if location is not None:
                self.paths.append(location)
        return self._replacements[id(array)]
