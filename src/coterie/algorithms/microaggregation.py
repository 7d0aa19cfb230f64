"""Replace labeled rows by prototypes that each average several neighboring rows of one cluster.

Groups are formed by threshold blocking (Higgins, Sävje and Sekhon, 2016). It follows the
nearest-neighbor graph, so the prototypes of a ring or a chain lie on it.
"""

from typing import NamedTuple

import numpy as np

from coterie.algorithms.centroid.family import CentroidFamily
from coterie.algorithms.distances.neighbors import NeighborIndex
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block


class Prototypes(NamedTuple):
    """The m prototypes of a set of rows.

    Attributes
    ----------
    rows : Block
        Each group's unweighted means and modes.
    labels : (m,) int
        The cluster of each prototype.
    radii : (m,) float64
        The distance from each prototype to the farthest row of its group.
    """

    rows: Block
    labels: IntArray
    radii: FloatArray


def compute_prototypes(
    rows: Block, labels: IntArray, level_counts: IntArray, mismatch_costs: FloatArray, min_size: int
) -> Prototypes:
    """Average each cluster's rows in groups of at least `min_size`. Noise (-1) is excluded.

    A cluster of fewer than `min_size` rows is one group.
    """
    rows, labels = Block.from_arrays(rows.numbers, rows.codes)[labels >= 0], labels[labels >= 0]
    groups, group_count = np.empty(len(rows), np.intp), 0
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        groups[members] = group_count + _group_neighbors(rows[members], mismatch_costs, min_size)
        group_count = int(groups[members].max()) + 1

    family = CentroidFamily("euclidean", level_counts, mismatch_costs, uses_frequencies=True)
    centroids = family.compute_centroids(rows, groups, group_count)
    prototypes = Block.from_arrays(centroids.numbers, family.compute_modes(centroids))
    costs = np.square(rows.numbers - prototypes.numbers[groups]).sum(1)
    costs += (rows.codes != prototypes.codes[groups]) @ mismatch_costs
    max_costs, prototype_labels = np.zeros(group_count), np.empty(group_count, np.intp)
    np.maximum.at(max_costs, groups, costs)
    prototype_labels[groups] = labels
    return Prototypes(prototypes, prototype_labels, np.sqrt(max_costs))


def _group_neighbors(rows: Block, mismatch_costs: FloatArray, min_size: int) -> IntArray:
    """Return each row's group, from 0. Every group has at least `min_size` rows."""
    if len(rows) < 2 * min_size:
        return np.zeros(len(rows), np.intp)
    neighbors = NeighborIndex.from_block(rows, mismatch_costs).find_k_nearest(rows, min_size)
    neighborhoods = neighbors.indices.tolist()
    groups, group_count = np.full(len(rows), -1), 0
    is_grouped = [False] * len(rows)
    # Sparse regions go first, so that their rows do not remain ungrouped, far from any prototype.
    for seed in np.argsort(-neighbors.distances[:, -1], kind="stable").tolist():
        if not any(is_grouped[row] for row in neighborhoods[seed]):
            for row in neighborhoods[seed]:
                is_grouped[row], groups[row] = True, group_count
            group_count += 1
    if (is_ungrouped := groups < 0).any():
        index = NeighborIndex.from_block(rows[~is_ungrouped], mismatch_costs)
        groups[is_ungrouped] = groups[~is_ungrouped][index.find_nearest(rows[is_ungrouped]).indices]
    return groups
