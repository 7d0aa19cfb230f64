"""Construction of a k-d tree whose leaves are tiles.

Nodes are numbered as in a binary heap: the root is 1, and node i has the children 2i and 2i + 1.
With L leaves, node L + t is tile t. A row's *position* is its index in the order of the tiles.
"""

from typing import NamedTuple

import numpy as np

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.jit import kernel
from coterie.kernels.neighbors.float32_filter import Float32Filter
from coterie.kernels.simd.vector import WIDTH

EXCLUDED_LABEL = np.iinfo(np.int32).max  # Queries skip the rows that have this label.
_MAX_SAMPLE_PAIRS = 24  # The pairs of rows that are sampled to choose a node's split column.


class KDTree(NamedTuple):
    """Rows in spatial order, as float64, with the bounding box of each node."""

    tiles: FloatArray  # (tiles, p + q, WIDTH), padded with infinity
    boxes: FloatArray  # (nodes, p + q, 2): each column's minimum and maximum
    manhattan: bool
    chebyshev: bool  # With `manhattan`: take the maximum absolute difference instead of the sum.
    mismatch_costs: FloatArray  # (q,)
    float32_filter: Float32Filter


class TreeLabels(NamedTuple):
    """An int32 label for each row, and each node's range of labels, by which queries prune it."""

    by_position: IntArray  # EXCLUDED_LABEL for padding, and at the position -1
    node_min: IntArray  # (nodes,); EXCLUDED_LABEL for a node without rows
    node_max: IntArray  # (nodes,); -1 for a node without rows


@kernel
def fill_split_keys(
    rows: FloatArray, manhattan: bool, mismatch_costs: FloatArray, keys: IntArray, node_size: int
) -> None:
    """Write sort keys to the high halves of `keys`, for each node of `node_size` consecutive keys.

    A node is keyed by its column of largest spread. The low 32 bits of a key hold a row index, so
    partitioning the keys partitions the rows.
    """
    column_count = rows.shape[1]
    p = column_count - len(mismatch_costs)
    for start in range(0, len(keys), node_size):
        row_count = min(node_size, len(keys) - start)
        pair_count = min(row_count // 4, _MAX_SAMPLE_PAIRS)
        stride = row_count // max(2 * pair_count, 1)
        split_column, max_spread = 0, 0.0
        for column in range(column_count):
            spread = 0.0
            for pair in range(pair_count):
                first = keys[start + pair * stride] & 0xFFFFFFFF
                second = keys[start + (pair_count + pair) * stride] & 0xFFFFFFFF
                difference = abs(rows[first, column] - rows[second, column])
                if column >= p:
                    spread += mismatch_costs[column - p] * (difference > 0)
                else:
                    spread += difference if manhattan else difference * difference
            if spread > max_spread:
                split_column, max_spread = column, spread
        # Subtracting one of the node's values moves the digits that differ into the high half.
        origin = rows[keys[start] & 0xFFFFFFFF, split_column]
        for index in range(start, start + row_count):
            row = keys[index] & 0xFFFFFFFF
            key = np.float64(rows[row, split_column] - origin).view(np.int64)
            # Inverting a negative float's other bits makes integer order match float order.
            keys[index] = (key ^ ((key >> 63) & 0x7FFFFFFFFFFFFFFF)) & ~0xFFFFFFFF | row


@kernel
def fill_leaves(rows: FloatArray, order: IntArray, tiles: FloatArray, boxes: FloatArray) -> None:
    """Write `rows[order]` to `tiles`, and each tile's bounding box to `boxes` (tiles, p + q, 2)."""
    for tile in range((len(order) + WIDTH - 1) // WIDTH):
        for column in range(rows.shape[1]):
            low, high = np.inf, -np.inf
            for lane in range(min(WIDTH, len(order) - tile * WIDTH)):
                value = rows[order[tile * WIDTH + lane], column]
                tiles[tile, column, lane] = value
                low, high = min(low, value), max(high, value)
            boxes[tile, column, 0], boxes[tile, column, 1] = low, high


@kernel
def fill_internal_boxes(boxes: FloatArray) -> None:
    """Write the bounding box of each internal node to `boxes`, from the boxes of the leaves."""
    for node in range(len(boxes) // 2 - 1, 0, -1):
        for column in range(boxes.shape[1]):
            left, right = 2 * node, 2 * node + 1
            boxes[node, column, 0] = min(boxes[left, column, 0], boxes[right, column, 0])
            boxes[node, column, 1] = max(boxes[left, column, 1], boxes[right, column, 1])


@kernel
def fill_label_ranges(labels: TreeLabels) -> None:
    """Write `labels.node_min` and `labels.node_max` from `labels.by_position`."""
    by_position, node_min, node_max = labels
    leaf_count = len(node_min) // 2
    for tile in range(leaf_count):
        low, high = EXCLUDED_LABEL, -1
        for position in range(tile * WIDTH, min((tile + 1) * WIDTH, len(by_position))):
            low = min(low, by_position[position])
            high = max(
                high, -1 if by_position[position] == EXCLUDED_LABEL else by_position[position]
            )
        node_min[leaf_count + tile], node_max[leaf_count + tile] = low, high
    for node in range(leaf_count - 1, 0, -1):
        node_min[node] = min(node_min[2 * node], node_min[2 * node + 1])
        node_max[node] = max(node_max[2 * node], node_max[2 * node + 1])
