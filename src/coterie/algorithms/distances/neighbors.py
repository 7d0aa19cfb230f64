"""Nearest-neighbor and radius queries on a k-d tree (Friedman, Bentley and Finkel, 1977).

A *cost* is what the kernels sum: the squared differences (absolute ones if `manhattan`), plus the
mismatch cost of each categorical column that differs. A *distance* is the square root of the cost,
or the cost itself if `manhattan`. A *position* is the index of a row in the tree's own order.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie.algorithms.distances.kdtree import (
    allocate_top_k_buffers,
    allocate_traversal_state,
    build_tree,
)
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block, as_readonly_array
from coterie.blocks.threads import map_parallel
from coterie.errors import InputError
from coterie.kernels.neighbors.kdtree import EXCLUDED_LABEL, KDTree, TreeLabels, fill_label_ranges
from coterie.kernels.neighbors.queries import MAX_COST, find_k_nearest, sum_weights_in_radius
from coterie.kernels.neighbors.traversal import TreeQuery
from coterie.kernels.simd.vector import WIDTH

# For each attempt, the leaves that a packet of queries visits before its unfinished ones are
# regrouped into full packets.
_MAX_LEAF_VISITS = 32, 256, 2048, 1 << 62
_MAX_MISMATCH_COST = 1e280


class NearestNeighbors(NamedTuple):
    """The row indices of each query's neighbors (-1 if none is in range), and their distances."""

    indices: IntArray
    distances: FloatArray


class NeighborQuery(NamedTuple):
    """A batch of queries on a tree.

    Attributes
    ----------
    labels : TreeLabels
        The labels of the tree's rows, from `NeighborIndex.label_tree`.
    positions : (query count,)
        The positions of the query rows in `tiles`.
    exclude_same_label : bool
        Whether to skip the rows that have the query's label.
    tiles : array, optional
        The tiles that hold the query rows; by default the tree's own.
    """

    labels: TreeLabels
    positions: IntArray
    exclude_same_label: bool = False
    tiles: FloatArray | None = None


def to_float_rows(block: Block) -> FloatArray:
    """Return the numeric columns and then the codes, as the float64 rows that tiles hold.

    There is always a numeric column, so that padding with infinity gives a lane an infinite cost.
    Raises `InputError` if a cost could overflow.
    """
    numbers = block.numbers if block.numbers.shape[1] else np.zeros((len(block), 1))
    max_magnitude = max(-float(numbers.min()), float(numbers.max())) if len(numbers) else 0.0
    if not 8 * max_magnitude * max_magnitude * numbers.shape[1] < MAX_COST:
        raise InputError(
            f"Distances overflow with values as large as {max_magnitude:.3g}; expected less than "
            f"{math.sqrt(MAX_COST / 8 / numbers.shape[1]):.3g}. Rescale the values."
        )
    rows = np.hstack([numbers, block.codes]) if block.codes.size else numbers
    return as_readonly_array(rows, np.float64)


def validate_mismatch_costs(mismatch_costs: ArrayLike, block: Block) -> FloatArray:
    """Return `mismatch_costs` as kernels take them, if they match the columns of `block`."""
    costs = as_readonly_array(mismatch_costs, np.float64)
    has_valid_shape = costs.shape == block.codes.shape[1:]
    if not (has_valid_shape and all(0 <= cost < _MAX_MISMATCH_COST for cost in costs.tolist())):
        raise InputError(
            f"The mismatch costs are {costs}. Give one mismatch cost, finite and non-negative, for "
            f"each of the {block.codes.shape[1]} categorical columns."
        )
    return costs


def costs_to_distances(costs: FloatArray, manhattan: bool) -> FloatArray:
    """Return the square roots of `costs`, or `costs` itself if `manhattan`."""
    return costs if manhattan else np.sqrt(costs)


def distance_to_cost(distance: float, manhattan: bool) -> float:
    """Return the cost that corresponds to `distance`, clipped to `MAX_COST`."""
    distance = float(distance)
    return min(distance if manhattan else distance * distance, MAX_COST)


def compute_weighted_k_distances(
    distances: FloatArray, weights: FloatArray, min_weight: float
) -> FloatArray:
    """Return, for each row of `distances`, the smallest radius that contains `min_weight`.

    `distances` and `weights` have the same shape. The radius is infinite if the row's weights sum
    to less than `min_weight`.
    """
    order = distances.argsort(1)
    has_min_weight = np.take_along_axis(weights, order, 1).cumsum(1) >= min_weight
    return np.where(has_min_weight, np.take_along_axis(distances, order, 1), np.inf).min(1)


@dataclass(frozen=True, slots=True, eq=False)
class NeighborIndex:
    """A k-d tree of n rows, built once by `from_block` and queried many times.

    `find_nearest`, `find_k_nearest` and `compute_k_distances` use row indices and distances. The
    other methods serve algorithms that work on the tree itself, and use positions and costs.

    Attributes
    ----------
    tree : KDTree
    order : (n,)
        The row index at each position of the tree.
    """

    tree: KDTree
    order: IntArray

    @classmethod
    def from_block(
        cls,
        block: Block,
        mismatch_costs: ArrayLike = (),
        *,
        manhattan: bool = False,
        chebyshev: bool = False,
    ) -> Self:
        """Index `block`. `mismatch_costs` (q,) is the cost of differing in each categorical column.

        The distance is Euclidean by default, and otherwise as `manhattan` or `chebyshev` selects.
        """
        costs = validate_mismatch_costs(mismatch_costs, block)
        manhattan = manhattan or chebyshev  # To the kernels, it means absolute differences.
        return cls(*build_tree(to_float_rows(block), bool(manhattan), bool(chebyshev), costs))

    def __len__(self) -> int:
        return len(self.order)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the rows: a tree could be unpickled read-only, which recompiles kernels."""
        tree = self.tree
        rows = tree.tiles.swapaxes(1, 2).reshape(-1, self.column_count)[: len(self)]
        arguments = self.to_row_order(rows), tree.manhattan, tree.chebyshev, tree.mismatch_costs
        return _rebuild_index, arguments

    @property
    def column_count(self) -> int:
        """The number of columns in the tree, numeric and categorical."""
        return self.tree.tiles.shape[1]

    def find_nearest(self, queries: Block, max_distance: float = np.inf) -> NearestNeighbors:
        """Return each query's nearest row within `max_distance`. Ties go to the first row."""
        max_cost = distance_to_cost(max_distance, self.tree.manhattan)
        indices, costs = self._query_block(queries, 1, max_cost)
        distances = costs_to_distances(costs[:, 0], self.tree.manhattan)
        return NearestNeighbors(indices[:, 0], np.where(indices[:, 0] < 0, np.inf, distances))

    def find_k_nearest(self, queries: Block, k: int) -> NearestNeighbors:
        """Return each query's `k` nearest rows and their distances, (queries, k), nearest first.

        Ties go to earlier rows.
        """
        if not 1 <= k <= len(self):
            raise InputError(f"Cannot find the {k} nearest rows: `k` must be 1 to {len(self)}.")
        indices, costs = self._query_block(queries, k, np.inf)
        return NearestNeighbors(indices, costs_to_distances(costs, self.tree.manhattan))

    def compute_k_distances(self, k: int, weights: FloatArray | None = None) -> FloatArray:
        """Return the smallest radius around each row that contains `k` rows, itself included.

        With `weights` (n,), the radius contains a total weight of `k`. It is infinite if all the
        rows together are not enough.
        """
        k_costs, labels = np.full(len(self), np.inf), self.label_tree(0)
        position_weights = None if weights is None else weights[self.order]
        total_weight = len(self) if position_weights is None else float(position_weights.sum())
        neighbor_count = math.ceil(k * len(self) / max(total_weight, k))

        def search_chunk(chunk: TreeQuery, _: slice) -> None:
            shape = len(chunk.positions), neighbor_count
            costs, neighbors = np.empty(shape), np.empty(shape, np.int32)
            buffers, max_costs = allocate_top_k_buffers(neighbor_count), np.full(len(costs), np.inf)
            find_k_nearest(chunk, buffers, max_costs, costs, neighbors)
            if position_weights is None:
                k_costs[chunk.positions] = costs[:, -1]
            else:
                neighbor_weights = position_weights[neighbors]
                k_costs[chunk.positions] = compute_weighted_k_distances(costs, neighbor_weights, k)

        pending = np.arange(len(self) if k <= total_weight else 0)
        while len(pending):  # Where weights are low, more neighbors are needed to reach k.
            self._search_in_chunks(NeighborQuery(labels, pending), search_chunk, neighbor_count)
            pending = np.flatnonzero(np.isinf(k_costs) & (neighbor_count < len(self)))
            neighbor_count = min(2 * neighbor_count, len(self))
        return costs_to_distances(self.to_row_order(k_costs), self.tree.manhattan)

    def to_row_order(self, values_by_position: NDArray[Any]) -> NDArray[Any]:
        """Reorder `values_by_position` (n, ...) to the original order of the rows."""
        values = np.empty_like(values_by_position)
        values[self.order] = values_by_position
        return values

    def label_tree(self, labels: IntArray | int) -> TreeLabels:
        """Index `labels`, given by position. Queries skip the rows labeled `EXCLUDED_LABEL`."""
        padded = np.empty(len(self.tree.tiles) * WIDTH + 1, np.int32)
        padded[: len(self)], padded[len(self) :] = labels, EXCLUDED_LABEL
        node_count = len(self.tree.boxes)
        node_min, node_max = np.empty(node_count, np.int32), np.empty(node_count, np.int32)
        tree_labels = TreeLabels(padded, node_min, node_max)
        fill_label_ranges(tree_labels)
        return tree_labels

    def query_nearest(
        self, query: NeighborQuery, max_costs: FloatArray, costs: FloatArray, neighbors: IntArray
    ) -> None:
        """Find the k nearest rows within each query's entry of `max_costs`, nearest first.

        Writes their costs to `costs` and their positions to `neighbors`, both (queries, k). Unused
        slots get the query's maximum cost and position -1.
        """

        def search_chunk(chunk: TreeQuery, span: slice) -> None:
            buffers = allocate_top_k_buffers(costs.shape[1])
            find_k_nearest(chunk, buffers, max_costs[span], costs[span], neighbors[span])

        self._search_in_chunks(query, search_chunk)

    def query_radius_weights(
        self, query: NeighborQuery, weights: FloatArray, max_cost: float, stop_weight: float
    ) -> tuple[FloatArray, IntArray]:
        """Sum the `weights` within `max_cost` of each query, stopping at `stop_weight`.

        `weights` is indexed by position, and padded to whole tiles. Returns the sums, and for each
        query the position of one row within range, or -1.
        """

        def sum_weights(positions: IntArray, max_leaf_visits: int) -> tuple[FloatArray, IntArray]:
            sums, neighbors = np.empty(len(positions)), np.empty(len(positions), np.int32)
            limits = max_cost, float(stop_weight), max_leaf_visits

            def search_chunk(chunk: TreeQuery, span: slice) -> None:
                sum_weights_in_radius(chunk, weights, limits, sums[span], neighbors[span])

            self._search_in_chunks(query._replace(positions=positions), search_chunk)
            return sums, neighbors

        # Most queries stop early. The rest have negative sums, and are retried in full packets.
        sums, neighbors = sum_weights(query.positions, _MAX_LEAF_VISITS[0])
        for leaf_visits in _MAX_LEAF_VISITS[1:]:
            if not len(pending := (sums < 0).nonzero()[0]):
                break
            sums[pending], neighbors[pending] = sum_weights(query.positions[pending], leaf_visits)
        return sums, neighbors

    def _query_block(self, block: Block, k: int, max_cost: float) -> tuple[IntArray, FloatArray]:
        """Return the row indices and costs of the `k` nearest rows to each row of `block`."""
        # A tree of the queries puts them in spatial order, so that a packet visits few leaves.
        queries = self.from_block(block, self.tree.mismatch_costs, manhattan=self.tree.manhattan)
        if queries.column_count != self.column_count:
            raise InputError(
                f"The query rows have {queries.column_count} columns; expected "
                f"{self.column_count}, as in the indexed rows."
            )
        labels = self.label_tree(self.order)  # Ties go to the lower label: the earlier row.
        query = NeighborQuery(labels, np.arange(len(block)), tiles=queries.tree.tiles)
        costs, neighbors = np.empty((len(block), k)), np.empty((len(block), k), np.int32)
        self.query_nearest(query, np.full(len(block), max_cost), costs, neighbors)
        indices = np.append(self.order, -1)[neighbors]
        return queries.to_row_order(indices), queries.to_row_order(costs)

    def _search_in_chunks(
        self, query: NeighborQuery, search_chunk: Callable[[TreeQuery, slice], None], k: int = 1
    ) -> None:
        """Call `search_chunk` in parallel, on chunks that do not depend on the thread count."""
        positions = as_readonly_array(query.positions, np.intp)
        tiles = self.tree.tiles if query.tiles is None else query.tiles
        # About 16 chunks, each long enough to amortize a call, with results that fit in the cache.
        min_packets = 4096 // math.isqrt(self.tree.tiles.size + 1024)
        packet_count = min(max(len(positions) // (16 * WIDTH), min_packets), 512, 8192 // k)
        chunk_size = WIDTH * max(1, packet_count)

        def run_task(start: int) -> None:
            span, traversal = slice(start, start + chunk_size), allocate_traversal_state(self.tree)
            chunk = TreeQuery(
                self.tree, query.labels, tiles, positions[span], query.exclude_same_label, traversal
            )
            search_chunk(chunk, span)

        map_parallel(run_task, range(0, len(positions), chunk_size))


def _rebuild_index(
    rows: FloatArray, manhattan: bool, chebyshev: bool, mismatch_costs: FloatArray
) -> NeighborIndex:
    rows, mismatch_costs = as_readonly_array(rows), as_readonly_array(mismatch_costs)
    return NeighborIndex(*build_tree(rows, manhattan, chebyshev, mismatch_costs))
