"""A vector of several SIMD registers as a Numba value, with the few operations that we need.

LLVM will not keep a tile of sums in registers, or vectorise `exp` or an argmax, by itself.
A vector's element type is that of the array it came from, and scalars broadcast. Positions are
flat offsets into C-ordered arrays.
"""

import math
import operator
from collections.abc import Callable
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config
from numba.core import cgutils, codegen, types
from numba.core.datamodel import models
from numba.extending import intrinsic, lower_builtin, register_model, type_callable

_features = config.CPU_FEATURES  # type: ignore[attr-defined]
if _features is None:
    _features = codegen.get_host_cpu_features()
# Six vectors of sums and one operand must fit the register file.
VECTOR_BYTES = 256 if "+avx512f" in _features else 64
TAG_LIMIT = 4096  # positions that `tagged` can carry

# 2**r on [-1/2, 1/2]: a minimax fit that is exact at 0, and the Taylor series.
_EXP2_SINGLE = [1.0, 0.693146978, 0.24022242, 0.0555073377, 0.00967151753, 0.00132647352]
_EXP2_DOUBLE = [math.log(2) ** k / math.factorial(k) for k in range(13)]


def lane_count(dtype: Any) -> int:
    return VECTOR_BYTES // int(np.dtype(dtype).itemsize)


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Any:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw: Any = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -addressof(c_char.from_buffer(raw)) % 64)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype}x{self.count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))  # type: ignore[no-untyped-call]


def _operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `emit(context, builder, signature, *values)` callable from compiled code."""

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        def typer(_: Any, *arguments: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                unpacked = cgutils.unpack_tuple(builder, values[0])
                return emit(context, builder, result(*arguments)(*arguments), *unpacked)

            return result(*arguments)(types.StarArgTuple.from_types(arguments)), generate

        typer.__name__ = emit.__name__
        typer.__doc__ = emit.__doc__
        return intrinsic(typer)

    return register


def _of_first(first: Any, *_: Any) -> Vector:
    return Vector(first.dtype)


def _fill(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), count)(None))


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    vector = signature.return_type
    return [
        value
        if isinstance(kind, Vector)
        else _fill(builder, context.cast(builder, value, kind, vector.dtype), vector.count)
        for value, kind in zip(values, signature.args, strict=True)
    ]


def _address(
    context: Any, builder: Any, signature: Any, array: Any, position: Any, count: int = 0
) -> Any:
    dtype = signature.args[0].dtype
    count = count or Vector(dtype).count
    view = context.make_array(signature.args[0])(context, builder, array)
    position = context.cast(builder, position, signature.args[1], types.intp)
    if context.enable_boundscheck:
        for end in (position, builder.add(position, position.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, view.nitems)
    pointer = builder.gep(view.data, [position])
    return builder.bitcast(
        pointer, ir.VectorType(context.get_value_type(dtype), count).as_pointer()
    )


def _constant(like: Any, value: float) -> Any:
    return like.type([like.type.element(value)] * like.type.count)


def _bits(builder: Any, vector: Any) -> Any:
    count = vector.type.count
    return builder.bitcast(vector, ir.VectorType(ir.IntType(VECTOR_BYTES * 8 // count), count))


def _call(builder: Any, intrinsic_name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    name = f"llvm.{intrinsic_name}.v{kind.count}{kind.element.intrinsic_name}"
    function = ir.FunctionType(kind, [kind] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, function, name), vectors)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _define_operator(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(symbol)
    def _(context: Any) -> Any:
        return lambda a, b: next((kind for kind in (a, b) if isinstance(kind, Vector)), None)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*_operands(context, builder, signature, values))

    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(symbol, *kinds)(emit)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@_operation(lambda array: types.intp)
def lanes(context: Any, builder: Any, signature: Any, array: Any) -> Any:
    """How many of the array's elements make a vector."""
    return context.get_constant(types.intp, Vector(signature.args[0].dtype).count)


@_operation(_of_first)
def splat(context: Any, builder: Any, signature: Any, array: Any, value: Any) -> Any:
    """`value` in every lane of a vector of the array's type."""
    vector = signature.return_type
    scalar = context.cast(builder, value, signature.args[1], vector.dtype)
    return _fill(builder, scalar, vector.count)


@_operation(_of_first)
def load(context: Any, builder: Any, signature: Any, array: Any, position: Any) -> Any:
    return builder.load(_address(context, builder, signature, array, position), align=4)


@_operation(lambda *_: types.none)
def store(context: Any, builder: Any, signature: Any, array: Any, position: Any, value: Any) -> Any:
    builder.store(value, _address(context, builder, signature, array, position), align=4)
    return context.get_dummy_value()


@_operation(lambda *_: types.none)
def add_to(context: Any, builder: Any, signature: Any, sums: Any, position: Any, value: Any) -> Any:
    """Add a vector of either precision to as many elements of a float64 array."""
    wide = ir.VectorType(ir.DoubleType(), value.type.count)
    address = _address(context, builder, signature, sums, position, wide.count)
    value = value if value.type == wide else builder.fpext(value, wide)
    builder.store(builder.fadd(builder.load(address, align=8), value), address, align=8)
    return context.get_dummy_value()


@_operation(_of_first)
def fma(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
    """a·b + c, where a is a vector."""
    return _call(builder, "fmuladd", *_operands(context, builder, signature, values))


@_operation(_of_first)
def absolute(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    return _call(builder, "fabs", vector)


@_operation(_of_first)
def square_root(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    return _call(builder, "sqrt", vector)


@_operation(_of_first)
def maximum(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
    return _larger(builder, *_operands(context, builder, signature, values))


@_operation(_of_first)
def minimum(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
    return _smaller(builder, *_operands(context, builder, signature, values))


@_operation(_of_first)
def if_less(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
    """Lane by lane, c if a < b else d, where a is a vector."""
    a, b, c, d = _operands(context, builder, signature, values)
    return builder.select(builder.fcmp_ordered("<", a, b), c, d)


@_operation(_of_first)
def exp2(context: Any, builder: Any, signature: Any, x: Any) -> Any:
    """2**x to a rounding or two, for x up to 100. It stops falling well above the subnormals."""
    single = signature.return_type.dtype == types.float32
    mantissa, floor, series = (23, -60.0, _EXP2_SINGLE) if single else (52, -200.0, _EXP2_DOUBLE)
    x = _larger(builder, x, _constant(x, floor))
    # Adding this leaves the nearest integer in the low bits of the mantissa.
    rounder = _constant(x, 1.5 * 2**mantissa)
    shifted = builder.fadd(x, rounder)
    fraction = builder.fsub(x, builder.fsub(shifted, rounder))
    terms = [_constant(x, term) for term in series]
    power = terms.pop()
    while terms:
        power = _call(builder, "fmuladd", power, fraction, terms.pop())
    whole = _bits(builder, shifted)
    exponent = builder.shl(whole, _constant(whole, mantissa))
    return builder.bitcast(builder.add(_bits(builder, power), exponent), x.type)


@_operation(_of_first)
def tagged(context: Any, builder: Any, signature: Any, vector: Any, position: Any) -> Any:
    """Overwrite each lane's lowest bits with its position, so that a maximum is also an argmax."""
    bits = _bits(builder, vector)
    integer, count = bits.type.element, bits.type.count
    first = builder.trunc(position, integer) if integer.width < position.type.width else position
    tags = builder.or_(_fill(builder, first, count), bits.type([integer(k) for k in range(count)]))
    cleared = builder.and_(bits, _constant(bits, -TAG_LIMIT))
    return builder.bitcast(builder.or_(cleared, tags), vector.type)


@_operation(lambda vector: vector.dtype)
def peak(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """The largest lane."""
    while (half := vector.type.count // 2) > 0:
        picks = ir.VectorType(ir.IntType(32), half)
        low, high = (
            builder.shuffle_vector(vector, vector, picks(list(range(start, start + half))))
            for start in (0, half)
        )
        vector = _larger(builder, low, high)
    return builder.extract_element(vector, ir.IntType(32)(0))


@_operation(lambda value: types.intp)
def tag(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """The position that a lane of a `tagged` vector carries."""
    width = signature.args[0].bitwidth
    bits = builder.bitcast(value, ir.IntType(width))
    position = builder.and_(bits, bits.type(TAG_LIMIT - 1))
    return context.cast(builder, position, types.Integer.from_bitwidth(width), types.intp)
