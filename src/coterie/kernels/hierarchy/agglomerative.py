"""Agglomerative clustering by repeated merging of the two closest clusters.

This is the "generic" algorithm of Müllner, *Modern hierarchical, agglomerative clustering
algorithms* (2011). Each cluster stores a lower bound on its cost to any cluster of higher index,
and repeats its nearest-neighbor search only when that bound is the global minimum.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.hierarchy.condensed import PREFETCH_ROWS, get_row_offset, load_with_prefetch
from coterie.kernels.jit import inline_kernel, kernel_without_allocation
from coterie.kernels.simd.intrinsics import prefetch_element
from coterie.kernels.simd.tiles import compute_tile_costs
from coterie.kernels.simd.vector import (
    WIDTH,
    Vector,
    broadcast_scalar,
    extract_lane,
    load_vector,
    minimum,
    pack_mask,
    reduce_min,
    select_lanes,
)

_LANE_INDICES = np.arange(WIDTH, dtype=np.float64)


class LinkageRule(NamedTuple):
    """How a linkage computes the distance to a merged cluster. The default is average linkage."""

    uses_maximum: bool = False  # Complete linkage.
    ignores_weights: bool = False  # Both clusters count equally: weighted and median linkage.
    uses_centroids: bool = False  # A distance is the squared distance between centroids.
    ward: bool = False  # A cost is the distance times the harmonic mean of the two weights.


class ClusterSpace(NamedTuple):
    """The source of distances between m clusters: `matrix` or, if that is empty, `centroids`."""

    matrix: FloatArray  # Condensed and padded
    centroids: FloatArray  # (m, columns)
    tiles: FloatArray  # `centroids` as tiles
    weights: FloatArray  # Padded with zeros to whole tiles; 0 for a cluster that has been absorbed


class MergeState(NamedTuple):
    """The buffers of `merge_closest_clusters`, each as long as `ClusterSpace.weights`."""

    lower_bounds: FloatArray  # On the cost to any cluster of higher index
    nearest: IntArray  # The cluster of higher index that attained the bound
    search_times: IntArray  # The merge count at which `nearest` was found
    change_times: IntArray  # The merge count at which the cluster last took part in a merge
    active_clusters: IntArray  # The clusters that have not been absorbed, in ascending order


@inline_kernel
def compute_ward_costs(squared_distances: Vector, weights: Vector, weight: float) -> Vector:
    """Return twice the increase in the sum of squares from merging `weight` with each lane."""
    return squared_distances * (weights * (2 * weight) / (weights + weight))


@inline_kernel
def _reduce_argmin(costs: Vector, tile_starts: Vector) -> tuple[float, int]:
    """Return the minimum of `costs` and its lowest index, given each lane's `tile_starts`."""
    cost = reduce_min(costs)
    indices = select_lanes(costs == cost, tile_starts + load_vector(_LANE_INDICES, 0), np.inf)
    return cost, int(reduce_min(indices))


@inline_kernel
def _find_minimum(values: FloatArray) -> tuple[float, int]:
    """Return the minimum of `values`, which is padded to whole tiles, and its lowest index."""
    min_costs, tile_starts = broadcast_scalar(np.inf, values), broadcast_scalar(0, values)
    for start in range(0, len(values), WIDTH):
        costs = load_vector(values, start)
        tile_starts = select_lanes(costs < min_costs, start, tile_starts)
        min_costs = minimum(costs, min_costs)
    return _reduce_argmin(min_costs, tile_starts)


@inline_kernel
def _find_nearest_successor(space: ClusterSpace, ward: bool, cluster: int) -> tuple[float, int]:
    """Return the cost and index of the nearest active cluster with an index above `cluster`."""
    matrix, centroids, tiles, weights = space
    row_offset, no_mismatch_costs = get_row_offset(cluster, len(centroids)), weights[:0]
    min_costs, tile_starts = broadcast_scalar(np.inf, weights), broadcast_scalar(0, weights)
    for tile in range(cluster // WIDTH, len(weights) // WIDTH):
        start = tile * WIDTH
        if len(matrix):
            costs = load_with_prefetch(matrix, row_offset + start)
        else:
            costs = compute_tile_costs(tiles, tile, centroids, cluster, False, no_mismatch_costs)
        tile_weights = load_vector(weights, start)
        if ward:
            costs = compute_ward_costs(costs, tile_weights, weights[cluster])
        is_successor = (tile_weights > 0) & (load_vector(_LANE_INDICES, 0) > cluster - start)
        costs = select_lanes(is_successor, costs, np.inf)
        tile_starts = select_lanes(costs < min_costs, start, tile_starts)
        min_costs = minimum(costs, min_costs)
    return _reduce_argmin(min_costs, tile_starts)


@inline_kernel
def _apply_lance_williams(
    to_first: float, to_second: float, uses_maximum: bool, fraction: float, correction: float
) -> float:
    """Return the distance to a merged cluster, in a form that keeps equal distances equal."""
    return (
        max(to_first, to_second)
        if uses_maximum
        else to_first + fraction * (to_second - to_first) - correction
    )


@inline_kernel
def _merge_distances(
    space: ClusterSpace,
    rule: LinkageRule,
    first: int,
    second: int,
    fraction: float,
    predecessors: IntArray,
) -> None:
    """Overwrite the distances of `first` in `space.matrix` with those of its union with `second`.

    `fraction` is the fraction of `second` in the union, and `predecessors` lists the active
    clusters with an index below `second`.
    """
    matrix, count = space.matrix, len(space.centroids)
    first_offset, second_offset = get_row_offset(first, count), get_row_offset(second, count)
    correction = (
        fraction * (1 - fraction) * matrix[first_offset + second] if rule.uses_centroids else 0.0
    )
    for index in range(len(predecessors)):  # Each of these distances is in a different matrix row.
        other = predecessors[index]
        upcoming = predecessors[min(index + PREFETCH_ROWS, len(predecessors) - 1)]
        prefetch_element(matrix, get_row_offset(upcoming, count) + second)
        if upcoming < first:
            prefetch_element(matrix, get_row_offset(upcoming, count) + first)
        if other != first:
            other_offset = get_row_offset(other, count)
            target = other_offset + first if other < first else first_offset + other
            matrix[target] = _apply_lance_williams(
                matrix[target],
                matrix[other_offset + second],
                rule.uses_maximum,
                fraction,
                correction,
            )
    to_first = matrix[first_offset + second + 1 : first_offset + count]
    to_second = matrix[second_offset + second + 1 : second_offset + count]
    for target in range(len(to_first)):
        to_first[target] = _apply_lance_williams(
            to_first[target], to_second[target], rule.uses_maximum, fraction, correction
        )


@inline_kernel
def _merge_centroids(space: ClusterSpace, first: int, second: int, fraction: float) -> None:
    """Move the centroid of `first`, in `space`, by `fraction` of the way to that of `second`."""
    centroids = space.centroids
    for column in range(centroids.shape[1]):
        difference = centroids[second, column] - centroids[first, column]
        centroids[first, column] += fraction * difference
        space.tiles[first // WIDTH, column, first % WIDTH] = centroids[first, column]


@inline_kernel
def _update_predecessors(
    space: ClusterSpace, state: MergeState, cluster: int, merge_count: int
) -> None:
    """Update `state` for the clusters of lower index whose nearest is now the merged `cluster`.

    With centroid and median linkage, a union can be closer than both of its parts were.
    """
    matrix, centroids, tiles, weights = space
    lower_bounds, nearest, search_times, _, active_clusters = state
    if len(matrix):
        for other in active_clusters:
            if other == cluster:  # Always reached, so the next loop runs only without a matrix.
                return
            distance = matrix[get_row_offset(other, len(centroids)) + cluster]
            if distance < lower_bounds[other]:
                lower_bounds[other] = distance
                nearest[other], search_times[other] = cluster, merge_count
    for start in range(0, cluster, WIDTH):
        distances = compute_tile_costs(
            tiles, start // WIDTH, centroids, cluster, False, weights[:0]
        )
        is_active = load_vector(weights, start) > 0
        is_predecessor = is_active & (load_vector(_LANE_INDICES, 0) < cluster - start)
        lanes = pack_mask((distances < load_vector(lower_bounds, start)) & is_predecessor)
        while lanes:
            lane, lanes = trailing_zeros(lanes), lanes & (lanes - 1)
            other = start + lane
            lower_bounds[other] = extract_lane(distances, lane)
            nearest[other], search_times[other] = cluster, merge_count


@kernel_without_allocation
def merge_closest_clusters(
    space: ClusterSpace,
    rule: LinkageRule,
    state: MergeState,
    max_cost: float,
    pairs: IntArray,
    costs: FloatArray,
    fractions: FloatArray,
) -> int:
    """Merge until `costs` is full or the next cost exceeds `max_cost`; return the merge count.

    Writes each merge to `pairs`, `costs` and `fractions`: the first cluster of a pair absorbs the
    second, whose fraction of the union is recorded. Also writes the arrays of `space` and `state`.
    """
    lower_bounds, nearest, search_times, change_times, active_clusters = state
    cluster_count, weights = len(space.centroids), space.weights
    for cluster in range(len(lower_bounds)):
        lower_bounds[cluster], active_clusters[cluster] = np.inf, cluster
        nearest[cluster], change_times[cluster], search_times[cluster] = 0, 0, -1

    merge_count = initialized_count = first = 0
    while merge_count < len(costs):
        if initialized_count < cluster_count:
            first = initialized_count
            initialized_count += 1
        elif change_times[first] <= search_times[first]:  # Else it has just merged: search again.
            costs[merge_count], first = _find_minimum(lower_bounds)
            if costs[merge_count] > max_cost:
                break
        second = nearest[first]
        if change_times[second] > search_times[first]:  # The bound is stale.
            lower_bounds[first], nearest[first] = _find_nearest_successor(space, rule.ward, first)
            search_times[first] = merge_count
            continue

        fraction = (
            0.5 if rule.ignores_weights else weights[second] / (weights[first] + weights[second])
        )
        pairs[merge_count, 0], pairs[merge_count, 1] = first, second
        fractions[merge_count] = fraction
        merge_count += 1
        weights[first] += weights[second]
        weights[second], lower_bounds[second] = 0.0, np.inf
        change_times[first] = change_times[second] = merge_count
        if len(space.matrix):
            index = cluster_count - merge_count
            successor = active_clusters[index]
            while successor != second:  # Remove `second` by shifting its successors down by one.
                index -= 1
                active_clusters[index], successor = successor, active_clusters[index]
            _merge_distances(space, rule, first, second, fraction, active_clusters[:index])
        else:
            _merge_centroids(space, first, second, fraction)
        if rule.uses_centroids and not rule.ward:
            _update_predecessors(space, state, first, merge_count)
    return merge_count
