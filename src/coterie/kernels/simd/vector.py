"""Explicit SIMD: a Numba type that holds `WIDTH` numbers in vector registers.

LLVM lowers it to AVX-512, AVX2 or NEON. Arithmetic and comparisons are elementwise, and a scalar
operand is cast and broadcast, as in `load_vector(tile, offset) - centroid[column]`. An offset
counts elements from the start of a C-contiguous array of any shape. Elementwise functions have
NumPy's names.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16  # The number of lanes in a vector.
HAS_AVX512 = "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features())
# The registers of AVX-512, AVX2 and NEON each hold at least eight subvectors of this size.
_SUBVECTOR_BITS = 1024 if HAS_AVX512 else 512
_INT32 = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of `WIDTH` floats, integers or Booleans. A subvector may have fewer lanes."""

    def __init__(self, dtype: types.Type, lane_count: int = WIDTH) -> None:
        self.dtype, self.lane_count = dtype, lane_count
        super().__init__(f"Vector({dtype}, {lane_count})")

    @property
    def mask_type(self) -> "Vector":
        """The type that results from comparing vectors of this type."""
        return Vector(types.boolean, self.lane_count)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """The representation of a `Vector` as an LLVM vector."""

    def __init__(self, manager: Any, vector_type: Vector) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lane_count))


def _emit_broadcast(
    context: Any, builder: Any, value: Any, value_type: types.Type, vector_type: Vector
) -> Any:
    """Cast a scalar `value` and repeat it in every lane. A vector is returned unchanged."""
    if isinstance(value_type, Vector):
        return value
    undefined = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    first_lane = builder.insert_element(undefined, scalar, _INT32(0))
    return _emit_shuffle(builder, first_lane, undefined, [0] * vector_type.lane_count)


def _emit_shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Select `lanes` from the concatenation of the vectors `first` and `second`."""
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(list(lanes)))


def _find_vector_type(*operands: types.Type) -> Vector | None:
    """Return the type of the non-scalar `operands` if it is a single `Vector` type, else None."""
    non_scalars = {operand for operand in operands if not isinstance(operand, types.Number)}
    is_one_vector = len(non_scalars) == 1 and isinstance(next(iter(non_scalars)), Vector)
    return non_scalars.pop() if is_one_vector else None


def _emit_vector_pointer(
    context: Any,
    builder: Any,
    array_type: types.Array,
    array: Any,
    offset: Any,
    lane_count: int = WIDTH,
) -> Any:
    """Return a pointer to `lane_count` elements at `offset`, checked if bounds checking is on."""
    view = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for index in (offset, builder.add(offset, offset.type(lane_count - 1))):
            cgutils.do_boundscheck(context, builder, index, view.nitems)
    llvm_type = ir.VectorType(context.get_value_type(array_type.dtype), lane_count)
    return builder.bitcast(builder.gep(view.data, [offset]), llvm_type.as_pointer())


def _emit_intrinsic_call(builder: Any, name: str, return_type: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name`, overloaded on the type of the last of `args`."""
    overload_type = args[-1].type
    suffix = getattr(overload_type, "element", overload_type).intrinsic_name
    if isinstance(overload_type, ir.VectorType):
        suffix = f"v{overload_type.count}{suffix}"
    signature = ir.FunctionType(return_type, [argument.type for argument in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, args)


def _define_load(array: types.Array, lane_count: int) -> Any:
    """Return the signature and the code generator of an unaligned load of `lane_count` elements."""

    def generate_code(context, builder, _, args):
        return builder.load(
            _emit_vector_pointer(context, builder, array, *args, lane_count), align=1
        )

    return Vector(array.dtype, lane_count)(array, types.intp), generate_code


def _count_subvector_lanes(like: types.Array) -> int:
    return min(WIDTH, _SUBVECTOR_BITS // like.dtype.bitwidth)


@intrinsic
def load_vector(_: Any, array: types.Array, offset: types.Integer) -> Any:
    """Load `WIDTH` elements of `array`, starting at `offset`."""
    return _define_load(array, WIDTH)


@intrinsic
def load_subvector(_: Any, array: types.Array, offset: types.Integer) -> Any:
    """Load `get_subvector_width(array)` elements of `array`, starting at `offset`."""
    return _define_load(array, _count_subvector_lanes(array))


@intrinsic
def get_subvector_width(_: Any, like: types.Array) -> Any:
    """Return `WIDTH`, or half of it if four accumulators of the dtype of `like` would spill."""
    return types.intp(like), lambda context, *_: context.get_constant(
        types.intp, _count_subvector_lanes(like)
    )


@intrinsic
def make_zero_subvector(_: Any, like: types.Array) -> Any:
    """Return a subvector of zeros with the dtype of `like`."""
    vector_type = Vector(like.dtype, _count_subvector_lanes(like))
    return vector_type(like), lambda context, *_: context.get_value_type(vector_type)(None)


@intrinsic
def join_subvectors(_: Any, low: Vector, high: Vector) -> Any:
    """Return the first `WIDTH` lanes of the concatenation of `low` and `high`."""

    def generate_code(_, builder, __, args):
        return _emit_shuffle(builder, *args, range(WIDTH))

    return Vector(low.dtype)(low, high), generate_code


@intrinsic
def load_columns(_: Any, array: types.Array, rows: types.Array, start: types.Integer) -> Any:
    """Load `array[rows, start : start + 4]`, for `WIDTH` `rows`, as one vector per column."""

    def generate_code(context, builder, _, args):
        shape = context.make_array(array)(context, builder, args[0]).shape
        column_count = builder.extract_value(shape, 1)
        row_indices = context.make_array(rows)(context, builder, args[1]).data
        shuffle = partial(_emit_shuffle, builder)

        def load_rows(lanes):
            """Load four elements from the row of each of `lanes`, and concatenate them."""
            if half := len(lanes) // 2:
                return shuffle(load_rows(lanes[:half]), load_rows(lanes[half:]), range(8 * half))
            row = builder.load(builder.gep(row_indices, [_INT32(lanes[0])]))
            offset = builder.add(builder.mul(row, column_count), args[2])
            return builder.load(
                _emit_vector_pointer(context, builder, array, args[0], offset, 4), align=1
            )

        def exchange_lanes(first, second, bit):
            """Apply one of the two stages of a 4 × 4 transposition to each group of four lanes."""
            low = [lane + WIDTH - bit if lane & bit else lane for lane in range(WIDTH)]
            return shuffle(first, second, low), shuffle(first, second, [lane + bit for lane in low])

        v0, v1, v2, v3 = (load_rows(range(lane, WIDTH, 4)) for lane in range(4))
        (v0, v1), (v2, v3) = exchange_lanes(v0, v1, 1), exchange_lanes(v2, v3, 1)
        (v0, v2), (v1, v3) = exchange_lanes(v0, v2, 2), exchange_lanes(v1, v3, 2)
        return context.make_tuple(builder, return_type, [v0, v1, v2, v3])

    return_type = types.UniTuple(Vector(array.dtype), 4)
    return return_type(array, types.intp[::1], types.intp), generate_code


@intrinsic
def store_vector(_: Any, array: types.Array, offset: types.Integer, vector: Vector) -> Any:
    """Write `vector`, which must have the dtype of `array`, to `array`, starting at `offset`."""

    def generate_code(context, builder, _, args):
        pointer = _emit_vector_pointer(context, builder, array, *args[:2], vector.lane_count)
        builder.store(args[2], pointer, align=1)

    return types.none(array, types.intp, Vector(array.dtype, vector.lane_count)), generate_code


@intrinsic
def broadcast_scalar(_: Any, scalar: types.Number, like: types.Array | Vector) -> Any:
    """Return a vector with `scalar` in every lane, cast to the dtype of `like`."""
    vector_type = Vector(like.dtype)

    def generate_code(context, builder, _, args):
        return _emit_broadcast(context, builder, args[0], scalar, vector_type)

    return vector_type(scalar, like), generate_code


@intrinsic
def extract_lane(_: Any, vector: Vector, lane: types.Integer) -> Any:
    """Return the element of `vector` at the index `lane`."""

    def generate_code(_, builder, __, args):
        return builder.extract_element(*args)

    return vector.dtype(vector, types.intp), generate_code


@intrinsic
def select_lanes(_: Any, mask: Vector, if_true: types.Type, if_false: types.Type) -> Any:
    """Return `np.where(mask, if_true, if_false)`. One of the two operands may be a scalar."""
    vector_type = _find_vector_type(if_true, if_false)

    def generate_code(context, builder, _, args):
        true_value = _emit_broadcast(context, builder, args[1], if_true, vector_type)
        false_value = _emit_broadcast(context, builder, args[2], if_false, vector_type)
        return builder.select(args[0], true_value, false_value)

    return vector_type(vector_type.mask_type, if_true, if_false), generate_code


@intrinsic
def pack_mask(_: Any, mask: Vector) -> Any:
    """Return `mask` as an integer bitmask, with lane 0 in the lowest bit."""

    def generate_code(context, builder, _, args):
        packed = builder.bitcast(args[0], ir.IntType(WIDTH))
        return builder.zext(packed, context.get_value_type(types.intp))

    return types.intp(Vector(types.boolean)), generate_code


@intrinsic
def sqrt(_: Any, vector: Vector) -> Any:
    """Return the square root of each lane."""

    def generate_code(_, builder, __, args):
        return _emit_intrinsic_call(builder, "sqrt", args[0].type, *args)

    return vector(vector), generate_code


@intrinsic
def absolute(_: Any, vector: Vector) -> Any:
    """Return the absolute value of each lane."""

    def generate_code(_, builder, __, args):
        return _emit_intrinsic_call(builder, "fabs", args[0].type, *args)

    return vector(vector), generate_code


def _define_reduction(emit_instruction: Callable[..., Any]) -> Any:
    """Return an intrinsic that reduces all lanes to a scalar, pairwise and in a fixed order."""

    @intrinsic
    def reduce_lanes(_, vector):
        def generate_code(_, builder, __, args):
            reduced, stride = args[0], WIDTH // 2
            while stride:
                swapped = _emit_shuffle(
                    builder, reduced, reduced, [lane ^ stride for lane in range(WIDTH)]
                )
                reduced = emit_instruction(builder, swapped, reduced)
                stride //= 2
            return builder.extract_element(reduced, _INT32(0))

        return vector.dtype(vector), generate_code

    return reduce_lanes


def _define_binary(
    emit_instruction: Callable[..., Any], *operators: Any, returns_mask: bool = False
) -> Any:
    """Return `emit_instruction(builder, left, right)` as an intrinsic overloading `operators`."""

    @intrinsic
    def apply_instruction(_, left, right):
        vector_type = _find_vector_type(left, right)

        def generate_code(context, builder, _, args):
            left_value = _emit_broadcast(context, builder, args[0], left, vector_type)
            right_value = _emit_broadcast(context, builder, args[1], right, vector_type)
            return emit_instruction(builder, left_value, right_value)

        return (vector_type.mask_type if returns_mask else vector_type)(left, right), generate_code

    def resolve_overload(left, right):
        if _find_vector_type(left, right):
            return lambda left, right: apply_instruction(left, right)
        return None

    for python_operator in operators:
        overload(python_operator, jit_options={"forceinline": True})(resolve_overload)
    return apply_instruction


def _is_integer(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _make_arithmetic(opcode: str) -> Callable[..., Any]:
    """Return the emitter of `opcode`. LLVM may contract its float form to a fused multiply-add."""

    def emit_instruction(builder, left, right):
        if _is_integer(left):
            return getattr(builder, opcode)(left, right)
        return getattr(builder, f"f{opcode}")(left, right, flags=["contract"])

    return emit_instruction


def _make_comparison(symbol: str) -> Callable[..., Any]:
    """Return the emitter of the comparison `symbol`. Every comparison with NaN is false."""

    def emit_instruction(builder, left, right):
        return (builder.icmp_signed if _is_integer(left) else builder.fcmp_ordered)(
            symbol, left, right
        )

    return emit_instruction


def _make_selection(symbol: str) -> Callable[..., Any]:
    """Return the emitter that selects `left` where the comparison `symbol` holds, else `right`."""

    def emit_instruction(builder, left, right):
        return builder.select(_make_comparison(symbol)(builder, left, right), left, right)

    return emit_instruction


_define_binary(_make_arithmetic("add"), operator.add, operator.iadd)
_define_binary(_make_arithmetic("sub"), operator.sub, operator.isub)
_define_binary(_make_arithmetic("mul"), operator.mul, operator.imul)
_define_binary(_make_arithmetic("div"), operator.truediv)
_define_binary(ir.IRBuilder.and_, operator.and_)
_define_binary(ir.IRBuilder.or_, operator.or_)
_define_binary(_make_comparison("<"), operator.lt, returns_mask=True)
_define_binary(_make_comparison("<="), operator.le, returns_mask=True)
_define_binary(_make_comparison(">"), operator.gt, returns_mask=True)
_define_binary(_make_comparison("=="), operator.eq, returns_mask=True)
_define_binary(_make_comparison("!="), operator.ne, returns_mask=True)
minimum = _define_binary(_make_selection("<"))
maximum = _define_binary(_make_selection(">"))
reduce_sum = _define_reduction(ir.IRBuilder.fadd)
reduce_min = _define_reduction(_make_selection("<"))
