"""DBSCAN on a distance matrix that is read, or computed by the caller, in chunks of rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from coterie.algorithms.density.dbscan import DBSCANResult
from coterie.algorithms.density.eps_selection import DensityQueries, choose_eps
from coterie.algorithms.distances.neighbors import compute_weighted_k_distances
from coterie.algorithms.hierarchy.linkage_matrix import label_components
from coterie.array_types import BoolArray, FloatArray, IntArray
from coterie.blocks.threads import map_parallel, split_range
from coterie.kernels.neighbors.kdtree import EXCLUDED_LABEL
from coterie.kernels.union_find import union_pairs

_CHUNK_CELLS = 1 << 19
# A chunk's pairs are cached for the second pass, unless they exceed both the chunk's proportion of
# the total limit and the limit per row. The chunk is then read again.
_MAX_CACHED_PAIRS = 1 << 22
_MAX_CACHED_PAIRS_PER_ROW = 64


class ChunkedDistanceMatrix(NamedTuple):
    """A distance matrix that need not be in memory all at once.

    Attributes
    ----------
    row_count : int
    entries_per_row : int
        The mean number of stored distances in a row, which sets the chunk size.
    load_chunk : callable
        Returns a slice of the rows, as a NumPy array or a SciPy sparse matrix.
    """

    row_count: int
    entries_per_row: int
    load_chunk: Callable[[slice], Any]

    def split_rows(self) -> list[slice]:
        """Return the row span of each chunk."""
        return split_range(self.row_count, _CHUNK_CELLS // max(self.entries_per_row, 1) + 1)


class _NeighborPairs(NamedTuple):
    """The entries of one chunk that are within a radius, in coordinate format."""

    rows: IntArray  # Ascending, and relative to the start of the chunk.
    columns: IntArray
    distances: FloatArray


def run_dbscan_precomputed(
    matrix: ChunkedDistanceMatrix, weights: FloatArray | None, eps: float | None, min_samples: int
) -> DBSCANResult:
    """Cluster the n rows of a square `matrix`, with optional `weights` (n,), by DBSCAN.

    `eps` is chosen from the data if None. A border row that is equally near to two core rows joins
    the first.
    """
    row_count, spans = matrix.row_count, matrix.split_rows()
    row_weights = np.ones(row_count) if weights is None else weights
    if eps is None:
        queries = DensityQueries(
            partial(_compute_k_distances, matrix, weights),
            partial(_find_components, matrix),
            row_weights,
        )
        eps = choose_eps(queries, min_samples)
    max_cached_per_row = max(_MAX_CACHED_PAIRS // row_count, _MAX_CACHED_PAIRS_PER_ROW)

    def sum_neighbor_weights(span: slice) -> tuple[FloatArray, _NeighborPairs | None]:
        pairs, chunk_size = _find_pairs_within(matrix.load_chunk(span), eps), span.stop - span.start
        # A sparse matrix may omit its diagonal, so each row's own weight is added separately.
        neighbor_weights = row_weights[pairs.columns] * (pairs.columns != pairs.rows + span.start)
        sums = row_weights[span] + np.bincount(pairs.rows, neighbor_weights, chunk_size)
        return sums, pairs if len(pairs.rows) <= max_cached_per_row * chunk_size else None

    weight_sums, cache = zip(*map_parallel(sum_neighbor_weights, spans), strict=True)
    is_core = np.concatenate(weight_sums) >= min_samples
    components = np.where(is_core, np.arange(row_count, dtype=np.int32), EXCLUDED_LABEL)
    nearest_cores = np.full(row_count, -1)
    for span, cached_pairs in zip(spans, cache, strict=True):
        pairs = cached_pairs or _find_pairs_within(matrix.load_chunk(span), eps)
        rows = pairs.rows + span.start
        is_from_core, is_to_core = is_core[rows], is_core[pairs.columns]
        targets = np.where(is_from_core & is_to_core, pairs.columns, -1)
        union_pairs(components, rows, targets.astype(np.int32))
        nearest_cores[span] = _find_nearest_columns(pairs, is_to_core & ~is_from_core, span)
    labels = label_components(components, row_count)
    is_border = nearest_cores >= 0
    labels[is_border] = labels[nearest_cores[is_border]]
    return DBSCANResult(labels, np.flatnonzero(is_core), eps, min_samples)


def predict_precomputed(matrix: ChunkedDistanceMatrix, labels: IntArray, eps: float) -> IntArray:
    """Return the label of each row's nearest labeled column within `eps`, or -1 if there is none.

    `labels` has one entry per column of `matrix`, and is -1 for the columns to ignore.
    """

    def find_nearest_cores(span: slice) -> IntArray:
        pairs = _find_pairs_within(matrix.load_chunk(span), eps)
        return _find_nearest_columns(pairs, labels[pairs.columns] >= 0, span)

    nearest_cores = np.concatenate(map_parallel(find_nearest_cores, matrix.split_rows()))
    return np.append(labels, -1)[nearest_cores]


def _find_components(
    matrix: ChunkedDistanceMatrix, radii: FloatArray, k_distances: FloatArray
) -> list[IntArray]:
    """Return the core rows' components at each of the ascending `radii`, in one pass."""
    components_by_radius = [np.arange(matrix.row_count, dtype=np.int32) for _ in radii]
    for span in matrix.split_rows():
        rows, columns, distances = _find_pairs_within(matrix.load_chunk(span), radii[-1])
        rows = rows + span.start
        core_distances = np.maximum(k_distances[rows], k_distances[columns])
        mutual_reachability = np.maximum(distances, core_distances)
        for radius, components in zip(radii, components_by_radius, strict=True):
            targets = np.where(mutual_reachability <= radius, columns, -1)
            union_pairs(components, rows, targets.astype(np.int32))
    return components_by_radius


def _compute_k_distances(
    matrix: ChunkedDistanceMatrix, weights: FloatArray | None, k: int
) -> FloatArray:
    """Return the smallest radius around each row that contains a weight of `k`, or infinity."""

    def process_chunk(span: slice) -> FloatArray:
        chunk = matrix.load_chunk(span)
        if weights is not None:
            return compute_weighted_k_distances(chunk, np.broadcast_to(weights, chunk.shape), k)
        if k > chunk.shape[1]:
            return np.full(len(chunk), np.inf)
        return np.partition(chunk, k - 1)[:, k - 1].copy()  # A view would retain the whole chunk.

    return np.concatenate(map_parallel(process_chunk, matrix.split_rows()))


def _find_pairs_within(chunk: Any, radius: float) -> _NeighborPairs:
    """Return the entries of a dense or sparse `chunk` that are at most `radius`."""
    if isinstance(chunk, np.ndarray):
        rows, columns = np.divmod(np.flatnonzero(chunk <= radius), chunk.shape[1])
        return _NeighborPairs(rows, columns, chunk[rows, columns])
    coo = chunk.tocoo()
    is_near = coo.data <= radius
    return _NeighborPairs(coo.row[is_near].astype(np.intp), coo.col[is_near], coo.data[is_near])


def _find_nearest_columns(pairs: _NeighborPairs, is_eligible: BoolArray, span: slice) -> IntArray:
    """Return each row's nearest column among the eligible `pairs`, or -1. Ties go to the first."""
    rows, columns = pairs.rows[is_eligible], pairs.columns[is_eligible]
    distances = pairs.distances[is_eligible]
    min_distances = np.full(span.stop - span.start, np.inf)
    np.minimum.at(min_distances, rows, distances.astype(np.float64))
    is_nearest = distances == min_distances[rows]
    nearest_columns = np.full(len(min_distances), EXCLUDED_LABEL)  # Greater than any column.
    np.minimum.at(nearest_columns, rows[is_nearest], columns[is_nearest].astype(np.intp))
    return np.where(nearest_columns == EXCLUDED_LABEL, -1, nearest_columns)
