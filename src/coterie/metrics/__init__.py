"""Metrics of cluster validity, of agreement between labelings, and of clustering tendency."""

from coterie.metrics.agreement import adjusted_rand_score
from coterie.metrics.dispersion import calinski_harabasz_score, davies_bouldin_score, sse_ratio
from coterie.metrics.silhouette import silhouette_samples, silhouette_score
from coterie.metrics.tendency import hopkins, k_distances

__all__ = [
    "adjusted_rand_score",
    "calinski_harabasz_score",
    "davies_bouldin_score",
    "hopkins",
    "k_distances",
    "silhouette_samples",
    "silhouette_score",
    "sse_ratio",
]
