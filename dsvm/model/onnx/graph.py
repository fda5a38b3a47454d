"""Writing an ONNX graph as expressions: `op("Exp", x * 2.0)` adds two nodes and a constant to the graph being built."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"
OPSETS = {"": 20, ML: 4}  # the first with StringSplit, and with a LabelEncoder for doubles
Operand: TypeAlias = "Value | ArrayLike"


@dataclass(frozen=True)
class Value:
    """A tensor. Any other operand becomes a constant: of int64 from Python's integers, and of double from floats."""

    name: str

    def __add__(self, other: Operand) -> "Value":
        return op("Add", self, other)

    def __sub__(self, other: Operand) -> "Value":
        return op("Sub", self, other)

    def __mul__(self, other: Operand) -> "Value":
        return op("Mul", self, other)

    def __truediv__(self, other: Operand) -> "Value":
        return op("Div", self, other)

    def take(self, indices: Operand, axis: int = 0) -> "Value":
        return op("Gather", self, indices, axis=axis)

    def reshape(self, *shape: int) -> "Value":
        """0 keeps an axis as it is."""
        return op("Reshape", self, shape)

    def sum(self, axis: int, keepdims: bool = False) -> "Value":
        return op("ReduceSum", self, [axis], keepdims=int(keepdims))

    def astype(self, dtype: DTypeLike) -> "Value":
        return op("Cast", self, to=element_type(dtype))


class Output(NamedTuple):
    """A value that leaves a graph, which must then declare it. Its first axis is the rows."""

    value: Value
    dtype: np.dtype
    shape: tuple[int, ...]  # of one row


@dataclass
class Graph:
    prefix: str  # of the names of its values
    numbers: Iterator[int] = field(default_factory=itertools.count)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)

    def new_value(self) -> Value:
        return Value(f"{self.prefix}{next(self.numbers)}")

    def value_of(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        value = self.new_value()
        self.constants.append(tensor(operand, value.name))
        return value

    def proto(self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, "dsvm", inputs, outputs, self.constants)


_current: ContextVar[Graph] = ContextVar("graph")


@contextmanager
def building(graph: Graph) -> Iterator[Graph]:
    token = _current.set(graph)
    try:
        yield graph
    finally:
        _current.reset(token)


def element_type(dtype: DTypeLike) -> int:
    dtype = np.dtype(dtype)
    return onnx.TensorProto.STRING if dtype.kind in "OSU" else helper.np_dtype_to_tensor_dtype(dtype)


def tensor(values: ArrayLike, name: str = "") -> onnx.TensorProto:
    array = np.asarray(values)
    return numpy_helper.from_array(array.astype(object) if array.dtype.kind in "SU" else array, name)


def declared(name: str, dtype: DTypeLike, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


def ops(kind: str, n_outputs: int, *operands: Operand, **attributes: object) -> list[Value]:
    """`name` and `domain` are the node's own, and not attributes."""
    graph = _current.get()
    inputs = [graph.value_of(operand).name for operand in operands]
    outputs = [graph.new_value() for _ in range(n_outputs)]
    names = [output.name for output in outputs]
    graph.nodes.append(helper.make_node(kind, inputs, names, **attributes))  # type: ignore[arg-type]
    return outputs


def op(kind: str, *operands: Operand, **attributes: object) -> Value:
    return ops(kind, 1, *operands, **attributes)[0]


def named(value: Value, name: str) -> None:
    """Make it available under this name."""
    _current.get().nodes.append(helper.make_node("Identity", [value.name], [name]))


def side_by_side(tables: Sequence[Value]) -> Value:
    return tables[0] if len(tables) == 1 else op("Concat", *tables, axis=1)


def scan(step: Callable[..., Iterable[Output]], state: Sequence[Output], indices: Operand) -> list[Value]:
    """Call `step(*state, line)` for each line of a table of `indices`. It returns the next state, then its outputs.

    The result is the last state, and each output stacked.
    """
    outer = _current.get()
    with building(Graph(outer.prefix, outer.numbers)) as body:
        inputs = [part._replace(value=body.new_value()) for part in state]
        inputs.append(Output(body.new_value(), np.dtype(np.int64), ()))
        outputs = list(step(*(given.value for given in inputs)))
    proto = body.proto(list(map(_declared_inside, inputs)), list(map(_declared_inside, outputs)))
    return ops("Scan", len(outputs), *(part.value for part in state), indices, body=proto, num_scan_inputs=1)


def _declared_inside(output: Output) -> onnx.ValueInfoProto:
    return declared(output.value.name, output.dtype, [None, *output.shape])
