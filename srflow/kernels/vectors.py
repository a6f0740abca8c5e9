"""What the operations of `simd` are made of: numba's type for a vector, and LLVM's code for it."""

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

#: Moving a lane to another group of this many is slow.
QUARTET = 4

# x86 multiplies and adds pairs of bytes in one step, which LLVM finds only if the sum saturates.
# No sum is ever that large, so other processors leave the clipping out and get the same bits.
_SATURATES_PAIRS = "+ssse3" in _FEATURES

INT8, INT16, INT32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)

literal_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(
    prefer_literal=True
)


class Vector(types.Type):  # type: ignore[misc]
    """The numba type of a vector. Its value is an LLVM array of registers.

    No register spans two pieces, so with a `piece` narrower than `LANES` they are narrower too.
    """

    def __init__(self, dtype: Any, width: int, piece: int) -> None:
        self.dtype, self.width, self.lanes = dtype, width, min(width, piece, LANES)
        super().__init__(f"Vector({dtype}, {width}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        register = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
        super().__init__(manager, vector, ir.ArrayType(register, vector.width // vector.lanes))


class Argument:
    """An argument of an operation while code is generated for it."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.context, self.builder, self.kind, self.value = context, builder, kind, value

    def registers(self) -> list[Any]:
        """Return the parts of a vector, or the items of a tuple."""
        return list(cgutils.unpack_tuple(self.builder, self.value))

    def integers(self) -> list[Any]:
        """Return an integer, or those of a tuple, at the width of an address."""
        several = isinstance(self.kind, types.BaseTuple)
        pairs = zip(self.registers(), self.kind, strict=True) if several else None
        return [
            self.context.cast(self.builder, value, kind, types.intp)
            for value, kind in pairs or [(self.value, self.kind)]
        ]

    def addresses(
        self, starts: "Argument", offset: "Argument", width: int = 1, lanes: int = 1
    ) -> Iterator[Any]:
        """Yield a pointer to each register's worth of each piece of this array."""
        data = self.context.make_array(self.kind)(self.context, self.builder, self.value).data
        register = ir.VectorType(self.context.get_data_type(self.kind.dtype), lanes)
        for start in starts.integers():
            piece = self.builder.gep(self.builder.gep(data, [start]), offset.integers())
            for lane in range(0, width, lanes):
                element = self.builder.gep(piece, [INT32(lane)])
                yield self.builder.bitcast(element, register.as_pointer())


def operation(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Return an intrinsic's signature and generator, given code that yields its registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        typed = zip(signature.args, values, strict=True)
        parts = emit(builder, *(Argument(context, builder, *pair) for pair in typed))
        return cgutils.pack_array(builder, parts) if parts else context.get_dummy_value()

    return result(*arguments), generate


def constant(value: Any) -> int:
    """Return the value of a literal, or have numba try again with one."""
    if not isinstance(value, types.IntegerLiteral):
        raise RequireLiteralValue("this argument must be a constant")
    return int(value.literal_value)


def make_flat_view(context: Any, builder: Any, kind: Any, first: Any, count: Any) -> Any:
    """Return a 1-D array of the numba type `kind`, over memory that it does not own."""
    line = context.make_array(kind)(context, builder)
    size = count.type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    data = builder.bitcast(first, line.data.type)
    context.populate_array(
        line, data=data, shape=[count], strides=[size], itemsize=size, meminfo=None
    )
    return line._getvalue()


def piece_count(starts: Any) -> int:
    """Count the starts in an integer or a tuple of them."""
    return len(starts) if isinstance(starts, types.BaseTuple) else 1


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))


def repeat(builder: Any, register: Any, lanes: int) -> Any:
    """Repeat the lanes of a register until there are `lanes`."""
    return _shuffle(builder, register, register, [i % register.type.count for i in range(lanes)])


def zip_quartets(builder: Any, first: Any, second: Any) -> list[Any]:
    """Return two registers whose quartets take their lanes from those of these two in turn."""
    lanes = first.type.count
    order = [i // QUARTET * QUARTET + i % QUARTET // 2 + i % 2 * lanes for i in range(lanes)]
    return [_shuffle(builder, first, second, [i + half for i in order]) for half in (0, 2)]


def quartet(builder: Any, register: Any, first: int) -> Any:
    """Return the quartet that starts at a lane."""
    return _shuffle(builder, register, register, list(range(first, first + QUARTET)))


def fused_multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    """Multiply and add, with one rounding where the processor can."""
    name = f"llvm.fmuladd.v{total.type.count}{total.type.element.intrinsic_name}"
    signature = ir.FunctionType(total.type, [total.type] * 3)
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, [left, right, total])


def as_integers(builder: Any, register: Any, element: Any) -> Any:
    """Return the bits of a register of int32 as narrower integers."""
    count = register.type.count * INT32.width // element.width
    return builder.bitcast(register, ir.VectorType(element, count))


def _even_and_odd(builder: Any, register: Any) -> list[Any]:
    """Return the even lanes of a register, and the odd ones."""
    count = register.type.count
    return [_shuffle(builder, register, register, list(range(i, count, 2))) for i in (0, 1)]


def multiply_byte_pairs(builder: Any, unsigned: Any, signed: Any) -> Any:
    """Multiply the bytes of two registers, and return the int16 sum of each pair of products."""
    pairs = ir.VectorType(INT16, 2 * signed.type.count)
    wide = ir.VectorType(INT32, pairs.count) if _SATURATES_PAIRS else pairs
    lefts, rights = (
        _even_and_odd(builder, as_integers(builder, x, INT8)) for x in (unsigned, signed)
    )
    total = builder.add(
        *(
            builder.mul(builder.zext(left, wide), builder.sext(right, wide))
            for left, right in zip(lefts, rights, strict=True)
        )
    )
    return _saturate(builder, total, INT16) if _SATURATES_PAIRS else total


def multiply_pairs(builder: Any, left: Any, right: Any) -> Any:
    """Multiply the int16 of two registers, and return the int32 sum of each pair of products."""
    wide = ir.VectorType(INT32, 2 * left.type.count)
    factors = (builder.sext(as_integers(builder, x, INT16), wide) for x in (left, right))
    return builder.add(*_even_and_odd(builder, builder.mul(*factors)))


def _saturate(builder: Any, register: Any, element: Any) -> Any:
    """Convert integers to a narrower type, clipping them to its range."""
    limit = 2 ** (element.width - 1)
    register, highest = larger(builder, register, register.type(-limit)), register.type(limit - 1)
    register = builder.select(builder.icmp_signed("<", register, highest), register, highest)
    return builder.trunc(register, ir.VectorType(element, register.type.count))


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    """Return a register with a scalar in each of its `lanes`."""
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INT32(0))
    return repeat(builder, single, lanes)


def magnitude_bits(builder: Any, register: Any) -> Any:
    """Return float32 magnitudes as int32, which are in the same order."""
    bits = ir.VectorType(INT32, register.type.count)
    return builder.and_(builder.bitcast(register, bits), bits(0x7FFFFFFF))


def larger(builder: Any, first: Any, second: Any) -> Any:
    """Return the larger of two signed integers in each lane."""
    return builder.select(builder.icmp_signed(">", first, second), first, second)


def reduce_pairs(
    builder: Any, registers: list[Any], width: int, combine: Callable[..., Any]
) -> Any:
    """Combine each even term with the odd one after it, until every `width` terms are one.

    The terms stay in their quartets, and so out of order, until the end.
    """
    terms = list(range(registers[0].type.count))  # Which one each lane of a register holds.
    while width > 1:
        lanes, width = len(terms), width // 2
        terms += [term + lanes for term in terms] if len(registers) > 1 else []
        evens = [lane for lane, term in enumerate(terms) if term % 2 == 0]
        evens.sort(key=lambda lane: lane % lanes // QUARTET)
        odds = [terms.index(terms[lane] + 1) for lane in evens]
        registers = [
            combine(_shuffle(builder, a, b, evens), _shuffle(builder, a, b, odds))
            for a, b in zip(registers[::2], registers[1::2] or registers, strict=True)
        ]
        terms = [terms[lane] // 2 for lane in evens]
    order = [terms.index(term) for term in range(len(terms))]
    return [_shuffle(builder, register, register, order) for register in registers]
