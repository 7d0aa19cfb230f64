"""The public silhouette functions, which select an implementation for the input and metric."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from coterie.algorithms.centroid.moments import compute_default_gamma
from coterie.algorithms.distances.metrics import (
    CATEGORICAL_METRICS,
    DOT_PRODUCT_METRICS,
    KERNEL_METRICS,
    Dissimilarity,
    resolve_categorical_columns,
)
from coterie.algorithms.distances.scipy_metrics import make_distance_function
from coterie.algorithms.distances.sparse import (
    make_sparse_distance_function,
    prepare_sparse_rows,
    should_stay_sparse,
)
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block
from coterie.blocks.threads import limit_threads
from coterie.errors import InputError
from coterie.metrics.silhouette_blocks import (
    compute_additive_silhouettes,
    compute_block_silhouettes,
    compute_matrix_silhouettes,
    draw_stratified_sample,
)
from coterie.validation.arrays import (
    as_numbers,
    check_numbers,
    check_square_distances,
    densify_if_sparse,
)
from coterie.validation.encoding import encode_table
from coterie.validation.labels import Score, check_cluster_labels
from coterie.validation.parameters import check_count, check_non_negative, make_generator

# Maps the indices (m,) of a subset of the rows, and their labels (m,), to their silhouettes (m,).
_SilhouetteFunction = Callable[[IntArray, IntArray], FloatArray]

_METRIC_OPTIONS = {"mixed": {"categorical", "gamma"}, "gower": {"categorical"}}


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str | Callable[..., float] = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Score:
    """Compute the mean silhouette coefficient of the rows that are not noise.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or their (n_samples, n_samples) distances if `metric` is "precomputed".
    labels : array-like of shape (n_samples,)
        Labels of any type. Rows labeled -1 are noise, and are excluded.
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan", "cosine", "haversine", "precomputed", or any metric
        of SciPy's. "matching", "gower" and "mixed" (the square root of the k-prototypes cost)
        accept text and missing values.
    sample_size : int, optional
        Estimate the score from a stratified sample of about this many rows. Each cluster
        contributes at least 20 rows, or all its rows, and is weighted by its full size.
    random_state : int, Generator or RandomState, optional
        Seeds the sample.
    n_jobs : int, optional
        The maximum number of threads. By default, one per core.
    **options
        `categorical`, the columns that "gower" and "mixed" compare as categories; `gamma`, the cost
        of a mismatch under "mixed"; or the options of a SciPy metric.

    Returns
    -------
    float
        From -1 to 1; higher is better. Its attribute `noise_share` is the fraction of rows
        excluded.

    See Also
    --------
    silhouette_samples : The coefficient of each row.

    Examples
    --------
    >>> from coterie.metrics import silhouette_score
    >>> score = silhouette_score([[0], [1], [10], [11], [60]], [0, 0, 1, 1, -1])
    >>> round(score, 4), score.noise_share
    (0.8997, 0.2)
    """
    row_count, compute_silhouettes = _prepare_input(X, metric, options)
    labels = check_cluster_labels(labels, row_count)
    indices = np.flatnonzero(labels >= 0)
    weights: FloatArray = np.ones(len(indices))
    if sample_size is not None:
        sample_size = check_count("sample_size", sample_size)
        indices, weights = draw_stratified_sample(labels, sample_size, make_generator(random_state))
    with limit_threads(n_jobs):
        silhouettes = compute_silhouettes(indices, labels[indices])
    return Score.from_labels(float(np.average(silhouettes, weights=weights)), labels)


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: str | Callable[..., float] = "euclidean",
    n_jobs: int | None = None,
    **options: Any,
) -> FloatArray:
    """Compute the silhouette coefficient of each row.

    The coefficient is ``(b - a) / max(a, b)``, where `a` is the row's mean distance to the other
    rows of its cluster and `b` its mean distance to the nearest other cluster (Rousseeuw, 1987).

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or their (n_samples, n_samples) distances if `metric` is "precomputed".
    labels : array-like of shape (n_samples,)
        Labels of any type. Rows labeled -1 are noise, and are excluded.
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan", "cosine", "haversine", "precomputed", or any metric
        of SciPy's. "matching", "gower" and "mixed" (the square root of the k-prototypes cost)
        accept text and missing values.
    n_jobs : int, optional
        The maximum number of threads. By default, one per core.
    **options
        `categorical`, the columns that "gower" and "mixed" compare as categories; `gamma`, the cost
        of a mismatch under "mixed"; or the options of a SciPy metric.

    Returns
    -------
    ndarray of shape (n_samples,)
        From -1 to 1. It is NaN for noise, and 0 for the only row of a cluster.

    See Also
    --------
    silhouette_score : The mean coefficient.

    Examples
    --------
    >>> from coterie.metrics import silhouette_samples
    >>> silhouette_samples([[0], [2], [10], [60]], [0, 0, 1, -1]).round(2).tolist()
    [0.8, 0.75, 0.0, nan]
    """
    row_count, compute_silhouettes = _prepare_input(X, metric, options)
    labels = check_cluster_labels(labels, row_count)
    indices, silhouettes = np.flatnonzero(labels >= 0), np.full(row_count, np.nan)
    with limit_threads(n_jobs):
        silhouettes[indices] = compute_silhouettes(indices, labels[indices])
    return silhouettes


def _prepare_input(
    X: Any, metric: Any, options: Mapping[str, Any]
) -> tuple[int, _SilhouetteFunction]:
    """Validate `X` for `metric`, and return its row count and the implementation to use."""
    if metric == "precomputed" and not options:
        matrix = as_numbers(X)
        check_square_distances(matrix.shape)
        return len(matrix), partial(_compute_precomputed_silhouettes, matrix)
    if should_stay_sparse(X) and metric in DOT_PRODUCT_METRICS and not options:
        matrix = prepare_sparse_rows(X, metric)
        return X.shape[0], partial(_compute_sparse_silhouettes, matrix, metric)
    X = densify_if_sparse(X)
    if metric not in (*KERNEL_METRICS, "mixed"):
        numbers = check_numbers(X)
        return len(numbers), partial(_compute_scipy_silhouettes, numbers, metric, options)

    if unsupported := sorted(options.keys() - _METRIC_OPTIONS.get(metric, set())):
        raise InputError(f"metric={metric!r} takes no {unsupported[0]} option. Omit it.")
    categorical, gamma = options.get("categorical"), options.get("gamma")
    if metric == "mixed":
        _, block = encode_table(X, categorical)
        gamma = compute_default_gamma(block) if gamma is None else gamma
        mismatch_costs = np.full(block.codes.shape[1], check_non_negative("gamma", gamma))
        return len(block), partial(_compute_mixed_silhouettes, block, mismatch_costs)
    if metric in CATEGORICAL_METRICS:
        encoding, block = encode_table(X, resolve_categorical_columns(metric, categorical))
        level_counts = encoding.level_counts
    else:
        block, level_counts = Block.from_arrays(check_numbers(X)), np.empty(0, np.int64)
    dissimilarity = Dissimilarity.fit(metric, block)
    return len(block), partial(_compute_kernel_silhouettes, block, level_counts, dissimilarity)


def _compute_kernel_silhouettes(
    block: Block,
    level_counts: IntArray,
    dissimilarity: Dissimilarity,
    indices: IntArray,
    labels: IntArray,
) -> FloatArray:
    """Return the silhouettes of `block[indices]` under one of `KERNEL_METRICS`."""
    try:
        subset = dissimilarity.transform(block[indices])
    except InputError:
        dissimilarity.transform(block)  # Raises again, with the row's index in the whole block.
        raise
    if dissimilarity.kernel_metric == "sqeuclidean" or not subset.numbers.size:
        return compute_additive_silhouettes(subset, labels, level_counts)
    manhattan = dissimilarity.kernel_metric == "manhattan"
    return compute_block_silhouettes(
        subset, labels, dissimilarity.mismatch_costs, manhattan=manhattan
    )


def _compute_mixed_silhouettes(
    block: Block, mismatch_costs: FloatArray, indices: IntArray, labels: IntArray
) -> FloatArray:
    """Return the silhouettes of `block[indices]` under the square root of the k-prototypes cost."""
    return compute_block_silhouettes(block[indices], labels, mismatch_costs)


def _compute_precomputed_silhouettes(
    matrix: FloatArray, indices: IntArray, labels: IntArray
) -> FloatArray:
    """Return the silhouettes of the rows at `indices` from the distance `matrix` (n, n)."""
    has_zero_diagonal = matrix.diagonal().max() <= 100 * np.finfo(matrix.dtype).eps
    uses_all_rows = len(indices) == len(matrix)

    def load_distances(chunk: slice) -> FloatArray:
        distances = matrix[chunk] if uses_all_rows else matrix[np.ix_(indices[chunk], indices)]
        # Validated here, while the chunk is in the CPU cache.
        if not (has_zero_diagonal and distances.min() >= 0 and float(distances.max()) < 1e300):
            raise InputError(
                'With metric="precomputed", X must be finite and non-negative, with zeros on the '
                "diagonal. If it holds similarities, convert them to distances."
            )
        return distances

    return compute_matrix_silhouettes(load_distances, labels)


def _compute_sparse_silhouettes(
    matrix: Any, metric: str, indices: IntArray, labels: IntArray
) -> FloatArray:
    """Return the silhouettes of the rows of the sparse `matrix` at `indices`."""
    load_distances = make_sparse_distance_function(matrix[indices], metric)
    return compute_matrix_silhouettes(load_distances, labels)


def _compute_scipy_silhouettes(
    numbers: FloatArray,
    metric: Any,
    options: Mapping[str, Any],
    indices: IntArray,
    labels: IntArray,
) -> FloatArray:
    """Return the silhouettes of `numbers[indices]` under a SciPy `metric` with its `options`."""
    subset = numbers[indices]
    compute_distances = make_distance_function(subset, metric, **options)

    def load_distances(chunk: slice) -> FloatArray:
        distances = compute_distances(subset[chunk])
        if not np.isfinite(distances).all():
            raise InputError(
                f"metric={metric!r} is undefined for some rows of X: it returns NaN or infinity. "
                "Use another metric."
            )
        return distances

    return compute_matrix_silhouettes(load_distances, labels)
