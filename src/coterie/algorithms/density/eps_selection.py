"""The default values of DBSCAN's `eps` and `min_samples`.

The knee of the k-distance curve measures the spacing of the rows, but not their connectivity.
Clusters that touch need a smaller radius, and thin shapes, which sampling noise fragments, need a
larger one. So radii around the knee are scored by their *significant* clusters: those with a
density peak above sampling noise, as in Chazal, Guibas, Oudot and Skraba's mode pruning (2013).
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from coterie.array_types import FloatArray, IntArray

_MIN_DEFAULT_SAMPLES = 5  # scikit-learn's default `min_samples`.
# Sampling noise raises a neighbor count by up to this times log(n), even along a thin line.
_PEAK_LOG_FACTOR = 3
# The smaller candidate radii keep these fractions of the core rows at the initial radius.
_CORE_FRACTIONS = 1 - np.geomspace(0.75, 0.01, 12)
_RADIUS_FACTORS = np.array([1.3, 1.7, 2.2])  # The larger candidates, relative to the initial one.
# An insignificant cluster with less than this fraction of the rows is a fragment.
_MAX_SINGLE_FRAGMENT_FRACTION = 0.1
_MAX_TOTAL_FRAGMENT_FRACTION = 0.25  # With more rows in fragments, larger radii are also tried.
_MIN_RELATIVE_SCORE = 0.98  # A candidate with this fraction of the best score is tied with it.
_ROUNDING_MARGIN = 1 + 1e-9  # Keeps the row that defines a radius a core row despite rounding.


class DensityQueries(NamedTuple):
    """The queries that `choose_eps` makes of n rows, which are in a k-d tree or a matrix.

    Attributes
    ----------
    compute_k_distances : callable(k) -> (n,)
        The smallest radius around each row that contains a total weight of k.
    find_components : callable(ascending radii, k_distances) -> (n,) for each radius
        For each core row, the index of a representative row of its cluster.
    weights : (n,)
    """

    compute_k_distances: Callable[[int], FloatArray]
    find_components: Callable[[FloatArray, FloatArray], Iterable[IntArray]]
    weights: FloatArray


class _Candidate(NamedTuple):
    """A candidate radius, its score, and the fraction of the rows that it puts in fragments."""

    radius: float
    score: float
    fragment_fraction: float


def choose_min_samples(column_count: int) -> int:
    """Return one more than the dimension, and no less than scikit-learn's default."""
    return max(_MIN_DEFAULT_SAMPLES, column_count + 1)


def choose_eps(queries: DensityQueries, min_samples: int) -> float:
    """Return the radius nearest to the knee among those that are tied for the best score.

    The score is the sum, over significant clusters, of the square root of their fraction of the
    rows. Separating two clusters therefore outweighs labeling some rows as noise.
    """
    k_distances, weights = queries.compute_k_distances(min_samples), queries.weights
    if not (initial_eps := estimate_initial_eps(k_distances, weights)):
        return initial_eps
    peak_weight = min_samples + round(_PEAK_LOG_FACTOR * math.log(max(weights.sum(), 1)))
    peak_distances = queries.compute_k_distances(peak_weight)
    # Only the core rows at the initial radius are scored, so that absorbing noise gains nothing.
    scored_weights = np.where(k_distances <= initial_eps, weights, 0)

    def score_radii(radii: FloatArray) -> Iterator[_Candidate]:
        for radius, roots in zip(radii, queries.find_components(radii, k_distances), strict=True):
            is_core = k_distances <= radius
            fractions = np.bincount(roots[is_core], scored_weights[is_core]) / scored_weights.sum()
            peak_counts = np.bincount(roots[peak_distances <= radius], minlength=len(fractions))
            is_significant = peak_counts > 0
            is_fragment = ~is_significant & (fractions < _MAX_SINGLE_FRAGMENT_FRACTION)
            score = np.sqrt(fractions[is_significant]).sum()
            yield _Candidate(float(radius), score, fractions[is_fragment].sum())

    curve, quantiles = _build_k_distance_curve(k_distances, scored_weights)
    radii = np.unique(curve[quantiles.searchsorted(_CORE_FRACTIONS)] * _ROUNDING_MARGIN)
    radii = radii[(radii >= peak_distances.min()) & (radii < initial_eps)]
    candidates = list(score_radii(np.append(radii, initial_eps)))[::-1]
    if candidates[0].fragment_fraction > _MAX_TOTAL_FRAGMENT_FRACTION:
        candidates += score_radii(initial_eps * _RADIUS_FACTORS)
    min_score = _MIN_RELATIVE_SCORE * max(candidate.score for candidate in candidates)
    return next(candidate.radius for candidate in candidates if candidate.score >= min_score)


def estimate_initial_eps(k_distances: FloatArray, weights: FloatArray) -> float:
    """Return a radius slightly above the knee of the k-distance curve.

    At the knee itself, sampling noise still fragments clusters. The ratio of the curve's quartiles
    measures that noise, which is large in two dimensions and small in twenty. The knee is
    multiplied by the square root of that ratio, but at most doubled.
    """
    curve, quantiles = _build_k_distance_curve(k_distances, weights)
    if not len(curve):
        return 0.0
    # If over 90% of the rows are duplicates, the rest are noise, unless they lie on a grid.
    is_on_curve = (k_distances > 0) & (k_distances <= curve[-1])
    if weights[k_distances == 0].sum() > 9 * weights[is_on_curve].sum():
        is_at_min_spacing = is_on_curve & (k_distances <= curve[0] * (1 + 1e-6))
        if weights[is_at_min_spacing].sum() < _MIN_DEFAULT_SAMPLES:
            return 0.0
    lower_quartile, upper_quartile = curve[quantiles.searchsorted([0.25, 0.75])]
    radius = find_knee(curve, quantiles) * min(np.sqrt(upper_quartile / lower_quartile), 2)
    return float(curve[curve.searchsorted(radius, side="right") - 1]) * _ROUNDING_MARGIN


def find_knee(curve: FloatArray, quantiles: FloatArray) -> float:
    """Return the value of an ascending `curve` farthest below its chord (Satopää et al., 2011).

    `quantiles` is the cumulative fraction of the rows at each point of `curve`.
    """
    # The chord ends at no more than 4 times the 90th percentile. Otherwise one outlier would tilt
    # it until every other row were a core row.
    chord_end = min(curve[-1], 4 * curve[quantiles.searchsorted(0.9)])
    return float(curve[np.argmax(quantiles * (chord_end - curve[0]) - curve)])


def _build_k_distance_curve(
    k_distances: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the sorted `k_distances`, and the cumulative fraction of the weight at each."""
    # A row with k duplicates is a core row at any radius, so it is excluded.
    indices = np.flatnonzero(np.isfinite(k_distances) & (k_distances > 0) & (weights > 0))
    indices = indices[k_distances[indices].argsort()]
    return k_distances[indices], weights[indices].cumsum() / weights[indices].sum()
