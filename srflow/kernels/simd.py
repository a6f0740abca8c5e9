"""Vectors that stay in registers, for use inside kernels.

numba keeps small arrays in memory, which halves the speed of a matrix product. A *vector* here
is a fixed number of values that LLVM holds in registers, on any processor.

Memory is addressed in elements from an array's first one, without checks, as ``starts`` plus
``offset``. ``starts`` is an integer or a tuple of them. With a tuple, the vector consists of
equal pieces, one for each start. ``width`` and ``count`` arguments marked constant must be
literals, globals or closure variables. A piece is a power of two or a multiple of `LANES` wide.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from srflow.kernels.addressing import clamped_offsets as clamped_offsets
from srflow.kernels.addressing import flat_view as flat_view
from srflow.kernels.addressing import grid as grid
from srflow.kernels.addressing import lookup as lookup
from srflow.kernels.addressing import reinterpret as reinterpret
from srflow.kernels.addressing import scaled as scaled
from srflow.kernels.vectors import (
    INT8,
    INT16,
    INT32,
    QUARTET,
    Argument,
    Vector,
    as_integers,
    broadcast,
    constant,
    fused_multiply_add,
    larger,
    literal_intrinsic,
    magnitude_bits,
    multiply_byte_pairs,
    multiply_pairs,
    operation,
    piece_count,
    quartet,
    reduce_pairs,
    repeat,
    zip_quartets,
)
from srflow.kernels.vectors import LANES as LANES


@literal_intrinsic
def zeros(_: Any, like: Any, count: Any, width: Any) -> Any:
    """Return `count` pieces of `width` zeros (both constant), in the type of the array `like`."""
    vector = Vector(like.dtype, constant(count) * constant(width), constant(width))

    def emit(builder: Any, like: Argument, *_: Argument) -> Any:
        registers = like.context.get_value_type(vector)
        return [registers.element(None)] * registers.count

    return operation(vector, (like, count, width), emit)


@literal_intrinsic
def load(_: Any, array: Any, starts: Any, offset: Any, width: Any) -> Any:
    """Read the constant `width` of consecutive elements from each start."""
    vector = Vector(array.dtype, piece_count(starts) * constant(width), constant(width))

    def emit(builder: Any, array: Argument, starts: Argument, offset: Argument, _: Argument) -> Any:
        addresses = array.addresses(starts, offset, constant(width), vector.lanes)
        return [builder.load(address, align=1) for address in addresses]

    return operation(vector, (array, starts, offset, width), emit)


@literal_intrinsic
def splat(_: Any, array: Any, starts: Any, offset: Any, width: Any, run: Any) -> Any:
    """Read `run` elements from each start, and repeat them to fill `width` (both constant)."""
    vector = Vector(array.dtype, piece_count(starts) * constant(width), constant(width))

    def emit(
        builder: Any, array: Argument, starts: Argument, offset: Argument, *_: Argument
    ) -> Any:
        addresses = array.addresses(starts, offset, 1, constant(run))
        pieces = [repeat(builder, builder.load(at, align=1), vector.lanes) for at in addresses]
        return [piece for piece in pieces for _ in range(constant(width) // vector.lanes)]

    return operation(vector, (array, starts, offset, width, run), emit)


@literal_intrinsic
def multiply_add(_: Any, left: Any, right: Any, total: Any) -> Any:
    """Return ``left * right + total``, of floats. A narrower `left` or `right` is repeated."""
    return _combine(fused_multiply_add, left, right, total)


@literal_intrinsic
def multiply_add_bytes(_: Any, unsigned: Any, signed: Any, total: Any) -> Any:
    """Add the products of bytes to pairs of int16, at four times the work of `multiply_add`.

    All three are vectors of int32. A lane of `unsigned` holds four uint8 and one of `signed` four
    int8. The first two products go to the lower half of the lane of `total`, and the others to
    the upper one, where they wrap around. Two products must sum to within the range of int16.
    """

    def combine(builder: Any, left: Any, right: Any, register: Any) -> Any:
        halves = as_integers(builder, register, INT16)
        return builder.bitcast(
            builder.add(halves, multiply_byte_pairs(builder, left, right)), register.type
        )

    return _combine(combine, unsigned, signed, total)


def _combine(combine: Callable[..., Any], left: Any, right: Any, total: Any) -> Any:
    def emit(builder: Any, *arguments: Argument) -> Any:
        lefts, rights, totals = (argument.registers() for argument in arguments)
        return [
            combine(builder, lefts[i % len(lefts)], rights[i % len(rights)], register)
            for i, register in enumerate(totals)
        ]

    return operation(total, (left, right, total), emit)


@literal_intrinsic
def multiply(_: Any, left: Any, right: Any) -> Any:
    """Return the product of two float vectors of one width."""

    def emit(builder: Any, *factors: Argument) -> Any:
        return list(map(builder.fmul, *(factor.registers() for factor in factors)))

    return operation(left, (left, right), emit)


@literal_intrinsic
def dot_halves(_: Any, vector: Any, factors: Any) -> Any:
    """Multiply the two int16 in each int32 lane by those of one register, and add the products."""

    def emit(builder: Any, values: Argument, factors: Argument) -> Any:
        return [multiply_pairs(builder, each, *factors.registers()) for each in values.registers()]

    return operation(vector, (vector, factors), emit)


@literal_intrinsic
def to_int8(_: Any, vector: Any, factor: Any) -> Any:
    """Round ``factor * vector``, of float32, to the nearest int8. It must be in range."""

    def emit(builder: Any, values: Argument, factor: Argument) -> Any:
        factors = broadcast(builder, factor.value, vector.lanes)
        # Adding this leaves the nearest integer in the lowest bits of a float32.
        shift = factors.type([1.5 * 2**23] * vector.lanes)
        sums = (fused_multiply_add(builder, each, factors, shift) for each in values.registers())
        wide, narrow = (ir.VectorType(kind, vector.lanes) for kind in (INT32, INT8))
        return [builder.trunc(builder.bitcast(each, wide), narrow) for each in sums]

    return operation(Vector(types.int8, vector.width, vector.lanes), (vector, types.float32), emit)


@literal_intrinsic
def to_float32(_: Any, vector: Any) -> Any:
    """Convert a vector of signed integers, or leave one of float32 as it is."""

    def emit(builder: Any, values: Argument) -> Any:
        floats = ir.VectorType(ir.FloatType(), vector.lanes)
        return [builder.sitofp(register, floats) for register in values.registers()]

    return operation(Vector(types.float32, vector.width, vector.lanes), (vector,), emit)


@literal_intrinsic
def interleave(_: Any, vector: Any) -> Any:
    """Return the first lane of each register, then the second, and so on, of 2 ** n registers."""

    def emit(builder: Any, values: Argument) -> Any:
        registers = values.registers()
        half = len(registers) // 2
        for _ in range(half.bit_length()):
            pairs = zip(registers[:half], registers[half:], strict=True)
            registers = [each for pair in pairs for each in zip_quartets(builder, *pair)]
        firsts = range(0, vector.lanes, QUARTET)
        return [quartet(builder, register, first) for first in firsts for register in registers]

    return operation(Vector(vector.dtype, vector.width, QUARTET), (vector,), emit)


@literal_intrinsic
def store(_: Any, array: Any, starts: Any, offset: Any, vector: Any) -> Any:
    """Write a piece of `vector` at each start, in order."""
    width = vector.width // piece_count(starts)

    def emit(
        builder: Any, array: Argument, starts: Argument, offset: Argument, values: Argument
    ) -> Any:
        addresses = array.addresses(starts, offset, width, vector.lanes)
        for address, register in zip(addresses, values.registers(), strict=True):
            builder.store(register, address, align=1)

    return operation(types.none, (array, starts, offset, vector), emit)


@literal_intrinsic
def accumulate(_: Any, array: Any, starts: Any, offset: Any, vector: Any, factor: Any) -> Any:
    """Add `factor` times a piece of `vector` at each start, in order. The pieces may overlap.

    `factor` is a number, or a vector of the same width.
    """
    width = vector.width // piece_count(starts)

    def emit(
        builder: Any, array: Argument, starts: Argument, offset: Argument, *terms: Argument
    ) -> Any:
        registers = terms[0].registers()
        if isinstance(factor, Vector):
            factors = terms[1].registers()
        else:
            scalar = array.context.cast(builder, terms[1].value, factor, vector.dtype)
            factors = [broadcast(builder, scalar, vector.lanes)] * len(registers)
        addresses = array.addresses(starts, offset, width, vector.lanes)
        for address, register, each in zip(addresses, registers, factors, strict=True):
            total = fused_multiply_add(builder, register, each, builder.load(address, align=1))
            builder.store(total, address, align=1)

    return operation(types.none, (array, starts, offset, vector, factor), emit)


@literal_intrinsic
def prefetch(_: Any, array: Any, starts: Any, offset: Any) -> Any:
    """Prefetch the cache line at each start. An address outside the array is harmless."""

    def emit(builder: Any, array: Argument, starts: Argument, offset: Argument) -> Any:
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for address in array.addresses(starts, offset):
            for_reading, keep_close, data_cache = INT32(0), INT32(3), INT32(1)
            pointer = builder.bitcast(address, cgutils.voidptr_t)
            builder.call(function, [pointer, for_reading, keep_close, data_cache])

    return operation(types.none, (array, starts, offset), emit)


@literal_intrinsic
def sums(_: Any, vector: Any, width: Any) -> Any:
    """Return the sum of each piece of `width`, a constant power of two."""
    terms = constant(width)

    def emit(builder: Any, values: Argument, _: Argument) -> Any:
        add = builder.add if vector.dtype == types.int32 else builder.fadd
        return reduce_pairs(builder, values.registers(), terms, add)

    return operation(
        Vector(vector.dtype, vector.width // terms, vector.lanes), (vector, width), emit
    )


@literal_intrinsic
def argmax_abs(_: Any, vector: Any, width: Any) -> Any:
    """Return, as int32, the index of the largest magnitude in each float32 piece of `width`.

    The index is kept in the lowest bits of the value, so magnitudes that differ only there tie, and
    the last of them wins. `width` is a constant power of two.
    """
    places = constant(width)

    def emit(builder: Any, values: Argument, _: Argument) -> Any:
        bits = ir.VectorType(INT32, vector.lanes)
        keys = [
            builder.or_(
                builder.and_(magnitude_bits(builder, register), bits(-places)),
                bits([(i * vector.lanes + lane) % places for lane in range(vector.lanes)]),
            )
            for i, register in enumerate(values.registers())
        ]
        winners = reduce_pairs(builder, keys, places, functools.partial(larger, builder))
        return [builder.and_(key, key.type(places - 1)) for key in winners]

    return operation(
        Vector(types.int32, vector.width // places, vector.lanes), (vector, width), emit
    )
