"""Construction of a k-d tree (Bentley, 1975), and allocation of the buffers that search it."""

import ctypes
import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from coterie.array_types import FloatArray, IntArray
from coterie.blocks.threads import map_parallel
from coterie.kernels.neighbors.float32_filter import (
    ROUNDING_ERROR,
    Float32Filter,
    fill_filter_tiles,
)
from coterie.kernels.neighbors.kdtree import (
    KDTree,
    fill_internal_boxes,
    fill_leaves,
    fill_split_keys,
)
from coterie.kernels.neighbors.queries import TopKBuffers
from coterie.kernels.neighbors.traversal import MIN_WIDE_COLUMNS, STACK_CAPACITY, TraversalState
from coterie.kernels.simd.vector import WIDTH

_SUBTREE_ROWS = 1 << 15  # One thread builds a subtree of this size, within its CPU cache.
_CACHE_LINE_BYTES = 64
_EMPTY_FILTER = Float32Filter(
    np.empty((0, 1, WIDTH), np.float32), np.empty(0), 1.0, np.empty(0, np.float32)
)


def build_tree(
    rows: FloatArray, manhattan: bool, chebyshev: bool, mismatch_costs: FloatArray
) -> tuple[KDTree, IntArray]:
    """Return the tree of `rows` (n, columns), and the row index at each of its n positions.

    The last `len(mismatch_costs)` columns hold category codes. Each leaf is a tile of `WIDTH` rows.
    """
    order = _compute_spatial_order(rows, manhattan, mismatch_costs)
    tiles = _allocate_aligned((-(-len(rows) // WIDTH), rows.shape[1], WIDTH), np.float64)
    tiles[-1:] = np.inf
    leaf_count = 1 << (len(tiles) - 1).bit_length()
    boxes = np.empty((2 * leaf_count, rows.shape[1], 2))
    boxes[leaf_count + len(tiles) :] = np.inf, -np.inf

    def fill_subtree(start: int) -> None:
        first_tile, indices = start // WIDTH, order[start : start + _SUBTREE_ROWS]
        fill_leaves(rows, indices, tiles[first_tile:], boxes[leaf_count + first_tile :])

    map_parallel(fill_subtree, range(0, len(rows), _SUBTREE_ROWS))
    fill_internal_boxes(boxes)
    float32_filter = _EMPTY_FILTER
    if rows.shape[1] >= MIN_WIDE_COLUMNS and len(tiles) > 1 and not manhattan:
        float32_filter = _build_float32_filter(rows, tiles, mismatch_costs)
    return KDTree(tiles, boxes, manhattan, chebyshev, mismatch_costs, float32_filter), order


def allocate_traversal_state(tree: KDTree) -> TraversalState:
    """Allocate the scratch arrays with which one thread searches `tree`."""
    buffer = _allocate_aligned((1 + STACK_CAPACITY + tree.tiles.shape[1], WIDTH), np.float64)
    return TraversalState(
        packet=buffer[1 + STACK_CAPACITY :],
        float32_packet=np.empty(tree.float32_filter.tiles.shape[1:], np.float32),
        cost_limits=buffer[0],
        query_labels=np.empty(WIDTH, np.int32),
        tie_labels=np.empty(WIDTH, np.int32),
        stack_nodes=np.empty(STACK_CAPACITY, np.int64),
        stack_bounds=buffer[1 : 1 + STACK_CAPACITY],
    )


def allocate_top_k_buffers(k: int) -> TopKBuffers:
    """Allocate the arrays in which one thread keeps the `k` nearest rows of `WIDTH` queries."""
    costs, keys = _allocate_aligned((2, WIDTH + 1, WIDTH * math.ceil(k / WIDTH)), np.float64)
    keys = keys.view(np.int64)
    return TopKBuffers(costs[1:], keys[1:], costs[0], keys[0])


def _compute_spatial_order(
    rows: FloatArray, manhattan: bool, mismatch_costs: FloatArray
) -> IntArray:
    """Order the rows so that each aligned run of 2, 4, 8... tiles is split at a column's median."""
    keys = np.arange(len(rows))  # The high half is the sort key, and the low half the row index.

    def partition_nodes(node_size: int, subtree: IntArray) -> None:
        fill_split_keys(rows, manhattan, mismatch_costs, subtree, node_size)
        full_length = len(subtree) - len(subtree) % node_size
        subtree[:full_length].reshape(-1, node_size).partition(node_size // 2)
        if len(subtree) - full_length > node_size // 2:
            subtree[full_length:].partition(node_size // 2)

    def partition_to_leaves(subtree: IntArray) -> None:
        for level in range((len(subtree) - 1).bit_length(), WIDTH.bit_length() - 1, -1):
            partition_nodes(1 << level, subtree)

    def list_subtrees(node_size: int) -> list[IntArray]:
        return [keys[start : start + node_size] for start in range(0, len(keys), node_size)]

    node_size = 1 << (len(rows) - 1).bit_length()
    while node_size > _SUBTREE_ROWS:
        map_parallel(partial(partition_nodes, node_size), list_subtrees(node_size))
        node_size //= 2
    map_parallel(partition_to_leaves, list_subtrees(node_size))
    keys &= 0xFFFFFFFF
    return keys


def _build_float32_filter(
    rows: FloatArray, tiles: FloatArray, mismatch_costs: FloatArray
) -> Float32Filter:
    """Build a centered and scaled float32 copy of `tiles`, which gives lower bounds on costs."""
    column_count = rows.shape[1]
    sample = rows[:: len(rows) // 32 + 1, : column_count - len(mismatch_costs)]
    center = np.sort(sample, axis=0)[len(sample) // 2]  # Unlike the mean, robust to an outlier.
    scale = float(max(np.abs(sample - center).mean(), mismatch_costs.max(initial=0) ** 0.5, 1e-100))
    half_costs = mismatch_costs / scale**2 * (0.5 - (column_count + 8) * ROUNDING_ERROR / 2)
    filter_tiles = _allocate_aligned((len(tiles), column_count + 1, WIDTH), np.float32)
    float32_filter = Float32Filter(filter_tiles, center, scale, half_costs.astype(np.float32))
    fill_filter_tiles(float32_filter, tiles)
    return float32_filter


def _allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate an array that starts on a cache line, so that no vector load spans two."""
    buffer = np.empty(math.prod(shape) + _CACHE_LINE_BYTES, dtype)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer.data))  # Faster than buffer.ctypes.
    return np.ndarray(shape, dtype, buffer, -address % _CACHE_LINE_BYTES)
