"""Sixteen floats as one value in a Numba kernel.

LLVM's loop vectoriser cannot find the running sum that the Gibbs sweep needs, and it leaves loops over a few
dozen topics to scalar code. The vector type here is LLVM's own, so it compiles to whatever the processor has.
Nothing is bounds-checked: rows must be padded to a multiple of WIDTH, as `zeros` does.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bayeszoo.core.records import Array

WIDTH = 16

_INDEX = ir.IntType(32)


def zeros(rows: int, topics: int, dtype: Any) -> Array:
    """A table whose rows are padded to whole vectors. It starts on a cache line, so no vector straddles two."""
    padded = -(-topics // WIDTH) * WIDTH
    room = np.zeros(rows * padded + 64, dtype)
    return room[-room.ctypes.data % 64 // room.itemsize :][: rows * padded].reshape(rows, padded)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
def _model(manager: Any, kind: _Lanes) -> Any:
    return models.PrimitiveModel(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), WIDTH))


def _arithmetic(python: Any, instruction: str) -> None:
    type_callable(python)(lambda _: lambda a, b: a if isinstance(a, _Lanes) and a == b else None)
    lower_builtin(python, _Lanes, _Lanes)(lambda _, builder, __, args: getattr(builder, instruction)(*args))


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")


def _shuffle(builder: Any, vector: Any, picks: list[int]) -> Any:
    """Reorder the lanes. Picking lane WIDTH gives zero."""
    mask = ir.Constant(ir.VectorType(_INDEX, len(picks)), picks)
    return builder.shuffle_vector(vector, ir.Constant(vector.type, None), mask)


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), kind.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """WIDTH elements from a flat position in a contiguous array. Unsigned integers become float32."""
    floats = isinstance(array.dtype, types.Float)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        vector = builder.load(_address(context, builder, signature, args, kind), align=1, typ=kind)
        return vector if floats else builder.uitofp(vector, context.get_value_type(signature.return_type))

    return _Lanes(array.dtype if floats else types.float32)(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write WIDTH elements at a flat position in a contiguous array of floats."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=1)

    return types.void(array, types.intp, _Lanes(array.dtype)), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line at a flat position in a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # A read, to be kept in every cache level, of data.
        options = _INDEX(0), _INDEX(3), _INDEX(1)
        builder.call(function, [_address(context, builder, signature, args, ir.IntType(8)), *options])

    return types.void(array, types.intp), build


def _splat(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, WIDTH), None)
    return _shuffle(builder, builder.insert_element(empty, value, _INDEX(0)), [0] * WIDTH)


@intrinsic
def bump(_: Any, array: Any, index: Any, change: Any) -> Any:
    """Add to one integer of a padded table, by rewriting its whole vector."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        lane = builder.and_(args[1], args[1].type(WIDTH - 1))
        pointer = _address(context, builder, signature, (args[0], builder.sub(args[1], lane)), kind)
        bit = builder.trunc(builder.shl(lane.type(1), lane), ir.IntType(WIDTH))
        chosen = builder.bitcast(bit, ir.VectorType(ir.IntType(1), WIDTH))
        old = builder.load(pointer, align=1, typ=kind)
        new = builder.add(old, _splat(builder, builder.trunc(args[2], kind.element)))
        builder.store(builder.select(chosen, new, old), pointer, align=1)

    return types.void(array, types.intp, types.intp), build


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """One float in every lane."""
    return _Lanes(value)(value), lambda _, builder, __, args: _splat(builder, args[0])


@intrinsic
def doubled(_: Any, vector: Any) -> Any:
    """The same numbers in double precision."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(args[0], context.get_value_type(signature.return_type))

    return _Lanes(types.float64)(vector), build


@intrinsic
def where_equal(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then` if left == right, else `otherwise`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", *args[:2]), *args[2:])

    return left(left, left, left, left), build


@intrinsic
def last(_: Any, vector: Any) -> Any:
    """The number in the last lane."""
    return vector.dtype(vector), lambda _, builder, __, args: builder.extract_element(
        args[0], _INDEX(WIDTH - 1)
    )


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """The sum of all lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        for half in (8, 4, 2, 1):
            total = builder.fadd(*(_shuffle(builder, total, list(range(at, at + half))) for at in (0, half)))
        return builder.extract_element(total, _INDEX(0))

    return vector.dtype(vector), build


@intrinsic
def running_sum(_: Any, vector: Any) -> Any:
    """Each lane plus all the lanes before it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        for shift in (1, 2, 4, 8):
            picks = [lane - shift if lane >= shift else WIDTH for lane in range(WIDTH)]
            total = builder.fadd(total, _shuffle(builder, total, picks))
        return total

    return vector(vector), build


@intrinsic
def count_below(_: Any, left: Any, right: Any) -> Any:
    """The number of lanes in which left < right."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(WIDTH))
        return builder.ctpop(builder.zext(bits, context.get_value_type(types.intp)))

    return types.intp(left, left), build
