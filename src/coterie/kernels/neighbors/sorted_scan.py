"""Nearest neighbors by scanning one sorted column (Friedman, Baskett and Shustek, 1975).

It compiles faster than the k-d tree, and is fast enough for a few hundred queries.
"""

from typing import NamedTuple

import numpy as np

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.jit import kernel
from coterie.kernels.simd.tiles import compute_tile_costs
from coterie.kernels.simd.vector import (
    WIDTH,
    broadcast_scalar,
    load_vector,
    minimum,
    pack_mask,
    reduce_min,
    select_lanes,
)


class SortedRows(NamedTuple):
    """Rows in tiles, sorted by the numeric column `sort_column`."""

    tiles: FloatArray
    row_indices: IntArray  # The original index of the row in each lane
    sort_column: int
    mismatch_costs: FloatArray  # (q,)


@kernel
def scan_nearest_costs(
    rows: SortedRows,
    queries: FloatArray,
    start_tiles: IntArray,
    excluded_rows: IntArray,
    costs: FloatArray,
) -> None:
    """Write to `costs` each query's minimum cost to any row but its entry of `excluded_rows`.

    `start_tiles` holds the tile into which each of `queries` would sort.
    """
    tiles, row_indices, sort_column, mismatch_costs = rows
    for query in range(len(queries)):
        min_costs = broadcast_scalar(np.inf, tiles)
        for direction in (1, -1):
            tile, outer_lane = (
                (start_tiles[query], WIDTH - 1) if direction > 0 else (start_tiles[query] - 1, 0)
            )
            while 0 <= tile < len(tiles):
                tile_costs = compute_tile_costs(tiles, tile, queries, query, False, mismatch_costs)
                is_excluded = load_vector(row_indices, tile * WIDTH) == excluded_rows[query]
                min_costs = select_lanes(is_excluded, min_costs, minimum(min_costs, tile_costs))
                difference = tiles[tile, sort_column, outer_lane] - queries[query, sort_column]
                if pack_mask(min_costs <= difference * difference):  # No later tile can be nearer.
                    break
                tile += direction
        costs[query] = reduce_min(min_costs)
