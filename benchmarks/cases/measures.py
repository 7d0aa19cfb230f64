"""The silhouette and the other measures of a clustering."""

from functools import partial

import numpy as np

from benchmarks.data import make_blobs, make_category_codes
from benchmarks.harness import Case, Comparison


def compare_with_scikit_learn(name, *arguments, **options):
    from sklearn import metrics as peer_metrics

    from coterie import metrics as our_metrics

    peers = {"scikit-learn": partial(getattr(peer_metrics, name), *arguments, **options)}
    return Comparison(
        partial(getattr(our_metrics, name), *arguments, **options), peers, np.allclose
    )


def make_slice_labels(X, k):
    """Return the labels of k equal clusters along the first column."""
    return X[:, 0].argsort().argsort() * k // len(X)


def compare_silhouette(row_count, column_count, k, metric="euclidean", name="silhouette_score"):
    from scipy.spatial.distance import cdist

    X = (make_category_codes if metric == "hamming" else make_blobs)(row_count, column_count, k)
    table = cdist(X, X) if metric == "precomputed" else X
    return compare_with_scikit_learn(name, table, make_slice_labels(X, k), metric=metric)


def compare_dispersion(name, row_count, column_count, k):
    X = make_blobs(row_count, column_count, k)
    return compare_with_scikit_learn(f"{name}_score", X, make_slice_labels(X, k))


def compare_sparse_silhouette(row_count, column_count):
    from scipy.sparse import random_array

    X = random_array((row_count, column_count), density=0.005, format="csr", rng=0)
    return compare_with_scikit_learn("silhouette_score", X, np.arange(row_count) % 8)


def compare_sse_ratio(row_count, column_count, k):
    """Compare with the ratio derived from scikit-learn's Calinski-Harabasz score."""
    from sklearn.metrics import calinski_harabasz_score

    from coterie import metrics

    X = make_blobs(row_count, column_count, k)
    labels, freedom = make_slice_labels(X, k), (k - 1) / (row_count - k)
    peers = {"scikit-learn": lambda: 1 / (1 + freedom * calinski_harabasz_score(X, labels))}
    return Comparison(lambda: metrics.sse_ratio(X, labels), peers, np.isclose)


def compare_adjusted_rand(row_count, k):
    return compare_with_scikit_learn(
        "adjusted_rand_score", *make_category_codes(row_count, 2, 5, level_count=k).T.copy()
    )


CASES = [
    Case(name, target, partial(*call))
    for name, target, *call in [
        ("exact silhouette, 30k × 10", 12, compare_silhouette, 30_000, 10, 8),
        ("exact silhouette, 200 × 2", 2, compare_silhouette, 200, 2, 3),
        ("exact silhouette, 5k × 500", 2, compare_silhouette, 5000, 500, 8),
        ("exact silhouette, 10k × 10, k=200", 2, compare_silhouette, 10_000, 10, 200),
        ("exact silhouette, 5k × 10, k=2,000", 2, compare_silhouette, 5000, 10, 2000),
        (
            "exact silhouette, Manhattan, 10k × 10",
            2,
            compare_silhouette,
            10_000,
            10,
            8,
            "manhattan",
        ),
        ("exact silhouette, cosine, 10k × 100", 2, compare_silhouette, 10_000, 100, 8, "cosine"),
        ("exact silhouette, matching, 10k × 12", 2, compare_silhouette, 10_000, 12, 6, "hamming"),
        ("exact silhouette, precomputed, 5k", 2, compare_silhouette, 5000, 10, 8, "precomputed"),
        ("exact silhouette, sparse 5k × 5,000", 1, compare_sparse_silhouette, 5000, 5000),
        (
            "silhouette_samples, 10k × 10",
            2,
            compare_silhouette,
            10_000,
            10,
            8,
            "l2",
            "silhouette_samples",
        ),
        ("sse_ratio, 1M × 16, k=8", 2, compare_sse_ratio, 10**6, 16, 8),
        ("sse_ratio, 200 × 2, k=3", 2, compare_sse_ratio, 200, 2, 3),
        (
            "Calinski-Harabasz, 1M × 16, k=8",
            2,
            compare_dispersion,
            "calinski_harabasz",
            10**6,
            16,
            8,
        ),
        ("Calinski-Harabasz, 200 × 2, k=3", 2, compare_dispersion, "calinski_harabasz", 200, 2, 3),
        (
            "Davies-Bouldin, 20k × 500, k=200",
            2,
            compare_dispersion,
            "davies_bouldin",
            20_000,
            500,
            200,
        ),
        ("adjusted Rand, 1M, k=8", 2, compare_adjusted_rand, 10**6, 8),
        ("adjusted Rand, 200, k=3", 2, compare_adjusted_rand, 200, 3),
    ]
]
