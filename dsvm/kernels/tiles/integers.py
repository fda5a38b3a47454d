"""Dot products of packed bytes and bits. The integers lie in the bits of float32 vectors, so tiles need one type."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from dsvm.kernels.simd import INT32, PROCESSOR, VECTOR_BYTES, as_vector, constant, intrinsic, shuffle


def _bits(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Each argument as a vector of int32."""
    kind, pairs = ir.VectorType(INT32, VECTOR_BYTES // 4), zip(values, signature.args, strict=True)
    return [builder.bitcast(as_vector(context, builder, *pair, signature.return_type), kind) for pair in pairs]


def _add_byte_products(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """All three are one register of int32."""
    kind = sums.type
    if PROCESSOR.multiplies_bytes:
        name, shape = f"llvm.x86.avx512.vpdpbusd.{32 * kind.count}", ir.FunctionType(kind, [kind] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), [sums, unsigned, signed])
    for shift in range(0, 32, 8):  # for a worker that lacks what the driver's machine has
        a, b = (builder.shl(x, constant(kind, shift)) for x in (unsigned, signed))
        product = builder.mul(builder.lshr(a, constant(kind, 24)), builder.ashr(b, constant(kind, 24)))
        sums = builder.add(sums, product)
    return sums


@intrinsic
def add_bytes(_: Any, sums: Any, vector: Any, word: Any) -> Any:
    """Treat each lane as four signed bytes a, and `word` as four b: add Σ (a + 128) b to the integer in `sums`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, a, b = _bits(context, builder, signature, values)
        kind, n = sums.type, sums.type.count // 4
        whole = sums, builder.xor(a, constant(kind, 0x80808080)), b
        registers = ([shuffle(builder, x, range(i, i + n)) for x in whole] for i in range(0, 4 * n, n))
        parts = [_add_byte_products(builder, *three) for three in registers]
        halves = [shuffle(builder, parts[i], range(2 * n), parts[i + 1]) for i in (0, 2)]
        return builder.bitcast(shuffle(builder, halves[0], range(4 * n), halves[1]), vector.floats())

    return vector(sums, vector, word), emit


@intrinsic
def add_bits(_: Any, sums: Any, vector: Any, word: Any) -> Any:
    """Add to the integer in `sums` the number of bits that each lane has in common with `word`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, a, b = _bits(context, builder, signature, values)
        shape = ir.FunctionType(sums.type, [sums.type])
        count = cgutils.get_or_insert_function(builder.module, shape, f"llvm.ctpop.v{sums.type.count}i32")
        return builder.bitcast(builder.add(sums, builder.call(count, [builder.and_(a, b)])), vector.floats())

    return vector(sums, vector, word), emit


@intrinsic
def distance(_: Any, dots: Any, own: Any, other: Any) -> Any:
    """own + other - 2 × dots, for integers that lie in the bits of floats, as a true float."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        ab, a, b = _bits(context, builder, signature, values)
        total = builder.sub(builder.add(a, b), builder.add(ab, ab))
        return builder.sitofp(builder.bitcast(total, dots.integers()), dots.floats())

    return dots(dots, own, other), emit
