"""Performance hints to the processor and the compiler. They change no result."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT32 = ir.IntType(32)


@intrinsic
def prefetch_element(_: Any, array: types.Array, offset: types.Integer) -> Any:
    """Prefetch the cache line of the element at `offset`, which may be out of bounds."""

    def generate_code(context, builder, _, args):
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        read_access, max_locality, data_cache = _INT32(0), _INT32(3), _INT32(1)
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [pointer, read_access, max_locality, data_cache])

    return types.none(array, types.intp), generate_code


@intrinsic
def disable_unrolling(_: Any) -> Any:
    """Stop LLVM from unrolling the enclosing loop, which spills accumulators on AMD processors."""

    def generate_code(_, builder, *__):
        signature = ir.FunctionType(ir.VoidType(), [])
        no_op = cgutils.get_or_insert_function(builder.module, signature, "llvm.sideeffect")
        builder.call(no_op, [], attrs=["convergent"])  # LLVM may not duplicate a convergent call.

    return types.none(), generate_code
