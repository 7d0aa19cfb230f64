"""The two passes of greedy k-means++ (Arthur and Vassilvitskii, 2007) and related initializers."""

from typing import NamedTuple

import numpy as np

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.centroid.nearest import fill_numeric_costs
from coterie.kernels.jit import kernel
from coterie.kernels.simd.vector import (
    WIDTH,
    load_vector,
    minimum,
    reduce_sum,
    select_lanes,
    store_vector,
)


class CandidatePool(NamedTuple):
    """The rows from which centroids are selected, in t tiles. Padding lanes have zero weight."""

    tiles: FloatArray  # (t, p + q, WIDTH), with category codes as floats
    weights: FloatArray  # (t * WIDTH,), in the dtype of `tiles`
    mismatch_costs: FloatArray  # (q,), in the dtype of `tiles`
    manhattan: bool


@kernel
def evaluate_candidates(
    pool: CandidatePool,
    start_tile: int,
    stop_tile: int,
    candidates: IntArray,
    costs: FloatArray,
    trial_costs: FloatArray,
) -> FloatArray:
    """Return the potential (the weighted sum of costs) with each of `candidates` as a new centroid.

    `costs` (t * WIDTH,) holds each row's cost to its nearest centroid so far. The costs with each
    candidate added are written to `trial_costs` (candidates, t * WIDTH), of which `costs` may be a
    row. Only the tiles from `start_tile` up to `stop_tile` are processed.
    """
    tiles, weights, mismatch_costs, manhattan = pool
    column_count, p = tiles.shape[1], tiles.shape[1] - len(mismatch_costs)
    potentials, centroids = np.empty(len(candidates)), np.empty((len(candidates), p), tiles.dtype)
    numeric_costs = np.empty((len(candidates) + 3, WIDTH), tiles.dtype)
    for trial, row in enumerate(candidates):
        potentials[trial] = 0
        for column in range(p):
            centroids[trial, column] = tiles[row // WIDTH, column, row % WIDTH]
    for tile in range(start_tile, stop_tile):
        offset = tile * column_count * WIDTH
        fill_numeric_costs(tiles, offset, centroids, manhattan, numeric_costs, False)
        current_cost, weight = load_vector(costs, tile * WIDTH), load_vector(weights, tile * WIDTH)
        for trial, row in enumerate(candidates):
            cost = load_vector(numeric_costs, trial * WIDTH)
            for column in range(len(mismatch_costs)):
                codes = load_vector(tiles, offset + (p + column) * WIDTH)
                is_match = codes == tiles[row // WIDTH, p + column, row % WIDTH]
                cost = select_lanes(is_match, cost, cost + mismatch_costs[column])
            cost = minimum(cost, current_cost)
            store_vector(trial_costs, trial * len(costs) + tile * WIDTH, cost)
            potentials[trial] += reduce_sum(cost * weight)
    return potentials


@kernel
def sample_rows_by_cost(
    costs: FloatArray, weights: FloatArray, potential: float, quantiles: FloatArray
) -> IntArray:
    """Return the rows at the ascending `quantiles` of the cumulative sum of `costs * weights`.

    `potential` is the total of that sum. Uniform random `quantiles` give D² sampling.
    """
    samples, count, cumulative_cost, last_row = np.empty(len(quantiles), np.int64), 0, 0.0, 0
    for start in range(0, len(costs), WIDTH):
        tile_cost = reduce_sum(load_vector(costs, start) * load_vector(weights, start))
        while count < len(samples) and cumulative_cost + tile_cost > quantiles[count] * potential:
            row, remainder = start, quantiles[count] * potential - cumulative_cost
            while row < start + WIDTH - 1 and remainder >= costs[row] * weights[row]:
                remainder -= costs[row] * weights[row]
                row += 1
            last_row = row if weights[row] else last_row
            samples[count], count = last_row, count + 1
        cumulative_cost += tile_cost
    for index in range(count, len(samples)):  # Unfilled through rounding, or if all costs are 0.
        samples[index] = last_row
    return samples
