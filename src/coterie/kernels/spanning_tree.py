"""Prim's (1957) algorithm: add the row with the cheapest edge to the tree, n - 1 times."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.hierarchy.condensed import get_row_offset
from coterie.kernels.jit import inline_kernel, kernel
from coterie.kernels.simd.tiles import compute_tile_costs, fill_tiles
from coterie.kernels.simd.vector import (
    WIDTH,
    Vector,
    absolute,
    broadcast_scalar,
    extract_lane,
    load_vector,
    maximum,
    minimum,
    pack_mask,
    reduce_min,
    select_lanes,
    store_vector,
)

LaneMinima = tuple[Vector, Vector]  # Per lane: the minimum cost so far, and its tile's first row.


@inline_kernel
def _relax_edges(
    new_costs: Vector, row: int, edges: tuple[IntArray, FloatArray], start: int, minima: LaneMinima
) -> LaneMinima:
    """Relax the edges from `row`, just added to the tree, to the `WIDTH` rows from `start` on.

    Writes `edges`, the source and cost of each row's cheapest edge. Returns the updated `minima`.
    """
    (sources, costs), (min_costs, tile_starts) = edges, minima
    edge_costs = load_vector(costs, start)
    store_vector(
        sources, start, select_lanes(new_costs < edge_costs, row, load_vector(sources, start))
    )
    edge_costs = minimum(new_costs, edge_costs)
    store_vector(costs, start, edge_costs)
    return minimum(edge_costs, min_costs), select_lanes(edge_costs < min_costs, start, tile_starts)


@inline_kernel
def _get_argmin(minima: LaneMinima) -> int:
    """Return the index of the minimum cost over all lanes."""
    min_costs, tile_starts = minima
    lane = trailing_zeros(pack_mask(min_costs == reduce_min(min_costs)))
    return extract_lane(tile_starts, lane) + lane


@kernel
def run_prim_on_rows(
    rows: FloatArray,
    manhattan: bool,
    mismatch_costs: FloatArray,
    pairs: IntArray,
    pair_costs: FloatArray,
) -> None:
    """Write the minimum spanning tree of `rows` to `pairs` (n - 1, 2) and `pair_costs` (n - 1,).

    The rows that are not yet in the tree stay contiguous at the front of a tiled copy.
    """
    padded_count, selected = len(rows) + -len(rows) % WIDTH, len(rows) - 1
    tiles = np.full((padded_count // WIDTH, rows.shape[1], WIDTH), np.inf)
    costs = np.full(padded_count, np.inf)
    sources, targets = np.zeros(padded_count, np.int32), np.arange(padded_count)
    fill_tiles(rows, tiles)
    for remaining in range(len(rows) - 1, 0, -1):
        row = targets[selected]
        # Remove the selected row by moving the last remaining row to its index.
        sources[selected], targets[selected] = sources[remaining], targets[remaining]
        costs[selected], costs[remaining] = costs[remaining], np.inf
        for column in range(rows.shape[1]):
            tiles[selected // WIDTH, column, selected % WIDTH] = rows[targets[selected], column]
            tiles[remaining // WIDTH, column, remaining % WIDTH] = np.inf
        minima = broadcast_scalar(np.inf, costs), broadcast_scalar(0, sources)
        for start in range(0, remaining, WIDTH):
            new_costs = compute_tile_costs(
                tiles, start // WIDTH, rows, row, manhattan, mismatch_costs
            )
            minima = _relax_edges(new_costs, row, (sources, costs), start, minima)
        selected = _get_argmin(minima)
        pairs[remaining - 1, 0], pairs[remaining - 1, 1] = sources[selected], targets[selected]
        pair_costs[remaining - 1] = costs[selected]


@kernel
def run_prim_on_matrix(distances: FloatArray, pairs: IntArray, pair_costs: FloatArray) -> None:
    """Write the minimum spanning tree of `distances` to `pairs` (n - 1, 2) and `pair_costs`.

    `distances` is condensed and unpadded. It is read by column, so it should fit in the CPU cache.
    Distances are made absolute, as rounding can leave them just below zero.
    """
    row_count, row = len(pair_costs) + 1, 0
    padded_count = row_count + -row_count % WIDTH
    remaining_rows, row_offsets = np.arange(row_count), np.empty(row_count, np.intp)
    sources, costs = np.zeros(padded_count, np.int32), np.full(padded_count, np.inf)
    row_distances = np.full(padded_count, np.inf)
    cost_floors = np.zeros(padded_count)  # Infinite for rows in the tree, which excludes them.
    for other in range(row_count):
        row_offsets[other] = get_row_offset(other, row_count) - WIDTH
    for edge in range(row_count - 1):
        costs[row] = cost_floors[row] = np.inf
        index, other = edge, remaining_rows[edge]
        while other != row:  # Remove `row` by shifting the earlier remaining rows up by one.
            row_distances[np.uintp(other)] = distances[np.uintp(row_offsets[np.uintp(other)] + row)]
            index += 1
            remaining_rows[np.uintp(index)], other = other, remaining_rows[np.uintp(index)]
        row_offset = row_offsets[row]
        for later_row in range(row + 1, row_count):
            row_distances[np.uintp(later_row)] = distances[np.uintp(row_offset + later_row)]
        minima = broadcast_scalar(np.inf, costs), broadcast_scalar(0, sources)
        for start in range(0, padded_count, WIDTH):
            new_costs = maximum(
                absolute(load_vector(row_distances, start)), load_vector(cost_floors, start)
            )
            minima = _relax_edges(new_costs, row, (sources, costs), start, minima)
        row = _get_argmin(minima)
        pairs[edge, 0], pairs[edge, 1], pair_costs[edge] = sources[row], row, costs[row]
