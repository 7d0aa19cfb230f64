"""Bisecting k-means down to singletons, for clusters too small to justify one k-means fit each.

With two centroids no distances are needed: a row's side follows from its projection on the line
between them. Categorical columns are treated as one-hot encoded.
"""

from typing import NamedTuple

import numpy as np

from coterie.array_types import BoolArray, FloatArray, IntArray
from coterie.kernels.jit import inline_kernel, kernel
from coterie.kernels.simd.vector import WIDTH, broadcast_scalar, load_vector, reduce_sum

_MAX_ITERATIONS = 30
_MAX_MOVED_FRACTION = 0.01  # A split has converged when at most this fraction would change sides.


class BisectionRows(NamedTuple):
    """Unique rows, and a buffer with one entry per level of a categorical column."""

    numbers: FloatArray  # (n, p), padded with zeros to a multiple of WIDTH columns
    codes: IntArray  # (n, q), all >= 0
    weights: FloatArray  # (n,)
    mismatch_costs: FloatArray  # (q,)
    level_differences: FloatArray  # Each level's frequency on the upper side minus the lower


@inline_kernel
def _initialize_sides(rows: BisectionRows, members: IntArray, is_upper: BoolArray) -> None:
    """Write `is_upper[members]`: true only for the member that is farthest from the first.

    If all are equally far, as with an id column, it is true for half of them: splitting off one row
    at a time would take O(n²) steps.
    """
    numbers, codes, _, mismatch_costs, _ = rows
    p, first_row, farthest_row, max_cost = numbers.shape[1], members[0], members[-1], 0.0
    min_cost = np.inf
    for row in members[1:]:
        cost = 0.0
        for start in range(0, p, WIDTH):
            values = load_vector(numbers, row * p + start)
            differences = values - load_vector(numbers, first_row * p + start)
            cost += reduce_sum(differences * differences)
        for column in range(codes.shape[1]):
            cost += mismatch_costs[column] * (codes[row, column] != codes[first_row, column])
        if cost > max_cost:
            farthest_row, max_cost = row, cost
        min_cost = min(min_cost, cost)
    for index in range(len(members)):
        is_upper[members[index]] = (
            index >= len(members) // 2 if min_cost == max_cost else members[index] == farthest_row
        )


@inline_kernel
def _project_rows(
    rows: BisectionRows, members: IntArray, is_upper: BoolArray, scores: FloatArray
) -> tuple[float, float, float]:
    """Write to `scores[members]` the projections on the line from the lower to the upper centroid.

    Returns the score of the centroids' midpoint, the mean score, and the sum of squares between the
    two sides. Overwrites `rows.level_differences`.
    """
    numbers, codes, weights, mismatch_costs, level_differences = rows
    p, lower_weight, upper_weight = numbers.shape[1], 0.0, 0.0
    for row in members:
        upper_weight += weights[row] * is_upper[row]
        lower_weight += weights[row] * (not is_upper[row])
        scores[row] = 0.0
    # A weighted sum with these factors is the upper side's mean minus the lower side's.
    upper_factor, lower_factor = 1 / upper_weight, -1 / lower_weight
    for start in range(0, p, WIDTH):
        origin = load_vector(numbers, members[0] * p + start)
        direction = broadcast_scalar(0, numbers)
        for row in members:
            contrast = weights[row] * (upper_factor if is_upper[row] else lower_factor)
            direction += (load_vector(numbers, row * p + start) - origin) * contrast
        for row in members:
            scores[row] += reduce_sum((load_vector(numbers, row * p + start) - origin) * direction)
    for column in range(codes.shape[1]):
        for row in members:
            level_differences[codes[row, column]] = 0.0
        for row in members:
            factor = upper_factor if is_upper[row] else lower_factor
            level_differences[codes[row, column]] += weights[row] * factor
        for row in members:
            scores[row] += level_differences[codes[row, column]] * mismatch_costs[column] / 2
    score_sum = squared_distance = 0.0
    for row in members:
        score_sum += weights[row] * scores[row]
        squared_distance += (
            weights[row] * scores[row] * (upper_factor if is_upper[row] else lower_factor)
        )
    total_weight = lower_weight + upper_weight
    mean, imbalance = score_sum / total_weight, (lower_weight - upper_weight) / total_weight
    midpoint = mean + squared_distance * imbalance / 2
    return midpoint, mean, max(squared_distance, 0.0) * lower_weight * upper_weight / total_weight


@kernel
def run_bisecting_kmeans(rows: BisectionRows, pairs: IntArray, inertias: FloatArray) -> None:
    """Split `rows` down to singletons, parents first.

    Writes one row from each side of each split to `pairs` (n - 1, 2), and the sum of squares of the
    split cluster to `inertias` (n - 1,). Overwrites `rows.level_differences`.
    """
    row_count = len(rows.weights)
    order, stops = np.empty(row_count, np.intp), np.empty(row_count, np.intp)
    parent_splits = np.empty(row_count, np.intp)  # By split: the split that produced its cluster.
    source_splits = np.empty(row_count, np.intp)  # By `start`: the split that produced the cluster.
    scores, is_upper = np.empty(row_count), np.empty(row_count, np.bool_)
    for row in range(row_count):
        order[row] = row
    # A cluster is the slice `order[start : stops[start]]`, and `start` is its identifier.
    start, stops[0], source_splits[0] = 0, row_count, -1
    for split in range(row_count - 1):
        while stops[start] == start + 1:
            start += 1
        members = order[start : stops[start]]
        _initialize_sides(rows, members, is_upper)
        for iteration in range(_MAX_ITERATIONS + 1):
            midpoint, mean, inertias[split] = _project_rows(rows, members, is_upper, scores)
            # The first threshold is the mean: few rows would lie beyond the midpoint to one row.
            threshold, upper_count, moved_count = midpoint if iteration else mean, 0, 0
            for row in members:
                upper_count += scores[row] > threshold
                moved_count += (scores[row] > threshold) != is_upper[row]
            if (
                moved_count <= _MAX_MOVED_FRACTION * len(members)
                or upper_count in (0, len(members))
                or iteration == _MAX_ITERATIONS
            ):
                break
            for row in members:
                is_upper[row] = scores[row] > threshold

        middle = start
        for index in range(start, stops[start]):  # Partition the slice, upper side first.
            row = order[index]
            order[index], order[middle] = order[middle], row
            middle += is_upper[row]
        pairs[split, 0], pairs[split, 1] = order[start], order[middle]
        parent_splits[split] = source_splits[start]
        stops[middle], stops[start] = stops[start], middle
        source_splits[start] = source_splits[middle] = split
    # A cluster's sum of squares is that between its two sides plus those within them.
    for split in range(row_count - 2, 0, -1):
        inertias[parent_splits[split]] += inertias[split]
