"""The hierarchical estimators agree with scikit-learn and SciPy, and predict new rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import linkage as scipy_linkage
from scipy.spatial.distance import cdist
from sklearn import cluster as sklearn
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import manhattan_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie.cluster import AgglomerativeClustering, DivisiveClustering
from coterie.errors import InputError
from coterie.hierarchy import cut_tree

X, QUERIES = np.random.default_rng(0).normal(size=(2, 120, 3))
ESTIMATOR_FACTORIES = {
    "agglomerative": lambda *args, **kwargs: AgglomerativeClustering(
        *args, linkage="average", **kwargs
    ),
    "diana": DivisiveClustering,
}
parametrize_estimator = pytest.mark.parametrize(
    "make_estimator", ESTIMATOR_FACTORIES.values(), ids=ESTIMATOR_FACTORIES
)


@parametrize_with_checks(
    [
        AgglomerativeClustering(),
        AgglomerativeClustering(linkage="average", metric="manhattan"),
        DivisiveClustering(),
        DivisiveClustering(method="bisecting"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("linkage", ["ward", "complete", "average", "single"])
@pytest.mark.parametrize(
    "cut_options", [{"n_clusters": 5}, {"n_clusters": None, "distance_threshold": 1}]
)
def test_hierarchy_matches_scikit_learn(linkage, cut_options):
    options = {
        "linkage": linkage,
        "compute_distances": True,
        "compute_full_tree": True,
        **cut_options,
    }
    actual = AgglomerativeClustering(**options).fit(X)
    expected = sklearn.AgglomerativeClustering(**options).fit(X)
    assert adjusted_rand_score(actual.labels_, expected.labels_) == 1
    assert (actual.n_clusters_, actual.n_leaves_) == (expected.n_clusters_, expected.n_leaves_)
    np.testing.assert_array_equal(actual.children_, np.sort(expected.children_))
    np.testing.assert_allclose(actual.distances_, expected.distances_)


@parametrize_estimator
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_predict_returns_the_label_of_the_nearest_training_row(make_estimator, metric):
    fitted = make_estimator(6, metric=metric).fit(X)
    np.testing.assert_array_equal(fitted.predict(X), fitted.labels_)
    np.testing.assert_array_equal(fitted.labels_, cut_tree(fitted.linkage_matrix_, 6)[:, 0])
    expected = fitted.labels_[cdist(QUERIES, X, metric).argmin(1)]
    np.testing.assert_array_equal(fitted.predict(QUERIES), expected)
    precomputed = make_estimator(6, metric="precomputed").fit(cdist(X, X, metric))
    np.testing.assert_array_equal(precomputed.predict(cdist(QUERIES, X, metric)), expected)


@parametrize_estimator
@pytest.mark.parametrize("metric", ["gower", "matching"])
def test_categorical_metrics_accept_text_missing_values_and_unseen_levels(make_estimator, metric):
    table = pd.DataFrame(
        {
            "age": [20, 21, np.nan, 60, 61, 60],
            "channel": ["web", "web", "web", None, np.nan, ""],
            "city": ["Oslo", "Oslo", "Oslo", "Rome", "Rome", "Rome"],
        }
    )
    fitted = make_estimator(metric=metric).fit(table)
    assert fitted.labels_.tolist() == fitted.predict(table).tolist() == [0, 0, 0, 1, 1, 1]
    queries = pd.DataFrame({"city": ["Rome", "Lima"], "channel": ["post", "web"], "age": [70, 19]})
    assert fitted.predict(queries).tolist() == [1, 0]


@parametrize_estimator
def test_more_clusters_than_distinct_rows_is_rejected(make_estimator):
    with pytest.raises(InputError, match="only 2 distinct rows"):
        make_estimator(3).fit(X[:2].repeat(10, axis=0))


@parametrize_estimator
def test_rows_merge_at_or_below_the_threshold(make_estimator):
    assert make_estimator(None, distance_threshold=2).fit_predict([[0], [2], [7]]).tolist() == [
        0,
        0,
        1,
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 0},
        {"n_clusters": None},
        {"n_clusters": 121},
        {"distance_threshold": 1.0},
        {"linkage": "best"},
        {"metric": "cosine"},
        {"metric": "nearness"},
        {"compute_full_tree": False},
        {"categorical": [0]},
        {"connectivity": np.eye(3)},
        {"metric": np.cov, "linkage": "average"},
    ],
    ids="-".join,
)
def test_invalid_parameters_raise_input_error(options):
    with pytest.raises(InputError):
        AgglomerativeClustering(**options).fit(X)


@pytest.mark.parametrize("metric", ["correlation", "chebyshev", lambda a, b: abs(a - b).sum()])
def test_scipy_metrics_match_scipy(metric):
    X = np.random.default_rng(0).normal(size=(80, 5))
    actual = AgglomerativeClustering(4, metric=metric, linkage="average").fit(X)
    np.testing.assert_allclose(actual.linkage_matrix_, scipy_linkage(X, "average", metric))
    np.testing.assert_array_equal(actual.predict(X), actual.labels_)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_prediction_is_independent_of_the_other_query_rows(metric):
    X, queries = np.random.default_rng(0).normal(size=(2, 80, 3))
    fitted = AgglomerativeClustering(6, metric=metric, linkage="complete").fit(X)
    labels_with_outlier = fitted.predict(np.vstack([queries, [1e4, 0, 0]]))
    np.testing.assert_array_equal(labels_with_outlier[:-1], fitted.predict(queries))


@pytest.mark.parametrize(
    ("metric", "message"),
    [("correlation", "is all one value"), (lambda u, v: np.ptp(u) or np.nan, "has no distance")],
)
def test_query_row_with_undefined_distance_is_rejected(metric, message):
    X = np.random.default_rng(0).normal(size=(20, 3))
    fitted = AgglomerativeClustering(metric=metric, linkage="average").fit(X)
    with pytest.raises(InputError, match=f"Row 1 {message}"):
        fitted.predict([[1, 2, 3], [0.1, 0.1, 0.1]])


@pytest.mark.parametrize("metric", [manhattan_distances, lambda X: cdist(X, X, "cityblock")])
def test_matrix_valued_metric_matches_the_named_metric(metric):
    actual, expected = (
        ESTIMATOR_FACTORIES["agglomerative"](5, metric=candidate).fit(X)
        for candidate in (metric, "l1")
    )
    np.testing.assert_allclose(actual.linkage_matrix_, expected.linkage_matrix_)
    np.testing.assert_array_equal(actual.predict(QUERIES), expected.predict(QUERIES))


@pytest.mark.parametrize("linkage", ["ward", "complete", "average", "single"])
def test_connectivity_matches_scikit_learn(linkage):
    options = {"linkage": linkage, "connectivity": kneighbors_graph(X, 5)}
    actual = AgglomerativeClustering(7, **options).fit(X)
    expected = sklearn.AgglomerativeClustering(7, **options).fit(X)
    assert adjusted_rand_score(actual.labels_, expected.labels_) == 1
    assert actual.linkage_matrix_[-1, 3] == len(X)
