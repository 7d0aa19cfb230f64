"""`exp` and `log` of float64 vectors, for which LLVM would call the C library once per lane."""

import math
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from coterie.kernels.jit import inline_kernel
from coterie.kernels.simd.vector import (
    WIDTH,
    Vector,
    broadcast_scalar,
    maximum,
    pack_mask,
    select_lanes,
)

# Adding this rounds to an integer, and leaves that integer as a biased exponent in the low bits.
_ROUNDING_OFFSET = 1.5 * 2.0**52 + 1023
# Taylor coefficients, from the highest power down, for Horner's rule.
_EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_ARTANH_COEFFICIENTS = tuple(1 / power for power in range(17, 0, -2))
# exp(-460) is 1e-200. Smaller results lead to subnormal products, which are slow.
_MIN_EXP_ARGUMENT = -460.0


@intrinsic
def _shift_into_exponent(_: Any, vector: Vector) -> Any:
    """Return the power of two whose biased exponent is in the low bits of each lane."""

    def generate_code(_, builder, __, args):
        integer_type = ir.VectorType(ir.IntType(64), WIDTH)
        shifted = builder.shl(
            builder.bitcast(args[0], integer_type), ir.Constant(integer_type, [52] * WIDTH)
        )
        return builder.bitcast(shifted, args[0].type)

    return vector(vector), generate_code


@inline_kernel
def exp(values: Vector) -> Vector:
    """Return the exponential of `values` <= 0, to about 13 digits; 0 up to `_MIN_EXP_ARGUMENT`."""
    rounded = maximum(values, _MIN_EXP_ARGUMENT) * (1 / math.log(2)) + _ROUNDING_OFFSET
    remainder = values - (rounded - _ROUNDING_OFFSET) * math.log(2)
    series = broadcast_scalar(0, values)
    for coefficient in _EXP_COEFFICIENTS:
        series = series * remainder + coefficient
    return select_lanes(values > _MIN_EXP_ARGUMENT, series * _shift_into_exponent(rounded), 0.0)


@inline_kernel
def log(values: Vector) -> Vector:
    """Return the natural logarithm of finite `values` >= 1, in time proportional to the result."""
    exponents = broadcast_scalar(0, values)
    while pack_mask(values > math.sqrt(2)):
        exponents = select_lanes(values > math.sqrt(2), exponents + 1, exponents)
        values = select_lanes(values > math.sqrt(2), values * 0.5, values)
    ratio = (values - 1) / (values + 1)  # log(x) = 2 artanh((x - 1) / (x + 1))
    series = broadcast_scalar(0, values)
    for coefficient in _ARTANH_COEFFICIENTS:
        series = series * (ratio * ratio) + coefficient
    return exponents * math.log(2) + 2 * ratio * series
