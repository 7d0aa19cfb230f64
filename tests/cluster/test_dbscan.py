"""DBSCAN agrees with scikit-learn, and selects `eps` from the data."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from scipy.sparse import csr_array
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import radius_neighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie.cluster import DBSCAN
from coterie.errors import InputError
from coterie.metrics import k_distances

pytestmark = pytest.mark.filterwarnings("ignore:With eps")

BLOBS = make_blobs(900, centers=6, cluster_std=0.06, center_box=(-1, 1), random_state=0)[0]
WEIGHTS = np.random.default_rng(0).integers(4, size=len(BLOBS))


def assert_agrees_with_scikit_learn(X, sample_weight=None, **parameters):
    actual = DBSCAN(**parameters).fit(X, sample_weight=sample_weight)
    expected = sklearn.cluster.DBSCAN(**parameters).fit(X, sample_weight=sample_weight)
    core_indices = expected.core_sample_indices_
    np.testing.assert_array_equal(actual.core_sample_indices_, core_indices)
    np.testing.assert_array_equal(actual.labels_[core_indices], expected.labels_[core_indices])
    np.testing.assert_array_equal(actual.labels_ < 0, expected.labels_ < 0)
    np.testing.assert_array_equal(actual.predict(X), actual.labels_)
    assert actual.components_ is None or abs(actual.components_ - expected.components_).sum() == 0
    return actual


@parametrize_with_checks([DBSCAN(), DBSCAN(metric="minkowski", p=3)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "parameters",
    [
        {"eps": 0.03},
        {"eps": 0.03, "algorithm": "brute", "n_jobs": 1},
        {"eps": 0.04, "metric": "manhattan"},
        {"eps": 0.04, "metric": "minkowski", "p": 1},
        {"eps": 0.03, "metric": "minkowski", "p": 3, "leaf_size": 5},
        {"eps": 0.03, "metric": "chebyshev"},
        {"eps": 0.03, "metric": "minkowski", "p": 3, "algorithm": "brute"},
        {"eps": 0.03, "metric": "minkowski", "p": 3, "metric_params": {"w": np.array([1.0, 2])}},
        {"eps": 0.03, "metric": lambda u, v: abs(u - v).max(), "algorithm": "ball_tree"},
        {"eps": 1e-5, "metric": "cosine", "algorithm": "brute"},
        {"eps": 0.03, "metric": "seuclidean", "metric_params": {"V": np.array([1.0, 2])}},
        {"eps": 0.03, "metric": "mahalanobis", "metric_params": {"V": np.diag([1.0, 2])}},
        {"eps": 1e-5, "metric": "cosine"},
        {"eps": 0.03, "metric": "haversine", "algorithm": "ball_tree", "n_jobs": -1},
    ],
)
def test_core_samples_and_noise_match_scikit_learn(parameters, weights):
    fitted = assert_agrees_with_scikit_learn(BLOBS, weights, min_samples=6, **parameters)
    assert fitted.labels_.max() > 1
    assert fitted.labels_.min() == -1


@pytest.mark.parametrize("eps", [0.2, 0.3, 0.4, 0.5, 0.6, 0.7])
def test_pairs_exactly_eps_apart_match_scikit_learn(eps):
    for min_samples in (3, 5, 8, 12):
        assert_agrees_with_scikit_learn(load_iris().data, eps=eps, min_samples=min_samples)


def test_chebyshev_metric_is_exact_in_high_dimensions_and_after_pickling():
    rows = make_blobs(900, 13, centers=4, random_state=0)[0]
    fitted = assert_agrees_with_scikit_learn(rows, eps=1.6, min_samples=6, metric="chebyshev")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(rows), fitted.labels_)


@pytest.mark.filterwarnings("error:Data was converted")
def test_boolean_rows_support_a_boolean_metric():
    booleans = np.random.default_rng(0).random((200, 9)) < 0.4
    assert_agrees_with_scikit_learn(booleans, eps=0.22, min_samples=5, metric="jaccard")


@pytest.mark.parametrize("eps", [0.03, 0.3])
@pytest.mark.parametrize("sparse", [False, True])
def test_precomputed_distances_give_the_same_labels_as_rows(eps, sparse):
    distances = pairwise_distances(BLOBS)
    if sparse:
        distances = radius_neighbors_graph(BLOBS, 0.35, mode="distance")
    fitted = assert_agrees_with_scikit_learn(distances, WEIGHTS, eps=eps, metric="precomputed")
    np.testing.assert_array_equal(fitted.labels_, DBSCAN(eps).fit_predict(BLOBS, None, WEIGHTS))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
def test_selected_eps_is_in_metric_units_and_reproduces_the_fit(metric):
    automatic = DBSCAN(metric=metric).fit(BLOBS)
    core_count = np.count_nonzero(k_distances(BLOBS, metric=metric) <= automatic.eps_)
    assert core_count == len(automatic.core_sample_indices_)
    explicit = DBSCAN(automatic.eps_, metric=metric).fit(BLOBS)
    np.testing.assert_array_equal(explicit.labels_, automatic.labels_)


def test_precomputed_distances_select_the_same_eps_as_rows():
    precomputed = DBSCAN(metric="precomputed").fit(pairwise_distances(BLOBS))
    assert precomputed.eps_ == pytest.approx(DBSCAN().fit(BLOBS).eps_)


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "canberra"])
def test_weighted_rows_select_the_same_eps_as_repeated_rows(metric):
    weighted = DBSCAN(metric=metric).fit(BLOBS, sample_weight=WEIGHTS)
    assert weighted.eps_ == pytest.approx(DBSCAN(metric=metric).fit(BLOBS.repeat(WEIGHTS, 0)).eps_)


def test_selected_eps_recovers_separated_clusters_at_any_scale():
    rows, true_labels = make_blobs(1500, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
    labels = DBSCAN().fit_predict(rows)
    assert adjusted_rand_score(true_labels, labels) > 0.9
    is_in_largest = np.isin(labels, np.bincount(labels[labels >= 0]).argsort()[-3:])
    assert adjusted_rand_score(true_labels[is_in_largest], labels[is_in_largest]) == 1
    assert is_in_largest.mean() > 0.9
    np.testing.assert_array_equal(DBSCAN().fit_predict(rows * 1e-6), labels)


def test_selected_eps_recovers_clusters_of_integer_rows():
    rows, true_labels = make_blobs(1500, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
    assert adjusted_rand_score(true_labels, DBSCAN().fit_predict(rows.round())) > 0.9


@pytest.mark.parametrize("outlier_count", [1, 30])
def test_outliers_do_not_merge_clusters_of_duplicates(outlier_count):
    rows = np.tile([[0.0, 0], [5, 5]], (500, 1))
    rows = np.vstack([rows, np.random.default_rng(0).uniform(-50, 50, (outlier_count, 2))])
    assert DBSCAN().fit_predict(rows).tolist() == [0, 1] * 500 + [-1] * outlier_count


@pytest.mark.parametrize("name", ["fcps/chainlink", "fcps/target", "sipu/spiral"])
def test_selected_eps_does_not_fragment_thin_clusters(data, name):
    rows = np.loadtxt(data / f"benchmarks/{name}.data.gz")
    true_labels = np.loadtxt(data / f"benchmarks/{name}.labels0.gz")
    assert adjusted_rand_score(true_labels, DBSCAN().fit_predict(rows)) > 0.9


def test_callable_without_triangle_inequality_is_exact():
    labels = DBSCAN(0.03**2, metric=lambda u, v: (u - v) @ (u - v)).fit_predict(BLOBS[:150])
    np.testing.assert_array_equal(labels, DBSCAN(0.03).fit_predict(BLOBS[:150]))


@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 0.03), ("cosine", 1e-5)])
def test_sparse_rows_match_scikit_learn(metric, eps):
    assert_agrees_with_scikit_learn(csr_array(BLOBS), WEIGHTS, eps=eps, metric=metric)


@pytest.mark.parametrize(("column_count", "expected"), [(1, 5), (4, 5), (9, 10)])
def test_default_min_samples_exceeds_the_dimension(column_count, expected):
    rows = np.random.default_rng(0).normal(size=(50, column_count))
    assert DBSCAN().fit(rows).min_samples_ == expected


def test_border_row_joins_its_nearest_core_sample():
    rows = np.array([0, 0.1, 0.2, 0.3, 1.25, 2.1, 2.3, 2.4, 2.5])[:, None]
    fitted = DBSCAN(1, min_samples=4).fit(rows)
    assert fitted.labels_.tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 1]
    assert fitted.predict([[1.1], [3.5], [3.6]]).tolist() == [0, 1, -1]


def test_heavily_duplicated_points_form_one_cluster_each():
    labels = DBSCAN(1).fit_predict(np.tile([[0.0, 0], [5, 5]], (50_000, 1)))
    np.testing.assert_array_equal(labels, np.tile([0, 1], 50_000))


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "canberra"])
def test_all_noise_or_single_cluster_warns(metric):
    with pytest.warns(UserWarning, match="every row noise"):
        assert (DBSCAN(1e-9, metric=metric).fit(BLOBS).predict(BLOBS) == -1).all()
    with pytest.warns(UserWarning, match="every row noise"):
        DBSCAN(metric=metric).fit(BLOBS[:3])
    with pytest.warns(UserWarning, match="only one cluster"):
        DBSCAN(9, metric=metric).fit(BLOBS)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(BLOBS, columns=["age", "spend"])
    fitted = DBSCAN(0.03).fit(frame)
    np.testing.assert_array_equal(fitted.predict(frame[["spend", "age"]]), fitted.labels_)


@pytest.mark.parametrize(
    ("name", "eps"), [("fcps/chainlink", 0.15), ("fcps/atom", 25), ("sipu/spiral", 2.5)]
)
def test_labels_match_the_benchmark_labels(data, name, eps):
    rows = np.loadtxt(data / f"benchmarks/{name}.data.gz")
    true_labels = np.loadtxt(data / f"benchmarks/{name}.labels0.gz")
    assert adjusted_rand_score(true_labels, DBSCAN(eps).fit_predict(rows)) == 1


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"eps": -1}, BLOBS, "eps must be"),
        ({"min_samples": 0}, BLOBS, "min_samples must be"),
        ({"metric": "euclid"}, BLOBS, "metric"),
        ({"algorithm": "grid"}, BLOBS, "algorithm must be"),
        ({"eps": 1, "metric": "seuclidean"}, BLOBS, "'V'"),
        ({"p": 1}, BLOBS, "minkowski"),
        ({}, [[-1e308], [0], [1e308]], "overflow"),
        ({"metric": "cosine"}, [[3, 1], [0, 0], [1, 4]], "Row 1 is all zeros"),
        ({"metric": "haversine"}, [[51.5, -0.1], [48.9, 2.4]], "radians"),
        ({"metric": "precomputed"}, np.ones((3, 2)), "square"),
        ({"metric": "precomputed"}, -np.ones((2, 2)), "Negative"),
        ({"metric": "precomputed"}, csr_array(np.ones((2, 2))), "Set eps"),
    ],
)
def test_invalid_input_raises_input_error(parameters, X, message):
    with pytest.raises(InputError, match=message):
        DBSCAN(**parameters).fit(X)
