"""The numeric centroid estimators, and the estimator checks of all centroid estimators."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from coterie.cluster import KMeans, KMedians, KModes, KPrototypes, SphericalKMeans, kmeans_plusplus
from coterie.errors import InputError

NUMERIC_ESTIMATORS = [KMeans, KMedians, SphericalKMeans]


def make_column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


def make_blobs(n, p=3, k=4, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)) + 2 * rng.normal(size=(k, p))[rng.integers(k, size=n)]


# The checks whose data these estimators reject, or cannot cluster, by design.
INAPPLICABLE_CHECKS = {
    SphericalKMeans: {"check_estimators_dtypes"},  # Its X has a row of zeros.
    KModes: {"check_clustering"},  # Its X has no two equal values.
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator_class",
    [*NUMERIC_ESTIMATORS, KModes, KPrototypes, partial(KMeans, metric="mahalanobis")],
)
def test_estimator_checks(estimator_class):
    results = check_estimator(estimator_class(), on_fail=None)
    failed = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "failed"
    }
    assert set(failed) <= INAPPLICABLE_CHECKS.get(estimator_class, set()), failed


def test_centers_match_textbook_examples():
    X = np.array([[0.55, 0.175], [0.34, 0.25], [1, 1], [0.93, 0.85], [0.39, 0.2], [0.58, 0.25]])
    model = KMeans(2, init=X[[5, 3]]).fit(X)
    assert model.labels_.tolist() == [0, 0, 1, 1, 0, 0]
    assert_allclose(model.cluster_centers_, [[0.465, 0.21875], [0.965, 0.925]])
    assert KMeans(2, init=X[-2:]).fit(X).labels_.tolist() == [0, 0, 1, 1, 0, 0]
    assert model.inertia_ == pytest.approx(0.05961875)
    X = np.array([[1, 1], [1.5, 2], [3, 4], [5, 7], [3.5, 5], [4.5, 5], [3.5, 4.5]])
    model = KMeans(2, init=X[[0, 3]]).fit(X)
    assert model.labels_.tolist() == [0, 0, 1, 1, 1, 1, 1]
    assert_allclose(model.cluster_centers_, [[1.25, 1.5], [3.9, 5.1]])
    assert model.inertia_ == pytest.approx(8.525)


@pytest.mark.parametrize(("estimator_class", "distance"), [(KMeans, 120.154), (KMedians, 127)])
def test_distances_match_textbook_examples(estimator_class, distance):
    assert estimator_class(1).fit([[35, 95, 3]]).transform([[41, 215, 2]]) == pytest.approx(
        distance, abs=1e-3
    )


@pytest.mark.parametrize(
    "X", [make_column(1.7e9, 1.7e9 + 1), make_column(30000, 30001, dtype=np.float32)]
)
def test_large_offset_causes_no_cancellation(X):
    assert KMeans(1).fit(X[:1]).transform(X).tolist() == [[0], [1]]


def test_weights_are_equivalent_to_repeated_rows():
    assert KMeans(1).fit(make_column(0, 4), sample_weight=[3, 3]).inertia_ == 24
    assert KMeans(1).fit_transform(make_column(0, 4), None, [3, 1]).tolist() == [[1], [3]]


@pytest.mark.parametrize("norm", [5, 1e-200])
def test_spherical_centers_are_invariant_to_row_norm(norm):
    model = SphericalKMeans(1).fit([[norm, 0], [0, 1]])
    assert_allclose(model.cluster_centers_, [[0.7071, 0.7071]], atol=1e-4)
    assert model.inertia_ == pytest.approx(0.5858, abs=1e-4)


def test_distant_initial_centers_leave_no_cluster_empty():
    X, init = make_column(0, 1, 5, 6), make_column(0, 100, 200)
    with pytest.warns(ConvergenceWarning):
        truncated = KMeans(3, init=init, max_iter=1).fit(X)
    for model in (truncated, KMeans(3, init=init).fit(X)):
        assert set(model.labels_) == {0, 1, 2}
        assert model.inertia_ == ((X - model.cluster_centers_[model.labels_]) ** 2).sum() == 0.5
        assert model.converged_ == (model is not truncated)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
def test_explicit_centers_match_scikit_learn(tol, dtype):
    X, weights = make_blobs(3000).astype(dtype), np.random.default_rng(1).random(3000)
    options = {"init": X[:6], "n_init": 1, "tol": tol, "algorithm": "elkan", "copy_x": True}
    actual = KMeans(6, **options).fit(X, sample_weight=weights)
    expected = sklearn.cluster.KMeans(6, **options).fit(X, sample_weight=weights)
    assert_array_equal(actual.labels_, expected.labels_)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-4)
    assert (actual.n_iter_, actual.cluster_centers_.dtype) == (expected.n_iter_, dtype)
    assert actual.score(X[:99]) == pytest.approx(expected.score(X[:99]), rel=1e-5)


@pytest.mark.parametrize("init", ["k-means++", "random", "farthest"])
@pytest.mark.parametrize(
    ("estimator_class", "metric"),
    [(KMeans, "sqeuclidean"), (KMedians, "cityblock"), (SphericalKMeans, "cosine")],
)
def test_labels_centers_and_inertia_are_consistent(estimator_class, metric, init):
    X = make_blobs(400)
    model = estimator_class(5, init=init, n_init=3, random_state=0).fit(X)
    costs = cdist(X, model.cluster_centers_, metric)
    assert_array_equal(model.labels_, costs.argmin(1))
    assert_allclose([model.inertia_, -model.score(X)], costs.min(1).sum())
    refitted = estimator_class(5, init=model.cluster_centers_).fit(X)
    assert_allclose(refitted.cluster_centers_, model.cluster_centers_, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_fit_is_invariant_to_scale_and_translation(scale):
    X = make_blobs(1000)
    original, scaled = (KMeans(7, random_state=0).fit(table) for table in (X, (X + 50) * scale))
    assert_array_equal(original.labels_, scaled.labels_)
    assert original.n_iter_ == scaled.n_iter_


@pytest.mark.parametrize("estimator_class", NUMERIC_ESTIMATORS)
def test_fit_is_independent_of_thread_count(estimator_class, monkeypatch):
    X, fits = make_blobs(140_000), []
    for threads in "13":
        monkeypatch.setenv("COTERIE_THREADS", threads)
        fits.append(estimator_class(4, n_init=1, random_state=0).fit(X))
    assert_array_equal(fits[0].cluster_centers_, fits[1].cluster_centers_)
    assert_array_equal(fits[0].labels_, fits[1].predict(X))
    assert fits[0].inertia_ == fits[1].inertia_


def test_mahalanobis_is_invariant_to_linear_maps_and_redundant_columns():
    X = make_blobs(500)
    model = KMeans(4, metric="mahalanobis", init=X[:4]).fit(X)
    inverse = np.linalg.inv(np.cov(X.T, bias=True))
    assert_allclose(model.transform(X), cdist(X, model.cluster_centers_, "mahalanobis", VI=inverse))
    mixing = np.random.default_rng(0).normal(size=(3, 5)) * [1e-6, 1, 1e6, 1, 0]
    mixed = KMeans(4, metric="mahalanobis", init=X[:4] @ mixing + 0.1).fit(X @ mixing + 0.1)
    assert_array_equal(mixed.labels_, model.labels_)
    assert_allclose(mixed.cluster_centers_, model.cluster_centers_ @ mixing + 0.1)


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(frame_class):
    table = frame_class({"age": [1.0, 2, 50, 51], "spend": [50.0, 51, 1, 2]})
    model = KMeans(2).fit(table)
    assert list(model.feature_names_in_) == ["age", "spend"]
    assert_array_equal(model.predict(table[["spend", "age"]]), model.labels_)


@pytest.mark.parametrize("estimator_class", [KMeans, SphericalKMeans])
@pytest.mark.parametrize(("n", "p", "k"), [(300_000, 8, 5), (40_000, 64, 2), (20_000, 128, 48)])
def test_row_major_and_column_major_input_give_the_same_fit(n, p, k, estimator_class):
    X, weights = make_blobs(n, p, k), np.arange(n) % 3
    frame = pd.DataFrame(np.asfortranarray(X), copy=False)
    row_major, column_major = (
        estimator_class(k, init=X[:k]).fit(table, None, weights) for table in (X, frame)
    )
    assert_array_equal(column_major.labels_, row_major.labels_)
    assert_array_equal(column_major.predict(frame), row_major.labels_)
    assert_allclose(column_major.cluster_centers_, row_major.cluster_centers_)
    assert column_major.inertia_ == pytest.approx(row_major.inertia_)


def test_sparse_input_is_densified_up_to_a_size_limit():
    X = np.maximum(make_blobs(100), 0)
    sparse, dense = (KMeans(3, random_state=0).fit(table) for table in (csr_array(X), X))
    assert_array_equal(sparse.predict(csr_array(X)), dense.labels_)
    with pytest.raises(InputError, match="TruncatedSVD"):
        KMeans(3).fit(csr_array((100_000, 100_000)))


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])
def test_reordering_the_centers_renumbers_the_clusters(metric):
    model = KMeans(4, metric=metric, random_state=0).fit(X := make_blobs(100))
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert_array_equal(model.predict(X), 3 - model.labels_)
    model.cluster_centers_[0] = np.nan
    with pytest.raises(InputError, match="cluster_centers_"):
        model.predict(X)


def test_estimator_works_in_pipeline_and_grid_search():
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 4]}, cv=2).fit(make_blobs(200))
    assert search.best_params_ == {"kmeans__n_clusters": 4}


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (KMeans(3), make_column(*[0.1, 0.7] * 10), "only 2 distinct rows"),
        (
            KMedians(3, init=make_column(0, 1, 2)),
            make_column(*[0.1, 0.7] * 10),
            "only 2 distinct rows",
        ),
        (KMeans(10**9), make_column(1, 2), "only 2 distinct rows"),
        (SphericalKMeans(2), [[3, 1], [0, 0], [1, 4]], "Row 1 is all zeros"),
        (KMeans(2), make_column(-1e308, 0, 1e308), "overflow"),
        (KMeans(2), make_column(0, np.nan), "NaN in row 1"),
        (KMeans(2), pd.DataFrame({"city": ["a", "b"]}), "column 'city' .* KPrototypes"),
        (KMeans(2), pd.DataFrame({"a": 1, "b": pd.array([1, None])}), "NaN in row 1, column 'b'"),
        (KMeans(2), pd.DataFrame({"a": [1, 2], "day": pd.Timestamp(0)}), "column 'day'"),
        (KMeans(2), [[1, 2], [3]], "differ in length"),
        (KMeans(0), make_column(0, 1), "n_clusters"),
        (KMeans(2, init="best"), make_column(0, 1), "init"),
        (KMeans(2, init=[[0, 0], [1, 1]]), make_column(0, 1), "init"),
        (KMeans(2, init=[[0]]), make_column(0, 1), "init holds 1"),
        (KMeans(2, tol=-1), make_column(0, 1), "tol"),
    ],
)
def test_invalid_input_raises_input_error(model, X, message):
    with pytest.raises(InputError, match=message):
        model.fit(X)


@pytest.mark.parametrize(("p", "k"), [(3, 4), (70, 2), (128, 48)])
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "1e.200")]
)
def test_predict_error_locates_the_invalid_cell(value, message, p, k):
    X = make_blobs(1000, p, k)
    model = KMeans(k, init=X[:k]).fit(X)
    X[777, 2] = value
    with pytest.raises(InputError, match=f"{message} in row 777, column 2"):
        model.predict(X)


def test_rare_distinct_rows_of_a_large_table_are_found():
    X = np.zeros((100_000, 1))
    X[[10, 50_000, 99_999], 0] = 1e-6, 2e-6, 1e6
    assert KMeans(4, random_state=0).fit(X).inertia_ == 0


def test_default_search_recovers_small_clusters_in_high_dimensions():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(8), [900, 700, 500, 400, 200, 150, 90, 60])
    X = rng.normal(scale=0.7, size=(8, 64))[labels] + rng.normal(size=(3000, 64))
    best_inertia = (
        KMeans(8, init=[X[labels == label].mean(0) for label in range(8)]).fit(X).inertia_
    )
    assert (
        max(KMeans(8, random_state=seed).fit(X).inertia_ for seed in range(10))
        < 1.001 * best_inertia
    )


def test_kmeans_plusplus_selects_a_row_from_every_distant_cluster():
    X = make_blobs(600) + 100 * (np.arange(600) % 6)[:, None]
    centers, indices = kmeans_plusplus(X, 6, random_state=0)
    assert sorted(indices % 6) == list(range(6))
    assert_array_equal(centers, X[indices])


@pytest.mark.parametrize(
    ("n", "p", "k", "order"), [(600_000, 2, 5, "C"), (60_000, 128, 48, "C"), (200_000, 16, 5, "F")]
)
def test_peak_memory_is_32_bytes_per_row_or_a_quarter_of_the_input(n, p, k, order):
    X = np.asarray(make_blobs(n, p, k), order=order)
    KMeans(k, n_init=1, random_state=0).fit(X)  # Compiling takes memory too.
    tracemalloc.start()
    KMeans(k, n_init=1, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= max(32 * n, X.nbytes / 4)


@pytest.mark.parametrize(
    "name", ["a1", "a2", "a3", "s1", "s2", "s3", "s4", "d31", "r15", "unbalance", "birch1"]
)
def test_default_search_recovers_every_benchmark_cluster(name, data):
    X = np.loadtxt(data / f"benchmarks/sipu/{name}.data.gz")
    labels = np.loadtxt(data / f"benchmarks/sipu/{name}.labels0.gz")
    true_centers = np.array([X[labels == label].mean(0) for label in np.unique(labels)])
    for seed in range(10):
        distances = cdist(
            true_centers, KMeans(len(true_centers), random_state=seed).fit(X).cluster_centers_
        )
        assert len(set(distances.argmin(0))) == len(set(distances.argmin(1))) == len(true_centers)
