"""k-nearest-neighbor and radius queries on a k-d tree.

Results are positions in the tree, and -1 means no row. Each query's nearest rows so far are kept
sorted by a branch-free insertion. A row is identified by an int64 key, with its label in the high
half and its position in the low half, so that rows of equal cost sort by label.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.jit import inline_kernel, kernel_without_allocation
from coterie.kernels.neighbors.kdtree import EXCLUDED_LABEL
from coterie.kernels.neighbors.traversal import (
    TreeQuery,
    evaluate_leaf,
    find_next_leaf,
    start_traversal,
)
from coterie.kernels.simd.vector import (
    WIDTH,
    Vector,
    broadcast_scalar,
    extract_lane,
    load_vector,
    pack_mask,
    reduce_sum,
    select_lanes,
    store_vector,
)

MAX_COST = float(np.finfo(np.float64).max)  # Infinity is reserved for padding.
_POSITION_MASK = 0xFFFFFFFF
_EMPTY_KEY = EXCLUDED_LABEL << 32 | _POSITION_MASK


class TopKBuffers(NamedTuple):
    """The sorted nearest rows of each query of a packet, and one query's candidate rows."""

    costs: FloatArray  # (WIDTH, k rounded up to WIDTH)
    keys: IntArray  # The same shape
    candidate_costs: FloatArray  # (WIDTH,)
    candidate_keys: IntArray  # (WIDTH,)


@intrinsic
def _shift_lanes(_: Any, fill: Vector, vector: Vector) -> Any:
    """Return the last lane of `fill`, followed by all but the last lane of `vector`."""
    lanes = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), list(range(WIDTH - 1, 2 * WIDTH - 1)))
    return vector(fill, vector), lambda _, builder, __, args: builder.shuffle_vector(*args, lanes)


@inline_kernel
def _sorts_after(cost: Any, key: Any, other_cost: Any, other_key: Any) -> Vector:
    """Return the mask of `(cost, key) > (other_cost, other_key)`. One pair may be scalars."""
    return (cost > other_cost) | ((cost == other_cost) & (key > other_key))


@inline_kernel
def _select_top_candidates(buffers: TopKBuffers, k: int) -> int:
    """Return a bitmask of the candidates that have fewer than `k` cheaper candidates.

    Ranking the candidates is faster than inserting all of them.
    """
    costs = load_vector(buffers.candidate_costs, 0)
    ranks = broadcast_scalar(0, costs)
    for lane in range(WIDTH):
        ranks += select_lanes(costs > buffers.candidate_costs[lane], broadcast_scalar(1, costs), 0)
    return pack_mask(ranks < k)


@inline_kernel
def _insert_candidates(buffers: TopKBuffers, query_lane: int, candidates: int) -> None:
    """Insert the bitmask `candidates` into the sorted list of `query_lane`. Writes all `buffers`.

    An entry that is shifted out of one vector of the list becomes a candidate for the next.
    """
    capacity, last = buffers.costs.shape[1], WIDTH - 1
    for offset in range(query_lane * capacity, (query_lane + 1) * capacity, WIDTH):
        costs, keys = load_vector(buffers.costs, offset), load_vector(buffers.keys, offset)
        lanes = candidates
        if capacity > WIDTH:  # In a long list, most candidates sort after this whole vector.
            new_costs = load_vector(buffers.candidate_costs, 0)
            new_keys = load_vector(buffers.candidate_keys, 0)
            last_cost, last_key = extract_lane(costs, last), extract_lane(keys, last)
            lanes &= pack_mask(_sorts_after(last_cost, last_key, new_costs, new_keys))
        while lanes:
            lane, lanes = trailing_zeros(lanes), lanes & (lanes - 1)
            cost, key = buffers.candidate_costs[lane], buffers.candidate_keys[lane]
            is_after = _sorts_after(costs, keys, cost, key)
            tail_costs = select_lanes(is_after, costs, cost)
            tail_keys = select_lanes(is_after, keys, key)
            costs = select_lanes(
                is_after, _shift_lanes(broadcast_scalar(cost, costs), tail_costs), costs
            )
            keys = select_lanes(
                is_after, _shift_lanes(broadcast_scalar(key, keys), tail_keys), keys
            )
            buffers.candidate_costs[lane] = extract_lane(tail_costs, last)
            buffers.candidate_keys[lane] = extract_lane(tail_keys, last)
        store_vector(buffers.costs, offset, costs)
        store_vector(buffers.keys, offset, keys)


@kernel_without_allocation
def find_k_nearest(
    query: TreeQuery,
    buffers: TopKBuffers,
    cost_limits: FloatArray,
    costs: FloatArray,
    neighbors: IntArray,
) -> None:
    """Find each query's k nearest rows within its entry of `cost_limits`.

    Writes their costs to `costs` and their positions to `neighbors`, both (queries, k), nearest
    first. An unused entry has the limit as its cost. Ties go to the lowest label or, with
    `query.exclude_same_label`, to the first row visited. Overwrites `buffers` and
    `query.traversal`.
    """
    labels, traversal, k = query.labels.by_position, query.traversal, costs.shape[1]
    for start in range(0, len(query.positions), WIDTH):
        packet_size, stack_size = start_traversal(query, start, 0.0), 1
        for query_lane in range(packet_size):
            traversal.cost_limits[query_lane] = limit = min(
                cost_limits[start + query_lane], MAX_COST
            )
            for rank in range(buffers.costs.shape[1]):
                buffers.costs[query_lane, rank], buffers.keys[query_lane, rank] = limit, _EMPTY_KEY
        while stack_size:
            stack_size, tile, pending = find_next_leaf(query, stack_size)
            while pending:
                query_lane, pending = trailing_zeros(pending), pending & (pending - 1)
                leaf_costs, is_match = evaluate_leaf(query, tile, query_lane)
                candidates = pack_mask(is_match)
                if candidates:
                    store_vector(
                        buffers.candidate_costs, 0, select_lanes(is_match, leaf_costs, np.inf)
                    )
                    if k < WIDTH and candidates & (candidates - 1):
                        candidates &= _select_top_candidates(buffers, k)
                    for lane in range(WIDTH):
                        position = tile * WIDTH + lane
                        label = np.int64(labels[np.uint64(position)])
                        buffers.candidate_keys[lane] = label << 32 | position
                    _insert_candidates(buffers, query_lane, candidates)
                    traversal.cost_limits[query_lane] = buffers.costs[query_lane, k - 1]
                    traversal.tie_labels[query_lane] = (
                        0 if query.exclude_same_label else buffers.keys[query_lane, k - 1] >> 32
                    )
        for query_lane in range(packet_size):
            for rank in range(k):
                costs[start + query_lane, rank] = buffers.costs[query_lane, rank]
                neighbors[start + query_lane, rank] = np.int32(
                    buffers.keys[query_lane, rank] & _POSITION_MASK
                )


@kernel_without_allocation
def sum_weights_in_radius(
    query: TreeQuery,
    weights: FloatArray,
    limits: tuple[float, float, int],
    sums: FloatArray,
    neighbors: IntArray,
) -> None:
    """Write to `sums` the weight within a radius of each query, and to `neighbors` one such row.

    `weights` is indexed by position. `limits` holds the radius as a cost, the sum at which a query
    stops early, and the maximum number of leaves that a packet visits. A query that is unfinished
    after that many leaves gets the sum -1. Overwrites `query.traversal`.
    """
    traversal, (max_cost, target_sum, max_leaf_visits) = query.traversal, limits
    for start in range(0, len(query.positions), WIDTH):
        packet_size, stack_size, leaf_visits = start_traversal(query, start, max_cost), 1, 0
        for query_lane in range(packet_size):
            sums[start + query_lane], neighbors[start + query_lane] = 0.0, -1
        while stack_size and leaf_visits < max_leaf_visits:
            stack_size, tile, pending = find_next_leaf(query, stack_size)
            leaf_visits += 1
            while pending:
                query_lane, pending = trailing_zeros(pending), pending & (pending - 1)
                is_match, index = evaluate_leaf(query, tile, query_lane)[1], start + query_lane
                matches = pack_mask(is_match)
                if matches:
                    sums[index] += reduce_sum(
                        select_lanes(is_match, load_vector(weights, tile * WIDTH), 0)
                    )
                    neighbors[index] = tile * WIDTH + trailing_zeros(matches)
                    traversal.cost_limits[query_lane] = (
                        max_cost if sums[index] < target_sum else -1.0
                    )
        for query_lane in range(packet_size if stack_size else 0):
            if traversal.cost_limits[query_lane] >= 0:
                sums[start + query_lane] = -1.0
