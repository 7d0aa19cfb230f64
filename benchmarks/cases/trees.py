"""Linkage, divisive trees and cuts."""

from functools import partial

import numpy as np

from benchmarks.data import make_blobs, make_category_codes
from benchmarks.harness import Case, Comparison
from coterie import hierarchy

VECTOR_METHODS = ("ward", "centroid", "median")  # fastcluster needs no matrix for these.


def have_same_heights(ours, peer_result):
    return np.allclose(np.sort(ours[:, 2]), np.sort(peer_result[:, 2]))


def have_similar_heights(ours, peer_result):
    """Return whether the heights are close. The order of tied merges changes them slightly."""
    return np.isclose(ours[:, 2].sum(), peer_result[:, 2].sum(), rtol=0.02)


def compare_linkage(make_input, method, metric="euclidean", results_match=have_same_heights):
    import fastcluster

    y = make_input()
    peers = {}
    if len(y) <= 15_000 or y.ndim == 1:
        peers["fastcluster"] = lambda: fastcluster.linkage(y, method, metric)
    if method in VECTOR_METHODS and y.ndim == 2 and y.shape[1] < 100:
        peers["fastcluster, vector"] = lambda: fastcluster.linkage_vector(y, method)
    return Comparison(lambda: hierarchy.linkage(y, method, metric), peers, results_match)


def make_condensed(row_count):
    from scipy.spatial.distance import pdist

    return pdist(make_blobs(row_count, 10, 8))


def compare_gower():
    """Compare with a peer on range-scaled and one-hot columns, since none has Gower's distance."""
    import fastcluster
    import polars as pl

    numbers, codes = make_blobs(8_000, 4, 6), make_category_codes(8_000, 4, 6)
    frame = pl.DataFrame(np.hstack([numbers, codes]))
    encoded = np.hstack([numbers / np.ptp(numbers, axis=0), *np.eye(5)[codes.T] / 2]) / 8
    return Comparison(
        lambda: hierarchy.linkage(frame, "average", "gower", categorical=[4, 5, 6, 7]),
        {"fastcluster": lambda: fastcluster.linkage(encoded, "average", "cityblock")},
        have_same_heights,
    )


def compare_cut_tree(counts):
    from scipy.cluster.hierarchy import cut_tree

    tree = hierarchy.linkage(make_blobs(15_000, 10, 8), "ward")
    peers = {"SciPy": lambda: cut_tree(tree, counts)}
    return Comparison(lambda: hierarchy.cut_tree(tree, counts), peers, np.array_equal)


def compare_estimator(row_count):
    from sklearn import cluster, metrics

    from coterie.cluster import AgglomerativeClustering

    X = make_blobs(row_count, 10, 8)
    return Comparison(
        lambda: AgglomerativeClustering(8).fit_predict(X),
        {"scikit-learn": lambda: cluster.AgglomerativeClustering(8).fit_predict(X)},
        lambda ours, peer_result: metrics.adjusted_rand_score(ours, peer_result) == 1,
    )


def compare_predict(name):
    from sklearn.neighbors import KNeighborsClassifier

    from coterie import cluster

    X, new = np.split(make_blobs(60_000, 10, 8), [10_000])
    model = getattr(cluster, name)(8).fit(X)
    peer = KNeighborsClassifier(1, algorithm="brute").fit(X, model.labels_)
    peers = {"scikit-learn, nearest row": lambda: peer.predict(new)}
    return Comparison(lambda: model.predict(new), peers, np.array_equal)


def compare_bisecting(row_count, k):
    """Compare building and cutting a whole tree with a peer that stops at k clusters."""
    from sklearn.cluster import BisectingKMeans

    X = make_blobs(row_count, 10, 8)

    def compute_sse(labels):
        return sum(X[labels == label].var(0).sum() * (labels == label).sum() for label in range(k))

    return Comparison(
        lambda: hierarchy.cut_tree(hierarchy.divisive(X), k)[:, 0],
        {"scikit-learn": lambda: BisectingKMeans(k, random_state=0).fit(X).labels_},
        lambda ours, peer_result: compute_sse(ours) < 1.02 * compute_sse(peer_result),
    )


def compare_diana(row_count):
    """Compare with DIANA's definition in NumPy, with running sums, since no peer has it."""
    from scipy.spatial.distance import cdist

    X = make_blobs(row_count, 10, 8)

    def compute_diameters():
        heights, pending = [], [cdist(X, X)]
        while pending:
            distances = pending.pop()
            heights.append(distances.max())
            sums, is_splinter, splinter_sums = distances.sum(1), np.zeros(len(distances), bool), 0
            for moved in range(len(distances) - 1):
                gains = (sums - splinter_sums) / (len(distances) - moved - 1) - splinter_sums / max(
                    moved, 1
                )
                gains[is_splinter] = -np.inf
                if gains[next_row := gains.argmax()] <= 0:
                    break
                is_splinter[next_row], splinter_sums = True, splinter_sums + distances[next_row]
            pending += [
                distances[side][:, side] for side in (is_splinter, ~is_splinter) if side.sum() > 1
            ]
        return np.sort(heights)

    return Comparison(
        lambda: hierarchy.divisive(X, "diana")[:, 2], {"NumPy": compute_diameters}, np.allclose
    )


def _bind_blobs(row_count, column_count):
    return partial(make_blobs, row_count, column_count, 8)


def _make_uniform():
    return np.random.default_rng(0).random((8_000, 20))


def _make_duplicated():
    return make_blobs(800, 10, 8).repeat(10, axis=0)


def _make_chain():
    return np.column_stack([np.arange(8_000.0) ** 1.5, np.random.default_rng(0).random(8_000)])


def _load_digits():
    from sklearn.datasets import load_digits

    return load_digits().data


_INPUTS = {
    "2,000 × 10": _bind_blobs(2_000, 10),
    "8k × 2": _bind_blobs(8_000, 2),
    "3k × 500": _bind_blobs(3_000, 500),
    "uniform 8k × 20": _make_uniform,
    "duplicated 8k × 10": _make_duplicated,
    "a chain of 8k": _make_chain,
}

CASES = [
    Case("linkage, ward, 30k × 10", 4, partial(compare_linkage, _bind_blobs(30_000, 10), "ward")),
    *(
        Case(
            f"linkage, {method}, 15k × 10",
            3,
            partial(compare_linkage, _bind_blobs(15_000, 10), method),
        )
        for method in ("complete", "average")
    ),
    *(
        Case(
            f"linkage, {method}, 8k × 10",
            2,
            partial(compare_linkage, _bind_blobs(8_000, 10), method),
        )
        for method in ("weighted", "centroid", "median")
    ),
    *(
        Case(
            f"linkage, average, {metric}, 8k × 10",
            2,
            partial(compare_linkage, _bind_blobs(8_000, 10), "average", metric),
        )
        for metric in ("cityblock", "cosine", "correlation")
    ),
    Case(
        "linkage, average, matching, 8k × 12",
        2,
        partial(
            compare_linkage,
            partial(make_category_codes, 8_000, 12, 6),
            "average",
            "hamming",
            have_similar_heights,
        ),
    ),
    Case("linkage, average, gower, 8k × (4+4)", 2, compare_gower),
    *(
        Case(
            f"linkage, {method}, condensed, 8k",
            2,
            partial(compare_linkage, partial(make_condensed, 8_000), method),
        )
        for method in ("single", "average", "ward")
    ),
    *(
        Case(f"linkage, {method}, {name}", 2, partial(compare_linkage, make_input, method))
        for name, make_input in _INPUTS.items()
        for method in ("ward", "average")
    ),
    *(
        Case(
            f"linkage, {method}, 200 × 10",
            1,
            partial(compare_linkage, _bind_blobs(200, 10), method),
        )
        for method in ("ward", "average")
    ),
    Case(
        "linkage, single, condensed, 200",
        1,
        partial(compare_linkage, partial(make_condensed, 200), "single"),
    ),
    Case(
        "linkage, ward, digits",
        2,
        partial(compare_linkage, _load_digits, "ward", results_match=have_similar_heights),
    ),
    Case("cut_tree, 15k", 100, partial(compare_cut_tree, 8)),
    Case("AgglomerativeClustering, 200 × 10", 2, partial(compare_estimator, 200)),
    *(
        Case(f"{name}.predict, 50k on 10k × 10", 2, partial(compare_predict, name))
        for name in ("AgglomerativeClustering", "DivisiveClustering")
    ),
    Case("divisive, DIANA, 200 × 10", 2, partial(compare_diana, 200)),
    Case("divisive, DIANA, 2,000 × 10", 2, partial(compare_diana, 2_000)),
    Case("divisive, bisecting, 200k × 10, k=200", 2, partial(compare_bisecting, 200_000, 200)),
]
