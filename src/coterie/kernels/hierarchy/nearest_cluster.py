"""Each cluster's nearest other cluster, with pruning by bounding boxes of the centroids.

Ward's cost is a function of the distance between two centroids. For complete and average linkage
that distance is a lower bound, so members are compared only if their centroids are close.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.hierarchy.agglomerative import compute_ward_costs
from coterie.kernels.hierarchy.linkage_costs import (
    ClusterMembers,
    LinkageMetric,
    compute_linkage_costs,
)
from coterie.kernels.jit import inline_kernel, kernel_without_allocation
from coterie.kernels.simd.tiles import compute_quad_costs
from coterie.kernels.simd.vector import (
    WIDTH,
    Vector,
    broadcast_scalar,
    extract_lane,
    load_vector,
    maximum,
    pack_mask,
)


class ClusterBoundingBoxes(NamedTuple):
    """The centroids of m clusters in t tiles, and each tile's bounding box, itself in tiles."""

    centroids: FloatArray  # (m, p + q)
    tiles: FloatArray  # (t, p + q, WIDTH)
    weights: FloatArray  # (t * WIDTH,)
    minima: FloatArray  # (ceil(t / WIDTH), p, WIDTH): each box's minimum in each column
    maxima: FloatArray  # The same shape
    min_weights: FloatArray  # (t rounded up to WIDTH,): the minimum weight in each tile


class NearestClusterQuery(NamedTuple):
    """The clusters to search for, each with the nearest other cluster so far and its cost."""

    clusters: IntArray
    nearest: IntArray
    costs: FloatArray


@kernel_without_allocation
def fill_bounding_boxes(boxes: ClusterBoundingBoxes) -> None:
    """Write `boxes.minima`, `boxes.maxima` and `boxes.min_weights`."""
    centroids, tiles, weights, minima, maxima, min_weights = boxes
    for tile in range(len(min_weights)):
        lane_count = min(WIDTH, len(centroids) - tile * WIDTH)
        min_weights[tile] = np.inf
        for lane in range(lane_count):
            min_weights[tile] = min(min_weights[tile], weights[tile * WIDTH + lane])
        for column in range(minima.shape[1]):
            low, high = np.inf, -np.inf
            for lane in range(lane_count):
                value = tiles[tile, column, lane]
                low, high = min(low, value), max(high, value)
            minima[tile // WIDTH, column, tile % WIDTH] = low
            maxima[tile // WIDTH, column, tile % WIDTH] = high


@inline_kernel
def _compute_box_costs(
    boxes: ClusterBoundingBoxes, box_tile: int, cluster: int, manhattan: bool
) -> Vector:
    """Return the costs from the centroid of `cluster` to the `WIDTH` boxes of `box_tile`."""
    p, costs = boxes.minima.shape[1], broadcast_scalar(0, boxes.minima)
    for column in range(p):
        offset, value = (box_tile * p + column) * WIDTH, boxes.centroids[cluster, column]
        below = load_vector(boxes.minima, offset) - value
        above = value - load_vector(boxes.maxima, offset)
        distances = maximum(maximum(below, above), 0.0)
        costs += distances if manhattan else distances * distances
    return costs


@inline_kernel
def _find_candidate_lanes(
    best_cost: float,
    centroid_costs: Vector,
    weights: Vector,
    weight: float,
    ward: bool,
    takes_sqrt: bool,
) -> int:
    """Return a bitmask of the lanes whose `centroid_costs` allow a linkage below `best_cost`."""
    if ward:
        return pack_mask(centroid_costs * (weights * (2 * weight)) < best_cost * (weights + weight))
    return pack_mask(centroid_costs < (best_cost * best_cost if takes_sqrt else best_cost))


@inline_kernel
def _search_tile(
    boxes: ClusterBoundingBoxes,
    members: ClusterMembers,
    metric: LinkageMetric,
    query: NearestClusterQuery,
    first: int,
    last: int,
    tile: int,
) -> None:
    """Update the entries `first` to `last` of `query`, at most four, with `tile`'s clusters."""
    (clusters, nearest, costs), weights = query, boxes.weights
    ward, takes_sqrt = len(members.rows) == 0, metric.takes_sqrt
    tile_weights = load_vector(weights, tile * WIDTH)
    second, third = min(first + 1, last), min(first + 2, last)
    quad = clusters[first], clusters[second], clusters[third], clusters[last]
    costs0, costs1, costs2, costs3 = compute_quad_costs(
        boxes.tiles, tile, boxes.centroids, quad, metric.manhattan, metric.mismatch_costs
    )
    if not (
        _find_candidate_lanes(
            costs[first], costs0, tile_weights, weights[quad[0]], ward, takes_sqrt
        )
        | _find_candidate_lanes(
            costs[second], costs1, tile_weights, weights[quad[1]], ward, takes_sqrt
        )
        | _find_candidate_lanes(
            costs[third], costs2, tile_weights, weights[quad[2]], ward, takes_sqrt
        )
        | _find_candidate_lanes(
            costs[last], costs3, tile_weights, weights[quad[3]], ward, takes_sqrt
        )
    ):
        return
    for index in range(first, last + 1):
        cluster = clusters[index]
        centroid_costs, costs0, costs1, costs2 = costs0, costs1, costs2, costs3
        if not _find_candidate_lanes(
            costs[index], centroid_costs, tile_weights, weights[cluster], ward, takes_sqrt
        ):
            continue
        if ward:
            linkage_costs = compute_ward_costs(centroid_costs, tile_weights, weights[cluster])
        else:  # Cluster 0 is the largest, possibly by far, so skip its comparison with itself.
            linkage_costs = compute_linkage_costs(
                members, metric, cluster, tile, int(cluster == tile == 0)
            )
        lanes = pack_mask(linkage_costs < costs[index])
        while lanes:
            lane, lanes = trailing_zeros(lanes), lanes & (lanes - 1)
            other, cost = tile * WIDTH + lane, extract_lane(linkage_costs, lane)
            if cost < costs[index] and other != cluster and other < len(boxes.centroids):
                costs[index], nearest[index] = cost, other


@kernel_without_allocation
def find_nearest_clusters(
    boxes: ClusterBoundingBoxes,
    members: ClusterMembers,
    metric: LinkageMetric,
    query: NearestClusterQuery,
) -> None:
    """Update `query.nearest` and `query.costs` with the nearest of two or more clusters.

    If `members` is empty, the cost is Ward's.
    """
    (clusters, _, costs), ward = query, len(members.rows) == 0
    # Step -1 searches the box tile that contains the query, and so probably its nearest cluster.
    for step in range(-1, len(boxes.minima)):
        for first in range(0, len(clusters), 4):
            last, query_box_tile = min(first + 3, len(clusters) - 1), clusters[first] // WIDTH**2
            if step == query_box_tile:
                continue
            box_tile, lanes = query_box_tile if step < 0 else step, 0
            min_weights = load_vector(boxes.min_weights, box_tile * WIDTH)
            for index in range(first, last + 1):
                box_costs = _compute_box_costs(boxes, box_tile, clusters[index], metric.manhattan)
                weight = boxes.weights[clusters[index]]
                lanes |= _find_candidate_lanes(
                    costs[index], box_costs, min_weights, weight, ward, metric.takes_sqrt
                )
            lanes &= (1 << min(WIDTH, len(boxes.tiles) - box_tile * WIDTH)) - 1
            while lanes:
                tile, lanes = box_tile * WIDTH + trailing_zeros(lanes), lanes & (lanes - 1)
                _search_tile(boxes, members, metric, query, first, last, tile)
