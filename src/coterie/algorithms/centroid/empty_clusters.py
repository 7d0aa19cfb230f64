"""Relocation of the centroids of empty clusters."""

from functools import partial
from typing import NamedTuple

import numpy as np

from coterie.algorithms.centroid.family import CentroidFamily, Centroids
from coterie.algorithms.duplicates import check_unique_row_count
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block
from coterie.blocks.collection import Blocks


class _FarthestRows(NamedTuple):
    """Rows in descending order of `costs`, the cost of each to its nearest centroid."""

    costs: FloatArray
    rows: Block


def relocate_empty_clusters(
    family: CentroidFamily, blocks: Blocks[Block], centroids: Centroids, empty_clusters: IntArray
) -> Centroids:
    """Move the centroids of `empty_clusters` to the rows farthest from their nearest centroid.

    Rows of equal cost count once, so one call may relocate only some of the clusters.
    Raises `InputError` if there are fewer distinct rows than centroids.
    """
    check_unique_row_count(blocks, len(centroids.numbers))
    find_farthest = partial(_find_farthest_rows, family, centroids, len(empty_clusters))
    rows = blocks.reduce(find_farthest, partial(_merge_farthest_rows, len(empty_clusters))).rows
    relocated = centroids.copy()
    for target, values in zip(relocated, family.make_centroids(rows), strict=True):
        target[empty_clusters[: len(rows)]] = values
    return relocated


def _find_farthest_rows(
    family: CentroidFamily, centroids: Centroids, max_count: int, block: Block
) -> _FarthestRows:
    costs = np.where(block.get_row_weights() > 0, family.find_nearest(centroids, block).costs, 0)
    return _select_highest_costs(max_count, costs, block)


def _merge_farthest_rows(
    max_count: int, first: _FarthestRows, second: _FarthestRows
) -> _FarthestRows:
    costs = np.concatenate([first.costs, second.costs])
    return _select_highest_costs(max_count, costs, Block.concatenate_all([first.rows, second.rows]))


def _select_highest_costs(max_count: int, costs: FloatArray, rows: Block) -> _FarthestRows:
    """Select the first row at each of the highest costs. Rows that differ in cost are distinct."""
    highest_costs = np.unique(costs[costs > 0])[::-1][:max_count]
    indices = np.array([(costs == cost).argmax() for cost in highest_costs], np.intp)
    return _FarthestRows(highest_costs, rows[indices])
