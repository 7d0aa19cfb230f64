"""Complete and average linkage costs between clusters, computed from their member rows."""

from typing import NamedTuple

import numpy as np

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.hierarchy.condensed import get_row_offset
from coterie.kernels.jit import inline_kernel, kernel_without_allocation
from coterie.kernels.simd.tiles import compute_tile_costs
from coterie.kernels.simd.vector import (
    WIDTH,
    Vector,
    broadcast_scalar,
    extract_lane,
    load_vector,
    maximum,
    sqrt,
    store_vector,
)


class LinkageMetric(NamedTuple):
    """The distance between two rows, and its aggregation over the members of two clusters."""

    mismatch_costs: FloatArray  # (q,)
    manhattan: bool
    takes_sqrt: bool  # The distance is the square root of the cost.
    uses_maximum: bool  # Complete linkage, instead of average linkage.


class ClusterMembers(NamedTuple):
    """The rows of m clusters, which are sorted by descending size and form batches of `WIDTH`.

    Each cluster of a batch has one lane, and the batch's i-th tile holds the i-th member of each. A
    cluster with fewer members than its batch has tiles repeats its last member, with fraction 0.
    """

    rows: FloatArray  # (n, p + q), sorted by cluster
    row_fractions: FloatArray  # (n,): each row's fraction of its cluster's weight
    row_starts: IntArray  # (m + 1,): each cluster's first row
    tiles: FloatArray  # (tiles, p + q, WIDTH)
    tile_fractions: FloatArray  # (tiles, WIDTH)
    tile_starts: IntArray  # (ceil(m / WIDTH) + 1,): each batch's first tile
    centroids: FloatArray  # (m, p + q): the means, then each code that all members share, else NaN


@kernel_without_allocation
def fill_cluster_members(
    rows: FloatArray,
    q: int,
    fractions: FloatArray,
    labels: IntArray,
    cursors: IntArray,
    members: ClusterMembers,
) -> None:
    """Write to `members` the `rows`, with `q` categorical columns, whose label is not -1.

    `members.row_starts` and `members.tile_starts` are inputs, and `members.centroids` must be zero.
    `cursors` must start as a copy of `members.row_starts`, and is overwritten.
    """
    sorted_rows, row_fractions, row_starts, tiles, tile_fractions, tile_starts, centroids = members
    for row in range(len(rows)):
        cluster = labels[row]
        if cluster >= 0:
            index = cursors[cluster]
            cursors[cluster], row_fractions[index] = index + 1, fractions[row]
            for column in range(rows.shape[1]):
                value = sorted_rows[index, column] = rows[row, column]
                if column < rows.shape[1] - q:
                    centroids[cluster, column] += fractions[row] * value
                else:
                    is_shared = index == row_starts[cluster] or centroids[cluster, column] == value
                    centroids[cluster, column] = value if is_shared else np.nan
    for batch in range(len(tile_starts) - 1):
        for member in range(tile_starts[batch + 1] - tile_starts[batch]):
            tile = tile_starts[batch] + member
            for lane in range(WIDTH):
                cluster = min(batch * WIDTH + lane, len(centroids) - 1)
                unclamped_row = row_starts[cluster] + member
                row = min(unclamped_row, row_starts[cluster + 1] - 1)
                tile_fractions[tile, lane] = row_fractions[row] if row == unclamped_row else 0.0
                for column in range(rows.shape[1]):
                    tiles[tile, column, lane] = sorted_rows[row, column]


@inline_kernel
def compute_linkage_costs(
    members: ClusterMembers, metric: LinkageMetric, cluster: int, batch: int, first_lane: int
) -> Vector:
    """Return the costs from `cluster` to those of `batch`, valid in the lanes from `first_lane`."""
    rows, row_fractions, row_starts, tiles, tile_fractions, tile_starts, _ = members
    first_tile, largest = tile_starts[batch], batch * WIDTH + first_lane
    costs = broadcast_scalar(0, tiles)
    for tile in range(first_tile, first_tile + row_starts[largest + 1] - row_starts[largest]):
        for row in range(row_starts[cluster], row_starts[cluster + 1]):
            distances = compute_tile_costs(
                tiles, tile, rows, row, metric.manhattan, metric.mismatch_costs
            )
            if metric.takes_sqrt:
                distances = sqrt(distances)
            if metric.uses_maximum:
                costs = maximum(costs, distances)
            else:
                pair_fractions = load_vector(tile_fractions, tile * WIDTH) * row_fractions[row]
                costs += distances * pair_fractions
    return costs


@kernel_without_allocation
def fill_cost_matrix(
    members: ClusterMembers, metric: LinkageMetric, start: int, stop: int, matrix: FloatArray
) -> None:
    """Write the rows `start` to `stop` - 1 of the padded condensed `matrix` of linkage costs."""
    cluster_count = len(members.centroids)
    for batch in range(start // WIDTH, len(members.tile_starts) - 1):
        batch_start = batch * WIDTH
        lane_count = min(WIDTH, cluster_count - batch_start)
        for cluster in range(start, min(stop, batch_start + lane_count - 1)):
            first_lane = max(0, cluster + 1 - batch_start)
            costs = compute_linkage_costs(members, metric, cluster, batch, first_lane)
            offset = get_row_offset(cluster, cluster_count) + batch_start
            if lane_count - first_lane == WIDTH:
                store_vector(matrix, offset, costs)
            else:
                for lane in range(first_lane, lane_count):
                    matrix[offset + lane] = extract_lane(costs, lane)
