"""Nearest centroids for many columns: Yinyang k-means (Ding et al., 2015) with float32 products.

Each row stores an upper bound on the distance to its centroid and, for each group of centroids, a
lower bound on the distance to the group's other centroids. The global filter skips a row whose
lower bounds all exceed its upper bound; the group filter skips each group whose lower bound does.
Costs come from the dot-product expansion, which is fast but inexact, so its error is bounded too:
a row whose two nearest centroids differ by less than that error is recomputed exactly.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.centroid.hamerly import BlockArrays, move_rows
from coterie.kernels.centroid.nearest import (
    LANE_INDICES,
    CentroidMetric,
    compute_row_cost,
    find_two_nearest,
    pack_centroids,
)
from coterie.kernels.jit import inline_kernel, kernel, kernel_without_allocation
from coterie.kernels.simd.intrinsics import prefetch_element
from coterie.kernels.simd.vector import (
    WIDTH,
    broadcast_scalar,
    load_vector,
    minimum,
    pack_mask,
    reduce_min,
    reduce_sum,
    select_lanes,
    store_vector,
)

CHUNK_ROWS = 192  # A chunk stays in the CPU cache while all groups are searched.
_UNROLLED_ROWS = 6  # Their accumulators fill twelve of AVX2's sixteen registers.
_MIN_SQUARE, _MAX_SQUARE = 1e-30, 1e30  # The range of squared norms that is safe in float32.
# Factors that cover the rounding error of an update to a float32 bound.
_ROUND_DOWN, _ROUND_UP = np.float32(1 - 2**-21), np.float32(1 + 2**-21)


class CentroidPanel(NamedTuple):
    """The centroids in t tiles, prepared for dot products."""

    centroids: FloatArray  # (k, p), in the rows' dtype
    origin: FloatArray  # (p,), in the rows' dtype: a point near the rows, to keep products small
    tiles: FloatArray  # (t, p, WIDTH) float32: -2 (centroid - origin)
    squared_norms: FloatArray  # (t * WIDTH,) float32: of centroid - origin, minus their error
    drifts: FloatArray  # (k,) float32: each centroid's shift since the previous iteration
    group_drifts: FloatArray  # (groups,) float32: the maximum drift in each group
    error: float  # A cost's maximum error, relative to its two squared norms; NaN if unbounded


class YinyangBounds(NamedTuple):
    """Each row's label and distance bounds."""

    labels: IntArray  # (n,); -1 if unknown
    upper: FloatArray  # (n,) float32
    lower: FloatArray  # (groups, n rounded up to WIDTH) float32


class YinyangState(NamedTuple):
    """The state of one run on one block, carried between iterations."""

    labels: IntArray  # (n,): the labels that `totals` reflects; empty if no totals are kept
    totals: FloatArray  # As in `HamerlyState`
    bounds: YinyangBounds
    previous_centroids: FloatArray  # (k, p): the centroids for which `bounds` holds
    origin: FloatArray  # (p,), as in `CentroidPanel`


class Workspace(NamedTuple):
    """Buffers for one chunk. Floats are float32, and row indices are relative to the chunk."""

    rows: FloatArray  # (CHUNK_ROWS, p rounded up to WIDTH): row - origin, padded with zeros
    products: FloatArray  # (CHUNK_ROWS, WIDTH)
    squared_norms: FloatArray  # (CHUNK_ROWS,): of `rows`, minus their error
    nearest_costs: FloatArray  # (CHUNK_ROWS,): a lower bound on the minimum cost so far
    second_nearest_costs: FloatArray  # (CHUNK_ROWS,): a lower bound on the next smallest
    active_rows: IntArray  # (CHUNK_ROWS + _UNROLLED_ROWS,): the rows that pass the global filter
    pending_rows: IntArray  # The same shape: the rows that pass the filter now being applied


@inline_kernel
def _make_panel(
    centroids: FloatArray, previous_centroids: FloatArray, origin: FloatArray, group_count: int
) -> CentroidPanel:
    """Return the panel of `centroids`, and overwrite `previous_centroids` with them."""
    (k, p), tile_count = centroids.shape, -(-len(centroids) // WIDTH)
    tiles = np.zeros((tile_count, p, WIDTH), np.float32)
    squared_norms = np.zeros(tile_count * WIDTH, np.float32)
    drifts, group_drifts = np.zeros(k, np.float32), np.zeros(group_count, np.float32)
    # The error of a float32 dot product grows linearly with its length.
    error, group_size = (p + 16) * 2.0**-22, -(-tile_count // group_count) * WIDTH
    for cluster in range(k):
        squared_norm = squared_drift = 0.0
        for column in range(p):
            value = np.float64(centroids[cluster, column])
            centered, shift = value - origin[column], value - previous_centroids[cluster, column]
            tiles[cluster // WIDTH, column, cluster % WIDTH] = -2 * centered
            squared_norm = squared_norm + centered * centered
            squared_drift = squared_drift + shift * shift
            previous_centroids[cluster, column] = value
        error = error if squared_norm < _MAX_SQUARE else np.nan
        squared_norms[cluster] = squared_norm * (1 - error)
        drifts[cluster] = math.sqrt(squared_drift) * (1 + error)
        group = cluster // group_size
        group_drifts[group] = max(group_drifts[group], drifts[cluster])
    for padding in range(k, len(squared_norms)):
        squared_norms[padding] = np.inf
    return CentroidPanel(centroids, origin, tiles, squared_norms, drifts, group_drifts, error)


@inline_kernel
def _select_active_rows(
    numbers: FloatArray,
    panel: CentroidPanel,
    bounds: YinyangBounds,
    workspace: Workspace,
    start: int,
) -> int:
    """Update `bounds` for the chunk at `start` by the drifts, and apply the global filter.

    Writes the rows whose label may change to `workspace.active_rows`, initializes their other
    entries of `workspace`, and returns their count.
    """
    (labels, upper, lower), p, pending_count = bounds, numbers.shape[1], 0
    chunk_size = min(CHUNK_ROWS, len(labels) - start)
    # Until a row is found active, `second_nearest_costs` holds the minimum of its lower bounds.
    for chunk_row in range(0, chunk_size, WIDTH):
        global_bound = broadcast_scalar(np.inf, lower)
        for group in range(len(lower)):
            offset = group * lower.shape[1] + start + chunk_row
            group_bound = load_vector(lower, offset) * _ROUND_DOWN - panel.group_drifts[group]
            store_vector(lower, offset, group_bound)
            global_bound = minimum(group_bound, global_bound)
        store_vector(workspace.second_nearest_costs, chunk_row, global_bound)
    for chunk_row in range(chunk_size):
        row = np.uintp(start + chunk_row)
        upper[row] = (upper[row] + panel.drifts[labels[row]]) * _ROUND_UP
        workspace.pending_rows[pending_count] = chunk_row
        pending_count += not workspace.second_nearest_costs[chunk_row] > upper[row]
    active_count = 0
    for index in range(pending_count):  # Tighten the upper bound, and apply the filter again.
        chunk_row = np.uintp(workspace.pending_rows[index])
        row = start + workspace.pending_rows[index]
        prefetch_row = start + workspace.pending_rows[min(index + 3, pending_count - 1)]
        for column in range(0, p, 8):
            prefetch_element(numbers, prefetch_row * p + column)
        label = labels[row]
        cost = (
            compute_row_cost(numbers, row, panel.centroids, label, False) if label >= 0 else np.inf
        )
        upper[row] = math.sqrt(cost * (1 + panel.error) + _MIN_SQUARE)
        if workspace.second_nearest_costs[chunk_row] > upper[row]:
            continue
        for column in range(p):
            workspace.rows[chunk_row, column] = (
                numbers[np.uintp(row), column] - panel.origin[column]
            )
        squares = broadcast_scalar(0, workspace.rows)
        for column in range(0, p, WIDTH):
            values = load_vector(
                workspace.rows, workspace.pending_rows[index] * workspace.rows.shape[1] + column
            )
            squares += values * values
        workspace.squared_norms[chunk_row] = reduce_sum(squares) * (1 - panel.error)
        workspace.nearest_costs[chunk_row] = cost * (1 - panel.error)
        workspace.second_nearest_costs[chunk_row] = np.inf
        workspace.active_rows[active_count], active_count = chunk_row, active_count + 1
    return active_count


@inline_kernel
def _fill_products(
    workspace: Workspace, pending_count: int, panel: CentroidPanel, tile: int
) -> None:
    """Write |c|² - 2 x·c to `workspace.products`, for pending rows x and `tile`'s centroids c."""
    rows, pending, tiles = workspace.rows, workspace.pending_rows, panel.tiles
    p = panel.tiles.shape[1]
    for index in range(0, pending_count, _UNROLLED_ROWS):
        row0, row1 = np.uintp(pending[index]), np.uintp(pending[index + 1])
        row2, row3 = np.uintp(pending[index + 2]), np.uintp(pending[index + 3])
        row4, row5 = np.uintp(pending[index + 4]), np.uintp(pending[index + 5])
        sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = load_vector(panel.squared_norms, tile * WIDTH)
        for column in range(p):
            centroids = load_vector(tiles, (tile * p + column) * WIDTH)
            sum0 += centroids * rows[row0, column]
            sum1 += centroids * rows[row1, column]
            sum2 += centroids * rows[row2, column]
            sum3 += centroids * rows[row3, column]
            sum4 += centroids * rows[row4, column]
            sum5 += centroids * rows[row5, column]
        store_vector(workspace.products, index * WIDTH, sum0)
        store_vector(workspace.products, (index + 1) * WIDTH, sum1)
        store_vector(workspace.products, (index + 2) * WIDTH, sum2)
        store_vector(workspace.products, (index + 3) * WIDTH, sum3)
        store_vector(workspace.products, (index + 4) * WIDTH, sum4)
        store_vector(workspace.products, (index + 5) * WIDTH, sum5)


@inline_kernel
def _compute_lower_bound(cost: float) -> float:
    """Return a lower bound on the square root of `cost`, allowing for underflow and overflow."""
    return math.sqrt(
        min(max(np.float32(0), cost - np.float32(_MIN_SQUARE)), np.float32(_MAX_SQUARE))
    )


@inline_kernel
def _search_group(
    panel: CentroidPanel,
    bounds: YinyangBounds,
    workspace: Workspace,
    start: int,
    active_count: int,
    group: int,
) -> None:
    """Compare the centroids of `group` with the active rows that pass its filter.

    Writes the labels and lower bounds of the chunk at `start` in `bounds`, and `workspace`.
    """
    (labels, upper, lower), pending_count, pending_rows = bounds, 0, workspace.pending_rows
    group_tiles = -(-len(panel.tiles) // len(lower))
    for chunk_row in workspace.active_rows[:active_count]:
        row, pending_rows[np.uintp(pending_count)] = np.uintp(start + chunk_row), chunk_row
        pending_count += not lower[group, row] > upper[row]
    for index in range(pending_count):
        lower[group, np.uintp(start + pending_rows[index])] = np.inf
    for padding in range(pending_count, pending_count + _UNROLLED_ROWS):
        pending_rows[padding] = 0
    for tile in range(group * group_tiles, min((group + 1) * group_tiles, len(panel.tiles))):
        _fill_products(workspace, pending_count, panel, tile)
        clusters = load_vector(LANE_INDICES, 0) + tile * WIDTH
        for index in range(pending_count):
            chunk_row, row = np.uintp(pending_rows[index]), np.uintp(start + pending_rows[index])
            costs = (
                load_vector(workspace.products, index * WIDTH) + workspace.squared_norms[chunk_row]
            )
            costs = select_lanes(clusters == labels[row], np.inf, costs)
            cost = reduce_min(costs)
            if cost < workspace.nearest_costs[chunk_row]:
                old_group = np.uintp(max(labels[row], 0) // (group_tiles * WIDTH))
                lower[old_group, row] = min(
                    lower[old_group, row], _compute_lower_bound(workspace.nearest_costs[chunk_row])
                )
                workspace.second_nearest_costs[chunk_row] = min(
                    workspace.second_nearest_costs[chunk_row], workspace.nearest_costs[chunk_row]
                )
                workspace.nearest_costs[chunk_row] = cost
                labels[row] = tile * WIDTH + trailing_zeros(pack_mask(costs == cost))
                cost = reduce_min(select_lanes(clusters == labels[row], np.inf, costs))
            workspace.second_nearest_costs[chunk_row] = min(
                workspace.second_nearest_costs[chunk_row], cost
            )
            lower[group, row] = min(lower[group, row], _compute_lower_bound(cost))


@kernel_without_allocation
def _search_groups(
    numbers: FloatArray,
    panel: CentroidPanel,
    bounds: YinyangBounds,
    workspace: Workspace,
    costs: FloatArray,
) -> None:
    """Update `bounds` for the centroids of `panel`, and write `costs` (2, n) unless it is empty.

    A row whose two nearest centroids are within the rounding error gets the label -1.
    """
    labels, upper, lower = bounds
    for start in range(0, len(labels), CHUNK_ROWS):
        active_count = _select_active_rows(numbers, panel, bounds, workspace, start)
        for group in range(len(lower)):
            _search_group(panel, bounds, workspace, start, active_count, group)
        for chunk_row in workspace.active_rows[:active_count]:
            row = start + chunk_row
            norm_sum = workspace.squared_norms[chunk_row] + panel.squared_norms[labels[row]]
            # Convert the lower bound on the cost to an upper bound.
            max_cost = workspace.nearest_costs[chunk_row] + 3 * panel.error * norm_sum + _MIN_SQUARE
            upper[row] = math.sqrt(max_cost)
            if not (
                workspace.second_nearest_costs[chunk_row] > max_cost and norm_sum < _MAX_SQUARE
            ):
                labels[row] = -1
                for group in range(len(lower)):
                    lower[group, row] = 0
        for row in range(start, min(start + CHUNK_ROWS, costs.shape[1])):
            costs[0, row] = compute_row_cost(
                numbers, row, panel.centroids, max(labels[row], 0), False
            )
            costs[1, row] = workspace.second_nearest_costs[row - start]


@kernel
def reassign_yinyang(
    rows: BlockArrays,
    metric: CentroidMetric,
    centroids: tuple[FloatArray, FloatArray],
    state: YinyangState,
    costs: FloatArray,
) -> None:
    """Assign each row to the nearest of `centroids`. Writes every array of `state` but `origin`.

    Unless it is empty, `costs` (2, n) receives each row's cost at its centroid and at the second
    nearest. The latter is valid only in the first iteration, and to within the rounding error.
    """
    (n, p), bounds, dtype = rows.numbers.shape, state.bounds, rows.numbers.dtype
    packed = pack_centroids(metric, centroids[0], centroids[1], rows.numbers)
    panel = _make_panel(packed.numbers, state.previous_centroids, state.origin, len(bounds.lower))
    _search_groups(rows.numbers, panel, bounds, _allocate_workspace(p), costs)
    row_indices, new_labels, count = np.empty(n, np.int32), np.empty(n, np.int32), 0
    for row in range(n):  # Collect the unresolved rows for an exact search.
        row_indices[count] = row
        count += bounds.labels[row] < 0
    nearest = np.empty((3, count + WIDTH), dtype)
    find_two_nearest(
        rows.numbers, rows.codes, packed, row_indices[:count], nearest, np.empty((0, 0), dtype)
    )
    for index in range(count):
        bounds.labels[row_indices[index]] = nearest[0, index]
        if costs.size:
            costs[0, row_indices[index]] = nearest[1, index]
            costs[1, row_indices[index]] = nearest[2, index]
    count = 0
    for row in range(len(state.labels)):  # Collect the rows that change cluster.
        row_indices[count], new_labels[count] = row, bounds.labels[row]
        count += bounds.labels[row] != state.labels[row]
    move_rows(
        rows, metric.level_offsets, state.labels, state.totals, row_indices[:count], new_labels
    )


@inline_kernel
def _allocate_workspace(p: int) -> Workspace:
    floats = np.empty((3, CHUNK_ROWS), np.float32)
    indices = np.empty((2, CHUNK_ROWS + _UNROLLED_ROWS), np.int32)
    rows = np.zeros((CHUNK_ROWS, p + -p % WIDTH), np.float32)
    products = np.empty((CHUNK_ROWS, WIDTH), np.float32)
    return Workspace(rows, products, floats[0], floats[1], floats[2], indices[0], indices[1])
