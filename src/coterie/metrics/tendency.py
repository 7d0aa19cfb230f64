"""Metrics of how rows are distributed, which need no labels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie.algorithms.density.eps_selection import choose_min_samples
from coterie.algorithms.distances.metrics import SQUARED_METRICS, TREE_METRICS
from coterie.algorithms.distances.neighbors import (
    NeighborIndex,
    to_float_rows,
    validate_mismatch_costs,
)
from coterie.algorithms.distances.tree_metrics import MetricEmbedding
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block, as_readonly_array
from coterie.blocks.threads import map_parallel, split_range
from coterie.errors import InputError
from coterie.kernels.neighbors.sorted_scan import SortedRows, scan_nearest_costs
from coterie.kernels.simd.tiles import make_tiles
from coterie.kernels.simd.vector import WIDTH
from coterie.validation.arrays import check_numbers, check_underflow
from coterie.validation.parameters import check_choice, make_generator

_MAX_DEFAULT_PROBES = 500
_CELLS_PER_SCAN = 1 << 15  # A chunk of this size stays in the CPU cache.


def hopkins(X: Any, *, n_probes: int | None = None, random_state: Any = 0) -> float:
    """Compute the Hopkins statistic, which measures departure from a uniform distribution.

    It compares the distances from uniform probes to their nearest row with the distances from
    sampled rows to their nearest other row, each raised to the dimension (Hopkins and Skellam,
    1954). A single Gaussian also scores near 1, so a high value shows only that the rows are not
    uniform, never that they form clusters.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Finite numbers.
    n_probes : int, optional
        The number of probes, and of sampled rows. By default ``min(n_samples, 500)``.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the probes and the sample.

    Returns
    -------
    float
        From 0 to 1: about 0.5 for uniform rows, and near 1 for concentrated rows.

    Examples
    --------
    >>> import numpy as np
    >>> from coterie.metrics import hopkins
    >>> rng = np.random.default_rng(0)
    >>> round(hopkins(rng.uniform(size=(1000, 2))), 1)
    0.5
    >>> round(hopkins(rng.normal(size=(1000, 5))), 1)
    1.0
    """
    block = Block.from_arrays(check_underflow(check_numbers(X)))
    return compute_block_hopkins(block, probe_count=n_probes, random_state=random_state)


def k_distances(X: Any, k: int | None = None, *, metric: str = "euclidean") -> FloatArray:
    """Compute the distance from each row to its k-th nearest row, in ascending order.

    The knee of this curve is a suitable `eps` for DBSCAN. A row counts as its own nearest neighbor,
    so it is a core sample if and only if its k-distance is at most `eps`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Finite numbers.
    k : int, optional
        DBSCAN's `min_samples`, with the same default: ``max(5, n_features + 1)``.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine", "haversine"}, default="euclidean"
        The distance between rows. "haversine" takes latitude and longitude in radians.

    Returns
    -------
    ndarray of shape (n_samples,)
        The sorted distances.

    Examples
    --------
    >>> from coterie.metrics import k_distances
    >>> k_distances([[10], [0], [1], [3]], k=2).tolist()
    [1.0, 1.0, 2.0, 7.0]
    """
    block = Block.from_arrays(check_numbers(X))
    if metric in SQUARED_METRICS:
        check_underflow(block.numbers)
    k = choose_min_samples(block.numbers.shape[1]) if k is None else k
    k = _check_at_most_row_count("k", k, len(block))
    embedding = MetricEmbedding(check_choice("metric", metric, TREE_METRICS))
    index = NeighborIndex.from_block(embedding.embed_rows(block), **embedding.norm_options)
    return embedding.to_metric_distances(np.sort(index.compute_k_distances(k)))


def compute_block_hopkins(
    block: Block,
    mismatch_costs: ArrayLike = (),
    *,
    probe_count: int | None = None,
    random_state: Any = 0,
) -> float:
    """Return the Hopkins statistic of `block`, from `probe_count` probes and as many rows.

    In each categorical column, a probe takes one of the observed levels uniformly at random, and a
    mismatch adds the column's entry in `mismatch_costs` (q,) to the squared distance.
    """
    rows, mismatch_costs = to_float_rows(block), validate_mismatch_costs(mismatch_costs, block)
    if len(rows) < 2:
        raise InputError(f"The Hopkins statistic needs at least two rows, but X has {len(rows)}.")
    if probe_count is None:
        probe_count = min(len(rows), _MAX_DEFAULT_PROBES)
    probe_count = _check_at_most_row_count("n_probes", probe_count, len(rows))
    # A derived stream, because rows generated from the same seed would coincide with the probes.
    rng = np.random.default_rng(make_generator(random_state).integers(2**63))
    # NumPy is slow to reduce along the first axis of a narrow array.
    columns = np.ascontiguousarray(rows.T) if rows.shape[1] < WIDTH else rows.T
    minima, maxima = columns.min(1), columns.max(1)
    probes = rng.uniform(minima, maxima, (probe_count, rows.shape[1]))
    for column in range(-len(mismatch_costs), 0):  # The categorical columns are the last ones.
        probes[:, column] = rng.choice(np.unique(block.codes[:, column]), probe_count)
    sample_indices = rng.choice(len(rows), probe_count, replace=False)

    queries = as_readonly_array(np.vstack([probes, rows[sample_indices]]))
    excluded_indices = np.concatenate([np.full(probe_count, -1), sample_indices])
    widest_column = int((maxima - minima)[: rows.shape[1] - len(mismatch_costs)].argmax())
    costs = _find_nearest_costs(rows, queries, excluded_indices, widest_column, mismatch_costs)
    if not costs.any():  # Probes and sampled rows all coincide with rows: no evidence either way.
        return 0.5
    volumes = (costs / costs.max()) ** (np.count_nonzero(maxima > minima) / 2)
    probe_volume, sample_volume = volumes.reshape(2, probe_count).sum(1)
    return float(probe_volume / (probe_volume + sample_volume))


def _check_at_most_row_count(name: str, value: Any, row_count: int) -> int:
    """Return the parameter `name`, or raise `InputError` unless 1 <= `value` <= `row_count`."""
    if not (isinstance(value, int | np.integer) and 1 <= value <= row_count):
        raise InputError(
            f"{name} must be an integer from 1 to the {row_count} rows of X, not {value!r}."
        )
    return int(value)


def _find_nearest_costs(
    rows: FloatArray,
    queries: FloatArray,
    excluded_indices: IntArray,
    sort_column: int,
    mismatch_costs: FloatArray,
) -> FloatArray:
    """Return the squared distance from each of `queries` to the nearest of `rows`.

    Query i ignores the row `excluded_indices[i]`, unless that is -1. Each chunk of `rows` is sorted
    by `sort_column`, and scanned outward from the query's position in that order.
    """

    def scan_chunk(chunk: slice) -> FloatArray:
        order = chunk.start + rows[chunk, sort_column].argsort()
        tiles = make_tiles(as_readonly_array(rows.take(order, axis=0)))
        start_tiles = tiles[:-1, sort_column, -1].searchsorted(queries[:, sort_column])
        padded_order = np.append(order, np.full(WIDTH, len(rows)))
        sorted_rows = SortedRows(tiles, padded_order, sort_column, mismatch_costs)
        costs = np.empty(len(queries))
        scan_nearest_costs(sorted_rows, queries, start_tiles, excluded_indices, costs)
        return costs

    chunk_rows = max(_CELLS_PER_SCAN // rows.shape[1], 16 * WIDTH)
    return np.min(map_parallel(scan_chunk, split_range(len(rows), chunk_rows)), axis=0)
