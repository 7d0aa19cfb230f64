"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996), without storing any neighborhood.

It makes three searches of one k-d tree: sum the weight within `eps` of each row until it reaches
`min_samples`, connect the core rows, and assign each other row to its nearest core row.

A *position* is the index of a row in the tree's order, `NeighborIndex.order`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from coterie.algorithms.density.eps_selection import DensityQueries, choose_eps, choose_min_samples
from coterie.algorithms.distances.neighbors import (
    NeighborIndex,
    NeighborQuery,
    distance_to_cost,
    to_float_rows,
)
from coterie.algorithms.duplicates import deduplicate_if_repetitive
from coterie.algorithms.hierarchy.linkage_matrix import label_components
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block, as_readonly_array
from coterie.kernels.neighbors.kdtree import EXCLUDED_LABEL
from coterie.kernels.simd.vector import WIDTH
from coterie.kernels.union_find import find_lexicographic_minima, union_pairs


@dataclass(frozen=True, slots=True, eq=False)
class DBSCANResult:
    """The clusters that DBSCAN found, and the parameters that it used.

    Attributes
    ----------
    labels : (n,)
        Clusters are numbered from 0, in the order of their first core rows. Noise is -1.
    core_indices : (core row count,)
        The indices of the core rows, ascending.
    eps, min_samples
        As requested, or as chosen from the data.
    """

    labels: IntArray
    core_indices: IntArray
    eps: float
    min_samples: int

    @property
    def warning_message(self) -> str | None:
        """A warning if every row is noise or there is only one cluster; else None."""
        prefix = f"With eps={self.eps:.4g} and min_samples={self.min_samples}, DBSCAN"
        if not len(self.core_indices):
            return f"{prefix} calls every row noise. Raise eps or lower min_samples."
        if self.labels.max() == 0:
            return f"{prefix} finds only one cluster. A lower eps may split it."
        return None


@dataclass(frozen=True, eq=False)
class CoreSamples:
    """The core `rows` of a fit and their `labels`, from which new rows are predicted.

    The other fields define the distance, as in `run_dbscan`.
    """

    rows: Block
    labels: IntArray
    mismatch_costs: ArrayLike = ()
    manhattan: bool = False
    chebyshev: bool = False

    def predict(self, block: Block, eps: float) -> tuple[IntArray, FloatArray]:
        """Return the label of each row's nearest core row, and the distance to it.

        They are -1 and infinity if no core row is within `eps`.
        """
        if not len(self.labels):
            return np.full(len(block), -1), np.full(len(block), np.inf)
        index, labels = self._index_and_labels
        nearest = index.find_nearest(block, eps)
        return labels[nearest.indices], nearest.distances

    @cached_property
    def _index_and_labels(self) -> tuple[NeighborIndex, IntArray]:
        """The core rows in order of cluster rank, so that ties are broken as in the fit."""
        ranks = _rank_clusters(self.rows, np.arange(len(self.rows)), self.labels)
        order = np.argsort(ranks[self.labels], kind="stable")
        index = NeighborIndex.from_block(
            self.rows[order],
            self.mismatch_costs,
            manhattan=self.manhattan,
            chebyshev=self.chebyshev,
        )
        return index, np.append(self.labels[order], -1)


def run_dbscan(
    block: Block,
    mismatch_costs: ArrayLike = (),
    *,
    manhattan: bool = False,
    chebyshev: bool = False,
    eps: float | None = None,
    min_samples: int | None = None,
) -> DBSCANResult:
    """Cluster the rows of `block` by DBSCAN.

    Parameters
    ----------
    block : Block
    mismatch_costs : (q,)
        The cost of differing in each categorical column.
    manhattan, chebyshev : bool
        Each selects that distance instead of the Euclidean.
    eps, min_samples : optional
        A row is a core row if the rows within `eps` of it, itself included, have a total weight of
        at least `min_samples`. Each is chosen from the data if None.
    """
    build_index = partial(
        NeighborIndex.from_block,
        mismatch_costs=mismatch_costs,
        manhattan=manhattan,
        chebyshev=chebyshev,
    )
    if min_samples is None:
        min_samples = choose_min_samples(block.numbers.shape[1] + block.codes.shape[1])
    unique = deduplicate_if_repetitive(block)
    if unique is None:
        return _cluster_rows(block, build_index(block), eps, min_samples)
    originals, duplicates = unique.duplicate_pairs.T
    inverse = np.empty(len(block), np.intp)
    inverse[unique.first_indices] = np.arange(len(unique.first_indices))
    inverse[duplicates] = inverse[originals]
    # The weights of `unique.block` are floored above 0, so the exact ones are summed here.
    weights = np.bincount(inverse, block.get_row_weights()).astype(np.float64)
    unique_block = Block.from_arrays(unique.block.numbers, unique.block.codes, weights)
    result = _cluster_rows(unique_block, build_index(unique_block), eps, min_samples)
    is_core = np.zeros(len(unique_block), bool)
    is_core[result.core_indices] = True
    core_indices = np.flatnonzero(is_core[inverse])
    return replace(result, labels=result.labels[inverse], core_indices=core_indices)


def _cluster_rows(
    block: Block, index: NeighborIndex, eps: float | None, min_samples: int
) -> DBSCANResult:
    """Run the three searches on `index`, which holds the rows of `block`."""
    weights = block.weights if len(block.weights) else None
    position_weights = np.zeros(len(index.tree.tiles) * WIDTH)
    position_weights[: len(block)] = 1 if weights is None else weights[index.order]
    if eps is None:
        queries = DensityQueries(
            partial(index.compute_k_distances, weights=weights),
            partial(_find_components, index, position_weights),
            block.get_row_weights(),
        )
        eps = choose_eps(queries, min_samples)
    max_cost = distance_to_cost(eps, index.tree.manhattan)

    query = NeighborQuery(index.label_tree(0), np.arange(len(block)))
    weight_sums, neighbors = index.query_radius_weights(
        query, position_weights, max_cost, min_samples
    )
    is_core = weight_sums >= min_samples

    components = np.where(is_core, np.arange(len(block), dtype=np.int32), EXCLUDED_LABEL)
    union_pairs(components, query.positions, np.where(is_core & is_core[neighbors], neighbors, -1))
    _connect_components(index, components, position_weights, max_cost)
    labels = label_components(index.to_row_order(components), len(block))

    core_indices, other_positions = (labels >= 0).nonzero()[0], (~is_core).nonzero()[0]
    if len(core_indices) and len(other_positions):
        ranks = _rank_clusters(block, core_indices, labels[core_indices])
        _label_border_rows(index, labels, ranks, other_positions, max_cost)
    return DBSCANResult(labels, core_indices, eps, min_samples)


def _label_border_rows(
    index: NeighborIndex, labels: IntArray, ranks: IntArray, positions: IntArray, max_cost: float
) -> None:
    """Write to `labels` the cluster of the nearest core row within `max_cost` of each position.

    `labels` (n,) is in row order, and -1 except for core rows. Ties go to the lowest of `ranks`.
    """
    ranks = np.concatenate([ranks, [EXCLUDED_LABEL]])
    query = NeighborQuery(index.label_tree(ranks[labels[index.order]]), positions)
    costs, nearest = np.empty((len(positions), 1)), np.empty((len(positions), 1), np.int32)
    index.query_nearest(query, np.full(len(positions), max_cost), costs, nearest)
    is_border = nearest[:, 0] >= 0
    labels[index.order[positions[is_border]]] = labels[index.order[nearest[is_border, 0]]]


def _find_components(
    index: NeighborIndex, position_weights: FloatArray, radii: FloatArray, k_distances: FloatArray
) -> Iterator[IntArray]:
    """Yield the core rows' components at each of the ascending `radii`, extending the previous."""
    positions, k_distances = np.arange(len(index), dtype=np.int32), k_distances[index.order]
    components = np.full(len(index), EXCLUDED_LABEL, np.int32)
    for radius in radii:
        is_core = k_distances <= radius
        components = np.where(is_core, np.minimum(components, positions), EXCLUDED_LABEL)
        max_cost = distance_to_cost(radius, index.tree.manhattan)
        _connect_components(index, components, position_weights, max_cost)
        yield index.to_row_order(components)


def _connect_components(
    index: NeighborIndex, components: IntArray, position_weights: FloatArray, max_cost: float
) -> None:
    """Merge `components` (by position) in place, until no two are within `max_cost`.

    In each round, every active core row searches for one core row of another component. A row that
    finds none never will, and becomes inactive. The largest component skips the round, since the
    others will find it.
    """
    is_active = components != EXCLUDED_LABEL
    while len(positions := is_active.nonzero()[0]):
        roots = components[positions]
        largest_root = np.bincount(roots[:: len(roots) // 1024 + 1]).argmax()  # From a sample.
        positions = positions[roots != largest_root]
        if not len(positions):
            return
        query = NeighborQuery(index.label_tree(components), positions, exclude_same_label=True)
        _, neighbors = index.query_radius_weights(query, position_weights, max_cost, stop_weight=0)
        union_pairs(components, positions, neighbors)
        is_active[positions] = neighbors >= 0


def _rank_clusters(block: Block, core_indices: IntArray, core_labels: IntArray) -> IntArray:
    """Return each cluster's rank. A row that is equally near to two joins the lower rank.

    Clusters are ordered by their lexicographically smallest core row, so that the result does not
    depend on the order of the rows.
    """
    smallest_rows = np.zeros(core_labels.max() + 1, np.intp)
    if len(smallest_rows) == 1:
        return smallest_rows
    rows = to_float_rows(block)
    smallest_rows[core_labels] = core_indices
    core_labels = as_readonly_array(core_labels, np.intp)
    find_lexicographic_minima(rows, core_indices, core_labels, smallest_rows)
    return np.lexsort(rows[smallest_rows].T[::-1]).argsort()
