"""Hierarchical clustering, with the arguments and linkage matrix of `scipy.cluster.hierarchy`.

SciPy's functions that only read a linkage matrix, such as `dendrogram` and `fcluster`, can also be
imported from this module, so that a script needs no second import.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from coterie.algorithms.distances.condensed import (
    compute_row_distances,
    infer_row_count,
    strip_padding,
)
from coterie.algorithms.distances.metrics import (
    CATEGORICAL_METRICS,
    KERNEL_METRICS,
    Dissimilarity,
    KernelMetric,
    resolve_categorical_columns,
)
from coterie.algorithms.distances.scipy_metrics import compute_condensed_distances
from coterie.algorithms.hierarchy.agglomerative import (
    LINKAGE_RULES,
    LinkageMethod,
    build_linkage,
    build_linkage_precomputed,
    check_linkage_metric,
)
from coterie.algorithms.hierarchy.divisive import (
    DivisiveMethod,
    build_divisive_linkage,
    build_divisive_linkage_precomputed,
)
from coterie.algorithms.hierarchy.linkage_matrix import TreeCutter
from coterie.algorithms.memory import check_available_memory
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block
from coterie.blocks.masked import fill_masked
from coterie.errors import InputError
from coterie.validation.arrays import check_numbers
from coterie.validation.encoding import Categorical, encode_table
from coterie.validation.fork_safety import check_polars_input
from coterie.validation.parameters import check_choice, check_count

AnyMetric = str | Callable[[FloatArray, FloatArray], float]


class _KernelInput(NamedTuple):
    """Rows between which `metric` and `mismatch_costs` give the requested distance."""

    block: Block
    metric: KernelMetric
    mismatch_costs: FloatArray


def linkage(
    y: Any,
    method: LinkageMethod = "single",
    metric: AnyMetric = "euclidean",
    optimal_ordering: bool = False,
    *,
    categorical: Categorical = None,
) -> FloatArray:
    """Perform agglomerative clustering, which merges the two closest clusters at each step.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_features) or (n_samples * (n_samples - 1) / 2,)
        The rows, or their condensed distances. With ``metric="precomputed"``, it may also be a
        distance matrix of shape (n_samples, n_samples).
    method : str, default="single"
        The linkage: "single", "complete", "average", "weighted", "centroid", "median" or "ward".
        The last three require Euclidean distances.
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan" ("cityblock"), "cosine", "correlation", "matching"
        ("hamming"), "gower" or "precomputed". Any other metric is passed to SciPy's `pdist`, and
        so needs memory for all pairs of rows.
    optimal_ordering : bool, default=False
        Whether to reorder the subtrees so that adjacent leaves are most similar. This calls SciPy's
        `optimal_leaf_ordering`, which is slow.
    categorical : column names, indices or a boolean mask, optional
        The columns that "gower" compares as categories. By default, those that are not numeric.

    Returns
    -------
    Z : ndarray of shape (n_samples - 1, 4)
        The linkage matrix. Row i merges the clusters ``Z[i, 0]`` and ``Z[i, 1]``, at the height
        ``Z[i, 2]``, into the cluster ``n_samples + i``, which has ``Z[i, 3]`` rows.

    See Also
    --------
    divisive : Build the hierarchy from the top down.
    cut_tree : Convert a linkage matrix to labels.

    Examples
    --------
    >>> from coterie.hierarchy import linkage
    >>> linkage([[0], [2], [7]]).tolist()
    [[0.0, 1.0, 2.0, 2.0], [2.0, 3.0, 5.0, 3.0]]
    """
    check_choice("method", method, LINKAGE_RULES)
    data = _prepare_input(y, metric, categorical)
    if optimal_ordering:
        leaf_count = len(data.block) if isinstance(data, _KernelInput) else infer_row_count(data)
        operation = f"Ordering {leaf_count:,} leaves"
        check_available_memory(32 * leaf_count**2, operation, "Set optimal_ordering=False.")
    if isinstance(data, _KernelInput):
        Z = build_linkage(data.block, method, data.mismatch_costs, metric=data.metric)
    else:
        if metric != "precomputed" and len(np.shape(y)) == 2:
            check_linkage_metric(method, metric)
        Z = build_linkage_precomputed(data, method)
    return _order_leaves_optimally(Z, data) if optimal_ordering and len(Z) else Z


def _bind_linkage_method(
    method: LinkageMethod, definition: str, example_height: float
) -> Callable[..., FloatArray]:
    """Return `linkage` with `method` fixed, documented with its `definition` and an example."""
    function = partial(linkage, method=method)
    function.__doc__ = f"""Perform agglomerative clustering with the "{method}" linkage.

    The distance between two clusters is {definition}.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_features) or (n_samples * (n_samples - 1) / 2,)
        The rows, or their condensed distances.
    **options
        `metric`, `optimal_ordering` and `categorical`, as for `linkage`.

    Returns
    -------
    Z : ndarray of shape (n_samples - 1, 4)
        The linkage matrix, as `linkage` returns it.

    Examples
    --------
    >>> from coterie.hierarchy import {method}
    >>> Z = {method}([[0], [1], [4], [13]])
    >>> round(float(Z[-1, 2]), 2)  # The height of the last merge.
    {example_height}
    """
    return function


single = _bind_linkage_method("single", "the minimum distance between their rows", 9.0)
complete = _bind_linkage_method("complete", "the maximum distance between their rows", 13.0)
average = _bind_linkage_method("average", "the mean distance between their rows", 11.33)
weighted = _bind_linkage_method("weighted", "the mean of their subclusters' distances", 10.75)
centroid = _bind_linkage_method("centroid", "the distance between their means", 11.33)
median = _bind_linkage_method("median", "that between the midpoints of their subclusters", 10.75)
ward = _bind_linkage_method("ward", "sqrt(2 * the rise in sum of squares if they merge)", 13.88)


def divisive(
    y: Any,
    method: DivisiveMethod = "auto",
    metric: AnyMetric = "euclidean",
    *,
    categorical: Categorical = None,
    seed: int = 0,
) -> FloatArray:
    """Perform divisive clustering, which splits clusters until each has one row.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_features) or (n_samples * (n_samples - 1) / 2,)
        The rows, or their condensed distances. With ``metric="precomputed"``, it may also be a
        distance matrix of shape (n_samples, n_samples).
    method : {"auto", "diana", "bisecting"}, default="auto"
        "auto" selects DIANA for distances and for up to 2,000 distinct rows, and bisecting k-means
        otherwise.
    metric : str or callable, default="euclidean"
        Any metric that `linkage` accepts.
    categorical : column names, indices or a boolean mask, optional
        The columns that "gower" compares as categories. By default, those that are not numeric.
    seed : int, default=0
        Seeds the initialization of bisecting k-means.

    Returns
    -------
    Z : ndarray of shape (n_samples - 1, 4)
        A linkage matrix, whose last row is the first split. The height of a split is the cluster's
        diameter for DIANA. For bisecting k-means with Euclidean distance, it is the square root of
        twice the cluster's sum of squares.

    See Also
    --------
    linkage : Build the hierarchy from the bottom up.
    cut_tree : Convert a linkage matrix to labels.

    Examples
    --------
    >>> from coterie.hierarchy import divisive
    >>> divisive([[0], [2], [7]]).tolist()
    [[0.0, 1.0, 2.0, 2.0], [2.0, 3.0, 7.0, 3.0]]
    """
    check_choice("method", method, get_args(DivisiveMethod))
    check_count("seed", seed, minimum=0)
    data = _prepare_input(y, metric, categorical)
    if not isinstance(data, _KernelInput):
        return build_divisive_linkage_precomputed(data, method)
    return build_divisive_linkage(
        data.block, method, data.mismatch_costs, metric=data.metric, seed=seed
    )


def cut_tree(
    Z: ArrayLike, n_clusters: ArrayLike | None = None, height: ArrayLike | None = None
) -> IntArray:
    """Cut a hierarchy into flat clusters, by their number or at a height.

    With neither `n_clusters` nor `height`, the cuts have n_samples, n_samples - 1, ..., 1 clusters.

    Parameters
    ----------
    Z : array-like of shape (n_samples - 1, 4)
        A linkage matrix.
    n_clusters : int or array-like of shape (n_cuts,), optional
        The number of clusters in each cut. It is exact even if heights are tied or inverted.
    height : float or array-like of shape (n_cuts,), optional
        The height of each cut. Merges at or below it are applied.

    Returns
    -------
    labels : ndarray of shape (n_samples, n_cuts)
        One column for each cut, with clusters numbered from 0 in order of first appearance.

    Examples
    --------
    >>> from coterie.hierarchy import cut_tree, linkage
    >>> Z = linkage([[0], [2], [7]])
    >>> cut_tree(Z, height=2).ravel().tolist()
    [0, 0, 1]
    >>> cut_tree(Z, n_clusters=[1, 3]).T.tolist()
    [[0, 0, 0], [0, 1, 2]]
    """
    if n_clusters is not None and height is not None:
        raise InputError(
            f"Pass n_clusters or height, not both: got n_clusters={n_clusters!r} and "
            f"height={height!r}."
        )
    cutter = TreeCutter(Z)
    if height is not None:
        heights = np.ravel(fill_masked(height))
        if heights.dtype.kind not in "iuf" or np.isnan(heights).any():
            raise InputError(f"height must be one or more numbers, not {height!r}.")
        cluster_counts = np.array([cutter.count_clusters_at(value) for value in heights])
    elif n_clusters is not None:
        cluster_counts = np.ravel(fill_masked(n_clusters))
        if cluster_counts.dtype.kind not in "iuf" or any(cluster_counts != cluster_counts.round()):
            raise InputError(f"n_clusters must be one or more integers, not {n_clusters!r}.")
    else:
        cluster_counts = np.arange(cutter.leaf_count, 0, -1)
    cut_count, leaf_count = len(cluster_counts), cutter.leaf_count
    operation = f"Cutting {leaf_count:,} rows {cut_count:,} times"
    check_available_memory(
        8 * cut_count * leaf_count, operation, "Pass fewer values in n_clusters."
    )
    labels = np.empty((cut_count, leaf_count), np.intp)
    for cut_index, cluster_count in enumerate(cluster_counts):
        labels[cut_index] = cutter.cut_into_clusters(cluster_count)
    return labels.T


def __getattr__(name: str) -> Any:
    """Resolve any other public `name` in `scipy.cluster.hierarchy`."""
    if name == "__all__" or not name.startswith("_"):
        from scipy.cluster import hierarchy  # Deferred, because it is slow to import.

        if name == "__all__":
            return [*hierarchy.__all__, "divisive"]
        if hasattr(hierarchy, name):
            return getattr(hierarchy, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _prepare_input(
    y: Any, metric: AnyMetric, categorical: Categorical
) -> _KernelInput | FloatArray:
    """Validate `y`, and return its rows if a kernel computes `metric`, or else its distances."""
    check_polars_input(y)
    categorical = resolve_categorical_columns(metric, categorical)
    if metric == "precomputed" or len(np.shape(y)) == 1:
        return _as_distances(y)
    if metric in CATEGORICAL_METRICS:
        _, block = encode_table(y, categorical)
    else:
        block = Block.from_arrays(check_numbers(y))
        _warn_if_distance_matrix(block.numbers)
        if metric not in KERNEL_METRICS:
            return compute_condensed_distances(block.numbers, metric)
    dissimilarity = Dissimilarity.fit(str(metric), block)
    return _KernelInput(
        dissimilarity.transform(block), dissimilarity.kernel_metric, dissimilarity.mismatch_costs
    )


def _as_distances(y: Any) -> FloatArray:
    """Return the condensed or square distances `y` as a float32 or float64 array."""
    distances = np.asarray(fill_masked(y))
    if distances.dtype.kind in "biufO" and distances.size:
        with suppress(TypeError, ValueError):
            return distances if distances.dtype == np.float32 else np.asarray(distances, float)
    raise InputError(
        f"The distances in y must be real numbers, not {distances.dtype} values of shape "
        f"{distances.shape}. To cluster the values of one column, reshape y to (n, 1)."
    )


def _warn_if_distance_matrix(numbers: FloatArray) -> None:
    """Warn if `numbers` is square, symmetric and non-negative, with a zero diagonal."""
    has_zero_diagonal = len(numbers) == numbers.shape[1] > 1 and not numbers.diagonal().any()
    if has_zero_diagonal and (numbers >= 0).all() and np.allclose(numbers, numbers.T):
        message = 'y looks like a matrix of distances. If it is one, pass metric="precomputed".'
        warnings.warn(message, stacklevel=4)


def _order_leaves_optimally(Z: FloatArray, data: _KernelInput | FloatArray) -> FloatArray:
    """Return `Z` reordered to minimize the distances, from `data`, between adjacent leaves."""
    from scipy.cluster.hierarchy import optimal_leaf_ordering
    from scipy.spatial.distance import squareform

    if isinstance(data, _KernelInput):
        padded = compute_row_distances(data.block, data.metric, data.mismatch_costs)
        distances = strip_padding(padded)
    else:
        distances = data if data.ndim == 1 else squareform(data, checks=False)
    return optimal_leaf_ordering(Z, distances)
