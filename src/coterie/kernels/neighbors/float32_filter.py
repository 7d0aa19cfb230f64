"""A float32 filter for rows of many columns. It prunes most Euclidean pairs at a sixth of the cost.

It uses the dot-product expansion, which is inexact, and subtracts its own rounding error, so its
results are always lower bounds. The pairs that it does not prune are computed exactly.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from coterie.array_types import FloatArray
from coterie.kernels.jit import inline_kernel, kernel_without_allocation
from coterie.kernels.simd.vector import (
    HAS_AVX512,
    WIDTH,
    Vector,
    broadcast_scalar,
    load_vector,
    maximum,
    minimum,
    select_lanes,
    store_vector,
)

_MAX_SCALED_VALUE = 1e12  # Clipping to this keeps squares finite, and never increases a distance.
# The error of a cost, relative to its terms, is less than (column count + 8) times this.
ROUNDING_ERROR = 4 * 2.0**-23
_UNDERFLOW_ERROR = 1e-30  # Exceeds the sum of all products that round to zero.
_UNROLL = 8 if HAS_AVX512 else 4  # Enough accumulators to hide latency without spilling.


class Float32Filter(NamedTuple):
    """Rows in float32: x = `(numbers - center) / scale`, then the codes, then |x|² / 2."""

    tiles: FloatArray  # (tiles, p + q + 1, WIDTH) float32; empty if the filter would save no time
    center: FloatArray  # (p,)
    scale: float
    mismatch_costs: FloatArray  # (q,) float32: half of each scaled cost, minus its rounding error


@intrinsic
def _convert_precision(_: Any, vector: Vector) -> Any:
    """Convert a float64 `vector` to float32, or a float32 `vector` to float64."""
    is_float64 = vector.dtype == types.float64
    return_type = Vector(types.float32 if is_float64 else types.float64)

    def generate_code(context, builder, _, args):
        convert = ir.IRBuilder.fptrunc if is_float64 else ir.IRBuilder.fpext
        return convert(builder, args[0], context.get_value_type(return_type))

    return return_type(vector), generate_code


@inline_kernel
def convert_tile(
    float32_filter: Float32Filter, tiles: FloatArray, offset: int, out: FloatArray, out_offset: int
) -> None:
    """Write the filter's form of the tile at element `offset` of `tiles` to `out[out_offset:]`."""
    p = len(float32_filter.center)
    column_count = len(float32_filter.center) + len(float32_filter.mismatch_costs)
    for column in range(p, column_count):
        codes = _convert_precision(load_vector(tiles, offset + column * WIDTH))
        store_vector(out, out_offset + column * WIDTH, codes)
    squared_norms = broadcast_scalar(0, out)
    for column in range(p):
        centered = load_vector(tiles, offset + column * WIDTH) - float32_filter.center[column]
        scaled = centered * (1 / float32_filter.scale)
        values = _convert_precision(minimum(maximum(scaled, -_MAX_SCALED_VALUE), _MAX_SCALED_VALUE))
        store_vector(out, out_offset + column * WIDTH, values)
        squared_norms += values * values
    half_norms = squared_norms * (0.5 - (column_count + 8) * ROUNDING_ERROR / 2) - _UNDERFLOW_ERROR
    store_vector(out, out_offset + column_count * WIDTH, half_norms)


@kernel_without_allocation
def fill_filter_tiles(float32_filter: Float32Filter, tiles: FloatArray) -> None:
    """Write `float32_filter.tiles` from the float64 `tiles`."""
    tile_size, filter_tile_size = tiles.shape[1] * WIDTH, float32_filter.tiles.shape[1] * WIDTH
    for tile in range(len(tiles)):
        convert_tile(
            float32_filter, tiles, tile * tile_size, float32_filter.tiles, tile * filter_tile_size
        )


@inline_kernel
def compute_filter_bounds(float32_filter: Float32Filter, tile: int, packet: FloatArray) -> Vector:
    """Return, for each query of the converted `packet`, a lower bound on its costs to `tile`."""
    p, tiles = len(float32_filter.center), float32_filter.tiles
    column_count = p + len(float32_filter.mismatch_costs)
    min_costs = broadcast_scalar(np.inf, tiles)
    for row in range(0, WIDTH, _UNROLL):
        # One dot product per row. If `_UNROLL` is 4, the compiler removes the unused last four.
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = broadcast_scalar(0, tiles)
        for column in range(p):
            queries = load_vector(packet, column * WIDTH)
            s0 += queries * tiles[tile, column, row]
            s1 += queries * tiles[tile, column, row + 1]
            s2 += queries * tiles[tile, column, row + 2]
            s3 += queries * tiles[tile, column, row + 3]
            s4 += queries * tiles[tile, column, row + (4 % _UNROLL)]
            s5 += queries * tiles[tile, column, row + (5 % _UNROLL)]
            s6 += queries * tiles[tile, column, row + (6 % _UNROLL)]
            s7 += queries * tiles[tile, column, row + (7 % _UNROLL)]
        for column in range(p, column_count):
            queries = load_vector(packet, column * WIDTH)
            cost = float32_filter.mismatch_costs[column - p]
            s0 = select_lanes(queries == tiles[tile, column, row], s0, s0 - cost)
            s1 = select_lanes(queries == tiles[tile, column, row + 1], s1, s1 - cost)
            s2 = select_lanes(queries == tiles[tile, column, row + 2], s2, s2 - cost)
            s3 = select_lanes(queries == tiles[tile, column, row + 3], s3, s3 - cost)
            s4 = select_lanes(queries == tiles[tile, column, row + (4 % _UNROLL)], s4, s4 - cost)
            s5 = select_lanes(queries == tiles[tile, column, row + (5 % _UNROLL)], s5, s5 - cost)
            s6 = select_lanes(queries == tiles[tile, column, row + (6 % _UNROLL)], s6, s6 - cost)
            s7 = select_lanes(queries == tiles[tile, column, row + (7 % _UNROLL)], s7, s7 - cost)
        products = (s0, s1, s2, s3, s4, s5, s6, s7)
        for index in range(_UNROLL):
            min_costs = minimum(min_costs, tiles[tile, column_count, row + index] - products[index])
    half_costs = _convert_precision(min_costs + load_vector(packet, column_count * WIDTH))
    return half_costs * (2 * float32_filter.scale**2)
