"""A vector of single-precision numbers for numba, which LLVM maps onto the machine's registers.

LLVM's own vectoriser neither keeps a block of a matrix product in registers nor uses AVX-512's
full width. Nothing here checks bounds. A number stands for a vector of copies of it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.extending import models, overload, register_model

from evalkit_trainers.compiling import INNER_OPTIONS, inner

_FEATURES = getattr(config, "CPU_FEATURES", None) or codegen.get_host_cpu_features()
#: Four vectors, and what feeds them, must fit in the registers.
LANES = 64 if "+avx512f" in _FEATURES else 16
#: The side of the square block that `transpose_block` transposes.
BLOCK = 16

# numba's own annotation takes the typing context for an argument of each call.
intrinsic: Callable[[Any], Any] = extending.intrinsic

_I32 = ir.IntType(32)
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(f"vector{LANES}")


_VECTOR = _Vector()
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(lanes))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _VECTOR:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), number, _I32(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _lanewise(emit: Callable[..., Any], *kinds: Any, result: Any = _VECTOR) -> Any:
    """Return the signature and code generator of an intrinsic that is ``emit(builder,
    *vectors)``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

    return result(*map(types.unliteral, kinds)), generate


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
        return builder.call(function, vectors)

    return emit


def _address(context: Any, builder: Any, signature: Any, values: Any, target: Any) -> Any:
    """Return a pointer to ``matrix[row, column]``, which are an intrinsic's first three
    arguments."""
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, values[0])
    index = [context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, kind, matrix, index)
    return builder.bitcast(pointer, target.as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """``matrix[row, column : column + LANES]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, _FLOATS), align=4)

    return _VECTOR(matrix, row, column), generate


@intrinsic
def item(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """``matrix[row, column]``, without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, ir.FloatType()))

    return types.float32(matrix, row, column), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _as_vector(context, builder, values[3], signature.args[3])
        builder.store(vector, _address(context, builder, signature, values, _FLOATS), align=4)

    return types.void(matrix, row, column, types.unliteral(value)), generate


@intrinsic
def transpose_block(_: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Write the square at ``source[row, column]``, transposed, at ``target[column, row]``."""
    line = ir.VectorType(ir.FloatType(), BLOCK)
    half = BLOCK // 2
    zips = [[i + j for i in range(at, at + half) for j in (0, BLOCK)] for at in (0, half)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(matrix: Any, row: Any, offset: int, column: Any) -> Any:
            place = (matrix, builder.add(row, row.type(offset)), column)
            return _address(context, builder, signature, place, line)

        source, row, column, target = values
        lines = [builder.load(address(source, row, i, column), align=4) for i in range(BLOCK)]
        # Each perfect shuffle rotates the bits of (row, column) by one, so four swap the two.
        for _ in range(4):
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [_shuffle(builder, *pair, lanes) for pair in pairs for lanes in zips]
        for i, turned in enumerate(lines):
            builder.store(turned, address(target, column, i, row), align=4)

    return types.void(source, types.intp, types.intp, source), generate


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    return _lanewise(lambda builder, vector: vector, number)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``."""
    return _lanewise(_llvm("fmuladd"), a, b, c)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return _lanewise(_llvm("sqrt"), x)


@intrinsic
def absolute(_: Any, x: Any) -> Any:
    return _lanewise(_llvm("fabs"), x)


@intrinsic
def copysign(_: Any, x: Any, sign: Any) -> Any:
    return _lanewise(_llvm("copysign"), x, sign)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """``then if a < b else otherwise``."""

    def emit(builder: Any, a: Any, b: Any, *outcomes: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), *outcomes)

    return _lanewise(emit, a, b, then, otherwise)


@intrinsic
def any_less(_: Any, a: Any, b: Any) -> Any:
    """Whether ``a < b`` in any lane, or either is NaN."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("<", a, b), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return _lanewise(emit, a, b, result=types.boolean)


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the lanes, by halves."""

    def emit(builder: Any, x: Any) -> Any:
        while half := x.type.count // 2:
            x = builder.fadd(*(_shuffle(builder, x, x, range(i, i + half)) for i in (0, half)))
        return builder.extract_element(x, _I32(0))

    return _lanewise(emit, x, result=types.float32)


@intrinsic
def _low_bits_as_exponent(_: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        bits = builder.shl(builder.bitcast(x, _INTEGERS), _INTEGERS([23] * LANES))
        return builder.bitcast(bits, _FLOATS)

    return _lanewise(emit, x)


@intrinsic
def _rough_inverse_root(_: Any, x: Any) -> Any:
    """Approximate 1 / sqrt(x) within 3.5%, by halving the exponent (Lomont 2003)."""

    def emit(builder: Any, x: Any) -> Any:
        halved = builder.lshr(builder.bitcast(x, _INTEGERS), _INTEGERS([1] * LANES))
        return builder.bitcast(builder.sub(_INTEGERS([0x5F375A86] * LANES), halved), _FLOATS)

    return _lanewise(emit, x)


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(getattr(ir.IRBuilder, instruction), a, b)

    @overload(operation, jit_options=INNER_OPTIONS)
    def choose(a, b):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        return (lambda a, b: apply(a, b)) if _VECTOR in (a, b) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

_LOG_2 = float(np.log(2))
#: Adding this rounds to a whole number, and leaves that plus the exponent's bias in the low bits.
_ROUNDER = 1.5 * 2**23 + 127


@inner
def exp(x: Any) -> Any:
    """Return exp(x) for x from −80 to 80, with a relative error of about 1e-7 × (1 + |x|)."""
    rounded = fma(x, 1 / _LOG_2, _ROUNDER)
    r = fma(rounded - _ROUNDER, -_LOG_2, x)
    series = fma(fma(fma(fma(r, 1 / 720, 1 / 120), r, 1 / 24), r, 1 / 6), r, 1 / 2)
    return fma(fma(series, r, 1.0), r, 1.0) * _low_bits_as_exponent(rounded)


@inner
def tanh(x: Any) -> Any:
    """Return tanh(x).

    It saturates to ±1 where torch's does, so gradients vanish at the same point.
    """
    size = absolute(x)
    if not any_less(size, 10.0):
        return copysign(1.0, x)
    return copysign(1.0 - 2.0 / (exp(if_less(10.0, size, 10.0, size) * 2.0) + 1.0), x)


@inner
def quick_sqrt(x: Any) -> Any:
    """Return sqrt(x) for x > 0, with a relative error of 5e-6, in half the time of `sqrt`."""
    y = _rough_inverse_root(x)
    minus_half = x * -0.5
    y = y * fma(minus_half * y, y, 1.5)
    return x * y * fma(minus_half * y, y, 1.5)
