"""Exact agglomerative clustering with seven linkages, without the full distance matrix.

Ward, complete, average and weighted linkage are *reducible*: a merged cluster is never closer to a
third cluster than both its parts were (Bruynooghe, 1978). So the cost from a cluster to its nearest
neighbor can only grow, and all merges below a threshold are among the few clusters whose cost is
below it. Each round merges those in isolation, then searches again for the clusters that changed.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from coterie.algorithms.distances.condensed import (
    check_distance_matrix,
    check_matrix_memory,
    compute_matrix_bytes,
    compute_row_distances,
    compute_singleton_costs,
    copy_to_padded_matrix,
    infer_row_count,
    make_linkage_metric,
)
from coterie.algorithms.distances.metrics import KernelMetric
from coterie.algorithms.distances.neighbors import NeighborIndex, to_float_rows
from coterie.algorithms.duplicates import UniqueRows
from coterie.algorithms.hierarchy.cluster_state import (
    CentroidClusters,
    MemberClusters,
    make_centroid_space,
    make_matrix_space,
    merge_all_clusters,
)
from coterie.algorithms.hierarchy.merges import Merges
from coterie.algorithms.hierarchy.spanning_tree import (
    build_spanning_tree,
    build_spanning_tree_precomputed,
)
from coterie.algorithms.memory import check_available_memory
from coterie.algorithms.one_hot import embed_mixed_rows
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block, as_readonly_array
from coterie.errors import InputError
from coterie.kernels.hierarchy.agglomerative import LinkageRule
from coterie.kernels.hierarchy.linkage_costs import LinkageMetric

LinkageMethod = Literal["single", "complete", "average", "weighted", "centroid", "median", "ward"]

LINKAGE_RULES: dict[str, LinkageRule] = {
    "single": LinkageRule(),
    "complete": LinkageRule(uses_maximum=True),
    "average": LinkageRule(),
    "weighted": LinkageRule(ignores_weights=True),
    "centroid": LinkageRule(uses_centroids=True),
    "median": LinkageRule(uses_centroids=True, ignores_weights=True),
    "ward": LinkageRule(uses_centroids=True, ward=True),
}

_MAX_DIRECT_CLUSTERS = 2048  # Merging this many directly is faster than another round.
_MIN_ROUND_CLUSTERS = 256  # The minimum number of clusters that a round selects.
_MAX_OPTIONAL_MATRIX_BYTES = 2.5e9  # The limit on a matrix that only saves time.
_MAX_NARROW_COLUMNS = 24  # Above this dimension, centroids are slow to scan.
# With more levels than this, Ward linkage also uses a matrix, up to the following size.
_MAX_ONE_HOT_LEVELS = 128
_MAX_LEVEL_MATRIX_BYTES = 1e9
_TIE_MARGIN = 1 + 1e-10  # A search and a merge sum the same cost in different orders.


def build_linkage(
    block: Block,
    method: LinkageMethod,
    mismatch_costs: ArrayLike = (),
    *,
    metric: KernelMetric = "euclidean",
) -> FloatArray:
    """Cluster the n rows of `block`, and return SciPy's (n - 1, 4) linkage matrix.

    `mismatch_costs` (q,) is the cost of differing in each categorical column. A row of weight w
    counts as w duplicates, except in the cluster sizes in the matrix's last column.
    """
    rule, mismatch_costs = LINKAGE_RULES[method], as_readonly_array(mismatch_costs, np.float64)
    check_linkage_metric(method, metric)
    if method == "single":
        pairs, lengths = build_spanning_tree(block, mismatch_costs, manhattan=metric == "manhattan")
        return Merges(pairs, lengths**2 if metric == "sqeuclidean" else lengths).to_linkage_matrix()
    unique = UniqueRows.from_block(block)
    if rule.uses_centroids:
        merges, is_squared = _merge_by_centroids(unique.block, rule, mismatch_costs), True
    else:
        linkage_metric = make_linkage_metric(metric, mismatch_costs)
        if rule.uses_maximum:  # The maximum commutes with the square root, which is taken last.
            linkage_metric = linkage_metric._replace(takes_sqrt=False, uses_maximum=True)
        merges = _merge_by_members(unique.block, method, linkage_metric)
        is_squared = rule.uses_maximum and metric == "euclidean"
    return _finalize_merges(merges, rule, is_squared).restore_duplicates(unique).to_linkage_matrix()


def build_linkage_precomputed(distances: FloatArray, method: LinkageMethod) -> FloatArray:
    """Validate condensed or square `distances`, and return their linkage matrix.

    `distances` is not modified.
    """
    rule, row_count = LINKAGE_RULES[method], infer_row_count(distances)
    if method == "single":
        check_distance_matrix(distances)
        return build_spanning_tree_precomputed(distances, row_count).to_linkage_matrix()
    matrix = copy_to_padded_matrix(distances, squared=rule.uses_centroids)
    merges = merge_all_clusters(make_matrix_space(matrix, np.ones(row_count)), rule)
    return _finalize_merges(merges, rule, is_squared=rule.uses_centroids).to_linkage_matrix()


def check_linkage_metric(method: LinkageMethod, metric: object) -> None:
    """Raise `InputError` if `method` is defined by centroids and `metric` is not Euclidean."""
    if LINKAGE_RULES[method].uses_centroids and metric != "euclidean":
        raise InputError(
            f"{method.title()} linkage is defined only for Euclidean distance. "
            'Set metric="euclidean", or use average or complete linkage.'
        )


def _finalize_merges(merges: Merges, rule: LinkageRule, is_squared: bool) -> Merges:
    """Convert costs to heights, and sort by height unless the linkage can have inversions."""
    if is_squared:
        merges = Merges(merges.pairs, np.sqrt(np.maximum(merges.heights, 0)))
    return merges if rule.uses_centroids and not rule.ward else merges.sort_by_height()


def _merge_by_members(block: Block, method: LinkageMethod, metric: LinkageMetric) -> Merges:
    """Run complete, average or weighted linkage on the distinct rows of `block`.

    Rounds reduce n rows to about n / 4 clusters, which are then merged in a matrix.
    """
    rule, row_count = LINKAGE_RULES[method], len(block)
    if row_count <= _MAX_DIRECT_CLUSTERS:
        matrix = compute_singleton_costs(block, metric)
        return merge_all_clusters(make_matrix_space(matrix, block.weights), rule)
    rows = to_float_rows(block)
    operation = f"{method.title()} linkage of {row_count:,} distinct rows"
    check_matrix_memory(row_count // 4, operation)
    # Rounds compute each distance several times, so wide rows switch to the matrix sooner.
    preferred_count = min(row_count * rows.shape[1] / 40, np.sqrt(_MAX_OPTIONAL_MATRIX_BYTES / 4))
    direct_count = max(_MAX_DIRECT_CLUSTERS, row_count // 4, int(preferred_count))
    if row_count > direct_count:  # Spatial order speeds up the searches of the rounds.
        order = NeighborIndex.from_block(block, metric.mismatch_costs).order
    else:
        order = np.arange(row_count)
    clusters = MemberClusters(rows[order], block.weights[order], rule, metric)
    return _merge_in_rounds(clusters, direct_count).remap_rows(order)


def _merge_by_centroids(block: Block, rule: LinkageRule, mismatch_costs: FloatArray) -> Merges:
    """Run Ward, centroid or median linkage on the distinct rows of `block`. Heights are squared."""
    (row_count, numeric_count), weights = block.numbers.shape, block.weights.copy()
    codes, level_counts = _renumber_levels(block.codes)
    level_count = int(level_counts.sum())
    dimension = numeric_count + level_count
    matrix_bytes = compute_matrix_bytes(row_count)
    centroid_bytes = 5 * 8 * row_count * dimension  # Including temporary copies.
    check_available_memory(
        min(matrix_bytes, centroid_bytes),
        f"A tree of {row_count:,} rows with {dimension:,} columns and levels",
        "Use a sample, or fewer columns and levels.",
    )
    is_wide = dimension > _MAX_NARROW_COLUMNS
    # Ward linkage uses a matrix only if it takes at most a few times the memory of the centroids.
    allows_matrix = row_count <= max(_MAX_DIRECT_CLUSTERS, 16 * dimension) or not rule.ward
    # Each level is a column of a centroid, whereas a matrix compares the codes directly.
    has_many_levels = level_count > _MAX_ONE_HOT_LEVELS and matrix_bytes <= _MAX_LEVEL_MATRIX_BYTES
    prefers_matrix = (is_wide and allows_matrix) or has_many_levels
    if prefers_matrix and matrix_bytes <= max(_MAX_OPTIONAL_MATRIX_BYTES, centroid_bytes):
        matrix = compute_row_distances(block, "sqeuclidean", mismatch_costs)
        return merge_all_clusters(make_matrix_space(matrix, weights), rule)

    points = embed_mixed_rows(_shift_to_origin(block.numbers), codes, level_counts, mismatch_costs)
    if row_count <= _MAX_DIRECT_CLUSTERS or not rule.ward:
        return merge_all_clusters(make_centroid_space(points, weights), rule)
    order = NeighborIndex.from_block(block, mismatch_costs).order
    direct_count = _MAX_DIRECT_CLUSTERS // 2 if is_wide else _MAX_DIRECT_CLUSTERS
    clusters = CentroidClusters(points[order], weights[order], rule)
    return _merge_in_rounds(clusters, direct_count).remap_rows(order)


def _renumber_levels(codes: IntArray) -> tuple[IntArray, IntArray]:
    """Number the levels that occur in each column of `codes` from 0. Also return their counts."""
    renumbered, level_counts = np.empty_like(codes), np.empty(codes.shape[1], np.intp)
    for column in range(codes.shape[1]):
        levels, renumbered[:, column] = np.unique(codes[:, column], return_inverse=True)
        level_counts[column] = len(levels)
    return renumbered, level_counts


def _shift_to_origin(numbers: FloatArray) -> FloatArray:
    """Shift each column's range to include 0, so that means keep their small differences."""
    columns = np.ascontiguousarray(numbers.T)  # NumPy reduces narrow arrays slowly along axis 0.
    return numbers - np.minimum(np.maximum(0, columns.min(1)), columns.max(1))


def _merge_in_rounds(clusters: CentroidClusters | MemberClusters, direct_count: int) -> Merges:
    """Merge singleton `clusters` in rounds until `direct_count` remain, then merge those."""
    row_count = len(clusters.weights)
    batches, active = [], np.arange(row_count)
    # A cluster is stale once it or its nearest neighbor changes. Its cost is then a lower bound.
    nearest, costs, is_stale = active.copy(), np.zeros(row_count), np.ones(row_count, bool)
    queries = active
    while len(active) > direct_count:
        queries, neighbors, neighbor_costs = clusters.find_nearest(queries, active)
        nearest[queries], costs[queries], is_stale[queries] = neighbors, neighbor_costs, False
        # A round takes time linear in the active clusters, plus quadratic in its own size.
        round_size = min(max(_MIN_ROUND_CLUSTERS, int(8 * np.sqrt(len(active)))), len(active) - 1)
        cheapest = active[np.argpartition(costs[active], round_size)[: round_size + 1]]
        max_cost, cheapest = costs[cheapest[-1]] * _TIE_MARGIN, cheapest[:-1]
        # With tied costs, the partition may omit a selected cluster's nearest neighbor.
        selected = np.union1d(cheapest, nearest[cheapest[~is_stale[cheapest]]])
        batches.append(clusters.merge_clusters(selected, max_cost))

        has_changed = np.zeros(row_count, bool)
        has_changed[batches[-1].pairs] = True
        is_stale |= has_changed | has_changed[nearest]
        active = active[clusters.weights[active] > 0]
        queries = selected[is_stale[selected] & (clusters.weights[selected] > 0)]
    # The cheapest clusters go first: a merge among the first rows of a matrix touches the fewest.
    active, space = clusters.build_space(active[costs[active].argsort(kind="stable")])
    batches.append(merge_all_clusters(space, clusters.rule).remap_rows(active))
    return Merges.concatenate_all(batches)
