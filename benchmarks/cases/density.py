"""DBSCAN, single linkage and neighbor searches."""

import warnings
from functools import partial

import numpy as np

from benchmarks.data import make_blobs
from benchmarks.harness import Case, Comparison
from coterie.cluster import DBSCAN
from coterie.hierarchy import linkage
from coterie.metrics import hopkins, k_distances

MIN_SAMPLES = 10


def make_overlapping(row_count, column_count):
    return make_blobs(row_count, column_count, 8)


def make_uniform(row_count, column_count):
    return np.random.default_rng(0).random((row_count, column_count))


def make_islands(row_count, column_count):
    rng = np.random.default_rng(0)
    return (
        rng.normal(size=(row_count, column_count))
        + rng.uniform(0, 300, (200, column_count))[np.arange(row_count) % 200]
    )


def make_duplicated(row_count, column_count):
    return make_overlapping(row_count // 100, column_count)[
        np.random.default_rng(0).integers(row_count // 100, size=row_count)
    ]


def make_chain(row_count, column_count):
    return np.linspace(1, 9, row_count)[:, None] ** 3 * np.ones(column_count)


def make_binary(row_count, column_count):
    return (make_uniform(row_count, column_count) < 0.2) * 1.0


def make_cities(row_count, _):
    return make_overlapping(row_count, 2) / 10


def make_digits(row_count, column_count):
    """Return Alpaydin and Kaynak's handwritten digits, as scikit-learn ships them."""
    from sklearn.datasets import load_digits

    return load_digits().data[:row_count, :column_count].copy()


def choose_eps(X, metric="euclidean"):
    """Return an eps that makes 90% of the rows core points, and is positive among duplicates."""
    curve = k_distances(X, MIN_SAMPLES, metric=metric)
    return float(f"{np.quantile(curve, 0.9) or 0.1:.4g}")


def call_without_warnings(call, *args):
    with warnings.catch_warnings(action="ignore"):
        return call(*args)


def fit_cores_and_labels(estimator, X):
    fitted = call_without_warnings(estimator.fit, X)
    return fitted.core_sample_indices_, fitted.labels_


def is_same_clustering(ours, peer_result):
    """Return whether core points and noise match. The labels of border points are arbitrary.

    On some inputs the `dbscan` package misses a few of the cores that scikit-learn finds.
    """
    (cores, labels), (peer_cores, peer_labels) = ours, peer_result
    pairs = np.unique([labels[cores], peer_labels[cores]], axis=1)
    same_clusters = pairs.shape[1] == len(set(pairs[0])) == len(set(pairs[1]))
    same_noise = np.array_equal(labels < 0, peer_labels < 0)
    return np.array_equal(cores, peer_cores) and same_clusters and same_noise


def compare_fit(make_input, row_count, column_count, peers, metric="euclidean"):
    X = make_input(row_count, column_count)
    settings = {"eps": choose_eps(X, metric), "min_samples": MIN_SAMPLES, "metric": metric}

    def fit_dbscan_package():
        import dbscan

        labels, is_core = dbscan.DBSCAN(X, settings["eps"], MIN_SAMPLES)
        return np.flatnonzero(is_core), labels

    def fit_intelex():
        import sklearnex.cluster

        return fit_cores_and_labels(sklearnex.cluster.DBSCAN(**settings), X)

    def fit_scikit_learn():
        import sklearn.cluster

        return fit_cores_and_labels(
            sklearn.cluster.DBSCAN(**settings, n_jobs=-1 if row_count > 5000 else None), X
        )

    implementations = {
        "dbscan": fit_dbscan_package,
        "intelex": fit_intelex,
        "scikit-learn": fit_scikit_learn,
    }
    return Comparison(
        lambda: fit_cores_and_labels(DBSCAN(**settings), X),
        {name: implementations[name] for name in peers},
        is_same_clustering,
        reference_implementations={"scikit-learn": fit_scikit_learn},
    )


def compare_precomputed(row_count, sparse):
    import sklearn.cluster
    from sklearn.metrics import pairwise_distances
    from sklearn.neighbors import radius_neighbors_graph

    X = make_overlapping(row_count, 3)
    settings = {"eps": choose_eps(X), "min_samples": MIN_SAMPLES, "metric": "precomputed"}
    distances = (
        radius_neighbors_graph(X, settings["eps"], mode="distance")
        if sparse
        else pairwise_distances(X)
    )
    run_peer = partial(fit_cores_and_labels, sklearn.cluster.DBSCAN(**settings), distances)
    return Comparison(
        partial(fit_cores_and_labels, DBSCAN(**settings), distances),
        {"scikit-learn": run_peer},
        is_same_clustering,
    )


def compare_predict(row_count, column_count):
    """Compare with a query for the nearest core point, since no peer has `predict`."""
    from scipy.spatial import KDTree
    from sklearn.neighbors import NearestNeighbors

    X, new = np.split(make_overlapping(2 * row_count, column_count), 2)
    fitted = call_without_warnings(DBSCAN(choose_eps(X), min_samples=MIN_SAMPLES).fit, X)
    labels, cores = fitted.labels_[fitted.core_sample_indices_], fitted.components_
    if column_count < 12:
        name, query = "SciPy", partial(KDTree(cores).query, workers=-1)
    else:
        name, query = "scikit-learn", NearestNeighbors(n_neighbors=1).fit(cores).kneighbors

    def run_peer():
        distances, nearest = query(new)
        return np.where(distances <= fitted.eps_, labels[nearest], -1).ravel()

    return Comparison(lambda: fitted.predict(new), {name: run_peer}, np.array_equal)


def compare_single_linkage(make_input, row_count, column_count):
    """Compare our linkage matrix with the peer's sorted spanning tree, which is less work."""
    import quitefastmst

    X = make_input(row_count, column_count)
    peers = {"quitefastmst": lambda: quitefastmst.mst_euclid(X)[0]}
    return Comparison(lambda: linkage(X, "single")[:, 2], peers, np.allclose)


def compare_k_distances(row_count, column_count):
    import quitefastmst
    from sklearn.neighbors import NearestNeighbors

    X = make_overlapping(row_count, column_count)
    name, search = "quitefastmst", partial(quitefastmst.knn_euclid, X, MIN_SAMPLES - 1)
    if column_count >= 12:
        name = "scikit-learn"
        search = NearestNeighbors(n_neighbors=MIN_SAMPLES - 1).fit(X).kneighbors
    peers = {name: lambda: np.sort(search()[0][:, -1])}
    return Comparison(lambda: k_distances(X, MIN_SAMPLES), peers, np.allclose)


def compare_hopkins(row_count, column_count):
    from scipy.spatial import KDTree

    X = make_uniform(row_count, column_count)

    def compute_with_scipy():
        rng, tree = np.random.default_rng(1), KDTree(X, balanced_tree=False)
        probes = tree.query(rng.uniform(X.min(0), X.max(0), (500, column_count)))[0] ** column_count
        real = tree.query(X[rng.choice(row_count, 500, replace=False)], 2)[0][:, 1] ** column_count
        return probes.sum() / (probes.sum() + real.sum())

    return Comparison(
        lambda: hopkins(X), {"SciPy": compute_with_scipy}, lambda a, b: abs(a - b) < 0.1
    )


def make_case(job, target, make_comparison, *args):
    """Return a case that is named after the job, the size and the kind of data."""
    size = " × ".join(f"{argument:,}" for argument in args if type(argument) is int)
    kind = [
        argument.__name__.removeprefix("make_")
        for argument in args
        if callable(argument) and argument is not make_overlapping
    ]
    return Case(", ".join([job, size, *kind]), target, partial(make_comparison, *args))


CASES = [
    make_case("DBSCAN", 2, compare_fit, make_overlapping, 500_000, 2, ["dbscan"]),
    make_case("DBSCAN", 2, compare_fit, make_overlapping, 200_000, 3, ["dbscan", "scikit-learn"]),
    make_case("DBSCAN", 2, compare_fit, make_overlapping, 50_000, 8, ["intelex"]),
    make_case("DBSCAN", 2, compare_fit, make_overlapping, 30_000, 32, ["intelex", "scikit-learn"]),
    make_case(
        "DBSCAN", 1, compare_fit, make_overlapping, 200, 4, ["dbscan", "intelex", "scikit-learn"]
    ),
    make_case(
        "DBSCAN", 2, compare_fit, make_overlapping, 3000, 6, ["dbscan", "intelex", "scikit-learn"]
    ),
    make_case("DBSCAN", 2, compare_fit, make_overlapping, 8000, 500, ["intelex", "scikit-learn"]),
    make_case("DBSCAN", 2, compare_fit, make_uniform, 300_000, 2, ["dbscan"]),
    make_case("DBSCAN", 2, compare_fit, make_islands, 300_000, 3, ["dbscan"]),
    make_case("DBSCAN", 2, compare_fit, make_duplicated, 300_000, 3, ["dbscan"]),
    make_case("DBSCAN", 2, compare_fit, make_digits, 1797, 64, ["intelex", "scikit-learn"]),
    make_case(
        "DBSCAN, Manhattan",
        2,
        compare_fit,
        make_overlapping,
        15_000,
        6,
        ["scikit-learn"],
        "manhattan",
    ),
    make_case(
        "DBSCAN, Chebyshev",
        2,
        compare_fit,
        make_overlapping,
        20_000,
        3,
        ["scikit-learn"],
        "chebyshev",
    ),
    make_case(
        "DBSCAN, cosine", 2, compare_fit, make_overlapping, 10_000, 32, ["scikit-learn"], "cosine"
    ),
    make_case(
        "DBSCAN, haversine", 2, compare_fit, make_cities, 20_000, 2, ["scikit-learn"], "haversine"
    ),
    make_case("DBSCAN, precomputed", 2, compare_precomputed, 6000, False),
    make_case("DBSCAN, sparse precomputed", 2, compare_precomputed, 50_000, True),
    make_case("DBSCAN predict", 2, compare_predict, 200_000, 3),
    make_case("DBSCAN predict", 2, compare_predict, 15_000, 32),
    make_case("single linkage", 2, compare_single_linkage, make_overlapping, 15_000, 10),
    make_case("single linkage", 1, compare_single_linkage, make_overlapping, 500_000, 3),
    make_case("single linkage", 1, compare_single_linkage, make_overlapping, 200, 4),
    make_case("single linkage", 2, compare_single_linkage, make_overlapping, 3000, 500),
    make_case("single linkage", 1, compare_single_linkage, make_uniform, 200_000, 2),
    make_case("single linkage", 1, compare_single_linkage, make_islands, 200_000, 3),
    make_case("single linkage", 1, compare_single_linkage, make_duplicated, 200_000, 3),
    make_case("single linkage", 1, compare_single_linkage, make_chain, 200_000, 2),
    make_case("single linkage", 1, compare_single_linkage, make_binary, 15_000, 20),
    make_case("single linkage", 2, compare_single_linkage, make_digits, 1797, 64),
    make_case("k-distances", 2, compare_k_distances, 300_000, 3),
    make_case("k-distances", 2, compare_k_distances, 20_000, 32),
    make_case("Hopkins", 2, compare_hopkins, 3000, 8),
    make_case("Hopkins", 1, compare_hopkins, 500_000, 3),
]
