"""Condensed distance matrices: their construction and validation.

A condensed matrix is the upper triangle, row by row, as in SciPy. Kernels take it *padded* with
`WIDTH` elements at each end, so that vector loads stay in bounds.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie.algorithms.distances.metrics import KernelMetric
from coterie.algorithms.distances.neighbors import to_float_rows
from coterie.algorithms.memory import check_available_memory
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block, as_readonly_array
from coterie.blocks.threads import map_parallel, split_range
from coterie.errors import InputError
from coterie.kernels.hierarchy.linkage_costs import (
    ClusterMembers,
    LinkageMetric,
    fill_cluster_members,
    fill_cost_matrix,
)
from coterie.kernels.simd.tiles import make_tiles
from coterie.kernels.simd.vector import WIDTH

_RELATIVE_TOLERANCE = 1e-6  # Of the largest distance: the error of a float32 calculation.
# By item size. A distance computed as 1 - similarity has the rounding error of 1, however small.
_ABSOLUTE_TOLERANCES = {4: 1e-5, 8: 1e-14}
_CACHE_SIZED_LENGTH = 1 << 17  # A count of distances that fits in the CPU cache.
_MAX_DISTANCE = 1e140  # Ward linkage squares distances, and multiplies them by cluster sizes.


def compute_matrix_bytes(row_count: int) -> int:
    """Return the size in bytes of a float64 condensed matrix for `row_count` rows."""
    return 4 * row_count * (row_count - 1)


def check_matrix_memory(row_count: int, operation: str) -> None:
    """Raise `InputError`, naming `operation`, if a matrix of `row_count` rows would not fit."""
    check_available_memory(
        compute_matrix_bytes(row_count),
        operation,
        "Fit a sample and predict the other rows, or use a method that needs no matrix: Ward or "
        "single linkage, or bisecting k-means.",
    )


def make_linkage_metric(metric: KernelMetric, mismatch_costs: ArrayLike) -> LinkageMetric:
    """Return the kernels' form of `metric`, with the mean distance as the cost between clusters."""
    return LinkageMetric(
        as_readonly_array(mismatch_costs, np.float64),
        manhattan=metric == "manhattan",
        takes_sqrt=metric == "euclidean",
        uses_maximum=False,
    )


def pack_cluster_members(
    rows: FloatArray,
    row_fractions: FloatArray,
    labels: IntArray,
    cluster_sizes: IntArray,
    categorical_count: int,
) -> ClusterMembers:
    """Group `rows` by cluster, in the tiled layout that the linkage kernels take.

    Parameters
    ----------
    rows : (n, columns)
        The last `categorical_count` columns hold category codes.
    row_fractions : (n,)
        Each row's coefficient in the mean of its cluster.
    labels : (n,)
        Each row's cluster, or -1 to omit the row.
    cluster_sizes : (m,)
        The row count of each cluster. It must be descending.
    """
    row_starts = np.append(0, cluster_sizes.cumsum())
    tile_starts = np.append(0, cluster_sizes[::WIDTH].cumsum())
    row_count, tile_count, column_count = row_starts[-1], tile_starts[-1], rows.shape[1]
    members = ClusterMembers(
        rows=np.empty((row_count, column_count)),
        row_fractions=np.empty(row_count),
        row_starts=row_starts,
        tiles=np.empty((tile_count, column_count, WIDTH)),
        tile_fractions=np.empty((tile_count, WIDTH)),
        tile_starts=tile_starts,
        centroids=np.zeros((len(cluster_sizes), column_count)),
    )
    rows = as_readonly_array(rows)
    fill_cluster_members(rows, categorical_count, row_fractions, labels, row_starts.copy(), members)
    return members


def compute_cluster_costs(members: ClusterMembers, metric: LinkageMetric) -> FloatArray:
    """Return the padded matrix of linkage costs between the clusters of `members`."""
    cluster_count = len(members.centroids)
    matrix = _allocate_padded_matrix(cluster_count)
    is_small = len(members.rows) * members.rows.size < 1 << 21  # Too little work for two threads.
    map_parallel(
        lambda span: fill_cost_matrix(members, metric, span.start, span.stop, matrix),
        split_range(cluster_count, cluster_count if is_small else 4 * WIDTH),
    )
    return matrix


def compute_row_distances(
    block: Block, metric: KernelMetric, mismatch_costs: ArrayLike
) -> FloatArray:
    """Return the padded matrix of distances between the rows of `block`."""
    return compute_singleton_costs(block, make_linkage_metric(metric, mismatch_costs))


def compute_singleton_costs(block: Block, metric: LinkageMetric) -> FloatArray:
    """Return the padded matrix of linkage costs, with each row of `block` as a cluster."""
    rows = to_float_rows(block)
    tiles, rows = make_tiles(rows, 0), rows.copy()
    fractions, starts = np.ones(len(block) + WIDTH), np.arange(len(block) + 1)
    singletons = ClusterMembers(
        rows=rows,
        row_fractions=fractions,
        row_starts=starts,
        tiles=tiles,
        tile_fractions=fractions[: len(tiles) * WIDTH].reshape(-1, WIDTH),
        tile_starts=starts[: len(tiles) + 1],
        centroids=rows,
    )
    return compute_cluster_costs(singletons, metric)


def strip_padding(matrix: FloatArray) -> FloatArray:
    """Return a view of a padded `matrix` in SciPy's condensed format."""
    return matrix[WIDTH:-WIDTH]


def copy_to_padded_matrix(distances: FloatArray, squared: bool = False) -> FloatArray:
    """Validate condensed or square `distances`, and copy them (or their squares) with padding."""
    row_count = infer_row_count(distances)
    check_matrix_memory(row_count, f"A tree from the distances of {row_count:,} rows")
    check_distance_matrix(distances)
    matrix = _allocate_padded_matrix(row_count)
    target, source = strip_padding(matrix), distances
    if distances.ndim == 2:
        start, source = 0, target
        for row in range(row_count):
            stop = start + row_count - row - 1
            target[start:stop] = distances[row, row + 1 :]
            start = stop
    ufunc = np.square if squared else np.abs  # Rounding may have left values just below zero.
    map_parallel(
        lambda span: ufunc(source[span], out=target[span], dtype=float),
        split_range(len(target), 1 << 19),
    )
    return matrix


def _allocate_padded_matrix(row_count: int) -> FloatArray:
    return np.empty(row_count * (row_count - 1) // 2 + 2 * WIDTH)


def infer_row_count(distances: NDArray[np.generic]) -> int:
    """Return the number of rows that a condensed or square matrix of `distances` describes."""
    if distances.ndim == 2 and len(distances) == distances.shape[1]:
        return len(distances)
    row_count = (1 + math.isqrt(1 + 8 * distances.size)) // 2
    if distances.shape != (row_count * (row_count - 1) // 2,):
        raise InputError(
            f"The distances have shape {distances.shape}, which is neither square, (n, n), nor "
            "condensed, (n(n-1)/2,). If these are the values of one column, reshape them to (n, 1)."
        )
    return row_count


def check_distance_matrix(distances: FloatArray) -> None:
    """Raise `InputError` unless condensed or square `distances` are finite and non-negative.

    A square matrix must also be symmetric with a zero diagonal, to within rounding error.
    """
    if not distances.size:
        return
    minimum, maximum = _find_extremes(distances.ravel("K"))
    if not math.isfinite(maximum - minimum):
        raise InputError(
            "The distances contain NaN or infinity. Give every pair of rows a finite distance."
        )
    if maximum >= _MAX_DISTANCE:
        raise InputError(
            f"The largest distance, {maximum:.3g}, would overflow; expected less than "
            f"{_MAX_DISTANCE:g}. Rescale the distances."
        )
    tolerance = _RELATIVE_TOLERANCE * maximum + _ABSOLUTE_TOLERANCES[distances.itemsize]
    if minimum < -tolerance:
        raise InputError(
            f"Negative values in data: the smallest distance is {minimum:.3g}; expected at least 0."
        )
    if distances.ndim == 1:
        return
    if (max_diagonal := np.abs(distances.diagonal()).max()) > tolerance:
        raise InputError(
            f"The diagonal of the distance matrix has values up to {max_diagonal:.3g}; expected 0. "
            "If these are similarities, convert them to distances first."
        )
    if not _is_symmetric(distances, tolerance):
        raise InputError("The distance matrix is not symmetric. Average it with its transpose.")


def _is_symmetric(matrix: FloatArray, tolerance: float) -> bool:
    """Compare `matrix` with its transpose in small square blocks, to avoid a full copy."""
    spans = split_range(len(matrix), 128)

    def is_band_symmetric(band: int) -> bool:
        rows = spans[band]
        return all(
            np.abs(matrix[rows, columns] - matrix[columns, rows].T).max() <= tolerance
            for columns in spans[band:]
        )

    return all(map_parallel(is_band_symmetric, range(len(spans))))


def _find_extremes(values: FloatArray) -> tuple[float, float]:
    """Return the minimum and maximum, reading main memory once. NaN propagates to both."""
    if len(values) <= _CACHE_SIZED_LENGTH:
        return float(values[values.argmin()]), float(values[values.argmax()])  # Faster than min().
    spans = split_range(len(values), _CACHE_SIZED_LENGTH)
    extremes = np.array(map_parallel(lambda span: _find_extremes(values[span]), spans))
    return float(extremes.min()), float(extremes.max())
