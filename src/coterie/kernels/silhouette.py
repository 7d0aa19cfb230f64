"""Sums of distances between and within clusters, for the internal validity indices."""

import numpy as np

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.jit import kernel
from coterie.kernels.simd.tiles import compute_quad_costs
from coterie.kernels.simd.vector import (
    WIDTH,
    broadcast_scalar,
    load_vector,
    reduce_sum,
    select_lanes,
    sqrt,
    store_vector,
)

_LANE_INDICES = np.arange(WIDTH, dtype=np.float64)


@kernel
def compute_chunk_distances(
    sorted_rows: tuple[FloatArray, FloatArray, FloatArray],
    chunk_size: int,
    boundaries: IntArray,
    manhattan: bool,
    mismatch_costs: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return weighted sums of the distances from a chunk of one cluster to all later rows.

    Each distance is computed once and counted for both of its rows. No argument is written.

    Parameters
    ----------
    sorted_rows : the rows, their tiles, and each row's fraction of its cluster's weight
        Sorted by cluster, and padded with `WIDTH` rows whose fraction is zero.
    chunk_size : int
        The number of rows in the chunk.
    boundaries : (clusters + 1,)
        The first row of the chunk, then the end of its cluster and of each later cluster.
    manhattan : bool
        Whether the distance is the Manhattan cost, or else the root of the squared Euclidean cost.
    mismatch_costs : (q,)
        The cost of differing in each categorical column.

    Returns
    -------
    within_sums : (chunk_size,)
        Each chunk row's sum over its own cluster, from the start of the chunk on.
    nearest_means : (chunk_size,)
        Each chunk row's minimum mean distance to a later cluster.
    reverse_sums : (n,)
        For each row after the chunk, its sum over the chunk.
    """
    rows, tiles, fractions = sorted_rows
    first = boundaries[0]
    within_sums, nearest_means = np.empty(chunk_size), np.empty(chunk_size)
    reverse_sums = np.zeros(len(fractions))
    sums, chunk_fractions = np.zeros((chunk_size + 3) * WIDTH), np.zeros(chunk_size + 3)
    for row in range(chunk_size):
        chunk_fractions[row] = fractions[first + row]
    for cluster in range(len(boundaries) - 1):
        start, stop = boundaries[cluster], boundaries[cluster + 1]
        for tile in range(start // WIDTH, (stop - 1) // WIDTH + 1):
            tile_start = tile * WIDTH
            lanes = load_vector(_LANE_INDICES, 0)
            in_cluster = (lanes > start - tile_start - 1) & (lanes < stop - tile_start)
            fraction = select_lanes(in_cluster, load_vector(fractions, tile_start), 0.0)
            reverse_sum = broadcast_scalar(0, tiles)
            for row in range(0, chunk_size, 4):
                quad = first + row, first + row + 1, first + row + 2, first + row + 3
                # The distances from four rows of the chunk to the rows of the tile.
                d0, d1, d2, d3 = compute_quad_costs(
                    tiles, tile, rows, quad, manhattan, mismatch_costs
                )
                if not manhattan:
                    d0, d1, d2, d3 = sqrt(d0), sqrt(d1), sqrt(d2), sqrt(d3)
                reverse_sum += d0 * chunk_fractions[row] + d1 * chunk_fractions[row + 1]
                reverse_sum += d2 * chunk_fractions[row + 2] + d3 * chunk_fractions[row + 3]
                offset = row * WIDTH
                store_vector(sums, offset, load_vector(sums, offset) + d0 * fraction)
                store_vector(
                    sums, offset + WIDTH, load_vector(sums, offset + WIDTH) + d1 * fraction
                )
                store_vector(
                    sums, offset + 2 * WIDTH, load_vector(sums, offset + 2 * WIDTH) + d2 * fraction
                )
                store_vector(
                    sums, offset + 3 * WIDTH, load_vector(sums, offset + 3 * WIDTH) + d3 * fraction
                )
            store_vector(reverse_sums, tile_start, reverse_sum)
        for row in range(chunk_size):
            mean = reduce_sum(load_vector(sums, row * WIDTH))
            store_vector(sums, row * WIDTH, broadcast_scalar(0, sums))
            if cluster == 0:
                within_sums[row], nearest_means[row] = mean, np.inf
            else:
                nearest_means[row] = min(nearest_means[row], mean)
    return within_sums, nearest_means, reverse_sums


@kernel
def sum_centroid_deviations(
    numbers: FloatArray, labels: IntArray, weights: FloatArray, centroids: FloatArray
) -> FloatArray:
    """Return each cluster's weighted sums (k, 2p + 2) of its rows' deviations from its centroid.

    The columns hold p deviations, p squared deviations, the Euclidean distance and the weight.
    Rows with a negative label are skipped. Empty `weights` give every row the weight 1.
    """
    k, p = centroids.shape
    sums = np.zeros((k, 2 * p + 2))
    for row in range(len(numbers)):
        label, weight, cost = labels[row], weights[row] if len(weights) else 1.0, 0.0
        if label >= 0:
            for column in range(p):
                deviation = numbers[row, column] - centroids[label, column]
                sums[label, column] += weight * deviation
                sums[label, p + column] += weight * deviation * deviation
                cost += deviation * deviation
            sums[label, 2 * p] += weight * np.sqrt(cost)
            sums[label, 2 * p + 1] += weight
    return sums
