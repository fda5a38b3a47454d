"""A vector type for compiled code: four of the machine's widest registers, handled as one value.

numba's auto-vectoriser cannot keep a tile in registers or vectorise `exp`, so the hot loops spell their vectors out.
LLVM maps them onto AVX-512, AVX2 or NEON. Offsets are in elements of flat arrays and are not bounds-checked.
numba's and llvmlite's own objects have no types, hence all the `Any`.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba.extending
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from dsvm.planner.product import Processor

config: Any = numba.config
intrinsic: Any = numba.extending.intrinsic  # its stubs count the typing context as an argument
FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDE = "+avx512f" in FEATURES
VECTOR_BYTES = 256 if WIDE else 128
PROCESSOR = Processor(
    register_bytes=64 if WIDE else 32 if "+avx" in FEATURES else 16,
    multiplies_bytes=("+avx512vnni" if WIDE else "+avxvnni") in FEATURES,
    counts_bits="+avx512vpopcntdq" in FEATURES,
)
IS_FUSED = "+fma" in FEATURES or "+neon" in FEATURES  # a multiply-add rounds once
EXP2_FLOOR = -80.0, -900.0  # in float32 and float64
LEVELS = 65535  # in a uint16 that holds a kernel value from 0 to 1
INT32 = ir.IntType(32)
Lanes: TypeAlias = Any
"""A value of type `Vector`. It exists only in compiled code."""


def lanes_of(dtype: DTypeLike) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def padded(count: int, dtype: DTypeLike) -> int:
    """Rounded up to whole vectors."""
    return -(-count // lanes_of(dtype)) * lanes_of(dtype)


def spread_pitch(count: int, dtype: DTypeLike) -> int:
    """For rows of so many values: with a vector to spare, and an odd number of them, to spread over cache lines."""
    return (count // lanes_of(dtype) + 2 | 1) * lanes_of(dtype)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")

    def floats(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType(), self.lanes)

    def integers(self) -> Any:
        return ir.VectorType(ir.IntType(self.dtype.bitwidth), self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.floats())


def constant(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def shuffle(builder: Any, vector: Any, order: Any, following: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(INT32, len(order)), list(order))
    return builder.shuffle_vector(vector, following or vector, mask)


def _broadcast(builder: Any, kind: Any, scalar: Any) -> Any:
    return shuffle(builder, builder.insert_element(ir.Constant(kind, None), scalar, INT32(0)), [0] * kind.count)


def as_vector(context: Any, builder: Any, value: Any, given: Any, kind: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    return _broadcast(builder, kind.floats(), context.cast(builder, value, given, kind.dtype))


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=["contract"])


def _multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b, flags=["contract"])


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _lanewise(function: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    """Define `function` on two vectors, or on a vector and a number."""

    @type_callable(function)
    def _(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) else b if isinstance(b, Vector) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(as_vector(context, builder, *pair, signature.return_type) for pair in pairs))

    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(lower)


def larger(a: Any, b: Any) -> Any:
    """The lane-wise maximum, in compiled code."""


def smaller(a: Any, b: Any) -> Any:
    """The lane-wise minimum, in compiled code."""


_lanewise(operator.add, _add)
_lanewise(operator.mul, _multiply)
_lanewise(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_lanewise(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_lanewise(larger, _larger)
_lanewise(smaller, _smaller)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), Vector(signature.args[0].dtype).floats().as_pointer())


def _add_to_float64(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> None:
    """The first two arguments are the array and the offset."""
    kind = ir.VectorType(ir.DoubleType(), vector.type.count)
    address = builder.bitcast(_address(context, builder, signature, values), kind.as_pointer())
    builder.store(builder.fadd(builder.load(address, align=8), builder.fpext(vector, kind)), address, align=8)


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of this array's elements make a vector."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).lanes)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def load_stored(_: Any, K: Any, offset: Any) -> Any:
    """Like `load`, but a uint16 gives its level as a float32."""
    kind = Vector(types.float32 if K.dtype == types.uint16 else K.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(K.dtype), kind.lanes)
        address = builder.bitcast(_address(context, builder, signature, values), stored.as_pointer())
        vector = builder.load(address, align=2)
        return builder.uitofp(vector, kind.floats()) if K.dtype == types.uint16 else vector

    return kind(K, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, Vector(array.dtype)), emit


@intrinsic
def add_widened(_: Any, out: Any, offset: Any, vector: Any) -> Any:
    """Add the vector to as many elements of a float64 array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _add_to_float64(context, builder, signature, values, values[2])

    return types.void(out, types.intp, vector), emit


@intrinsic
def full(_: Any, array: Any, value: Any) -> Any:
    """A vector of the array's precision with `value` in every lane."""
    kind = Vector(array.dtype)
    return kind(array, value), lambda context, builder, _, values: as_vector(context, builder, values[1], value, kind)


@intrinsic
def transpose(_: Any, source: Any, offset: Any, rows: Any, out: Any, at: Any, pitch: Any) -> Any:
    """Turn a square with a quarter of a vector on each side: out[at + k × pitch + i] = source[offset + rows[i] + k].

    A number for `rows` stands for its multiples.
    """
    side = Vector(source.dtype).lanes // 4
    kind = ir.VectorType(
        ir.IntType(16) if source.dtype == types.uint16 else Vector(source.dtype).floats().element, side
    )

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def element(argument: int, index: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            return builder.gep(array.data, [index])

        def line(argument: int, index: Any) -> Any:
            return builder.bitcast(element(argument, builder.add(values[argument + 1], index)), kind.as_pointer())

        steps, half = [cgutils.intp_t(i) for i in range(side)], side // 2
        is_listed = isinstance(rows, types.Array)
        starts = [builder.load(element(2, i)) if is_listed else builder.mul(values[2], i) for i in steps]
        lines = [builder.load(line(0, start), align=2) for start in starts]
        zips = [[first + i // 2 + i % 2 * side for i in range(side)] for first in (0, half)]
        for _ in range(side.bit_length() - 1):
            lines = [shuffle(builder, lines[i], order, lines[i + half]) for i in range(half) for order in zips]
        for k, turned in zip(steps, lines, strict=True):
            builder.store(turned, line(3, builder.mul(values[5], k)), align=2)

    rows = rows if isinstance(rows, types.Array) else types.intp
    return types.void(source, types.intp, rows, out, types.intp, types.intp), emit


def _fold(builder: Any, emit: Callable[[Any, Any, Any], Any], vector: Any, count: int) -> Any:
    """Combine the vector's halves until `count` lanes are left."""
    while vector.type.count > count:
        half = vector.type.count // 2
        vector = emit(builder, *(shuffle(builder, vector, range(start, start + half)) for start in (0, half)))
    return vector


def _reduction(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(_fold(builder, emit, values[0], 1), INT32(0))

    return intrinsic(lambda _, vector: (vector.dtype(vector), lower))


largest, smallest = _reduction(_larger), _reduction(_smaller)


@intrinsic
def add_dots(_: Any, out: Any, offset: Any, vector: Any, one: Any, other: Any) -> Any:
    """Add the vector's dot products with `one` and `other` to two neighbouring float64s.

    A term is rounded at most eight times. The two share their last shuffles.
    """
    side = vector.lanes // 4
    group = 128 // vector.dtype.bitwidth  # shuffles within so many lanes are the cheap ones

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def dot(weights: Any) -> Any:
            quarters = [range(start, start + side) for start in range(0, 4 * side, side)]
            products = [_multiply(builder, *(shuffle(builder, x, q) for x in (values[2], weights))) for q in quarters]
            return functools.reduce(functools.partial(_add, builder), products)

        first, second = dot(values[3]), dot(values[4])
        low = [i // group * group + i % group // 2 + i % 2 * side for i in range(side)]
        high = [lane + group // 2 for lane in low]
        zipped = _add(builder, *(shuffle(builder, first, order, second) for order in (low, high)))
        _add_to_float64(context, builder, signature, values, _fold(builder, _add, zipped, 2))

    return types.void(out, types.intp, vector, one, other), emit


@intrinsic
def tag(_: Any, vector: Any, offset: Any, mask: Any) -> Any:
    """Write each lane's index over the low bits in `mask`, so that a plain maximum also says where it was found."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = vector.integers()
        start, low = (_broadcast(builder, kind, builder.trunc(value, kind.element)) for value in values[1:])
        kept = builder.and_(builder.bitcast(values[0], kind), builder.xor(low, constant(kind, -1)))
        index = builder.or_(start, ir.Constant(kind, list(range(kind.count))))
        return builder.bitcast(builder.or_(kept, index), vector.floats())

    return vector(vector, types.intp, types.intp), emit


@intrinsic
def index_of(_: Any, value: Any, mask: Any) -> Any:
    """The index that `tag` left in a number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(value.bitwidth))
        return builder.and_(builder.zext(bits, cgutils.intp_t), values[1])

    return types.intp(value, types.intp), emit


def _exp2_coefficients(degree: int) -> list[float]:
    """Of a polynomial for 2**r on [-1/2, 1/2] that is exact at 0, highest first: a Taylor series, economised."""
    series = np.polynomial.Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 20)])
    short = series.convert(domain=[-0.5, 0.5], kind=np.polynomial.Chebyshev).truncate(degree)
    return [*short.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist(), 1.0]


@intrinsic
def exp2(_: Any, vector: Any) -> Any:
    """2**x, to 1e-7 in float32 and 1e-15 in float64. It levels off near zero, where subnormals would be slow."""
    mantissa, degree, floor = (23, 6, EXP2_FLOOR[0]) if vector.dtype.bitwidth == 32 else (52, 11, EXP2_FLOOR[1])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, integers = vector.floats(), vector.integers()
        x = _larger(builder, values[0], constant(floats, floor))
        rounder = constant(floats, 1.5 * 2.0**mantissa)  # adding it leaves round(x) in the lowest bits
        whole = builder.fadd(x, rounder)
        rest = builder.fsub(x, builder.fsub(whole, rounder))
        power, *others = (constant(floats, c) for c in _exp2_coefficients(degree))
        for coefficient in others:
            power = _add(builder, _multiply(builder, power, rest), coefficient)
        exponent = builder.shl(builder.bitcast(whole, integers), constant(integers, mantissa))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), floats)

    return vector(vector), emit
