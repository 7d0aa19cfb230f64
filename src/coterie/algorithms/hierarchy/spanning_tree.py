"""The exact minimum spanning tree, in linear memory. Its sorted edges are single linkage.

Borůvka's algorithm (1926) runs on a k-d tree, after March, Ram and Gray, *Fast Euclidean minimum
spanning tree* (2010). Prim's algorithm (1957) is faster on small tables.
"""

import numpy as np
from numpy.typing import ArrayLike

from coterie.algorithms.distances.neighbors import (
    NeighborIndex,
    NeighborQuery,
    costs_to_distances,
    to_float_rows,
    validate_mismatch_costs,
)
from coterie.algorithms.duplicates import deduplicate_if_repetitive
from coterie.algorithms.hierarchy.merges import Merges
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block, as_readonly_array
from coterie.kernels.hierarchy.condensed import find_outgoing_edges
from coterie.kernels.neighbors.kdtree import TreeLabels
from coterie.kernels.spanning_tree import run_prim_on_matrix, run_prim_on_rows
from coterie.kernels.union_find import (
    Edges,
    add_edges_to_tree,
    allocate_edges,
    select_cheapest_edges,
)

_MAX_PRIM_WORK = 6e7  # The squared row count times the column count.
_MAX_PRIM_MATRIX_ROWS = 1024  # For a condensed matrix.
_NEIGHBORS_PER_QUERY = 4  # The neighbors after the first are cached for later rounds.
# In components with no candidate edge, one row in this many is queried first, to bound the others.
_PROBE_STRIDE = 64


def build_spanning_tree(
    block: Block, mismatch_costs: ArrayLike = (), *, manhattan: bool = False
) -> Merges:
    """Return the edges of the minimum spanning tree of `block`, shortest first.

    `mismatch_costs` (q,) is the cost of differing in each categorical column. Weights are ignored.
    """
    if (unique := deduplicate_if_repetitive(block)) is None:
        return _find_tree_edges(block, mismatch_costs, manhattan)
    return _find_tree_edges(unique.block, mismatch_costs, manhattan).restore_duplicates(unique)


def build_spanning_tree_precomputed(distances: FloatArray, row_count: int) -> Merges:
    """Return the minimum spanning tree of `row_count` rows, shortest edge first.

    `distances` is a validated condensed or square matrix. It is not copied.
    """
    flat_distances = as_readonly_array(distances.ravel("K"))
    tree = Merges.allocate_empty(row_count - 1)
    if distances.ndim == 1 and row_count <= _MAX_PRIM_MATRIX_ROWS:
        run_prim_on_matrix(flat_distances, *tree)
        return tree.sort_by_height(stable=False)
    components, cheapest = np.arange(row_count, dtype=np.int32), allocate_edges(row_count)
    edge_count = 0
    while edge_count < row_count - 1:  # Each Borůvka round reads the matrix once, in memory order.
        outgoing = allocate_edges(row_count, flat_distances.dtype)
        find_outgoing_edges(flat_distances, components, outgoing)
        outgoing = outgoing._replace(costs=outgoing.costs.astype(float))
        select_cheapest_edges(components, outgoing, 0, row_count, cheapest)
        edge_count = add_edges_to_tree(components, cheapest, *tree, edge_count)
    return tree.sort_by_height(stable=False)


def _find_tree_edges(block: Block, mismatch_costs: ArrayLike, manhattan: bool) -> Merges:
    """Run the fastest algorithm for the shape of `block`: a sort, Prim's or Borůvka's."""
    column_count = block.numbers.shape[1] + block.codes.shape[1]
    if column_count == block.numbers.shape[1] == 1:  # In one dimension, edges join sorted rows.
        values = to_float_rows(block)[:, 0]
        order = values.argsort()
        pairs = np.column_stack([order[:-1], order[1:]])
        return Merges(pairs, np.diff(values[order])).sort_by_height(stable=False)
    if len(block) ** 2 * (min(column_count, 500) + 4) < _MAX_PRIM_WORK:
        tree, rows = Merges.allocate_empty(len(block) - 1), to_float_rows(block)
        mismatch_costs = validate_mismatch_costs(mismatch_costs, block)
        run_prim_on_rows(rows, bool(manhattan), mismatch_costs, *tree)
    else:
        index = NeighborIndex.from_block(block, mismatch_costs, manhattan=manhattan)
        tree = _Boruvka(index).build_tree()
    lengths = costs_to_distances(tree.heights, manhattan)
    return Merges(tree.pairs, lengths).sort_by_height(stable=False)


class _Boruvka:
    """Borůvka's algorithm: each round, every component but the largest adds its cheapest edge.

    Rows are identified by their position in the k-d tree.

    Attributes
    ----------
    components : (n,)
        The root of each row's component.
    cheapest : Edges
        At each root, the cheapest known edge that leaves the component.
    cached : Edges
        The first `cached_count` are edges that queries have found and that still leave a component.
    lower_bounds : (n,)
        A bound on the cost of each row's outgoing edges that are not cached. A row is queried again
        only if this is below its component's cheapest edge, so only when it has none in `cached`.
    """

    def __init__(self, index: NeighborIndex) -> None:
        row_count, capacity = len(index), len(index) * _NEIGHBORS_PER_QUERY
        self.index = index
        self.components = np.arange(row_count, dtype=np.int32)
        self.cheapest = allocate_edges(row_count)
        self.cached = Edges(
            np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
        )
        self.cached_count = 0
        self.lower_bounds = np.zeros(row_count)

    def build_tree(self) -> Merges:
        """Return the unsorted edges of the tree, as row indices and costs."""
        components, cheapest = self.components, self.cheapest
        tree, edge_count = Merges.allocate_empty(len(components) - 1), 0
        while edge_count < len(tree.heights):
            labels = self.index.label_tree(components)
            cheapest.costs[np.bincount(components).argmax()] = -1  # Skip the largest component.
            self.cached_count = select_cheapest_edges(
                components, self.cached, 0, self.cached_count, cheapest
            )
            upper_bounds = cheapest.costs.take(components)
            pending = np.flatnonzero(self.lower_bounds < upper_bounds)
            if edge_count:
                probes = pending[np.isinf(upper_bounds[pending])][::_PROBE_STRIDE]
                if len(probes):
                    self._query_edges(labels, probes)
                    upper_bounds = cheapest.costs.take(components[pending])
                    pending = pending[self.lower_bounds[pending] < upper_bounds]
            self._query_edges(labels, pending)
            edge_count = add_edges_to_tree(components, cheapest, *tree, edge_count)
        return tree.remap_rows(self.index.order)

    def _query_edges(self, labels: TreeLabels, positions: IntArray) -> None:
        """Cache the cheapest outgoing edges of the rows at `positions`, and update the bounds."""
        start = self.cached_count
        stop = start + len(positions) * _NEIGHBORS_PER_QUERY
        sources = self.cached.sources[start:stop].reshape(-1, _NEIGHBORS_PER_QUERY)
        targets = self.cached.targets[start:stop].reshape(sources.shape)
        costs = self.cached.costs[start:stop].reshape(sources.shape)
        max_costs = self.cheapest.costs.take(self.components[positions])
        query = NeighborQuery(labels, positions, exclude_same_label=True)
        self.index.query_nearest(query, max_costs, costs, targets)
        for column in sources.T:
            column[:] = positions
        self.lower_bounds[positions] = costs[:, -1]
        self.cached_count = select_cheapest_edges(
            self.components, self.cached, start, stop, self.cheapest
        )
