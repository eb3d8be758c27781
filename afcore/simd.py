"""SIMD vectors for kernels, where numba's own vectoriser falls short.

A vector has the same count of elements on every processor, and LLVM spreads it over as many AVX or
NEON registers as it takes. Arithmetic and comparisons work element by element, and a scalar on the
right is repeated. These functions exist only inside kernels, and check no bounds.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any

WIDTH = 16
"""Elements in a vector of floats. A vector of pixels has twice as many."""

_INDEX = ir.IntType(32)
_ARITHMETIC = {
    operator.add: ("add", "fadd"),
    operator.sub: ("sub", "fsub"),
    operator.mul: ("mul", "fmul"),
    operator.truediv: (None, "fdiv"),
    operator.and_: ("and_", None),
}
_COMPARISONS = {operator.lt: "<", operator.gt: ">", operator.ge: ">=", operator.eq: "=="}


class VectorType(types.Type):  # type: ignore[misc]
    """numba's type for `size` elements of `dtype`."""

    def __init__(self, dtype: Any, size: int = WIDTH) -> None:
        self.dtype, self.size, self.is_float = dtype, size, isinstance(dtype, types.Float)
        super().__init__(f"Vector({dtype}, {size})")


@register_model(VectorType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.size))


_FLOATS = VectorType(types.float32)


def _intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    function: Callable[..., Any] = intrinsic(prefer_literal=True)(define)
    return function


def _emits(result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """An intrinsic's signature and code, from `emit(context, builder, *values)`."""
    return result(*kinds), lambda context, builder, _, values: emit(context, builder, *values)


def _shuffle(builder: Any, a: Any, b: Any, order: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, len(order)), list(order)))


def _repeat(context: Any, builder: Any, value: Any, kind: Any, like: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    blank = ir.Constant(context.get_value_type(like), None)
    first = builder.insert_element(blank, context.cast(builder, value, kind, like.dtype), _INDEX(0))
    return _shuffle(builder, first, blank, [0] * like.size)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, size: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), size)
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())


def _compare(builder: Any, test: str, a: Any, b: Any) -> Any:
    whole = isinstance(a.type.element, ir.IntType)
    return (builder.icmp_unsigned if whole else builder.fcmp_ordered)(test, a, b)


def _define_operator(function: Any) -> None:
    def result(a: Any, b: Any) -> Any:
        if not (isinstance(a, VectorType) and (a == b or isinstance(b, types.Number))):
            return None
        return VectorType(types.boolean, a.size) if function in _COMPARISONS else a

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, other = signature.args
        a, b = values[0], _repeat(context, builder, values[1], other, kind)
        if function in _COMPARISONS:
            return _compare(builder, _COMPARISONS[function], a, b)
        return getattr(builder, str(_ARITHMETIC[function][kind.is_float]))(a, b)

    type_callable(function)(lambda _: result)
    for other in (VectorType, types.Number):
        lower_builtin(function, VectorType, other)(emit)


for _function in (*_ARITHMETIC, *_COMPARISONS):
    _define_operator(_function)


def _load(array: Any, size: int) -> Any:
    def emit(context: Any, builder: Any, values: Any, at: Any) -> Any:
        return builder.load(_address(context, builder, array, values, at, size), align=1)

    return _emits(VectorType(array.dtype, size), (array, types.intp), emit)


@_intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """`WIDTH` elements of a contiguous array, from a flat index."""
    return _load(array, WIDTH)


@_intrinsic
def load_pixels(_: Any, array: Any, at: Any) -> Any:
    """Twice `WIDTH` elements."""
    return _load(array, 2 * WIDTH)


@_intrinsic
def load_fours(_: Any, array: Any, at: Any) -> Any:
    """Four vectors from `WIDTH` records of four fields, one for each field."""
    kind = types.UniTuple(VectorType(array.dtype), 4)

    def emit(context: Any, builder: Any, values: Any, at: Any) -> Any:
        records = builder.load(_address(context, builder, array, values, at, 4 * WIDTH), align=1)
        fields = [_shuffle(builder, records, records, range(n, 4 * WIDTH, 4)) for n in range(4)]
        return context.make_tuple(builder, kind, fields)

    return _emits(kind, (array, types.intp), emit)


@_intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write a vector of the array's type, from a flat index."""

    def emit(context: Any, builder: Any, values: Any, at: Any, new: Any) -> None:
        builder.store(new, _address(context, builder, array, values, at, vector.size), align=1)

    return _emits(types.void, (array, types.intp, VectorType(array.dtype, vector.size)), emit)


@_intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to fetch an element's cache line. The index may lie beyond the array."""

    def emit(context: Any, builder: Any, values: Any, at: Any) -> None:
        address = builder.bitcast(
            _address(context, builder, array, values, at, 1), cgutils.voidptr_t
        )
        signature = ir.FunctionType(ir.VoidType(), [address.type, *[_INDEX] * 3])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])  # read, keep, data

    return _emits(types.void, (array, types.intp), emit)


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose each of the squares that lie side by side in `rows`."""
    side, size = len(rows), rows[0].type.count
    zips = [
        [i - i % side + (half * side + i % side) // 2 + i % 2 * size for i in range(size)]
        for half in (0, 1)
    ]
    for _ in range(side.bit_length() - 1):
        pairs = zip(rows, rows[side // 2 :], strict=False)
        rows = [_shuffle(builder, a, b, order) for a, b in pairs for order in zips]
    return rows


@_intrinsic
def transpose(_: Any, array: Any, at: Any, pitch: Any, out: Any, out_at: Any) -> Any:
    """Copy a square of twice `WIDTH` pixels each way to `out`, one column after another."""
    size, small = 2 * WIDTH, 8

    def emit(context: Any, builder: Any, values: Any, at: Any, pitch: Any, *to: Any) -> None:
        def row(y: int, x: int) -> Any:
            place = builder.add(builder.mul(pitch, pitch.type(y)), builder.add(at, at.type(x)))
            return builder.load(_address(context, builder, array, values, place, small), align=1)

        # Two small squares at a time fit in the registers, and transpose by cheap shuffles.
        for top, left in product((0, WIDTH), range(0, size, small)):
            rows = [
                _shuffle(builder, row(y, left), row(y + small, left), range(WIDTH))
                for y in range(top, top + small)
            ]
            for x, column in enumerate(_transposed(builder, rows), left):
                start = builder.add(to[1], to[1].type(x * size + top))
                builder.store(column, _address(context, builder, out, to[0], start, WIDTH), align=1)

    return _emits(types.void, (array, types.intp, types.intp, out, types.intp), emit)


@_intrinsic
def full(_: Any, value: Any) -> Any:
    """Floats that all have this value."""
    return _emits(_FLOATS, (value,), lambda c, builder, v: _repeat(c, builder, v, value, _FLOATS))


@_intrinsic
def leading(_: Any, count: Any) -> Any:
    """A mask of the first `count` elements, which may be fewer than none or more than all."""
    kind = VectorType(types.int32)

    def emit(context: Any, builder: Any, value: Any) -> Any:
        indices = ir.Constant(context.get_value_type(kind), list(range(WIDTH)))
        return builder.icmp_signed("<", indices, _repeat(context, builder, value, count, kind))

    return _emits(VectorType(types.boolean), (count,), emit)


@_intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """The vector `a` where the mask holds, and `b` elsewhere."""

    def emit(context: Any, builder: Any, chosen: Any, first: Any, second: Any) -> Any:
        return builder.select(chosen, first, _repeat(context, builder, second, b, a))

    return _emits(a, (mask, a, b), emit)


def _pick(builder: Any, test: str, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, test, a, b), a, b)


@_intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The smaller of each pair, or `b` if either is NaN."""
    return _emits(a, (a, a), lambda _, builder, x, y: _pick(builder, "<", x, y))


@_intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger of each pair, or `b` if either is NaN."""
    return _emits(a, (a, a), lambda _, builder, x, y: _pick(builder, ">", x, y))


@_intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one step where the processor can."""
    return _emits(a, (a, a, a), lambda _, builder, *values: _call(builder, "fmuladd", *values))


@_intrinsic
def sqrt(_: Any, a: Any) -> Any:
    """Square roots."""
    return _emits(a, (a,), lambda _, builder, value: _call(builder, "sqrt", value))


@_intrinsic
def rough_inverse_root(_: Any, a: Any) -> Any:
    """One over the square root of positive floats, within 4%, by halving their exponents."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        words = ir.VectorType(_INDEX, a.size)
        halved = builder.lshr(builder.bitcast(value, words), words([1] * a.size))
        return builder.bitcast(builder.sub(words([0x5F375A86] * a.size), halved), value.type)

    return _emits(_FLOATS, (_FLOATS,), emit)


@_intrinsic
def to_floats(_: Any, a: Any) -> Any:
    """As float32. Whole numbers must be under 2**31."""
    kind = VectorType(types.float32, a.size)

    def emit(context: Any, builder: Any, value: Any) -> Any:
        if a.is_float:
            return value
        words = builder.zext(value, ir.VectorType(_INDEX, a.size))
        return builder.sitofp(words, context.get_value_type(kind))

    return _emits(kind, (a,), emit)


@_intrinsic
def deinterleave(_: Any, a: Any) -> Any:
    """The even and the odd elements of a vector of pixels. Whole numbers widen to 32 bits."""
    kind = VectorType(a.dtype if a.is_float else types.uint32)

    def emit(context: Any, builder: Any, value: Any) -> Any:
        if a.is_float:
            halves = [_shuffle(builder, value, value, range(n, a.size, 2)) for n in (0, 1)]
        else:
            bits, words = a.dtype.bitwidth, context.get_value_type(kind)
            pairs = builder.bitcast(value, ir.VectorType(ir.IntType(2 * bits), WIDTH))
            pairs = builder.zext(pairs, words)
            halves = [
                builder.and_(pairs, words([2**bits - 1] * WIDTH)),
                builder.lshr(pairs, words([bits] * WIDTH)),
            ]
        return context.make_tuple(builder, types.UniTuple(kind, 2), halves)

    return _emits(types.UniTuple(kind, 2), (a,), emit)


@_intrinsic
def interleave(_: Any, evens: Any, odds: Any) -> Any:
    """The inverse of `deinterleave`."""
    order = [i // 2 + i % 2 * WIDTH for i in range(2 * WIDTH)]
    kind = VectorType(evens.dtype, 2 * WIDTH)
    return _emits(kind, (evens, evens), lambda _, builder, a, b: _shuffle(builder, a, b, order))


@_intrinsic
def slide(_: Any, a: Any, b: Any, start: Any) -> Any:
    """The vector at a constant `start` in `a` and `b` laid end to end."""
    order = range(start.literal_value, start.literal_value + a.size)
    return _emits(a, (a, a, start), lambda _, builder, x, y, __: _shuffle(builder, x, y, order))


def _fold(a: Any, combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        while half := value.type.count // 2:
            parts = (_shuffle(builder, value, value, range(n, n + half)) for n in (0, half))
            value = combine(builder, *parts)
        return builder.extract_element(value, _INDEX(0))

    return _emits(a.dtype, (a,), emit)


@_intrinsic
def total(_: Any, a: Any) -> Any:
    """The sum of a vector of floats, in a fixed order."""
    return _fold(a, lambda builder, x, y: builder.fadd(x, y))


@_intrinsic
def largest(_: Any, a: Any) -> Any:
    """The largest of a vector of floats without NaN."""
    return _fold(a, lambda builder, x, y: _pick(builder, ">", x, y))


@_intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as a whole number, with its first element in the lowest bit."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(mask.size)), ir.IntType(64))

    return _emits(types.int64, (mask,), emit)
