"""Tiles: `WIDTH` rows stored in column-major order, so that one instruction processes them all.

A row holds its p numeric values and then its q category codes, all as floats. `mismatch_costs`
(q,) holds the cost of differing in each categorical column, and its length determines q.
"""

import numpy as np

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.jit import inline_kernel, kernel
from coterie.kernels.simd.intrinsics import disable_unrolling
from coterie.kernels.simd.vector import (
    WIDTH,
    Vector,
    absolute,
    broadcast_scalar,
    get_subvector_width,
    join_subvectors,
    load_columns,
    load_subvector,
    load_vector,
    make_zero_subvector,
    select_lanes,
    store_vector,
)

RowQuad = tuple[int, int, int, int]
VectorQuad = tuple[Vector, Vector, Vector, Vector]


@inline_kernel
def gather_tile(numbers: FloatArray, rows: IntArray, out: FloatArray, start: int) -> None:
    """Write `numbers[rows].T` to `out[:, start : start + WIDTH]`. `numbers` may have any layout."""
    p, stride = out.shape
    if p < 4 or not numbers.flags.c_contiguous:
        for column in range(p):
            for lane in range(WIDTH):
                out[column, np.uintp(start + lane)] = numbers[np.uintp(rows[lane]), column]
        return
    for next_column in range(0, p, 4):
        column = min(next_column, p - 4)  # The last four columns may overlap the previous four.
        values0, values1, values2, values3 = load_columns(numbers, rows, column)
        store_vector(out, start + column * stride, values0)
        store_vector(out, start + (column + 1) * stride, values1)
        store_vector(out, start + (column + 2) * stride, values2)
        store_vector(out, start + (column + 3) * stride, values3)


@kernel
def fill_tiles(rows: FloatArray, tiles: FloatArray) -> None:
    """Write `rows` (n, columns) to `tiles` (ceil(n / WIDTH), columns, WIDTH)."""
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            tiles[row // WIDTH, column, row % WIDTH] = rows[row, column]


def make_tiles(rows: FloatArray, padding: float = np.inf) -> FloatArray:
    """Return `rows` (n, columns) as tiles, with `padding` in the unused lanes of the last tile."""
    tiles = np.empty((-(-len(rows) // WIDTH), rows.shape[1], WIDTH), rows.dtype)
    tiles[-1:] = padding
    fill_tiles(rows, tiles)
    return tiles


@inline_kernel
def compute_tile_costs(
    tiles: FloatArray,
    tile: int,
    rows: FloatArray,
    row: int,
    manhattan: bool,
    mismatch_costs: FloatArray,
) -> Vector:
    """Return the costs from `rows[row]` to the rows of `tiles[tile]`.

    A cost sums squared differences, or absolute ones if `manhattan`, and mismatch costs.
    Subtracting before squaring avoids the cancellation of the dot-product expansion.
    """
    column_count = rows.shape[1]
    p = column_count - len(mismatch_costs)
    offset = tile * column_count * WIDTH
    costs = broadcast_scalar(0, tiles)
    if manhattan:
        for column in range(p):
            costs += absolute(load_vector(tiles, offset + column * WIDTH) - rows[row, column])
    else:
        for column in range(p):
            differences = load_vector(tiles, offset + column * WIDTH) - rows[row, column]
            costs += differences * differences
    for column in range(p, column_count):
        is_match = load_vector(tiles, offset + column * WIDTH) == rows[row, column]
        costs = select_lanes(is_match, costs, costs + mismatch_costs[column - p])
    return costs


@inline_kernel
def compute_subvector_costs(
    tiles: FloatArray, offset: int, rows: FloatArray, quad: RowQuad, p: int, manhattan: bool
) -> VectorQuad:
    """Return the costs over `p` numeric columns from the rows `quad` to one subvector of a tile.

    `offset` is the subvector's first element in `tiles`. Four independent accumulators hide the
    latency of the additions and share each load.
    """
    row0, row1, row2, row3 = quad
    costs0 = costs1 = costs2 = costs3 = make_zero_subvector(tiles)
    for column in range(p if manhattan else 0):
        disable_unrolling()
        values = load_subvector(tiles, offset + column * WIDTH)
        costs0 += absolute(values - rows[row0, column])
        costs1 += absolute(values - rows[row1, column])
        costs2 += absolute(values - rows[row2, column])
        costs3 += absolute(values - rows[row3, column])
    for column in range(0 if manhattan else p):
        disable_unrolling()
        values = load_subvector(tiles, offset + column * WIDTH)
        delta0, delta1 = values - rows[row0, column], values - rows[row1, column]
        delta2, delta3 = values - rows[row2, column], values - rows[row3, column]
        costs0, costs1 = costs0 + delta0 * delta0, costs1 + delta1 * delta1
        costs2, costs3 = costs2 + delta2 * delta2, costs3 + delta3 * delta3
    return costs0, costs1, costs2, costs3


@inline_kernel
def compute_quad_costs(
    tiles: FloatArray,
    tile: int,
    rows: FloatArray,
    quad: RowQuad,
    manhattan: bool,
    mismatch_costs: FloatArray,
) -> VectorQuad:
    """Return `compute_tile_costs` for each of the four rows `quad`. A NaN code matches any code."""
    (row0, row1, row2, row3), column_count = quad, rows.shape[1]
    p, offset = column_count - len(mismatch_costs), tile * column_count * WIDTH
    low = high = compute_subvector_costs(tiles, offset, rows, quad, p, manhattan)
    if get_subvector_width(tiles) < WIDTH:
        high = compute_subvector_costs(
            tiles, offset + get_subvector_width(tiles), rows, quad, p, manhattan
        )
    costs0, costs1 = join_subvectors(low[0], high[0]), join_subvectors(low[1], high[1])
    costs2, costs3 = join_subvectors(low[2], high[2]), join_subvectors(low[3], high[3])
    for column in range(p, column_count):
        codes, cost = load_vector(tiles, offset + column * WIDTH), mismatch_costs[column - p]
        costs0 = select_lanes(codes != rows[row0, column], costs0 + cost, costs0)
        costs1 = select_lanes(codes != rows[row1, column], costs1 + cost, costs1)
        costs2 = select_lanes(codes != rows[row2, column], costs2 + cost, costs2)
        costs3 = select_lanes(codes != rows[row3, column], costs3 + cost, costs3)
    return costs0, costs1, costs2, costs3
