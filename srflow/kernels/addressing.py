"""Where a kernel reads and writes: tuples of starts for `simd`'s vectors, and views of arrays."""

from typing import Any

from numba import types
from numba.core import cgutils

from srflow.kernels.vectors import (
    INT32,
    Argument,
    constant,
    literal_intrinsic,
    make_flat_view,
    operation,
    piece_count,
)


@literal_intrinsic
def clamped_offsets(_: Any, first: Any, stop: Any, stride: Any, count: Any) -> Any:
    """Return ``min(first + i, stop - 1) * stride`` for each i below the constant `count`.

    Repeating the last item lets a loop over blocks end without a special case.
    """

    def emit(builder: Any, *arguments: Argument) -> Any:
        start, end, step, _ = (argument.integers()[0] for argument in arguments)
        last = builder.sub(end, end.type(1))
        items = [builder.add(start, start.type(i)) for i in range(constant(count))]
        items = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in items]
        return [builder.mul(item, step) for item in items]

    result = types.UniTuple(types.intp, constant(count))
    return operation(result, (first, stop, stride, count), emit)


@literal_intrinsic
def lookup(_: Any, table: Any, starts: Any, offset: Any) -> Any:
    """Return the tuple of an integer array's items at `starts`."""

    def emit(builder: Any, table: Argument, starts: Argument, offset: Argument) -> Any:
        items = (builder.load(address, align=1) for address in table.addresses(starts, offset))
        scalars = (builder.extract_element(item, INT32(0)) for item in items)
        return [table.context.cast(builder, i, table.kind.dtype, types.intp) for i in scalars]

    return operation(types.UniTuple(types.intp, piece_count(starts)), (table, starts, offset), emit)


@literal_intrinsic
def scaled(_: Any, starts: Any, factor: Any) -> Any:
    """Return the tuple of ``i * factor for i in starts``."""

    def emit(builder: Any, starts: Argument, factor: Argument) -> Any:
        return [builder.mul(start, *factor.integers()) for start in starts.integers()]

    return operation(types.UniTuple(types.intp, piece_count(starts)), (starts, factor), emit)


@literal_intrinsic
def grid(_: Any, outer: Any, inner: Any) -> Any:
    """Return the tuple of ``i + j for i in outer for j in inner``."""

    def emit(builder: Any, outer: Argument, inner: Argument) -> Any:
        return [builder.add(i, j) for i in outer.integers() for j in inner.integers()]

    result = types.UniTuple(types.intp, piece_count(outer) * piece_count(inner))
    return operation(result, (outer, inner), emit)


@literal_intrinsic
def flat_view(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Return `count` consecutive elements as a 1-D view, over which numba can vectorise a loop.

    They start at `offset`: a number of elements, or a tuple of indices into the first axes.
    """
    view = array.copy(ndim=1, layout="C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, start, length = (
            Argument(context, builder, *pair) for pair in zip(signature.args, values, strict=True)
        )
        whole = context.make_array(array)(context, builder, values[0])
        if isinstance(offset, types.BaseTuple):
            first, strides = whole.data, cgutils.unpack_tuple(builder, whole.strides)
            for index, stride in zip(start.integers(), strides, strict=False):
                first = cgutils.pointer_add(builder, first, builder.mul(index, stride))
        else:
            first = builder.gep(whole.data, start.integers())
        return make_flat_view(context, builder, view, first, *length.integers())

    return view(array, offset, count), generate


@literal_intrinsic
def reinterpret(_: Any, array: Any, dtype: Any) -> Any:
    """Return the memory of a `flat_view` as elements of another type."""
    result = array.copy(dtype=dtype.instance_type)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        old = context.make_array(array)(context, builder, values[0])
        size = builder.mul(old.nitems, old.itemsize)
        count = builder.udiv(size, size.type(result.dtype.bitwidth // 8))
        return make_flat_view(context, builder, result, old.data, count)

    return result(array, dtype), generate
