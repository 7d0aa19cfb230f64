"""Validity metrics based on the dispersion of rows about their cluster means."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coterie.algorithms.centroid.family import CentroidFamily, Centroids
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block, as_readonly_array
from coterie.blocks.threads import map_parallel, split_range
from coterie.kernels.silhouette import sum_centroid_deviations
from coterie.metrics.agreement import build_contingency_table
from coterie.validation.arrays import check_numbers, check_underflow
from coterie.validation.labels import Score, check_cluster_labels

_CELLS_PER_TASK = 1 << 18


class SumsOfSquares(NamedTuple):
    """Within-cluster and between-cluster sums of squares (p + q,), with numeric columns first."""

    within: FloatArray
    between: FloatArray

    @property
    def total(self) -> FloatArray:
        """The total sum of squares of each column."""
        return self.within + self.between

    @property
    def sse_ratio(self) -> float:
        """The within-cluster fraction of the total over all columns, or 1 if the total is 0."""
        return float(self.within.sum() / total) if (total := self.total.sum()) else 1.0


class _DeviationSums(NamedTuple):
    """Weighted sums, for each of k clusters, of its rows' deviations from a reference point."""

    deviations: FloatArray  # (k, p)
    squares: FloatArray  # (k, p)
    distances: FloatArray  # (k,), the Euclidean norms of the deviations.
    weights: FloatArray  # (k,)


def sse_ratio(X: Any, labels: Any) -> Score:
    """Compute the within-cluster sum of squares as a fraction of the total sum of squares.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Finite numbers.
    labels : array-like of shape (n_samples,)
        Labels of any type. Rows labeled -1 are noise, and are excluded.

    Returns
    -------
    float
        From 0 to 1; lower is better. Its attribute `noise_share` is the fraction of rows excluded.

    Examples
    --------
    >>> from coterie.metrics import sse_ratio
    >>> score = sse_ratio([[0], [2], [4], [6], [99]], [0, 0, 1, 1, -1])
    >>> score, score.noise_share
    (0.2, 0.2)
    """
    block = Block.from_arrays(check_underflow(check_numbers(X)))
    labels = check_cluster_labels(labels, len(block), min_clusters=1)
    return Score.from_labels(compute_sums_of_squares(block, labels).sse_ratio, labels)


def calinski_harabasz_score(X: Any, labels: Any) -> Score:
    """Compute the ratio of between-cluster to within-cluster variance.

    This is the variance ratio criterion of Caliński and Harabasz (1974).

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Finite numbers.
    labels : array-like of shape (n_samples,)
        Labels of any type. Rows labeled -1 are noise, and are excluded.

    Returns
    -------
    float
        At least 0; higher is better. Its attribute `noise_share` is the fraction of rows excluded.

    Examples
    --------
    >>> from coterie.metrics import calinski_harabasz_score
    >>> calinski_harabasz_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    50.0
    """
    block = Block.from_arrays(check_underflow(check_numbers(X)))
    labels = check_cluster_labels(labels, len(block))
    within, between = (sums.sum() for sums in compute_sums_of_squares(block, labels))
    k, row_count = int(labels.max()) + 1, np.count_nonzero(labels >= 0)
    ratio = between * (row_count - k) / (within * (k - 1)) if within else 1.0
    return Score.from_labels(ratio, labels)


def davies_bouldin_score(X: Any, labels: Any) -> Score:
    """Compute the mean similarity of each cluster to its most similar cluster.

    The similarity of two clusters is the sum of their mean radii divided by the distance between
    their means (Davies and Bouldin, 1979).

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Finite numbers.
    labels : array-like of shape (n_samples,)
        Labels of any type. Rows labeled -1 are noise, and are excluded.

    Returns
    -------
    float
        At least 0; lower is better. Its attribute `noise_share` is the fraction of rows excluded.

    Examples
    --------
    >>> from coterie.metrics import davies_bouldin_score
    >>> davies_bouldin_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    block = Block.from_arrays(check_underflow(check_numbers(X)))
    labels = check_cluster_labels(labels, len(block))
    means, sums = _compute_means_and_deviations(block, labels)
    radii, centroids = sums.distances / sums.weights, Centroids(means, np.empty((len(means), 0)))

    def compute_max_similarities(chunk: slice) -> FloatArray:
        costs = CentroidFamily().compute_costs(centroids, Block.from_arrays(means[chunk]))
        distances = np.sqrt(costs)
        return ((radii[chunk, None] + radii) / np.where(distances, distances, np.inf)).max(1)

    chunks = split_range(len(means), 1 + _CELLS_PER_TASK // len(means))
    similarities = np.concatenate(map_parallel(compute_max_similarities, chunks))
    return Score.from_labels(similarities.mean(), labels)


def compute_sums_of_squares(
    block: Block, labels: IntArray, mismatch_costs: ArrayLike = ()
) -> SumsOfSquares:
    """Return each column's weighted sums of squares under `labels` (n,), excluding noise (-1).

    A categorical column counts as its one-hot encoding, scaled so that the squared distance between
    two different levels is the column's entry in `mismatch_costs` (q,).
    """
    means, sums = _compute_means_and_deviations(block, labels)
    sizes = sums.weights
    divisors = np.where(sizes, sizes, 1)[:, None]
    # The means relative to the largest cluster's. Far from the origin, a mean loses digits that
    # the residual deviations from it restore.
    offsets = means - means[sizes.argmax()] + sums.deviations / divisors
    within = list(sums.squares.sum(0))
    between = list(sizes @ (offsets - sizes @ offsets / sizes.sum()) ** 2)
    weights = block.get_row_weights()
    for codes, cost in zip(block.codes.T, np.asarray(mismatch_costs), strict=True):
        table = build_contingency_table(labels, codes + 1, weights)  # Code -1 is a level here.
        frequencies = table / divisors
        between_by_level = sizes @ (frequencies - table.sum(0) / sizes.sum()) ** 2
        within.append(cost / 2 * (table * (1 - frequencies)).sum())
        between.append(cost / 2 * between_by_level.sum())
    return SumsOfSquares(np.array(within), np.array(between))


def _compute_means_and_deviations(
    block: Block, labels: IntArray
) -> tuple[FloatArray, _DeviationSums]:
    """Return the cluster means (k, p) and the sums of deviations from them, in two passes."""
    if len(labels) != len(block) or labels.max(initial=-1) < 0:
        raise ValueError(f"labels must have length {len(block)} and name at least one cluster.")
    labels = as_readonly_array(labels, np.int32)
    k, p = int(labels.max()) + 1, block.numbers.shape[1]
    chunks = split_range(len(block), max(16 * k, _CELLS_PER_TASK // max(p, 1), len(block) // 32))

    def sum_chunk(origins: FloatArray, chunk: slice) -> FloatArray:
        numbers, weights = block.numbers[chunk], block.weights[chunk]
        return sum_centroid_deviations(numbers, labels[chunk], weights, origins)

    def sum_deviations(origins: FloatArray) -> _DeviationSums:
        sums = np.sum(map_parallel(partial(sum_chunk, origins), chunks), axis=0)
        return _DeviationSums(sums[:, :p], sums[:, p : 2 * p], sums[:, -2], sums[:, -1])

    # Starting from a member row makes the deviations in a cluster of duplicates exactly 0.
    member_indices = np.zeros(k + 1, np.intp)  # The last entry receives the noise rows.
    member_indices[labels] = np.arange(len(labels))
    means = block.numbers[member_indices[:k]].astype(np.float64)
    sums = sum_deviations(means)
    means += sums.deviations / np.where(sums.weights, sums.weights, 1)[:, None]
    return means, sum_deviations(means)
