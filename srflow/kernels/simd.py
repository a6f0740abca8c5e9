"""Vectors that stay in registers, for use inside kernels.

numba keeps small arrays in memory, which halves the speed of a matrix product. A *vector* here
is a fixed number of floats that LLVM holds in registers, on any processor.

Memory is addressed in elements from an array's first one, without checks, as ``starts`` plus
``offset``. ``starts`` is an integer or a tuple of them. With a tuple, the vector consists of
equal pieces, one for each start. ``width`` and ``count`` arguments marked constant must be
literals, globals or closure variables. A piece is a power of two or a multiple of `LANES` wide.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.errors import RequireLiteralValue
from numba.extending import intrinsic, models, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

#: Floats in a register. Where registers hold four, LLVM uses them in pairs.
LANES = 16 if "+avx512f" in _FEATURES else 8

_INT32 = ir.IntType(32)


class _Vector(types.Type):  # type: ignore[misc]
    """The numba type of a vector. Its value is an LLVM array of registers."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width, self.lanes = dtype, width, min(width, LANES)
        super().__init__(f"Vector({dtype}, {width})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        register = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
        super().__init__(manager, vector, ir.ArrayType(register, vector.width // vector.lanes))


class _Value:
    """An argument of an operation while code is generated for it."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.context, self.builder, self.kind, self.value = context, builder, kind, value

    def registers(self) -> list[Any]:
        return list(cgutils.unpack_tuple(self.builder, self.value))

    def integers(self) -> list[Any]:
        several = isinstance(self.kind, types.BaseTuple)
        pairs = zip(self.registers(), self.kind, strict=True) if several else None
        return [
            self.context.cast(self.builder, value, kind, types.intp)
            for value, kind in pairs or [(self.value, self.kind)]
        ]

    def addresses(
        self, starts: "_Value", offset: "_Value", width: int = 1, lanes: int = 1
    ) -> Iterator[Any]:
        """Yield a pointer to each register's worth of each piece of this array."""
        data = self.context.make_array(self.kind)(self.context, self.builder, self.value).data
        register = ir.VectorType(self.context.get_data_type(self.kind.dtype), lanes)
        for start in starts.integers():
            piece = self.builder.gep(self.builder.gep(data, [start]), offset.integers())
            for lane in range(0, width, lanes):
                element = self.builder.gep(piece, [_INT32(lane)])
                yield self.builder.bitcast(element, register.as_pointer())


def _operation(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Return an intrinsic's signature and generator, given code that yields its registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        typed = zip(signature.args, values, strict=True)
        parts = emit(builder, *(_Value(context, builder, *pair) for pair in typed))
        return cgutils.pack_array(builder, parts) if parts else context.get_dummy_value()

    return result(*arguments), generate


def _constant(value: Any) -> int:
    if not isinstance(value, types.IntegerLiteral):
        raise RequireLiteralValue("this argument must be a constant")
    return int(value.literal_value)


def _pieces(starts: Any) -> int:
    return len(starts) if isinstance(starts, types.BaseTuple) else 1


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(lanes))


def _repeat(builder: Any, register: Any, lanes: int) -> Any:
    return _shuffle(builder, register, register, [i % register.type.count for i in range(lanes)])


def _multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    name = f"llvm.fmuladd.v{total.type.count}{total.type.element.intrinsic_name}"
    signature = ir.FunctionType(total.type, [total.type] * 3)
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, [left, right, total])


def _reduce(builder: Any, registers: list[Any], width: int, combine: Callable[..., Any]) -> Any:
    """Combine each even lane with the odd one after it, until every `width` lanes are one."""
    while width > 1:
        lanes, width = registers[0].type.count * min(2, len(registers)), width // 2
        registers = [
            combine(*(_shuffle(builder, a, b, list(range(odd, lanes, 2))) for odd in (0, 1)))
            for a, b in zip(registers[::2], registers[1::2] or registers, strict=True)
        ]
    return registers


_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(prefer_literal=True)


@_intrinsic
def steps(_: Any, first: Any, stop: Any, stride: Any, count: Any) -> Any:
    """Return ``min(first + i, stop - 1) * stride`` for each i below the constant `count`.

    Repeating the last item lets a loop over blocks end without a special case.
    """

    def emit(builder: Any, *arguments: _Value) -> Any:
        start, end, step, _ = (argument.integers()[0] for argument in arguments)
        last = builder.sub(end, end.type(1))
        items = [builder.add(start, start.type(i)) for i in range(_constant(count))]
        items = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in items]
        return [builder.mul(item, step) for item in items]

    result = types.UniTuple(types.intp, _constant(count))
    return _operation(result, (first, stop, stride, count), emit)


@_intrinsic
def lookup(_: Any, table: Any, starts: Any, offset: Any) -> Any:
    """Return the tuple of an integer array's items at `starts`."""

    def emit(builder: Any, table: _Value, starts: _Value, offset: _Value) -> Any:
        items = (builder.load(address, align=1) for address in table.addresses(starts, offset))
        scalars = (builder.extract_element(item, _INT32(0)) for item in items)
        return [table.context.cast(builder, i, table.kind.dtype, types.intp) for i in scalars]

    return _operation(types.UniTuple(types.intp, _pieces(starts)), (table, starts, offset), emit)


@_intrinsic
def scaled(_: Any, starts: Any, factor: Any) -> Any:
    """Return the tuple of ``i * factor for i in starts``."""

    def emit(builder: Any, starts: _Value, factor: _Value) -> Any:
        return [builder.mul(start, *factor.integers()) for start in starts.integers()]

    return _operation(types.UniTuple(types.intp, _pieces(starts)), (starts, factor), emit)


@_intrinsic
def grid(_: Any, outer: Any, inner: Any) -> Any:
    """Return the tuple of ``i + j for i in outer for j in inner``."""

    def emit(builder: Any, outer: _Value, inner: _Value) -> Any:
        return [builder.add(i, j) for i in outer.integers() for j in inner.integers()]

    result = types.UniTuple(types.intp, _pieces(outer) * _pieces(inner))
    return _operation(result, (outer, inner), emit)


@_intrinsic
def zeros(_: Any, like: Any, count: Any, width: Any) -> Any:
    """Return `count` pieces of `width` zeros (both constant), in the type of the array `like`."""
    vector = _Vector(like.dtype, _constant(count) * _constant(width))

    def emit(builder: Any, like: _Value, *_: _Value) -> Any:
        registers = like.context.get_value_type(vector)
        return [registers.element(None)] * registers.count

    return _operation(vector, (like, count, width), emit)


@_intrinsic
def load(_: Any, array: Any, starts: Any, offset: Any, width: Any) -> Any:
    """Read the constant `width` of consecutive elements from each start."""
    vector = _Vector(array.dtype, _pieces(starts) * _constant(width))

    def emit(builder: Any, array: _Value, starts: _Value, offset: _Value, _: _Value) -> Any:
        addresses = array.addresses(starts, offset, _constant(width), vector.lanes)
        return [builder.load(address, align=1) for address in addresses]

    return _operation(vector, (array, starts, offset, width), emit)


@_intrinsic
def splat(_: Any, array: Any, starts: Any, offset: Any, width: Any, run: Any) -> Any:
    """Read `run` elements from each start, and repeat them to fill `width` (both constant)."""
    vector = _Vector(array.dtype, _pieces(starts) * _constant(width))

    def emit(builder: Any, array: _Value, starts: _Value, offset: _Value, *_: _Value) -> Any:
        addresses = array.addresses(starts, offset, 1, _constant(run))
        pieces = [_repeat(builder, builder.load(at, align=1), vector.lanes) for at in addresses]
        return [piece for piece in pieces for _ in range(_constant(width) // vector.lanes)]

    return _operation(vector, (array, starts, offset, width, run), emit)


@_intrinsic
def multiply_add(_: Any, left: Any, right: Any, total: Any) -> Any:
    """Return ``left * right + total``. A narrower `left` or `right` is repeated."""

    def emit(builder: Any, *arguments: _Value) -> Any:
        lefts, rights, totals = (argument.registers() for argument in arguments)
        return [
            _multiply_add(builder, lefts[i % len(lefts)], rights[i % len(rights)], register)
            for i, register in enumerate(totals)
        ]

    return _operation(total, (left, right, total), emit)


@_intrinsic
def to_float32(_: Any, vector: Any) -> Any:
    """Convert a vector of signed integers, or leave one of float32 as it is."""

    def emit(builder: Any, values: _Value) -> Any:
        floats = ir.VectorType(ir.FloatType(), vector.lanes)
        return [builder.sitofp(register, floats) for register in values.registers()]

    return _operation(_Vector(types.float32, vector.width), (vector,), emit)


@_intrinsic
def store(_: Any, array: Any, starts: Any, offset: Any, vector: Any) -> Any:
    """Write a piece of `vector` at each start, in order."""
    width = vector.width // _pieces(starts)

    def emit(builder: Any, array: _Value, starts: _Value, offset: _Value, values: _Value) -> Any:
        addresses = array.addresses(starts, offset, width, vector.lanes)
        for address, register in zip(addresses, values.registers(), strict=True):
            builder.store(register, address, align=1)

    return _operation(types.none, (array, starts, offset, vector), emit)


@_intrinsic
def accumulate(_: Any, array: Any, starts: Any, offset: Any, vector: Any, factor: Any) -> Any:
    """Add `factor` times a piece of `vector` at each start, in order. The pieces may overlap."""
    width = vector.width // _pieces(starts)

    def emit(builder: Any, array: _Value, starts: _Value, offset: _Value, *terms: _Value) -> Any:
        scalar = array.context.cast(builder, terms[1].value, factor, vector.dtype)
        single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _INT32(0))
        factors = _repeat(builder, single, vector.lanes)
        addresses = array.addresses(starts, offset, width, vector.lanes)
        for address, register in zip(addresses, terms[0].registers(), strict=True):
            total = _multiply_add(builder, register, factors, builder.load(address, align=1))
            builder.store(total, address, align=1)

    return _operation(types.none, (array, starts, offset, vector, factor), emit)


@_intrinsic
def prefetch(_: Any, array: Any, starts: Any, offset: Any) -> Any:
    """Ask for the cache line at each start. An address outside the array is harmless."""

    def emit(builder: Any, array: _Value, starts: _Value, offset: _Value) -> Any:
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for address in array.addresses(starts, offset):
            for_reading, keep_close, data_cache = _INT32(0), _INT32(3), _INT32(1)
            pointer = builder.bitcast(address, cgutils.voidptr_t)
            builder.call(function, [pointer, for_reading, keep_close, data_cache])

    return _operation(types.none, (array, starts, offset), emit)


@_intrinsic
def sums(_: Any, vector: Any, width: Any) -> Any:
    """Return the sum of each piece of `width`, a constant power of two."""
    terms = _constant(width)

    def emit(builder: Any, values: _Value, _: _Value) -> Any:
        return _reduce(builder, values.registers(), terms, builder.fadd)

    return _operation(_Vector(vector.dtype, vector.width // terms), (vector, width), emit)


@_intrinsic
def argmax_abs(_: Any, vector: Any, width: Any) -> Any:
    """Return, as int32, the place of the largest magnitude in each float32 piece of `width`.

    The place rides in the lowest bits of the value, so magnitudes that differ only there tie, and
    the last of them wins. `width` is a constant power of two.
    """
    places = _constant(width)

    def emit(builder: Any, values: _Value, _: _Value) -> Any:
        def larger(a: Any, b: Any) -> Any:
            return builder.select(builder.icmp_signed(">", a, b), a, b)

        bits = ir.VectorType(_INT32, vector.lanes)
        keys = [
            builder.or_(
                builder.and_(builder.bitcast(register, bits), bits(0x7FFFFFFF & -places)),
                bits([(i * vector.lanes + lane) % places for lane in range(vector.lanes)]),
            )
            for i, register in enumerate(values.registers())
        ]
        largest = _reduce(builder, keys, places, larger)
        return [builder.and_(key, key.type(places - 1)) for key in largest]

    return _operation(_Vector(types.int32, vector.width // places), (vector, width), emit)


@_intrinsic
def line(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Return `count` consecutive elements as a 1-D view, over which numba can vectorise a loop.

    They start at `offset`: a number of elements, or a tuple of indices into the first axes.
    """
    view = array.copy(ndim=1, layout="C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, start, length = (
            _Value(context, builder, *pair) for pair in zip(signature.args, values, strict=True)
        )
        whole = context.make_array(array)(context, builder, values[0])
        part = context.make_array(view)(context, builder)
        if isinstance(offset, types.BaseTuple):
            first, strides = whole.data, cgutils.unpack_tuple(builder, whole.strides)
            for index, stride in zip(start.integers(), strides, strict=False):
                first = cgutils.pointer_add(builder, first, builder.mul(index, stride))
        else:
            first = builder.gep(whole.data, start.integers())
        context.populate_array(
            part,
            data=first,
            shape=length.integers(),
            strides=[whole.itemsize],
            itemsize=whole.itemsize,
            meminfo=None,
        )
        return part._getvalue()

    return view(array, offset, count), generate
