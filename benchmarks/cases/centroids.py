"""The k-means family, against scikit-learn, its Intel extension, faiss and others."""

import os
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.data import make_blobs, make_category_codes, make_mixed_table
from benchmarks.harness import Case, Comparison
from coterie import cluster

MAX_ITERATIONS = 30


def import_peer_classes():
    import sklearn.cluster
    import sklearnex.cluster

    return {"scikit-learn": sklearn.cluster.KMeans, "intelex": sklearnex.cluster.KMeans}


def make_cost_check(tolerance):
    """Return a check that our cost exceeds a peer's by at most the fraction `share`."""
    return lambda ours, peer_result: ours <= peer_result * (1 + tolerance)


def fit_inertia(model, X, weights=None):
    with warnings.catch_warnings(action="ignore"):  # A fixed iteration count need not converge.
        return model.fit(X, sample_weight=weights).inertia_


def compare_from_same_centers(make_input, k, weighted=False):
    X = make_input()
    weights = np.random.default_rng(0).random(len(X)) if weighted else None
    options = {"init": np.array(X[:k]), "n_init": 1, "max_iter": MAX_ITERATIONS, "tol": 0}
    estimator_classes = import_peer_classes()
    peers = {
        name: partial(fit_inertia, estimator_class(k, **options), X, weights)
        for name, estimator_class in estimator_classes.items()
    }
    if options["init"].dtype == np.float32:
        peers |= {"faiss": partial(fit_faiss, X, k), "SuperKMeans": partial(fit_superkmeans, X, k)}

    def results_match(ours, peer_result):
        if isinstance(peer_result, np.ndarray):  # Centers from the peer's own initialization.
            return ours <= 1.1 * fit_inertia(cluster.KMeans(k, init=peer_result, max_iter=1), X)
        return abs(ours / peer_result - 1) < 5e-3

    return Comparison(
        partial(fit_inertia, cluster.KMeans(k, **options), X, weights), peers, results_match
    )


def fit_faiss(X, k):
    import faiss

    model = faiss.Kmeans(X.shape[1], k, niter=MAX_ITERATIONS, max_points_per_centroid=len(X))
    return model.train(X, init_centroids=X[:k].copy())


def fit_superkmeans(X, k):
    from superkmeans import SuperKMeans

    every_row = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X), "hierarchical": False}
    return SuperKMeans(
        k, X.shape[1], iters=MAX_ITERATIONS, early_termination=False, **every_row
    ).train(X)


def compare_defaults(make_input, k):
    X = make_input()
    peers = {
        name: partial(fit_inertia, estimator_class(k, random_state=0), X)
        for name, estimator_class in import_peer_classes().items()
    }
    return Comparison(
        partial(fit_inertia, cluster.KMeans(k, random_state=0), X), peers, make_cost_check(5e-3)
    )


def compare_method(name, make_input, k):
    X = make_input()
    estimator_classes = {"ours": cluster.KMeans, **import_peer_classes()}
    models = {
        library_name: estimator_class(k, init=np.array(X[:k]), n_init=1, max_iter=1)
        for library_name, estimator_class in estimator_classes.items()
    }
    for model in models.values():
        fit_inertia(model, X)
    calls = {
        library_name: partial(getattr(model, name), X) for library_name, model in models.items()
    }
    return Comparison(calls.pop("ours"), calls, lambda a, b: np.isclose(a, b, 1e-3).mean() > 0.999)


def compare_kmeans_plusplus():
    from sklearn.cluster import kmeans_plusplus

    X = make_blobs(200_000, 32, 64)

    def compute_cost(result):
        model = cluster.KMeans(64, init=result[0]).fit(result[0])
        return -model.score(X)

    return Comparison(
        partial(cluster.kmeans_plusplus, X, 64, random_state=0),
        {"scikit-learn": partial(kmeans_plusplus, X, 64, random_state=0)},
        lambda ours, peer_result: compute_cost(ours) <= 1.05 * compute_cost(peer_result),
    )


def load_birch1():
    return np.loadtxt(Path(os.environ["COTERIE_DATA"]) / "benchmarks/sipu/birch1.data.gz")


def compare_on_birch1():
    from bkmeans import BKMeans

    X = load_birch1()
    peers = {"bkmeans": partial(fit_inertia, BKMeans(100, random_state=0), X)}
    # One missed cluster costs about 3% more.
    return Comparison(
        partial(fit_inertia, cluster.KMeans(100, random_state=0), X), peers, make_cost_check(5e-3)
    )


def compare_categorical(row_count, numeric, categorical, peer):
    """Compare fits with one initialization and no local search."""
    X = make_category_codes(row_count, categorical, 6)
    if numeric:
        X = np.column_stack([make_blobs(row_count, numeric, 6), X])
    name = "KPrototypes" if numeric else "KModes"
    options = {"n_clusters": 6, "init": "cao", "n_init": 1, "random_state": 0}
    options |= {"gamma": 1.0} if numeric else {}
    columns = {"categorical": list(range(numeric, X.shape[1]))} if numeric else {}

    def fit_kmodes():
        from kmodes import kmodes, kprototypes

        estimator_class = getattr(kprototypes if numeric else kmodes, name)
        return estimator_class(**options).fit(X, **columns).labels_

    def fit_faster_kmodes():
        import FasterKModes

        model = getattr(FasterKModes, f"Faster{name}")(
            print_log=False, **options | {"init": "k-means++"}
        )
        model.fit(cells, **columns)
        return partial(model.predict, cells)

    def compute_cost(labels):
        parts = [X[labels == label] for label in np.unique(labels)]
        squares = sum(part[:, :numeric].var(0).sum() * len(part) for part in parts)
        codes = [column.astype(int) for part in parts for column in part[:, numeric:].T]
        return squares + sum(len(column) - np.bincount(column).max() for column in codes)

    cells = X if numeric else X.astype(np.uint8)
    return Comparison(
        lambda: getattr(cluster, name)(**options).fit(X, **columns).labels_,
        {peer: fit_kmodes if peer == "kmodes" else fit_faster_kmodes},
        lambda ours, peer_result: (
            compute_cost(ours)
            <= 1.05 * compute_cost(peer_result() if callable(peer_result) else peer_result)
        ),
    )


def compare_categorical_defaults(make_input, method):
    """Compare default fits. kmodes rejects missing values, so its input is imputed."""
    from kmodes import kmodes, kprototypes

    X = make_input()
    numbers = X.select_dtypes("number")
    filled = X.fillna(numbers.mean()).fillna("?")
    name, module = ("KPrototypes", kprototypes) if numbers.size else ("KModes", kmodes)
    columns = {"categorical": list(range(numbers.shape[1], X.shape[1]))}
    ours = getattr(cluster, name)(5, random_state=0)
    peer_model = getattr(module, name)(5, random_state=0)
    if method == "fit":
        peers = {"kmodes": lambda: peer_model.fit(filled, **columns).cost_}
        return Comparison(lambda: ours.fit(X, **columns).cost_, peers, make_cost_check(5e-3))
    ours.set_params(init=peer_model.fit(filled[:200], **columns).cluster_centroids_).fit(X[:200])
    peers = {"kmodes": partial(peer_model.predict, filled, **columns)}
    return Comparison(partial(ours.predict, X), peers, lambda a, b: (a == b).mean() > 0.95)


def compare_spherical():
    """Compare with k-means on unit-length rows, the usual substitute."""
    from sklearn.preprocessing import normalize

    X = make_blobs(500_000, 16, 8)
    options = {"init": normalize(X[:8]), "n_init": 1, "max_iter": MAX_ITERATIONS, "tol": 0}

    def compute_cost(model):
        return len(X) - (normalize(X) @ normalize(model.cluster_centers_).T).max(1).sum()

    def fit_model(estimator_class, prepare):
        fit_inertia(model := estimator_class(8, **options), prepare(X))
        return model

    peers = {
        name: partial(fit_model, estimator_class, normalize)
        for name, estimator_class in import_peer_classes().items()
    }
    ours = partial(fit_model, cluster.SphericalKMeans, np.asarray)
    return Comparison(
        ours, peers, lambda a, b: make_cost_check(5e-3)(compute_cost(a), compute_cost(b))
    )


def compare_kmedians():
    """Compare with a plain NumPy loop."""
    from scipy.spatial.distance import cdist

    X = make_blobs(100_000, 10, 8)

    def run_numpy_loop():
        centers = X[:8]
        for _ in range(10):
            labels = cdist(X, centers, "cityblock").argmin(1)
            centers = np.array([np.median(X[labels == label], 0) for label in range(8)])
        return cdist(X, centers, "cityblock").min(1).sum()

    ours = partial(fit_inertia, cluster.KMedians(8, init=X[:8], max_iter=10), X)
    return Comparison(ours, {"SciPy and NumPy": run_numpy_loop}, np.isclose)


def make_uniform(row_count, column_count):
    return np.random.default_rng(0).random((row_count, column_count))


def make_duplicated():
    return np.tile(make_blobs(500, 6, 8), (600, 1))


def make_column_major():
    return np.asfortranarray(make_blobs(500_000, 16, 8))


def make_frame(library, *shape):
    """Return a frame whose columns are separate allocations, as after reading a file."""
    columns = {f"x{index}": cells.copy() for index, cells in enumerate(make_blobs(*shape).T)}
    return pd.DataFrame(columns, copy=False) if library is pd else pl.DataFrame(columns)


def make_customers(row_count, missing_fraction=0.0):
    table = make_mixed_table(row_count).to_pandas()
    return table.mask(make_uniform(*table.shape) < missing_fraction)


def make_text_answers(row_count, level_count):
    return (
        pd.DataFrame(make_category_codes(row_count, 8, 5, level_count)).astype(str).add_prefix("q")
    )


SHAPES = {
    "2,000 × 8, k=5": (2000, 8, 5),
    "1M × 3, k=5": (1_000_000, 3, 5),
    "1M × 16, k=8": (1_000_000, 16, 8),
    "200k × 32, k=64": (200_000, 32, 64),
    "100k × 128, k=256": (100_000, 128, 256),
}
OTHER_INPUTS = {
    "200 × 4, k=3": (partial(make_blobs, 200, 4, 3), 3),
    "20k × 500, k=2": (partial(make_blobs, 20_000, 500, 2), 2),
    "structureless 100k × 10, k=20": (partial(make_uniform, 100_000, 10), 20),
    "structureless 30k × 64, k=100": (partial(make_uniform, 30_000, 64), 100),
    "300k rows, 500 distinct, k=8": (make_duplicated, 8),
    "500k × 16 stored by columns, k=8": (make_column_major, 8),
    "pandas 200 × 8, k=3": (partial(make_frame, pd, 200, 8, 3), 3),
    "pandas 500k × 16, k=8": (partial(make_frame, pd, 500_000, 16, 8), 8),
    "Polars 500k × 16, k=8": (partial(make_frame, pl, 500_000, 16, 8), 8),
    "weighted 500k × 16, k=8": (partial(make_blobs, 500_000, 16, 8), 8, True),
    "birch1, k=200": (load_birch1, 200),
}
CASES = [
    *(
        Case(
            f"k-means, same starts, {dtype} {name}",
            3 if dtype == "float64" and name.startswith("1M") else 2,
            partial(compare_from_same_centers, partial(make_blobs, *shape, dtype=dtype), shape[2]),
        )
        for dtype in ("float64", "float32")
        for name, shape in SHAPES.items()
    ),
    *(
        Case(f"k-means, same starts, {n}", 2, partial(compare_from_same_centers, *a))
        for n, a in OTHER_INPUTS.items()
    ),
    *(
        Case(
            f"k-means {job}, {name}",
            1,
            partial(make_input, partial(make_blobs, *SHAPES[name]), SHAPES[name][2]),
        )
        for job, make_input in {
            "by default (ours with local search)": compare_defaults,
            "predict": partial(compare_method, "predict"),
            "transform": partial(compare_method, "transform"),
            "score": partial(compare_method, "score"),
        }.items()
        for name in ("2,000 × 8, k=5", "1M × 16, k=8", "200k × 32, k=64")
    ),
    *(
        Case(f"k-means predict, {name}", 1, partial(compare_method, "predict", *OTHER_INPUTS[name]))
        for name in ("20k × 500, k=2", "pandas 200 × 8, k=3", "Polars 500k × 16, k=8")
    ),
    Case("spherical k-means, same starts, 500k × 16, k=8", 2, compare_spherical),
    Case("k-means++, 200k × 32, k=64", 3, compare_kmeans_plusplus),
    Case("default k-means finding all 100 groups of birch1", 3, compare_on_birch1),
    Case("k-medians, same starts, 100k × 10, k=8", 2, compare_kmedians),
    Case("k-modes, 50k × 12, k=6", 200, partial(compare_categorical, 50_000, 0, 12, "kmodes")),
    Case(
        "k-modes, 1M × 12, k=6", 10, partial(compare_categorical, 1_000_000, 0, 12, "FasterKModes")
    ),
    Case(
        "k-prototypes, 10k × (6+6), k=6", 300, partial(compare_categorical, 10_000, 6, 6, "kmodes")
    ),
    Case(
        "k-prototypes, 200k × (6+6), k=6",
        10,
        partial(compare_categorical, 200_000, 6, 6, "FasterKModes"),
    ),
    *(
        Case(
            f"{name}, k=5", 10, partial(compare_categorical_defaults, partial(*make_input), method)
        )
        for name, method, *make_input in [
            (
                "k-modes by default, pandas 5k × 8 of 200 text levels",
                "fit",
                make_text_answers,
                5000,
                200,
            ),
            ("k-modes predict, pandas 20k × 8 of text", "predict", make_text_answers, 20_000, 5),
            (
                "k-prototypes by default, pandas 500 × (4+5) with gaps",
                "fit",
                make_customers,
                500,
                0.1,
            ),
            ("k-prototypes predict, pandas 20k × (4+5)", "predict", make_customers, 20_000),
        ]
    ),
]
