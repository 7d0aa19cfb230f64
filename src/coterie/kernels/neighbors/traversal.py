"""Packet traversal of a k-d tree: `WIDTH` queries, one per lane, share one depth-first search.

A row *matches* a query if its label differs from the query's label, and its cost is below the
query's cost limit, or equal to it with a label below the query's tie label. The caller lowers the
cost limits and tie labels as it finds neighbors.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.jit import inline_kernel
from coterie.kernels.neighbors.float32_filter import compute_filter_bounds, convert_tile
from coterie.kernels.neighbors.kdtree import EXCLUDED_LABEL, KDTree, TreeLabels
from coterie.kernels.simd.vector import (
    WIDTH,
    Vector,
    absolute,
    broadcast_scalar,
    load_vector,
    maximum,
    minimum,
    pack_mask,
    select_lanes,
    store_vector,
)

MIN_WIDE_COLUMNS = 8  # From this column count on, bounding boxes prune few nodes.
STACK_CAPACITY = 64  # Two entries per level, for up to 2**31 rows.


class TraversalState(NamedTuple):
    """One thread's buffers: a packet of queries, and the stack of nodes that remain to visit."""

    packet: FloatArray  # (p + q, WIDTH)
    float32_packet: FloatArray  # `packet` as a tile of the tree's float32 filter
    cost_limits: FloatArray  # (WIDTH,); negative for an unused or finished lane
    query_labels: IntArray  # (WIDTH,); -1 if no label is excluded
    tie_labels: IntArray  # (WIDTH,)
    stack_nodes: IntArray  # (STACK_CAPACITY,)
    stack_bounds: FloatArray  # (STACK_CAPACITY, WIDTH): lower bounds on the costs to each node


class TreeQuery(NamedTuple):
    """A tree, and the queries at `positions` in `query_tiles`. Spatial order is the fastest."""

    tree: KDTree
    labels: TreeLabels
    query_tiles: FloatArray
    positions: IntArray
    exclude_same_label: bool  # The queries are the tree's rows, and match only other labels.
    traversal: TraversalState


@intrinsic
def _square_unfused(_: Any, values: Vector) -> Any:
    """Return the squares of `values`, which LLVM may not fuse with a following addition.

    In data with few digits, many pairs are exactly `eps` apart. Without fusion they compare alike
    on every processor, in a box's bound and in a row's cost, and in scikit-learn.
    """
    return values(values), lambda _, builder, __, args: builder.fmul(args[0], args[0])


@inline_kernel
def _accumulate_absolute(costs: Vector, differences: Vector, chebyshev: bool) -> Vector:
    return maximum(costs, absolute(differences)) if chebyshev else costs + absolute(differences)


@inline_kernel
def _compute_leaf_costs(
    tree: KDTree, tile: int, traversal: TraversalState, query_lane: int
) -> Vector:
    """Return the costs from the query in `query_lane` to the rows of `tile`."""
    column_count = len(traversal.packet)
    p = column_count - len(tree.mismatch_costs)
    offset = tile * column_count * WIDTH
    costs = broadcast_scalar(0, tree.tiles)
    if tree.manhattan:
        for column in range(p):
            values = load_vector(tree.tiles, offset + column * WIDTH)
            differences = values - traversal.packet[column, query_lane]
            costs = _accumulate_absolute(costs, differences, tree.chebyshev)
    else:
        for column in range(p):
            values = load_vector(tree.tiles, offset + column * WIDTH)
            costs += _square_unfused(values - traversal.packet[column, query_lane])
    for column in range(p, column_count):
        codes = load_vector(tree.tiles, offset + column * WIDTH)
        is_equal = codes == traversal.packet[column, query_lane]
        costs = select_lanes(is_equal, costs, costs + tree.mismatch_costs[column - p])
    return costs


@inline_kernel
def _subtract_box(boxes: FloatArray, node: int, column: int, traversal: TraversalState) -> Vector:
    """Return each query's value in `column` minus the nearest value in the box of `node`."""
    values, box = load_vector(traversal.packet, column * WIDTH), np.uintp(node)
    return values - minimum(maximum(values, boxes[box, column, 0]), boxes[box, column, 1])


@inline_kernel
def _compute_child_bounds(
    tree: KDTree, node: int, traversal: TraversalState
) -> tuple[Vector, Vector]:
    """Return the costs from the packet's queries to the boxes of the two children of `node`."""
    boxes, column_count = tree.boxes, len(traversal.packet)
    p = column_count - len(tree.mismatch_costs)
    left = right = broadcast_scalar(0, tree.tiles)
    for column in range(p if tree.manhattan else 0):
        left = _accumulate_absolute(
            left, _subtract_box(boxes, 2 * node, column, traversal), tree.chebyshev
        )
        right = _accumulate_absolute(
            right, _subtract_box(boxes, 2 * node + 1, column, traversal), tree.chebyshev
        )
    for column in range(0 if tree.manhattan else p):
        left += _square_unfused(_subtract_box(boxes, 2 * node, column, traversal))
        right += _square_unfused(_subtract_box(boxes, 2 * node + 1, column, traversal))
    for column in range(p, column_count):
        cost = tree.mismatch_costs[column - p]
        in_left = _subtract_box(boxes, 2 * node, column, traversal) == 0
        left = select_lanes(in_left, left, left + cost)
        in_right = _subtract_box(boxes, 2 * node + 1, column, traversal) == 0
        right = select_lanes(in_right, right, right + cost)
    return left, right


@inline_kernel
def _push_node(traversal: TraversalState, stack_size: int, node: int, bounds: Vector) -> int:
    """Push `node` unless all its `bounds` exceed the cost limits; return the new stack size."""
    traversal.stack_nodes[stack_size] = node
    store_vector(traversal.stack_bounds, stack_size * WIDTH, bounds)
    return stack_size + (pack_mask(bounds <= load_vector(traversal.cost_limits, 0)) != 0)


@inline_kernel
def _push_children(
    tree: KDTree, traversal: TraversalState, stack_size: int, is_active: Vector
) -> int:
    """Push the children of the node just popped, the nearer last; return the new stack size."""
    node, is_wide = traversal.stack_nodes[stack_size], len(traversal.packet) >= MIN_WIDE_COLUMNS
    near = far = load_vector(traversal.stack_bounds, stack_size * WIDTH)
    # With many columns, a few more splits do not prune a node whose bound is below a third of the
    # limit. So within about log2(min(columns, 16)) levels of the leaves, its children inherit it.
    is_loose = pack_mask(is_active & (3 * near < load_vector(traversal.cost_limits, 0))) != 0
    if not (is_wide and is_loose and min(len(traversal.packet), 16) * node >= len(tree.boxes)):
        near, far = _compute_child_bounds(tree, node, traversal)
    near, far = select_lanes(is_active, near, np.inf), select_lanes(is_active, far, np.inf)
    child = 2 * node
    if pack_mask(far < near) > pack_mask(near < far):  # The highest lane that differs decides.
        near, far, child = far, near, child + 1
    is_inside_far = (far == 0) & (near > 0)
    # Queries inside the far child's box visit that child first, and the near child afterward.
    if pack_mask(is_inside_far) and not is_wide:
        stack_size = _push_node(
            traversal, stack_size, child, select_lanes(is_inside_far, near, np.inf)
        )
        near = select_lanes(is_inside_far, np.inf, near)
    return _push_node(traversal, _push_node(traversal, stack_size, child ^ 1, far), child, near)


@inline_kernel
def start_traversal(query: TreeQuery, start: int, cost_limit: float) -> int:
    """Write the packet of queries from `start` on to `query.traversal`, and return its size.

    The stack then holds only the root.
    """
    tree, labels, query_tiles, positions, exclude_same_label, traversal = query
    packet_size = min(WIDTH, len(positions) - start)
    for lane in range(WIDTH):
        position = positions[start + min(lane, packet_size - 1)]
        for column in range(len(traversal.packet)):
            value = query_tiles[position // WIDTH, column, position % WIDTH]
            traversal.packet[column, lane] = value
        traversal.cost_limits[lane] = cost_limit if lane < packet_size else -1.0
        traversal.query_labels[lane] = labels.by_position[position] if exclude_same_label else -1
        traversal.tie_labels[lane] = EXCLUDED_LABEL
    traversal.stack_nodes[0] = 1
    store_vector(traversal.stack_bounds, 0, broadcast_scalar(0, traversal.stack_bounds))
    convert_tile(tree.float32_filter, traversal.packet, 0, traversal.float32_packet, 0)
    return packet_size


@inline_kernel
def find_next_leaf(query: TreeQuery, stack_size: int) -> tuple[int, int, int]:
    """Advance the stack of `query.traversal` to the next leaf that may hold a match.

    Returns the new stack size, the leaf's tile, and a bitmask of the queries that must evaluate it.
    All three are 0 if no leaf remains.
    """
    tree, labels, _, _, _, traversal = query
    leaf_count = len(tree.boxes) // 2
    limits = load_vector(traversal.cost_limits, 0)
    query_labels = load_vector(traversal.query_labels, 0)
    tie_labels = load_vector(traversal.tie_labels, 0)
    while stack_size:
        stack_size -= 1
        node = traversal.stack_nodes[stack_size]
        bounds = load_vector(traversal.stack_bounds, stack_size * WIDTH)
        min_label, max_label = labels.node_min[node], labels.node_max[node]
        is_near = (bounds < limits) | ((bounds == limits) & (tie_labels > min_label))
        is_active = is_near & ((query_labels > min_label) | (query_labels < max_label))
        lanes = pack_mask(is_active)
        if lanes:
            if node < leaf_count:
                stack_size = _push_children(tree, traversal, stack_size, is_active)
                continue
            # The filter saves time only for two or more queries.
            if len(tree.float32_filter.tiles) and lanes & (lanes - 1):
                filter_bounds = compute_filter_bounds(
                    tree.float32_filter, node - leaf_count, traversal.float32_packet
                )
                lanes &= ~pack_mask(filter_bounds > limits)
            return stack_size, node - leaf_count, lanes
    return 0, 0, 0


@inline_kernel
def evaluate_leaf(query: TreeQuery, tile: int, query_lane: int) -> tuple[Vector, Vector]:
    """Return the costs from the query in `query_lane` to `tile`, and the mask of matching rows."""
    traversal, labels = query.traversal, load_vector(query.labels.by_position, tile * WIDTH)
    costs = _compute_leaf_costs(query.tree, tile, traversal, query_lane)
    limit = traversal.cost_limits[query_lane]
    is_near = (costs < limit) | ((costs == limit) & (labels < traversal.tie_labels[query_lane]))
    is_match = is_near & (labels != traversal.query_labels[query_lane]) & (labels != EXCLUDED_LABEL)
    return costs, is_match
