"""Short vectors as a Numba type, so that kernels can keep their sums in registers.

LLVM maps them to whatever the processor has. Vectors take `+ - * & | < <= > != ==`, with a vector
or a scalar on the right. Numba's disk cache watches only a kernel's own file: after a change
here, delete the `__pycache__` directory next to this file.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANE_COUNT = 16
HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))

_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _define_intrinsic(define: Callable[..., Any]) -> Any:
    """An intrinsic from `define(*types)`, which gives the result type and `emit(code, *values)`."""

    @intrinsic(prefer_literal=True)
    def typed(_: Any, *arguments: Any) -> Any:
        result, emit = define(*arguments)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return emit(_Emitter(context, builder), *cgutils.unpack_tuple(builder, values[0]))

        return result(types.StarArgTuple.from_types(arguments)), generate

    return typed


class _Emitter:
    """The LLVM builder, with the operations that several intrinsics share."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def broadcast(self, value: Any, value_type: Any, vector: Vector) -> Any:
        if isinstance(value_type, Vector):
            return value
        scalar = self.context.cast(self.builder, value, value_type, vector.dtype)
        undefined = ir.Constant(self.context.get_value_type(vector), ir.Undefined)
        first = self.builder.insert_element(undefined, scalar, _INT32(0))
        return self.builder.shuffle_vector(
            first, undefined, ir.VectorType(_INT32, vector.lanes)(None)
        )

    def call(self, name: str, result: Any, *values: Any) -> Any:
        signature = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, values)

    def select_by(self, comparison: str, a: Any, b: Any) -> Any:
        integers = isinstance(a.type.element, ir.IntType)
        compare = self.builder.icmp_signed if integers else self.builder.fcmp_ordered
        return self.builder.select(compare(comparison, a, b), a, b)

    def shuffle(self, a: Any, b: Any, lane_indices: list[int]) -> Any:
        return self.builder.shuffle_vector(
            a, b, ir.VectorType(_INT32, len(lane_indices))(lane_indices)
        )

    def get_address(
        self, value_type: Any, array: Any, row: Any, column: Any, vector: Vector
    ) -> Any:
        struct = self.context.make_array(value_type)(self.context, self.builder, array)
        element = cgutils.get_item_pointer(
            self.context, self.builder, value_type, struct, [row, column]
        )
        return self.builder.bitcast(element, self.context.get_value_type(vector).as_pointer())

    def compute_row_mask(self, value_type: Any, array: Any, column: Any) -> tuple[Any, Any]:
        """Whether all lanes from `column` on lie inside the row, and which of them do."""
        struct = self.context.make_array(value_type)(self.context, self.builder, array)
        left = self.builder.sub(self.builder.extract_value(struct.shape, 1), column)
        limit = self.broadcast(left, types.intp, Vector(types.int32, LANE_COUNT))
        inside = self.builder.icmp_signed("<", limit.type(list(range(LANE_COUNT))), limit)
        return self.builder.icmp_signed(">=", left, left.type(LANE_COUNT)), inside


def _format_type_suffix(vector: Vector) -> str:
    return f"v{vector.lanes}{vector.dtype.name[0]}{vector.dtype.bitwidth}"


@_define_intrinsic
def load(array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANE_COUNT]`, with zeros past the end of the row."""
    vector = Vector(array.dtype, LANE_COUNT)

    def emit(code: _Emitter, data: Any, row: Any, column: Any) -> Any:
        address = code.get_address(array, data, row, column, vector)
        value_type = code.context.get_value_type(vector)
        is_full, inside = code.compute_row_mask(array, data, column)
        result = cgutils.alloca_once(code.builder, value_type)
        # Masked moves are slow without AVX-512, so only a row's last lanes use them.
        with code.builder.if_else(is_full, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                code.builder.store(code.builder.load(address, align=4, typ=value_type), result)
            with some_lanes:
                name = f"llvm.masked.load.{_format_type_suffix(vector)}.p0"
                code.builder.store(
                    code.call(name, value_type, address, _INT32(4), inside, value_type(None)),
                    result,
                )
        return code.builder.load(result)

    return vector, emit


@_define_intrinsic
def store(array: Any, row: Any, column: Any, vector: Vector) -> Any:
    """Write LANE_COUNT values from `array[row, column]` on, omitting those past the row's end."""

    def emit(code: _Emitter, data: Any, row: Any, column: Any, value: Any) -> None:
        address = code.get_address(array, data, row, column, vector)
        is_full, inside = code.compute_row_mask(array, data, column)
        with code.builder.if_else(is_full, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                code.builder.store(value, address, align=4)
            with some_lanes:
                name = f"llvm.masked.store.{_format_type_suffix(vector)}.p0"
                code.call(name, ir.VoidType(), value, address, _INT32(4), inside)

    return types.void, emit


@_define_intrinsic
def load_unmasked(vector: Vector, array: Any, row: Any, column: Any) -> Any:
    """As many values as `vector` has lanes, all of which must lie inside the row."""

    def emit(code: _Emitter, like: Any, data: Any, row: Any, column: Any) -> Any:
        address = code.get_address(array, data, row, column, vector)
        return code.builder.load(address, align=4, typ=like.type)

    return vector, emit


@_define_intrinsic
def store_unmasked(array: Any, row: Any, column: Any, vector: Vector) -> Any:
    """Write a vector of any width, which must lie inside the row."""

    def emit(code: _Emitter, data: Any, row: Any, column: Any, value: Any) -> None:
        code.builder.store(value, code.get_address(array, data, row, column, vector), align=4)

    return types.void, emit


@_define_intrinsic
def splat(value: Any, lanes: Any) -> Any:
    """`value` in each of a constant number of lanes."""
    vector = Vector(types.unliteral(value), lanes.literal_value)
    return vector, lambda code, scalar, _: code.broadcast(scalar, value, vector)


@_define_intrinsic
def multiply_add(vector: Vector, factor: Any, addend: Vector) -> Any:
    """`vector * factor + addend`, fused where possible. Plain `*` and `+` never fuse."""

    def emit(code: _Emitter, a: Any, b: Any, c: Any) -> Any:
        name = f"llvm.fmuladd.{_format_type_suffix(vector)}"
        return code.call(name, a.type, a, code.broadcast(b, factor, vector), c)

    return vector, emit


@_define_intrinsic
def select(mask: Vector, value_if_set: Any, other: Vector) -> Any:
    """`value_if_set`, a vector or a scalar, where `mask` is set, and `other` elsewhere."""
    return other, lambda code, m, a, b: code.builder.select(
        m, code.broadcast(a, value_if_set, other), b
    )


@_define_intrinsic
def mask_to_bits(mask: Vector) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""

    def emit(code: _Emitter, value: Any) -> Any:
        bits = code.builder.bitcast(value, ir.IntType(mask.lanes))
        return code.builder.zext(bits, ir.IntType(64))

    return types.int64, emit


@_define_intrinsic
def count_bits(bits: Any) -> Any:
    return types.int64, lambda code, value: code.builder.ctpop(value)


@_define_intrinsic
def extract_lane(vector: Vector, lane: Any) -> Any:
    return vector.dtype, lambda code, value, index: code.builder.extract_element(value, index)


@_define_intrinsic
def maximum(vector: Vector, other: Any) -> Any:
    """The larger of two values in each lane, neither of which is NaN."""
    return vector, lambda code, a, b: code.select_by(">", a, code.broadcast(b, other, vector))


@_define_intrinsic
def minimum(vector: Vector, other: Any) -> Any:
    """The smaller of two values in each lane, neither of which is NaN."""
    return vector, lambda code, a, b: code.select_by("<", a, code.broadcast(b, other, vector))


@_define_intrinsic
def reduce_max(vector: Vector) -> Any:
    """The largest value in a vector of integers."""
    name = f"llvm.vector.reduce.smax.{_format_type_suffix(vector)}"
    return vector.dtype, lambda code, value: code.call(name, value.type.element, value)


@_define_intrinsic
def bitcast_to_int32(vector: Vector) -> Any:
    """float32 read as int32, which keeps the order of values that are not negative."""
    bits = ir.VectorType(_INT32, vector.lanes)
    return Vector(types.int32, vector.lanes), lambda code, value: code.builder.bitcast(value, bits)


# The order in which AVX2 interleaves eight lanes without moving any across a register's middle.
# Applying it twice restores the lanes.
_PAIRED_LANES = (0, 1, 4, 5, 2, 3, 6, 7)


@_define_intrinsic
def join_halves(high: Vector, low: Any) -> Any:
    """Eight float64 made of the bits of two int32 each, in an order that `split_halves` undoes."""

    def emit(code: _Emitter, upper: Any, lower: Any) -> Any:
        lane_indices = [lane + half for lane in _PAIRED_LANES for half in (0, 8)]
        words = code.shuffle(code.broadcast(lower, low, high), upper, lane_indices)
        return code.builder.bitcast(words, ir.VectorType(ir.DoubleType(), 8))

    return Vector(types.float64, 8), emit


@_define_intrinsic
def split_halves(pairs: Vector) -> Any:
    """The high and the low int32 that `join_halves` was given."""
    result = types.UniTuple(Vector(types.int32, 8), 2)

    def emit(code: _Emitter, value: Any) -> Any:
        words = code.builder.bitcast(value, ir.VectorType(_INT32, 16))
        halves = [code.shuffle(words, words, [2 * i + up for i in _PAIRED_LANES]) for up in (1, 0)]
        return code.context.make_tuple(code.builder, result, halves)

    return result, emit


@_define_intrinsic
def find_first_paired_lane(mask: Vector) -> Any:
    """A lane, as `join_halves` was given them, in which a comparison of its results holds."""

    def emit(code: _Emitter, value: Any) -> Any:
        builder = code.builder
        bits = builder.zext(builder.bitcast(value, ir.IntType(8)), ir.IntType(64))
        # Reordering the mask itself would take several shuffles.
        table = bits.type(int.from_bytes(bytes(_PAIRED_LANES), "little"))
        bit_offset = builder.shl(builder.cttz(bits, cgutils.true_bit), bits.type(3))
        return builder.and_(builder.lshr(table, bit_offset), bits.type(7))

    return types.int64, emit


def _define_operator(python_operator: Any, on_floats: str, on_integers: str) -> None:
    is_comparison = not on_floats[0].isalpha()

    @type_callable(python_operator)
    def _(context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            if not isinstance(left, Vector):
                return None
            return Vector(types.boolean, left.lanes) if is_comparison else left

        return result

    @lower_builtin(python_operator, Vector, types.Any)
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = signature.args
        a, b = values[0], _Emitter(context, builder).broadcast(values[1], right, left)
        if not isinstance(left.dtype, types.Float):
            if is_comparison:
                return builder.icmp_signed(on_integers, a, b)
            return getattr(builder, on_integers)(a, b)
        if on_floats == "!=":  # true for NaN, as in Python
            return builder.fcmp_unordered(on_floats, a, b)
        if is_comparison:
            return builder.fcmp_ordered(on_floats, a, b)
        return getattr(builder, on_floats)(a, b)


_define_operator(operator.add, "fadd", "add")
_define_operator(operator.sub, "fsub", "sub")
_define_operator(operator.mul, "fmul", "mul")
_define_operator(operator.and_, "and_", "and_")
_define_operator(operator.or_, "or_", "or_")
_define_operator(operator.lt, "<", "<")
_define_operator(operator.le, "<=", "<=")
_define_operator(operator.gt, ">", ">")
_define_operator(operator.eq, "==", "==")
_define_operator(operator.ne, "!=", "!=")
