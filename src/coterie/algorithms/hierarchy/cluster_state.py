"""The active clusters of an agglomerative run, represented by centroids or by member rows.

A cluster is identified by the index of one of its rows, and has weight 0 once it is merged into
another. Costs are merge heights, or their squares where that gives the same order.
"""

from dataclasses import dataclass, field

import numpy as np

from coterie.algorithms.distances.condensed import (
    compute_cluster_costs,
    make_linkage_metric,
    pack_cluster_members,
)
from coterie.algorithms.hierarchy.merges import Merges
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.threads import map_parallel, split_range
from coterie.kernels.hierarchy.agglomerative import (
    ClusterSpace,
    LinkageRule,
    MergeState,
    merge_closest_clusters,
)
from coterie.kernels.hierarchy.condensed import compact_matrix
from coterie.kernels.hierarchy.linkage_costs import ClusterMembers, LinkageMetric
from coterie.kernels.hierarchy.linkage_matrix import resolve_merge_roots
from coterie.kernels.hierarchy.nearest_cluster import (
    ClusterBoundingBoxes,
    NearestClusterQuery,
    fill_bounding_boxes,
    find_nearest_clusters,
)
from coterie.kernels.simd.tiles import make_tiles
from coterie.kernels.simd.vector import WIDTH

_QUERY_BATCH_SIZE = 128  # Queries are searched together, so that each tile is loaded once for all.
_MAX_UNCOMPACTED_CLUSTERS = 512  # With so few clusters, compaction costs more than it saves.


def make_matrix_space(matrix: FloatArray, weights: FloatArray) -> ClusterSpace:
    """Represent m clusters by a padded condensed `matrix` of costs, which merging overwrites."""
    no_centroids, no_tiles = np.empty((len(weights), 0)), np.empty((0, 0, WIDTH))
    return ClusterSpace(matrix, no_centroids, no_tiles, _pad_to_tiles(weights))


def make_centroid_space(centroids: FloatArray, weights: FloatArray) -> ClusterSpace:
    """Represent m clusters by their `centroids` (m, columns), which merging overwrites."""
    return ClusterSpace(np.empty(0), centroids, make_tiles(centroids), _pad_to_tiles(weights))


def merge_all_clusters(space: ClusterSpace, rule: LinkageRule) -> Merges:
    """Merge the clusters of `space` into one, overwriting it.

    The space is compacted each time the cluster count halves, so that scans skip merged clusters.
    """
    batches, active = [], np.arange(len(space.centroids))
    while len(active) > _MAX_UNCOMPACTED_CLUSTERS:
        merges, _ = _merge_in_space(space, rule, min_cluster_count=len(active) // 2)
        batches.append(merges.remap_rows(active))
        remaining = np.flatnonzero(space.weights)
        if len(space.matrix):
            compact_matrix(space.matrix, len(active), remaining)
            space = make_matrix_space(space.matrix, space.weights[remaining])
        else:
            space = make_centroid_space(space.centroids[remaining], space.weights[remaining])
        active = active[remaining]
    merges, _ = _merge_in_space(space, rule)
    return Merges.concatenate_all([*batches, merges.remap_rows(active)]) if batches else merges


@dataclass(frozen=True, slots=True)
class CentroidClusters:
    """Clusters as `centroids` (n, p) and `weights` (n,), both of which merging overwrites."""

    centroids: FloatArray
    weights: FloatArray
    rule: LinkageRule

    def find_nearest(self, queries: IntArray, active: IntArray) -> NearestClusterQuery:
        """Find the nearest other `active` cluster to each of `queries`, by Ward's cost."""
        empty = np.empty(0, np.intp)
        no_members = pack_cluster_members(self.centroids[:0], np.empty(0), empty, empty, 0)
        _, space = self.build_space(active)
        metric = make_linkage_metric("sqeuclidean", ())
        return _search_nearest(space, no_members, metric, queries, active)

    def merge_clusters(self, clusters: IntArray, max_cost: float) -> Merges:
        """Perform the merges among `clusters` that cost at most `max_cost`, and return them."""
        clusters, space = self.build_space(clusters)
        merges, _ = _merge_in_space(space, self.rule, max_cost)
        self.centroids[clusters] = space.centroids
        self.weights[clusters] = space.weights[: len(clusters)]
        return merges.remap_rows(clusters)

    def build_space(self, clusters: IntArray) -> tuple[IntArray, ClusterSpace]:
        """Return `clusters`, in unchanged order, and a space with a copy of their centroids."""
        centroids = self.centroids.take(clusters, axis=0)
        return clusters, make_centroid_space(centroids, self.weights[clusters])


@dataclass(slots=True)
class MemberClusters:
    """Clusters as sets of `rows` (n, columns). Merging overwrites `weights` (n,)."""

    rows: FloatArray
    weights: FloatArray
    rule: LinkageRule
    metric: LinkageMetric
    labels: IntArray = field(init=False)
    row_fractions: FloatArray = field(init=False)  # Each row's coefficient in its cluster's mean.

    def __post_init__(self) -> None:
        self.labels, self.row_fractions = np.arange(len(self.rows)), np.ones(len(self.rows))

    def find_nearest(self, queries: IntArray, active: IntArray) -> NearestClusterQuery:
        """Find the nearest other `active` cluster to each of `queries`, by the linkage cost."""
        active, members = self._pack_members(active)
        space = make_centroid_space(members.centroids, self.weights[active])
        return _search_nearest(space, members, self.metric, queries, active)

    def merge_clusters(self, clusters: IntArray, max_cost: float) -> Merges:
        """Perform the merges among `clusters` that cost at most `max_cost`, and return them."""
        clusters, space = self.build_space(clusters)
        merges, merge_fractions = _merge_in_space(space, self.rule, max_cost)
        merges = merges.remap_rows(clusters)
        roots, root_fractions = np.arange(len(self.rows)), np.ones(len(self.rows))
        resolve_merge_roots(merges.pairs, merge_fractions, roots, root_fractions)
        self.row_fractions = self.row_fractions * root_fractions[self.labels]
        self.labels = roots[self.labels]
        self.weights[clusters] = space.weights[: len(clusters)]
        return merges

    def build_space(self, clusters: IntArray) -> tuple[IntArray, ClusterSpace]:
        """Return `clusters` by descending size, and a space with their matrix in that order."""
        clusters, members = self._pack_members(clusters)
        matrix = compute_cluster_costs(members, self.metric)
        return clusters, make_matrix_space(matrix, self.weights[clusters])

    def _pack_members(self, clusters: IntArray) -> tuple[IntArray, ClusterMembers]:
        """Return `clusters` by descending size, and their member rows in that order."""
        sizes = np.bincount(self.labels)
        clusters = clusters[np.argsort(-sizes[clusters], kind="stable")]
        ranks = np.full(len(sizes), -1)
        ranks[clusters] = np.arange(len(clusters))
        categorical_count = len(self.metric.mismatch_costs)
        return clusters, pack_cluster_members(
            self.rows, self.row_fractions, ranks[self.labels], sizes[clusters], categorical_count
        )


def _pad_to_tiles(weights: FloatArray) -> FloatArray:
    """Copy `weights`, with zeros appended up to a multiple of `WIDTH`."""
    padded = np.zeros(len(weights) + -len(weights) % WIDTH)
    padded[: len(weights)] = weights
    return padded


def _merge_in_space(
    space: ClusterSpace, rule: LinkageRule, max_cost: float = np.inf, min_cluster_count: int = 1
) -> tuple[Merges, FloatArray]:
    """Merge until the next cost exceeds `max_cost`, or `min_cluster_count` clusters remain.

    Returns the merges, and the fraction that the second cluster contributes to each.
    """
    max_merge_count = len(space.centroids) - min_cluster_count
    pairs, costs = Merges.allocate_empty(max_merge_count)
    fractions = np.empty(max_merge_count)
    state = MergeState(np.empty(len(space.weights)), *np.empty((4, len(space.weights)), np.intp))
    count = merge_closest_clusters(space, rule, state, float(max_cost), pairs, costs, fractions)
    return Merges(pairs[:count], costs[:count]), fractions[:count]


def _search_nearest(
    space: ClusterSpace,
    members: ClusterMembers,
    metric: LinkageMetric,
    queries: IntArray,
    active: IntArray,
) -> NearestClusterQuery:
    """Find the nearest other `active` cluster to each of `queries`, and the cost to it.

    `space` and `members` hold the `active` clusters in order. If `members` is empty, the cost is
    Ward's. The result lists the queries in the order of `active`.
    """
    _, centroids, tiles, weights = space
    numeric_count = tiles.shape[1] - len(metric.mismatch_costs)
    lower_bounds, upper_bounds = np.empty((2, -(-len(tiles) // WIDTH), numeric_count, WIDTH))
    min_weights = np.empty(len(lower_bounds) * WIDTH)
    boxes = ClusterBoundingBoxes(centroids, tiles, weights, lower_bounds, upper_bounds, min_weights)
    fill_bounding_boxes(boxes)
    index_by_cluster = np.empty(active.max() + 1, np.intp)
    index_by_cluster[active] = np.arange(len(active))
    indices = np.sort(index_by_cluster[queries])
    nearest, costs = np.zeros_like(indices), np.full(len(queries), np.inf)

    def search_batch(span: slice) -> None:
        batch = NearestClusterQuery(indices[span], nearest[span], costs[span])
        find_nearest_clusters(boxes, members, metric, batch)

    map_parallel(search_batch, split_range(len(indices), _QUERY_BATCH_SIZE))
    return NearestClusterQuery(active[indices], active[nearest], costs)
