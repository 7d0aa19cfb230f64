"""Divisive clustering: DIANA, and bisecting k-means (Steinbach, Karypis and Kumar, 2000)."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie.algorithms.centroid.family import CentroidFamily
from coterie.algorithms.centroid.search import CentroidSearchOptions, fit_centroids
from coterie.algorithms.distances.condensed import (
    check_matrix_memory,
    compute_row_distances,
    copy_to_padded_matrix,
    infer_row_count,
)
from coterie.algorithms.distances.metrics import KernelMetric
from coterie.algorithms.duplicates import UniqueRows
from coterie.algorithms.hierarchy.merges import Merges
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block, as_readonly_array
from coterie.blocks.threads import map_parallel
from coterie.errors import InputError
from coterie.kernels.hierarchy.bisecting import BisectionRows, run_bisecting_kmeans
from coterie.kernels.hierarchy.diana import run_diana
from coterie.kernels.simd.vector import WIDTH

DivisiveMethod = Literal["auto", "diana", "bisecting"]

MAX_AUTO_DIANA_ROWS = 2_000  # With more distinct rows, "auto" selects bisecting k-means.
# The largest clusters whose whole subtree one kernel call builds: DIANA for the Manhattan metric,
# and compiled bisecting k-means for the others.
_MAX_MANHATTAN_SUBTREE_ROWS = 256
_MAX_EUCLIDEAN_SUBTREE_ROWS = 1 << 14


def build_divisive_linkage(
    block: Block,
    method: DivisiveMethod = "auto",
    mismatch_costs: ArrayLike = (),
    *,
    metric: KernelMetric = "euclidean",
    seed: int = 0,
) -> FloatArray:
    """Split the n rows of `block` recursively, and return SciPy's (n - 1, 4) linkage matrix.

    `mismatch_costs` (q,) is the cost of differing in each categorical column. `seed` affects only
    bisecting k-means.
    """
    unique = UniqueRows.from_block(block)
    rows, row_count = unique.block, len(unique.block)
    if method == "diana" or (method == "auto" and row_count <= MAX_AUTO_DIANA_ROWS):
        check_matrix_memory(row_count, f"DIANA on {row_count:,} distinct rows")
        duplicate_counts = np.bincount(unique.duplicate_pairs[:, 0], minlength=len(block))
        self_weights = rows.weights / (1 + duplicate_counts[unique.first_indices])
        matrix = compute_row_distances(rows, metric, mismatch_costs)
        splits = _split_by_diana(matrix, rows.weights, self_weights)
    else:
        mismatch_costs = as_readonly_array(mismatch_costs, np.float64)
        splits = _Bisector.from_block(rows, metric, mismatch_costs, seed).split_all_rows()
    return _reverse_splits(splits).restore_duplicates(unique).to_linkage_matrix()


def build_divisive_linkage_precomputed(
    distances: FloatArray, method: DivisiveMethod = "auto"
) -> FloatArray:
    """Validate condensed or square `distances`, and return DIANA's linkage matrix."""
    if method == "bisecting":
        raise InputError(
            'method="bisecting" needs rows and a built-in metric, but received a distance matrix. '
            'Use method="diana".'
        )
    weights = np.ones(infer_row_count(distances))
    splits = _split_by_diana(copy_to_padded_matrix(distances), weights, weights)
    return _reverse_splits(splits).to_linkage_matrix()


def _split_by_diana(matrix: FloatArray, weights: FloatArray, self_weights: FloatArray) -> Merges:
    """Return DIANA's splits of a padded condensed `matrix`, parents first.

    A row's mean distance to the others excludes `self_weights`: its weight without its duplicates.
    """
    splits = Merges.allocate_empty(len(weights) - 1)
    run_diana(matrix, as_readonly_array(weights), as_readonly_array(self_weights), *splits)
    return splits


def _reverse_splits(splits: Merges) -> Merges:
    """Convert `splits`, parents first, to merges in ascending order of height."""
    return Merges(splits.pairs[::-1], splits.heights[::-1]).sort_by_height()


class _PendingCluster(NamedTuple):
    """The row indices of a cluster still to be split, and the height of its parent's split."""

    indices: IntArray
    max_height: float


@dataclass(frozen=True, slots=True)
class _Bisector:
    """Bisecting k-means on the distinct rows of `block`.

    A large cluster is split by `fit_centroids` with k = 2. A cluster of at most `max_subtree_rows`
    is split down to single rows by one kernel call.
    """

    block: Block
    family: CentroidFamily
    metric: KernelMetric
    seed: int
    max_subtree_rows: int

    @classmethod
    def from_block(
        cls, block: Block, metric: KernelMetric, mismatch_costs: FloatArray, seed: int
    ) -> Self:
        """Select k-medians for the Manhattan `metric`, and k-means for the others."""
        block = Block.from_arrays(block.numbers, block.codes - block.codes.min(0), block.weights)
        level_counts = block.codes.max(0).astype(np.int64) + 1
        if metric == "manhattan":
            family = CentroidFamily("manhattan", level_counts, mismatch_costs)
            max_subtree_rows = _MAX_MANHATTAN_SUBTREE_ROWS
        else:
            family = CentroidFamily(
                "euclidean", level_counts, mismatch_costs, uses_frequencies=True
            )
            max_subtree_rows = _MAX_EUCLIDEAN_SUBTREE_ROWS
        return cls(block, family, metric, seed, min(max_subtree_rows, max(len(block) // 8, 1)))

    def split_all_rows(self) -> Merges:
        """Return the splits of the whole tree, parents first. Each level is split in parallel."""
        batches, pending = [], [_PendingCluster(np.arange(len(self.block)), np.inf)]
        while pending:
            results = map_parallel(self._split_cluster, pending)
            batches += [splits for splits, _ in results]
            pending = [child for _, children in results for child in children]
        return Merges.concatenate_all(batches)

    def _split_cluster(self, cluster: _PendingCluster) -> tuple[Merges, list[_PendingCluster]]:
        """Return the splits made in `cluster`, and its children that are still to be split."""
        indices, max_height = cluster
        rows = self.block[indices]
        if len(rows) <= self.max_subtree_rows:
            pairs, heights = self._build_subtree(rows)
            return Merges(indices[pairs], np.minimum(heights, max_height)), []
        labels = self._bisect_rows(rows, np.random.default_rng([self.seed, indices[0], len(rows)]))
        cost = np.array([self._compute_cluster_cost(rows)])
        heights = np.minimum(self._costs_to_heights(cost), max_height)
        children = [_PendingCluster(indices[labels == label], heights[0]) for label in (0, 1)]
        return Merges(np.array([[child.indices[0] for child in children]]), heights), children

    def _bisect_rows(self, rows: Block, rng: np.random.Generator) -> IntArray:
        """Return a label of 0 or 1 for each of `rows`."""
        fit = fit_centroids(self.family, rows, 2, rng, CentroidSearchOptions(breathing_depth=0))
        assert fit.labels is not None
        # Among equidistant rows all splits cost the same, and a balanced one is the fastest.
        if np.bincount(fit.labels).min() == 1:
            middle = len(rows) // 2
            balanced_cost = sum(map(self._compute_cluster_cost, (rows[:middle], rows[middle:])))
            if balanced_cost <= fit.total_cost * (1 + 1e-9):
                return np.repeat([0, 1], [middle, len(rows) - middle])
        return fit.labels

    def _compute_cluster_cost(self, rows: Block) -> float:
        """Return the weighted cost of `rows` to their centroid."""
        centroid = self.family.compute_centroids(rows, np.zeros(len(rows), np.int32), 1)
        return float((self.family.find_nearest(centroid, rows).costs * rows.weights).sum())

    def _build_subtree(self, rows: Block) -> Merges:
        """Split `rows` down to single rows, and return the splits, parents first."""
        mismatch_costs = self.family.mismatch_costs
        if self.metric == "manhattan":
            matrix = compute_row_distances(rows, self.metric, mismatch_costs)
            return _split_by_diana(matrix, rows.weights, rows.weights)
        numbers = np.pad(rows.numbers, ((0, 0), (0, -rows.numbers.shape[1] % WIDTH)))
        level_buffer = np.empty(self.family.level_counts.max(initial=0))
        kernel_rows = BisectionRows(
            as_readonly_array(numbers), rows.codes, rows.weights, mismatch_costs, level_buffer
        )
        pairs, costs = Merges.allocate_empty(len(rows) - 1)
        run_bisecting_kmeans(kernel_rows, pairs, costs)
        return Merges(pairs, self._costs_to_heights(costs))

    def _costs_to_heights(self, costs: FloatArray) -> FloatArray:
        """Scale cluster `costs` so that a cluster of two rows splits at their distance."""
        if self.metric == "manhattan":
            return costs
        return np.sqrt(2 * costs) if self.metric == "euclidean" else 2 * costs
