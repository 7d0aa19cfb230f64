"""DIANA: Kaufman and Rousseeuw, *Finding Groups in Data* (1990), chapter 6.

Each row's sum of distances and farthest row are carried from a cluster to its two children, so
that splitting off a single outlier reads one row of the matrix instead of all of it.
"""

import numpy as np

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.hierarchy.condensed import PREFETCH_ROWS, get_pair_index
from coterie.kernels.jit import inline_kernel, kernel
from coterie.kernels.simd.intrinsics import prefetch_element

# Carried sums keep the rounding error of the scale at which they were computed, so they are
# recomputed when the diameter falls below this fraction of that scale.
_RECOMPUTE_RATIO = 1e-4


@inline_kernel
def _get_distance(
    matrix: FloatArray, row_count: int, row: int, members: IntArray, index: int
) -> float:
    """Return the distance from `row` to `members[index]`, and prefetch that to a later member."""
    prefetch_member = members[min(index + PREFETCH_ROWS, len(members) - 1)]
    prefetch_element(matrix, get_pair_index(row, prefetch_member, row_count))
    return matrix[get_pair_index(row, members[index], row_count)] if members[index] != row else 0.0


@inline_kernel
def _scan_row(
    matrix: FloatArray, weights: FloatArray, members: IntArray, row: int
) -> tuple[float, float, int]:
    """Return the weighted sum, maximum and argmax of the distances from `row` to `members`."""
    total, max_distance, farthest_row = 0.0, 0.0, row
    for index in range(len(members)):
        distance = _get_distance(matrix, len(weights), row, members, index)
        total += weights[members[index]] * distance
        if distance > max_distance:
            max_distance, farthest_row = distance, members[index]
    return total, max_distance, farthest_row


@inline_kernel
def _extract_splinter_group(
    matrix: FloatArray,
    weights: FloatArray,
    self_weights: FloatArray,
    members: IntArray,
    sums: FloatArray,
    splinter_sums: FloatArray,
) -> int:
    """Move the splinter group to the front of `members`, and return its size.

    Updates `sums`, each member's weighted sum of distances within its cluster, for the two new
    clusters. `splinter_sums` is a buffer for the sums of distances to the splinter group.
    """
    remaining_weight = splinter_weight = 0.0
    for row in members:
        remaining_weight += weights[row]
        splinter_sums[row] = 0.0
    splinter_size = 0
    while splinter_size < len(members) - 1:
        # The first row moves unconditionally. A later row's gain must exceed the rounding error.
        max_gain, best_index = (0.0, -1) if splinter_size else (-np.inf, 0)
        for index in range(splinter_size, len(members)):
            row = members[index]
            gain = (sums[row] - splinter_sums[row]) / (remaining_weight - self_weights[row])
            if splinter_size:
                gain -= (1 + 1e-11) * splinter_sums[row] / splinter_weight
            if gain > max_gain:
                max_gain, best_index = gain, index
        if best_index < 0:
            break
        moved_row = members[best_index]
        for index in range(best_index, splinter_size, -1):  # Keep the order, for cache locality.
            members[index] = members[index - 1]
        members[splinter_size] = moved_row
        splinter_size += 1
        splinter_weight += weights[moved_row]
        remaining_weight = 0.0
        for index in range(len(members)):
            row = members[index]
            distance = _get_distance(matrix, len(weights), moved_row, members, index)
            splinter_sums[row] += weights[moved_row] * distance
            if index >= splinter_size:
                remaining_weight += weights[row]
    for index in range(len(members)):
        row = members[index]
        sums[row] = splinter_sums[row] if index < splinter_size else sums[row] - splinter_sums[row]
    return splinter_size


@kernel
def run_diana(
    matrix: FloatArray,
    weights: FloatArray,
    self_weights: FloatArray,
    pairs: IntArray,
    diameters: FloatArray,
) -> None:
    """Split the rows of the padded condensed `matrix` down to singletons, parents first.

    Writes one row from each side of each split to `pairs` (n - 1, 2), and the diameter of the split
    cluster to `diameters` (n - 1,). A row's mean distance to the others excludes its entry of
    `self_weights` (n,): its weight minus that of its duplicates.
    """
    row_count = len(weights)
    order, farthest_rows = np.empty(row_count, np.intp), np.empty(row_count, np.intp)
    clusters, stops = np.empty(row_count, np.intp), np.empty(row_count, np.intp)
    sums, splinter_sums = np.empty(row_count), np.empty(row_count)
    max_distances, scales = np.empty(row_count), np.empty(row_count)
    for row in range(row_count):
        order[row], clusters[row], farthest_rows[row], max_distances[row] = row, 0, -1, 0.0
    # A cluster is the slice `order[start : stops[start]]`, and `start` is its identifier.
    start, stops[0], scales[0] = 0, row_count, np.inf
    for split in range(row_count - 1):
        while stops[start] == start + 1:
            start += 1
        members = order[start : stops[start]]
        endpoint, is_recomputed = members[0], False  # One end of the cluster's diameter.
        while True:  # A stale maximum is an upper bound, so only the largest needs recomputing.
            for row in members:
                endpoint = row if max_distances[row] > max_distances[endpoint] else endpoint
            is_imprecise = max_distances[endpoint] < _RECOMPUTE_RATIO * scales[start]
            if is_recomputed or not (is_imprecise or clusters[farthest_rows[endpoint]] != start):
                break
            for row in members:
                if is_imprecise or row == endpoint:
                    sums[row], max_distances[row], farthest_rows[row] = _scan_row(
                        matrix, weights, members, row
                    )
            is_recomputed = is_imprecise
        diameters[split] = max_distances[endpoint]
        if is_recomputed:
            scales[start] = max_distances[endpoint]

        middle = start + _extract_splinter_group(
            matrix, weights, self_weights, members, sums, splinter_sums
        )
        pairs[split, 0], pairs[split, 1] = order[start], order[middle]
        stops[middle], scales[middle], stops[start] = stops[start], scales[start], middle
        for index in range(middle, stops[middle]):
            clusters[order[index]] = middle
